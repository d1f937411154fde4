import json

import pytest

from neuroevo_jax.bench import rung
from neuroevo_jax.bench.stages import STAGES
from support import command


@pytest.mark.slow
def test_the_bench_command(capsys, tmp_path):
    arguments = ["bench", "--algorithm", "gasp", "--max-population", "100", "--rows", "50", "--out"]
    status, output, _ = command(capsys, *arguments, tmp_path)
    assert status == 0
    figures = json.loads((tmp_path / "bench.json").read_text())
    assert {"jax", "processor", "multiply_adds_per_second"} <= figures["machine"].keys()
    (only,) = figures["rungs"]
    assert only["genomes_per_second"] == pytest.approx(100 / only["generation_seconds"]["median"])
    assert f"{only['genomes_per_second']:,.0f}" in output
    assert (tmp_path / "bench.png").stat().st_size > 0


@pytest.mark.slow
def test_every_stage_of_neat_is_measured():
    figures = rung.measure("NEAT", 20, 50, generations=2, repeats=2, stages=True)
    assert tuple(figures["stage_seconds"]) == STAGES
    assert figures["mean_links"] == pytest.approx(15 + 16 * figures["mean_hidden"], abs=2)


def test_the_ladder_stops_at_what_fits():
    assert rung.measure("GASP", 10**9, 50, generations=2, repeats=2, stages=True) is None
