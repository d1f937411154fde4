"""Each operator's frequency is measured through `tell`, with the other operators switched off."""

import jax
import numpy as np
import pytest
from scipy import stats

import neuroevo_jax as ne
from support import assert_frequency

SIZE = 20_000
STILL = {
    "population_size": SIZE,
    "crossover_rate": 0,
    "mutation_rate": 0,
    "enable_rate": 0,
    "kill_rate": 0,
    "selection_pressure": 1,
}
KEY = jax.random.key(0)


def gasp(**settings):
    return ne.GASP(**STILL | {"interspecies_rate": 0} | settings)


def breed(algorithm, weights, widths, fitness=None):
    state = algorithm.init(KEY, 2, 1, start=ne.MatrixGenome(weights, widths))
    state, _ = algorithm.tell(KEY, state, np.zeros(SIZE) if fitness is None else fitness)
    return np.asarray(state.population.weights), np.asarray(state.population.num_hidden)


def traced_children(algorithm, fitness=None):
    """The parents' widths, and each child's columns as (parent, that parent's column)."""
    widths = np.random.default_rng(0).integers(1, 15, SIZE)
    labels = 1 + 16 * np.arange(SIZE)[:, None, None] + np.arange(14) + np.zeros((4, 1))
    weights, child_widths = breed(algorithm, labels, widths, fitness)
    assert ((weights != 0) == (np.arange(14) < child_widths[:, None, None])).all()
    rows = zip(weights[:, 0].astype(int) - 1, child_widths, strict=True)
    return widths, [[divmod(label, 16) for label in row[:n].tolist()] for row, n in rows]


def columns(parent, start, stop):
    return [(parent, column) for column in range(start, stop)]


def test_first_generation():
    algorithm = gasp(min_hidden=3, max_hidden=9, initial_link_rate=0.3)
    population = algorithm.ask(algorithm.init(KEY, 4, 2))
    weights, widths = np.asarray(population.weights), np.asarray(population.num_hidden)
    assert weights.shape == (SIZE, 7, 9)
    for width in range(3, 10):
        assert_frequency((widths == width).sum(), SIZE, 1 / 7)
    live = np.arange(9) < widths[:, None, None]
    assert ((weights[:, 4:] != 0) == live).all()
    assert not np.where(live, 0, weights).any()
    assert_frequency((weights[:, :4] != 0).sum(), 4 * widths.sum(), 0.3)
    assert stats.kstest(weights[weights != 0], "uniform", (-1, 2)).pvalue > 1e-4


@pytest.mark.slow
def test_mutation_frequencies():
    start = np.array([[5.0], [0], [5], [5]]) * np.ones(14)
    algorithm = gasp(mutation_rate=0.015, enable_rate=0.01, disable_rate=0.2)
    weights, _ = breed(algorithm, start, 6)
    assert not weights[..., 6:].any()
    enabled_input, disabled_input, bias, output = weights[..., :6].transpose(1, 0, 2)
    assert_frequency((enabled_input == 0).sum(), 6 * SIZE, 0.2)
    assert_frequency(np.isin(enabled_input, (0, 5), invert=True).sum(), 6 * SIZE, 0.8 * 0.015)
    assert_frequency((disabled_input != 0).sum(), 6 * SIZE, 0.01)
    for row in (bias, output):
        assert row.all()
        assert_frequency((row != 5).sum(), 6 * SIZE, 0.015)
    redrawn = weights[~np.isin(weights, (0, 5))]
    assert stats.kstest(redrawn, "uniform", (-1, 2)).pvalue > 1e-4


def test_crossover_inside_species_swaps_halves():
    widths, children = traced_children(gasp(crossover_rate=0.9))
    pairs = {(child[0][0], child[-1][0]) for child in children}
    for child in children:
        left, right, width = child[0][0], child[-1][0], len(child)
        assert widths[left] == widths[right] == width
        assert child == columns(left, 0, width // 2) + columns(right, width // 2, width)
        assert (right, left) in pairs
    crossed = sum(left < right for left, right in pairs)
    assert_frequency(crossed, (widths > 1).sum() // 2, 0.9)


def test_crossover_between_species_joins_halves():
    widths, children = traced_children(gasp(interspecies_rate=0.2))
    mixed = [child for child in children if child[0][0] != child[-1][0]]
    for child in mixed:
        left, right = child[0][0], child[-1][0]
        assert widths[left] != widths[right]
        tail = columns(right, widths[right] // 2, widths[right])
        assert child == columns(left, 0, widths[left] // 2) + tail
    # A parent with one node has no left half to show.
    assert_frequency(len(mixed), (widths > 1).sum(), 0.2)


def test_only_the_kill_step_resizes_species():
    fitness = np.random.default_rng(1).permutation(SIZE)
    widths, children = traced_children(gasp(kill_rate=0.05, selection_pressure=2), fitness)
    survivors = np.concatenate([widths[fitness >= 1000], widths[fitness >= SIZE - 1000]])
    assert sorted(map(len, children)) == sorted(survivors)
    assert fitness[[child[0][0] for child in children]].min() >= 1000


def test_sga_cuts_at_half_the_narrower_parent():
    widths, children = traced_children(ne.SGA(**STILL | {"crossover_rate": 0.9}))
    mixed = [child for child in children if child[0][0] != child[-1][0]]
    for child in mixed:
        left, right = child[0][0], child[-1][0]
        cut = min(widths[left], widths[right]) // 2
        assert child == columns(left, 0, cut) + columns(right, cut, widths[right])
    assert_frequency(len(mixed) // 2, SIZE // 2, 0.9 * (widths > 1).mean() ** 2)


def test_widths_stay_in_bounds_and_extinct_species_return():
    algorithm = gasp(min_hidden=3, max_hidden=9, interspecies_rate=1)
    weights, widths = breed(algorithm, np.ones((2, 4, 9)), [3, 9])
    assert weights.shape == (SIZE, 4, 9)
    assert set(widths) == {6}


def test_stops_at_the_target(simulated):
    whole = ne.run(ne.GASP(), simulated[0], 60)
    target = whole.history.best_fitness[20:30].max()
    result = ne.run(ne.GASP(), simulated[0], 60, target_fitness=target)
    first = whole.history.generation[whole.history.best_fitness >= target].min()
    assert (result.stop_reason, len(result.history)) == ("target", first)
    assert result.history.equals(whole.history[:first])


def test_front_holds_the_best_of_each_size(simulated):
    result = ne.run(ne.GASP(), simulated[0], 30)
    assert list(result.front) == list(range(1, 15))
    for size, model in result.front.items():
        assert model.num_hidden == size
        assert ne.evaluate(model, simulated[0]) == pytest.approx(result.front_fitness[size])
        same_size = result.fitness[result.population.num_hidden == size]
        assert (same_size <= result.front_fitness[size]).all()
    assert max(result.front_fitness.values()) == result.history.best_fitness.max()
