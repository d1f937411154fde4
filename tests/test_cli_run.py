import pandas as pd
import pytest

import neuroevo_jax as ne
from support import command


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_run_without_arguments(capsys, tmp_path, simulated):
    status, output, _ = command(capsys, "run")
    assert status == 0
    for word in ("Device", "simulated", "linear baseline", "mean baseline", "evaluations a second"):
        assert word in output
    folder = tmp_path / "results" / "run-1"
    assert f"{simulated[1].error(ne.load(folder / 'model.npz')):.6f}" in output
    assert pd.read_csv(folder / "history.csv").generation.tolist() == list(range(1, 101))
    assert (folder / "run.png").read_bytes().startswith(b"\x89PNG")
    assert "run-2" in command(capsys, "run", "--generations", 1)[1]


def test_results_are_replaced_only_when_asked(capsys, tmp_path):
    (tmp_path / "history.csv").write_text("precious")
    status, _, errors = command(capsys, "run", "--out", ".", "--generations", 2)
    assert (status, (tmp_path / "history.csv").read_text()) == (1, "precious")
    assert "--overwrite" in errors
    assert command(capsys, "run", "--out", ".", "--generations", 2, "--overwrite")[0] == 0
    assert len(pd.read_csv(tmp_path / "history.csv")) == 2


def test_run_on_the_real_building(capsys, building):
    status, output, _ = command(capsys, "run", "--problem", "building", "--set", "kill-rate=0.1")
    assert status == 0
    assert "GASP(kill_rate=0.1)" in output
    assert "0.004106" in output  # the test error of least squares


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --algorithm gaps", "did you mean gasp"),
        ("run --problem nothing", "unknown problem"),
        ("run --population-size 1", "population_size"),
        ("run --generations 0", "generations"),
        ("run --seed many", "--seed"),
        ("run --set rate", "NAME=VALUE"),
        ("run --min-hidden 9 --max-hidden 3", "min_hidden"),
        ("walk", "walk"),
    ],
)
def test_a_mistake_gives_one_line(capsys, tmp_path, arguments, cause):
    status, _, errors = command(capsys, *arguments.split())
    assert status != 0
    assert cause in errors
    assert errors.count("\n") == 1
    assert not list(tmp_path.iterdir())
