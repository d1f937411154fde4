import json

import pytest

import neuroevo_jax as ne
from neuroevo_jax.bench import rung
from neuroevo_jax.bench.ladder import Work
from neuroevo_jax.bench.stages import STAGES
from support import command


@pytest.mark.slow
def test_the_bench_command(capsys, tmp_path):
    arguments = ["bench", "--algorithm", "gasp", "--max-population", "100", "--rows", "50"]
    arguments += ["--runs", "3", "--generations", "4", "--stages", "--out"]
    status, output, _ = command(capsys, *arguments, tmp_path)
    assert status == 0
    figures = json.loads((tmp_path / "bench.json").read_text())
    assert {"jax", "processor", "multiply_adds_per_second"} <= figures["machine"].keys()
    (only,) = figures["rungs"]
    assert only["genomes_per_second"] == pytest.approx(100 / only["generation_seconds"]["median"])
    assert f"{only['genomes_per_second']:,.0f}" in output
    (swept,) = figures["sweeps"]
    seconds = swept["generation_seconds"]["median"]
    assert swept["genomes_per_second"] == pytest.approx(3 * 100 / seconds)
    # The same runs, counted apart from the command.
    train, _ = ne.datasets.simulated_building()
    rows = ne.Regression(train.x[:50], train.y[:50], scale=False)
    links = sum(ne.run(ne.GASP(), rows, 4, seed).history.mean_links.mean() for seed in range(3))
    limit = figures["machine"]["multiply_adds_per_second"]
    assert swept["share_of_product_rate"] == pytest.approx(100 * links * 50 / seconds / limit, 1e-4)
    assert (tmp_path / "bench.png").stat().st_size > 0


@pytest.mark.slow
def test_every_stage_of_neat_is_measured():
    figures = rung.measure("NEAT", 20, Work(rows=50, generations=2, repeats=2), stages=True)
    assert tuple(figures["stage_seconds"]) == STAGES
    assert figures["mean_links"] == pytest.approx(15 + 16 * figures["mean_hidden"], abs=2)


def test_the_ladder_stops_at_what_fits():
    assert rung.measure("GASP", 10**9, Work(rows=50, generations=2, repeats=2), stages=True) is None
