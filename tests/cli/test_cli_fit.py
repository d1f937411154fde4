import math

import jax
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.fitting.splits import split_rows
from support import command, data_file, python

QUICK = ("--max-hidden", 2, "--max-layers", 1, "--steps", 300)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_the_raw_building_table(capsys):
    path = data_file("atrain.dat")
    status, output, _ = command(capsys, "fit", path, "--target", "WBE", "--ignore", "WBCW,WBHW")
    assert status == 0
    assert "Read 2,926 rows" in output
    assert "Held out the last 586 rows" in output
    python("from neuroevo_jax.cli import main; main()", "predict", "model.npz", path)
    table, model = pd.read_csv(path, sep=r"\s+"), ne.load("model.npz")
    predictions = pd.read_csv("predictions.csv").prediction
    np.testing.assert_allclose(predictions, model(table)[:, 0], rtol=1e-12)
    errors = [
        ((guess - table.WBE)[-586:] ** 2).mean() for guess in (predictions, table.WBE[:-586].mean())
    ]
    assert all(f"{error:.6g}" in output for error in errors)
    assert errors[0] <= errors[1] or "beats the network" in output

    runtime = pytest.importorskip("onnxruntime")
    assert command(capsys, "export", "model.npz", "--out", "model.onnx")[0] == 0
    session = runtime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
    (exported,) = session.run(None, {"x": table[list(model.input_names)].to_numpy(np.float32)})
    np.testing.assert_allclose(exported[:, 0], predictions, rtol=1e-4)


@pytest.mark.slow
def test_classes_categories_and_prediction_by_name(capsys, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": random.normal(size=80), "shop": random.choice(["north", "south"], 80)}
    )
    table["verdict"] = np.where(table.shop == "north", "=1+1", "no")
    table.to_csv("data.csv", index=False)
    status, output, _ = command(capsys, "fit", "data.csv", "--target", "verdict", *QUICK)
    assert status == 0
    assert "majority baseline" in output
    assert "(shop == 'north')" in command(capsys, "export", "model.npz")[1]

    (tmp_path / "new.csv").write_text("SHOP;extra; Size\nsouth;x;0.1\n;;\neast;x;0\nNorth;x;-1\n")
    status, _, errors = command(capsys, "predict", "model.npz", "new.csv")
    assert (status, errors.count("\n")) == (1, 1)
    assert "line 4, column 'SHOP': 'east'" in errors
    output = command(capsys, "predict", "model.npz", "new.csv", "--drop-bad-rows")[1]
    assert "read 'North' as 'north'" in output
    assert (tmp_path / "predictions.csv").read_text().splitlines() == [
        "prediction",
        "no",
        '""',
        '""',
        "'=1+1",
    ]

    for arguments, cause in [
        ("fit data.csv --target verdict", "already exists"),
        ("fit data.csv --target verdict --out data.csv --overwrite", "this command reads"),
        ("fit data.csv --target verdic --out other.npz", "Did you mean 'verdict'"),
        ("fit absent.csv --target verdict --out other.npz", "absent.csv"),
        ("predict data.csv model.npz --overwrite", "not an .npz"),
    ]:
        status, _, errors = command(capsys, *arguments.split())
        assert (status, errors.count("\n")) == (1, 1)
        assert cause in errors


@pytest.mark.slow
def test_says_when_a_baseline_wins(capsys):
    x = np.random.default_rng(0).normal(size=(80, 3))
    pd.DataFrame(x, columns=["a", "b", "c"]).assign(y=x @ [1, 2, 3]).to_csv("data.csv")
    assert "linear baseline beats" in command(capsys, "fit", "data.csv", "--target", "y", *QUICK)[1]


@pytest.mark.slow
def test_gaps_are_filled_alike_by_the_model_the_command_and_the_exports(capsys, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.normal(5, 1, 80), "shop": random.choice(["n", "s"], 80)})
    table["y"] = 2 * table["size"] + (table.shop == "n")
    table.loc[[3, 9], "size"], table.loc[[9, 20], "shop"] = np.nan, None
    table.to_csv("data.csv", index=False, na_rep="?")
    status, output, _ = command(capsys, "fit", "data.csv", "--target", "y", "--holdout", 0, *QUICK)
    assert (status, "Filled 4 gaps" in output) == (0, True)
    model = ne.load("model.npz")
    filled = table.fillna({"size": table["size"].median()})
    np.testing.assert_allclose(model(table), model(filled))
    assert command(capsys, "predict", "model.npz", "data.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("predictions.csv"), model(table), rtol=1e-12)

    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    x = model.schema.select_inputs(table)
    np.testing.assert_allclose(session.run(None, {"x": np.float32(x)})[0], model(table), rtol=1e-5)
    np.testing.assert_allclose(model.plain()(x[9]), model(table)[9])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the model is not clearly better")
def test_rare_positives_have_their_recall_reported(capsys):
    x = np.random.default_rng(0).normal(size=(1000, 2))
    labels = np.where(np.arange(1000) % 100 == 7, "fraud", "fine")
    pd.DataFrame(x, columns=["a", "b"]).assign(y=labels).to_csv("data.csv", index=False)
    output = " ".join(command(capsys, "fit", "data.csv", "--target", "y", *QUICK)[1].split())
    assert "fine 100.00% of 198 fraud 0.00% of 2" in output
    assert "no better than the majority" in output


@pytest.mark.slow
def test_a_truth_table_is_fitted_whole(capsys, tmp_path):
    (tmp_path / "xor.csv").write_text("a,b,y\n0,0,0\n0,1,1\n1,0,1\n1,1,0\n")
    assert "truth table" in command(capsys, "fit", "xor.csv", "--target", "y")[1]
    assert ne.load("model.npz").predict([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == [0, 1, 1, 0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::neuroevo_jax.EvolutionWarning")
def test_large_claims_count_in_the_held_out_error(capsys):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(size=400), "fire": np.arange(400) % 45 == 7})
    table["claim"] = table.age + table.fire * random.uniform(5000, 9000, 400)
    table.astype(float).to_csv("data.csv", index=False)
    output = command(capsys, "fit", "data.csv", "--target", "claim", *QUICK)[1]
    assert "Read 400 rows" in output
    rows = ne.Regression(table[["age", "fire"]], table.claim)
    held_out = table.iloc[split_rows(rows, 0.2, "auto", 0, 1).aside]
    error = ((ne.load("model.npz")(held_out)[:, 0] - held_out.claim) ** 2).mean()
    assert held_out.fire.any()
    assert f"network {error:.6g}" in " ".join(output.split())


@pytest.mark.slow
def test_a_model_remembers_how_its_table_was_written(capsys, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.uniform(0, 9000, 80), "shop": ["n", "N", "n", "s"] * 20})
    table["y"] = table["size"] / 30
    table.loc[:5, "y"], table.loc[8, "size"] = -999, -9999
    table.to_csv("data.csv", sep=";", decimal=",", index=False)
    flags = "--target y --decimal , --missing -1 --merge shop"
    output = command(capsys, "fit", "data.csv", *flags.split(), *QUICK)[1]
    for told in ("6 gaps written as -999 in 'y'", "Filled 1 gap", "read 'N' as 'n'"):
        assert told in output

    (tmp_path / "new.csv").write_text("size,shop\n8.000,n\n-9.999,n\n-1,n\n")
    assert "Filled 2 gaps" in command(capsys, "predict", "model.npz", "new.csv")[1]
    model, x = ne.load("model.npz"), np.array([[8000, 1, 0], [-9999, 1, 0], [-1.0, 1, 0]])
    wanted = model(np.where(x < 0, np.nan, x))
    assert wanted[0, 0] == pytest.approx(8000 / 30, rel=0.1)
    for found in (
        pd.read_csv("predictions.csv"),
        model(x),
        model.plain()(x),
        jax.jit(model.predict)(x),
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-5)
    exec(model.formula(), scope := vars(math) | {"size": -1, "shop": "n"})
    assert scope["y"] == pytest.approx(wanted[2, 0], rel=1e-5)
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"x": np.float32(x)})[0], wanted, rtol=1e-5)


def test_export_writes_only_the_formats_that_it_has(capsys, tmp_path):
    model = ne.Model(ne.MatrixGenome(np.ones((4, 1)), 1))
    model.save("model.npz")
    for flags in ("m.cpp", "m.js", "m.json", "m.c --format onnx", "m.txt --format onnx"):
        status, _, errors = command(capsys, "export", "model.npz", "--out", *flags.split())
        assert (status, "cannot write m." in errors, ".onnx" in errors) == (1, True, True)
    assert not list(tmp_path.glob("m.*"))
    assert command(capsys, "export", "model.npz", "--out", "m.TXT")[0] == 0
    assert (tmp_path / "m.TXT").read_text().strip() == model.formula()
