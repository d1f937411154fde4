import ctypes
import math

import jax
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.models.schema import Schema
from support import (
    command,
    exported_to_c,
    exported_to_python,
    graph_outputs,
    grown_population,
    random_graphs,
    random_matrices,
    varied,
)

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"wind speed": RANDOM.normal(5, 2, 30), "h1": RANDOM.normal(size=30), "t": np.arange(30.0)}
)
MATRIX = ne.MatrixGenome(*random_matrices(0, 1, 3, 2), 2)[0]


def models():
    graph = grown_population(12, recurrent=False)[0][3]
    for genome in (MATRIX, graph, graph.replace(hidden_activation="relu", output_activation="sin")):
        for frame in (FRAME, FRAME.assign(t=FRAME.t + 1.7e9)):
            rows = ne.Regression(frame, RANDOM.normal(500, 30, (30, 2)), output_names=("a", "b"))
            yield ne.Model(genome, rows.fit_scaling(), rows.schema), frame
    scaling, names = ne.Regression(FRAME, FRAME.t).fit_scaling().replace(outputs=None), tuple(FRAME)
    for meaning in (
        {"classes": ("no", "it's")},
        {"classes": (3, 7)},
        {"bounds": ((-1, 0), (1, 9))},
    ):
        yield ne.Model(graph, scaling, Schema(names, ("a", "b"), **meaning)), FRAME


def assert_predicts_the_same(model, frame, predictions):
    if model.schema.classes:
        assert list(predictions) == model.predict(frame).tolist()
    else:
        np.testing.assert_allclose(predictions, model.predict(frame), rtol=1e-5, atol=1e-4)


def test_the_formula_computes_the_model():
    functions = vars(math) | {
        "sigmoid": lambda z: 1 / (1 + math.exp(-z)),
        "gauss": lambda z: math.exp(-z * z),
        "relu": lambda z: max(z, 0),
    }
    for model, frame in models():
        formula, predictions = model.formula(), []
        for row in frame.to_dict("records"):
            scope = functions | {"row": row, "t": row["t"]}
            exec(formula, scope)
            predictions.append(scope.get("prediction") or [scope["a"], scope["b"]])
        assert_predicts_the_same(model, frame, predictions)


def test_the_formula_fills_the_gaps_that_the_model_does():
    schema = Schema.of_columns({"size": None, "sign": ("+", "-")})
    frame = pd.DataFrame({"size": ["1", "-", " ? ", "7", None], "sign": ["+", "-", "NA", "-", "+"]})
    rows = ne.Regression(schema.select_inputs(frame), np.ones((5, 2)), fill_gaps=True)
    model = ne.Model(MATRIX.replace(activation="tanh"), rows.fit_scaling(), schema)
    predictions = []
    for size, sign in zip([1, "-", " ? ", 7, None], ["+", "-", pd.NA, "-", "+"], strict=True):
        exec(model.formula(), scope := vars(math) | {"size": size, "sign": sign})
        predictions.append([scope["y0"], scope["y1"]])
    assert_predicts_the_same(model, frame, predictions)
    with pytest.raises(AssertionError, match="unknown category"):
        exec(model.formula(), vars(math) | {"size": 1, "sign": "plus"})


def test_onnxruntime_computes_the_model(tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    for model, frame in models():
        onnx.checker.check_model(model.to_onnx(tmp_path / "net.onnx"), full_check=True)
        session = runtime.InferenceSession(
            tmp_path / "net.onnx", providers=["CPUExecutionProvider"]
        )
        x = frame.to_numpy(np.float64 if frame.t[0] else np.float32)
        outputs = session.run(None, {"x": x})
        assert_predicts_the_same(model, frame, outputs[0])
        if model.schema.classes:
            np.testing.assert_allclose(outputs[1], model.probabilities(frame), atol=1e-5)


def test_the_source_files_compute_the_model(tmp_path):
    for model, frame in models():
        assert_predicts_the_same(model, frame, exported_to_python(model)(frame.to_dict("records")))
        if frame.t[0]:
            with pytest.raises(ValueError, match="too coarse for 't'"):
                model.to_c()
            continue
        found = exported_to_c(model, tmp_path)(frame.to_numpy())
        if model.schema.classes:
            found = [(model.schema.classes[int(n)] if n < 2 else n) for n in found[:, 0]]
        assert_predicts_the_same(model, frame, found)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("is_varied", [False, True])
def test_every_export_follows_the_definition_of_the_nodes(recurrent, is_varied, tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    genomes, x = random_graphs(1, 3, 9, 12, recurrent), FRAME.to_numpy()[:8] / 5
    for genome in varied(genomes) if is_varied else genomes:
        model, wanted = ne.Model(genome), graph_outputs(genome, x)
        ways = [model.plain(), exported_to_python(model), exported_to_c(model, tmp_path)]
        found = [way(x) for way in ways] + [[], []]
        formula, scope = model.formula(digits=12), vars(math).copy()
        exec(formula.partition("\n")[0].partition("first: ")[2], scope)
        onnx.checker.check_model(graph := model.to_onnx(), full_check=True)
        session = runtime.InferenceSession(graph.SerializeToString())
        state = {"state": np.zeros((1, model.num_hidden + 2), "f4")} if recurrent else {}
        for row in x:
            exec(formula, scope := scope | dict(zip(model.input_names, row, strict=True)))
            outputs, *kept = session.run(None, {"x": row[None].astype("f4")} | state)
            state = dict(zip(state, kept, strict=True))
            found[-2].append([scope["y0"], scope["y1"]]), found[-1].append(outputs[0])
        for each in found:
            np.testing.assert_allclose(each, wanted, atol=2e-5, rtol=1e-5)


def test_names_stay_text_and_gaps_and_own_activations_are_kept(tmp_path):
    names = '*/ #error "??/', "größe\n{0}\\", "'" * 3 + '"' * 3
    schema = Schema.of_columns({names[0]: None, names[1]: (names[2], "2")})
    frame = pd.DataFrame({names[0]: ["1", "NA", "3", ""], names[1]: [2.0, names[2], pd.NA, 2]})
    rows = ne.Regression(x := schema.select_inputs(frame), np.eye(4, 2), fill_gaps=True)
    model = ne.Model(MATRIX.replace(activation=jax.nn.elu), rows.fit_scaling(), schema)
    assert_predicts_the_same(model, frame, exported_to_python(model)(frame.to_dict("records")))
    assert_predicts_the_same(model, frame, exported_to_c(model, tmp_path)(x))
    listed = (ctypes.c_char_p * 3).in_dll(
        ctypes.CDLL(tmp_path / "network0.so"), "network_input_names"
    )
    assert tuple(name.decode() for name in listed) == model.input_names


def test_an_exported_controller_plays_a_whole_episode(tmp_path, capsys):
    gymnasium = pytest.importorskip("gymnasium")
    genome, env = varied(random_graphs(2, 1, 6, 6, True))[0], gymnasium.make("Pendulum-v1")
    model = ne.Model(genome, schema=Schema.of_box((2,), "float32", -2, 2))
    model.save(tmp_path / "model.npz")
    assert command(capsys, "export", tmp_path / "model.npz", "--out", tmp_path / "m.c")[0] == 0
    assert (tmp_path / "m.c").read_text() == model.to_c()
    in_c, state, observation = (
        exported_to_c(model, tmp_path),
        model.initial_state(),
        env.reset(seed=0)[0],
    )
    for _ in range(200):
        (action,), (state, wanted) = in_c([observation]), model.act(state, observation)
        np.testing.assert_allclose(action, wanted, atol=1e-4)
        observation = env.step(action[:1])[0]


def test_a_population_is_refused():
    with pytest.raises(ValueError, match="one network"):
        ne.Model(MATRIX[None]).formula()
