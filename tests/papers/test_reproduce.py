import pandas as pd
import pytest

import neuroevo_jax as ne
from support import command

pytestmark = pytest.mark.slow


def test_reproduce_gasp(capsys, tmp_path, building):
    assert command(capsys, "reproduce", "gasp", "--out", tmp_path)[0] == 0
    comparison = pd.read_csv(tmp_path / "comparison.csv").set_index(["measure", "arm"])
    runs = pd.read_csv(tmp_path / "table1.csv")
    assert len(runs) == 20
    assert comparison.paper["best_fitness", "GASP"] == 0.9961
    assert comparison.ours["best_fitness", "GASP"] == pytest.approx(
        runs["best_fitness GASP"].mean()
    )
    assert comparison.ours["best_fitness"].min() >= 0.996
    diversity = comparison.ours["mean_diversity"]
    assert diversity["GASP"] >= diversity["SGA"] + 0.25
    assert len(list(tmp_path.glob("fig*.png"))) == 4


def test_reproduce_dynneat(capsys, tmp_path):
    arguments = ["reproduce", "dynneat", "--runs", "2", "--generations", "14", "--out"]
    assert command(capsys, *arguments, tmp_path)[0] == 0
    comparison = pd.read_csv(tmp_path / "comparison.csv").set_index(["problem", "measure", "arm"])
    for name, arm in ne.papers.dynneat_arms().items():
        runs = [ne.run(arm, ne.problems.SlowOptimum(), 14, seed) for seed in (0, 1)]
        peak = sum(run.history.best_fitness[11:13].mean() for run in runs) / 2
        assert comparison.ours["slow", "peak_fitness", name] == pytest.approx(peak)
    created = sum(len(run.species) for run in runs) / 2
    assert comparison.ours["slow", "species_created", "DynNEAT"] == created
    assert comparison.paper["rapid", "mean_best_fitness", "DynNEAT"] == 0.9547
    assert len(list(tmp_path.glob("fig*.png"))) == 3
