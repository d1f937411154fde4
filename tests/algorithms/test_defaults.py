"""Defaults that follow the population's size, and checkpoints from before they did."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.algorithms import differences
from neuroevo_jax.core.settings import settings_in_use
from support import assert_same_run, small_regression

FORMATS = Path(__file__).parents[1] / "storage" / "formats"
ROWS = ne.Regression([[0, 10], [1, 30], [2, 20], [3, 50]], [5, 7, 4, 9])


def in_use(algorithm):
    return {name: each.value for name, each in settings_in_use(algorithm).items()}


@pytest.mark.parametrize(
    "algorithm",
    [ne.NEAT(), ne.AdaptiveGASP(), ne.HyperNEAT(), ne.Islands(ne.Novelty(ne.Pareto(ne.NEAT())))],
    ids=repr,
)
def test_selection_gets_stronger_unless_a_rate_is_given(algorithm):
    sized = [algorithm.replace(population_size=size) for size in (150, 4000, 10**6)]
    for name in ("survival_rate", "donor_rate"):
        rates = np.array([each.in_use(name) for each in sized])
        assert (np.diff(rates) < 0).all()
        assert (rates * [150, 4000, 10**6] > 11.9).all()
        assert algorithm.replace(**{name: 0.3}).replace(population_size=4000).in_use(name) == 0.3


def test_presets_do_not_follow_the_size():
    for arm in (*ne.papers.dynneat_arms().values(), *ne.papers.gasp_arms().values(), ne.DynNEAT()):
        assert in_use(arm.replace(population_size=9000)) == in_use(arm) | {"population_size": 9000}


def test_an_earlier_donor_is_taken_from_a_present_one_and_has_its_mean_age():
    def filled(value):
        return ne.MatrixGenome(np.full((1000, 3, 1), value), np.ones(1000, int))

    algorithm, zeros = ne.AdaptiveGASP(population_size=1000, donor_age=3), np.zeros(1000, int)
    steps = differences.Differences(zeros, zeros, np.ones(1000))

    @jax.jit
    def add(key, now, earlier):
        donors, among, earlier = differences.with_donors(key, algorithm, now, steps, earlier)
        return algorithm.operators.add_difference(filled(100), donors, *among), earlier

    earlier, moves = differences.first_donors(algorithm, filled(1)), []
    for generation in range(1, 60):
        key, now = jax.random.key(generation), filled(generation)
        children, earlier = add(key, now, earlier)
        moves.append(children.weights.mean() - 100)
    assert np.mean(moves[20:]) == pytest.approx(3, abs=0.2)


@pytest.mark.slow
def test_a_large_population_buys_a_better_network():
    small, large = (
        ne.run(ne.AdaptiveGASP(population_size=size), small_regression(), 150).train_error
        for size in (150, 2000)
    )
    assert large < 0.3 * small


@pytest.mark.slow
def test_released_checkpoints_of_large_populations_go_on_as_they_would_have(tmp_path):
    shutil.copytree(FORMATS, tmp_path, dirs_exist_ok=True)
    algorithm = ne.AdaptiveGASP(population_size=300, max_hidden=1)
    as_released = algorithm.replace(survival_rate=0.08, donor_rate=0.1, donor_age=0)
    for generations in (3, 4):
        resumed = ne.run(algorithm, ROWS, generations, checkpoint=tmp_path / "v2_large_run.npz")
        assert resumed.algorithm == as_released
    whole = ne.run(as_released, ROWS, 4)
    np.testing.assert_allclose(resumed.history.mean_fitness, whole.history.mean_fitness, rtol=1e-3)
    study = ne.sweep(algorithm, ROWS, 4, 1, checkpoint=tmp_path / "v2_large_sweep.npz")
    assert_same_run(study["AdaptiveGASP"][0], resumed)


def _height(networks, rng, generation):
    return networks(np.ones(1))[:, 0]


def test_a_released_checkpoint_of_a_batched_function_goes_on(tmp_path):
    path = shutil.copy(FORMATS / "v2_batched_checkpoint.npz", tmp_path)
    problem = ne.PythonObjective(_height, 1, 1, batched=True)
    assert ne.run(ne.load(path).algorithm, problem, 3, checkpoint=path).num_generations == 3
