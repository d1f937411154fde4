import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.cli.catalogue import parse_value
from support import command, matrix_outputs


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
    status, output, _ = command(
        capsys, "run", "--paper", "--problem", "building", "--set", "kill-rate=0.1"
    )
    assert status == 0
    assert "GASP(kill_rate=0.1)" in output
    assert "0.004106" in output  # the test error of least squares
    genome = ne.load("results/run-1/model.npz").genome
    errors = [
        np.mean((matrix_outputs(genome.weights, genome.num_hidden, rows.x) - rows.y) ** 2)
        for rows in building
    ]
    (line,) = (line for line in output.splitlines() if "evolved network" in line)
    assert line.split()[-2:] == [f"{error:.6f}" for error in errors]
    assert f"Fitness:   {1 / (1 + errors[0]):.5f}"[:-1] in output
    assert errors[0] < 0.5 * building[0].y.var()


def test_patience_and_time_end_the_commands(capsys):
    assert command(capsys, "run", "--patience", 2, "--generations", 10**6, "--out", "a")[0] == 0
    best = pd.read_csv("a/history.csv").best_fitness
    assert best.idxmax() == len(best) - 3
    arguments = "sweep --seeds 2 --generations 100000000 --max-seconds 0.05 --out b"
    assert command(capsys, *arguments.split())[0] == 0
    assert pd.read_csv("b/runs.csv").stop_reason.tolist() == ["max_seconds"] * 2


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
        ("fit", "Missing argument"),
        ("fit data.csv", "--target"),
    ],
)
def test_a_mistake_gives_one_line(capsys, tmp_path, arguments, cause):
    status, _, errors = command(capsys, *arguments.split())
    assert status != 0
    assert cause in errors
    assert errors.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_a_setting_may_be_a_dict_or_an_empty_tuple():
    assert parse_value('{"std_init": 0.1, "C": 2}') == {"std_init": 0.1, "C": 2}
    assert (parse_value(","), parse_value("{a: 1, b}")) == ((), "{a: 1, b}")
