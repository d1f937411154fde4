import jax
import numpy as np
import pytest
from scipy import stats

import neuroevo_jax as ne
from support import assert_frequency

KEY, SIZE = jax.random.key(0), 4000
STILL = ne.AdaptiveOperators(mutation_rate=0, enable_rate=0, add_node_rate=0, delete_node_rate=0)


def mutants(start, **settings):
    mutate = jax.jit(lambda operators: operators.mutate(KEY, start, np.ones(SIZE, bool))[0])
    return jax.device_get(mutate(STILL.replace(**settings)))


@pytest.fixture(scope="module")
def first():
    return jax.device_get(jax.jit(lambda: STILL.first(KEY, SIZE, (9, 2)))())


def test_first_weights_suit_the_size(first):
    assert np.unique(first.num_hidden).tolist() == list(range(1, 15))
    assert (first.num_links == 12 * first.num_hidden).all()
    assert stats.kstest(first.weights[:, :10, 0].ravel() * 3 / 2, "norm").pvalue > 1e-4
    assert stats.kstest(first.weights[:, 11, 0] * first.num_hidden**0.5 / 4, "norm").pvalue > 1e-4


def test_steps_are_gaussian_and_leave_the_padding(first):
    steps = mutants(first, mutation_rate=1, weight_rate=0.1, step_spread=0).weights - first.weights
    assert not steps[first.weights == 0].any()
    assert_frequency((steps != 0).sum(), (first.weights != 0).sum(), 0.1)
    assert stats.kstest(steps[steps != 0] / 0.2, "norm").pvalue > 1e-4


def test_a_new_node_changes_little_and_the_weakest_goes(first):
    changed = mutants(first, add_node_rate=0.2, delete_node_rate=0.3)
    growth = changed.num_hidden - first.num_hidden
    assert_frequency((growth == 1).sum(), (first.num_hidden < 14).sum(), 0.2)
    assert_frequency((growth == -1).sum(), (first.num_hidden > 1).sum(), 0.3)
    assert (changed.weights != 0).sum() == 12 * changed.num_hidden.sum()
    x = np.ones(9)
    assert 0 < np.abs(ne.Model(changed)(x) - ne.Model(first)(x))[growth == 1].mean() < 0.1
    strengths = (
        np.sort(np.abs(g.weights[growth == -1, 10:]).sum(axis=1)) for g in (first, changed)
    )
    for before, after in zip(*strengths, strict=True):
        np.testing.assert_array_equal(after[after > 0], before[before > 0][1:])


def test_a_child_is_a_fit_parent_plus_a_difference_of_two_donors():
    algorithm = ne.AdaptiveGASP(operators=STILL, min_hidden=14, crossover_rate=1)
    state = algorithm.init(KEY, 1, 1)
    weights = np.asarray(algorithm.ask(state).weights)
    state, info = algorithm.tell(KEY, state, -np.arange(150.0))
    parents = np.asarray(info.parents[:, 0])
    assert set(parents) == set(range(12))
    steps = (np.asarray(algorithm.ask(state).weights) - weights[parents]) / 0.65
    better, worse = np.triu_indices(15, 1)
    gaps = np.abs(steps[1:, None] - (weights[better] - weights[worse])).max(axis=(2, 3))
    assert not steps[0].any()
    assert gaps.min(axis=1).max() < 1e-5


@pytest.mark.slow
def test_every_species_lives_on_and_the_baseline_is_beaten(simulated):
    train, test = simulated
    result = ne.run(ne.AdaptiveGASP(), train, 100, test=test)
    assert (result.history.num_species == 14).all()
    line = np.linalg.lstsq(np.c_[train.x, np.ones(1400)], train.y)[0]
    assert result.test_error < 0.8 * np.mean((np.c_[test.x, np.ones(600)] @ line - test.y) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [ne.AdaptiveGASP(), ne.NEAT()], ids=repr)
def test_default_settings_fit_the_building(algorithm, building):
    train, test = (ne.Regression(rows.x, rows.y) for rows in building)
    assert ne.sweep(algorithm, train, 300, seeds=15, test=test).table.test_error.median() < 0.0013
