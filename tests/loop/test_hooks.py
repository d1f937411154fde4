"""Callbacks, ways to stop, recorded measures and lines of descent."""

import itertools
import sys

import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.loop import run_batch
from support import assert_same_run, small_regression

GASP, ROWS = ne.GASP(population_size=31), small_regression()


def test_a_callback_sees_every_generation_and_changes_none():
    seen = []
    result = ne.run(GASP, ROWS, 6, callback=seen.append)
    assert [each.num_generations for each in seen] == [1, 2, 3, 4, 5, 6]
    assert_same_run(result, ne.run(GASP, ROWS, 6))
    assert_same_run(seen[2], ne.run(GASP, ROWS, 3))
    assert seen[2].train_error == ROWS.error(seen[2].best)


def test_a_callback_stops_the_run_and_its_checkpoint_goes_on(tmp_path):
    path = tmp_path / "run.npz"
    result = ne.run(GASP, ROWS, 9, checkpoint=path, callback=lambda r: r.num_generations == 4)
    assert (result.stop_reason, result.num_generations) == ("callback", 4)
    with pytest.raises(ZeroDivisionError):
        ne.run(GASP, ROWS, 9, checkpoint=path, callback=lambda r: 0 / (r.num_generations - 6))
    assert ne.load(path).num_generations == 6
    with pytest.raises(SystemExit):
        ne.run(GASP, ROWS, 9, checkpoint=path, callback=sys.exit)
    assert ne.load(path).num_generations == 7
    assert_same_run(ne.run(GASP, ROWS, 9, checkpoint=path), ne.run(GASP, ROWS, 9))


def first_stall(best, patience):
    return next(g for g in range(1, len(best) + 1) if g - 1 - np.argmax(best[:g]) >= patience)


@pytest.mark.parametrize("patience", [1, 3, 12])
def test_patience_stops_at_the_first_stall_of_that_length(patience, tmp_path):
    study = ne.sweep(GASP, ROWS, 2000, 3, patience=patience)
    for seed, result in enumerate(study["GASP"]):
        stall = first_stall(ne.run(GASP, ROWS, 400, seed).records.best_fitness, patience)
        assert (result.stop_reason, result.num_generations) == ("patience", stall)
        assert_same_run(result, ne.run(GASP, ROWS, stall, seed))
    for generations in (stall - 1, 2000, 2000):
        resumed = ne.run(GASP, ROWS, generations, 2, patience=patience, checkpoint=tmp_path / "c")
    assert_same_run(resumed, result)


class Clock:
    """Each reading is a tenth of a second after the last."""

    perf_counter = staticmethod(lambda ticks=itertools.count(): next(ticks) / 10)  # noqa: B008


def test_max_seconds_is_for_each_call_of_a_run_and_for_each_run_of_a_sweep(monkeypatch, tmp_path):
    monkeypatch.setattr(run_batch, "time", Clock)
    options = {"generations": 10**6, "max_seconds": 1, "checkpoint": tmp_path / "run.npz"}
    first, second = ne.run(GASP, ROWS, **options), ne.run(GASP, ROWS, **options)
    assert first.stop_reason == second.stop_reason == "max_seconds"
    assert 1 < first.num_generations < second.num_generations < 30
    assert_same_run(second, ne.run(GASP, ROWS, second.num_generations))

    options |= {"seeds": 2, "batch_size": 1, "checkpoint": tmp_path / "sweep.npz"}
    study = ne.sweep(GASP, ROWS, **options)
    assert study.table.status.tolist() == ["finished"] * 2
    assert ne.sweep(GASP, ROWS, **options).table.equals(study.table)
    longer = ne.sweep(GASP, ROWS, **options | {"max_seconds": 2})
    assert (longer.table.generations > study.table.generations).all()


@pytest.mark.slow
def test_recorded_functions_see_the_fitness():
    record = {
        "median": lambda genomes, scores: jnp.median(scores),
        "worst": lambda genomes, *, evaluation: evaluation.fitness.min(),
        "scaled": lambda genomes, factor=2: factor * genomes.num_hidden.max(),
    }
    result = ne.run(GASP, ROWS, 4, record=record, lineage=True)
    last = result.history.iloc[-1]
    assert (last["median"], last.worst) == (np.median(result.fitness), result.fitness.min())
    assert last.scaled == 2 * result.population.num_hidden.max()


@pytest.mark.slow
def test_the_winners_line_of_descent(tmp_path):
    seen, algorithm = [], GASP.replace(crossover_rate=0, interspecies_rate=0)
    result = ne.run(algorithm, ROWS, 15, lineage=True, callback=seen.append)
    line = result.lineage
    assert line.generation.tolist() == list(range(1, result.best_generation + 1))
    assert line.fitness.iloc[-1] == result.best_fitness
    assert line.parent.tolist() == line.mate.tolist() == [-1, *line["index"][:-1]]
    ancestors = [each.genomes[index] for each, index in zip(seen, line["index"], strict=False)]
    np.testing.assert_array_equal(ancestors[-1].weights, result.best.genome.weights)
    for parent, child in itertools.pairwise(ancestors):
        assert (parent.weights == child.weights)[parent.weights != 0].mean() > 0.6
    for generations in (5, 15):
        resumed = ne.run(algorithm, ROWS, generations, lineage=True, checkpoint=tmp_path / "c")
    assert resumed.lineage.equals(line)
    with pytest.raises(ValueError, match="lineage=True"):
        ne.run(algorithm, ROWS, 2).lineage  # noqa: B018


@pytest.mark.parametrize("bad", [{"patience": 0}, {"max_seconds": -1}, {"callback": 3}])
def test_bad_hooks_are_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ne.run(GASP, ROWS, **bad)
