"""Each operator's frequency is measured through `tell`, with the other operators switched off."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import neuroevo_jax as ne
from neuroevo_jax.algorithms import offspring, speciation
from support import assert_frequency, grown_population

SIZE = 6000
KEY = jax.random.key(0)
RATES = ("mutation", "add_node", "add_link", "enable", "disable", "crossover", "redraw")
RATES += ("delete_node", "delete_link", "beside", "activation", "difference")
STILL = ne.NEAT(
    population_size=SIZE,
    max_hidden=7,
    max_links=37,
    initial_hidden=0,
    scale_by_inputs=False,
    speciation=False,
    num_elites=0,
    survival_rate=1,
    **{f"{name}_rate": 0 for name in RATES},
)


@pytest.fixture(scope="module")
def minimal():
    return STILL.ask(STILL.init(KEY, 3, 2))[0]


def children(start, fitness=None, **settings):
    algorithm = STILL.replace(**settings)
    state = algorithm.init(KEY, 3, 2, start=start)
    fitness = np.zeros(SIZE) if fitness is None else fitness
    return jax.device_get(algorithm.tell(KEY, state, fitness)[0].population)


def assert_uniform(values, num_kinds):
    counts = np.unique(values, axis=0, return_counts=True)[1]
    assert len(counts) == num_kinds
    assert stats.chisquare(counts).pvalue > 1e-4


def test_first_generation_is_minimal():
    population = STILL.ask(STILL.replace(initial_deviation=2).init(KEY, 3, 2))
    assert (population.num_hidden == 0).all()
    assert (population.num_links == 8).all()
    assert stats.kstest(population.weights[:, :8].ravel(), stats.norm(0, 2).cdf).pvalue > 1e-4


@pytest.mark.slow
def test_weight_mutation(minimal):
    start = minimal.replace(weights=jnp.where(minimal.present, 20.0, 0))
    settings = {"mutation_rate": 0.8, "weight_step": 0.25, "step_spread": 0}
    weights = children(start, **settings, weight_rate=1, redraw_rate=0.05).weights[:, :8]
    mutated = weights[(weights != 20).any(axis=1)]
    assert_frequency(len(mutated), SIZE, 0.8)
    assert_frequency((mutated < 10).sum(), mutated.size, 0.05)
    assert stats.kstest(mutated[mutated > 10], stats.norm(20, 0.25).cdf).pvalue > 1e-4
    assert stats.kstest(mutated[mutated < 10], "norm").pvalue > 1e-4
    weights = children(start, mutation_rate=1, weight_rate=0.3).weights[:, :8]
    assert_frequency((weights != 20).sum(), weights.size, 0.3)


def test_the_weight_limit_holds_but_does_not_pull_back(minimal):
    start = minimal.replace(weights=minimal.weights.at[:2].set(jnp.array([7.9, 50])))
    weights = children(start, mutation_rate=1, max_weight=8).weights
    assert weights[:, 0].max() == 8
    assert np.median(weights[:, 1]) == pytest.approx(50, abs=0.1)


def test_enabling_and_disabling(minimal):
    start = minimal.replace(active=minimal.active.at[:3].set(False))
    active = children(start, enable_rate=0.1, disable_rate=0.03).active
    assert_frequency(active[:, :3].sum(), 3 * SIZE, 0.1)
    assert_frequency((~active[:, 3:8]).sum(), 5 * SIZE, 0.03)


def test_add_node_splits_a_random_link(minimal):
    population = children(minimal, add_node_rate=0.3, bias_deviation=0)
    grown = population[population.num_hidden == 1]
    assert_frequency(len(grown), SIZE, 0.3)
    # Six links are not from the bias, and the same split always gives the same id.
    assert_uniform(grown.hidden_ids[:, 0], 6)
    for genome in grown[:20]:
        (old,) = np.flatnonzero(~genome.active[:10])
        wiring, source, output = (
            genome.wiring().weights,
            genome.sources[old],
            genome.targets[old] - 11,
        )
        assert (wiring[4] == np.eye(7)[source]).all()
        assert (wiring[5 + output, 4], wiring[5 + output, source]) == (genome.weights[old], 0)


def test_add_link_picks_any_free_forward_pair(minimal):
    start = children(minimal, add_node_rate=1, bias_deviation=0)[0]
    population = children(start, add_link_rate=0.4)
    grown = population[population.num_genes == 11]
    # Of the 15 pairs that are drawn from, three lead into the new node and one out of it.
    assert_frequency(len(grown), SIZE, 0.4 * (1 - (11 / 15) ** 16))
    assert_uniform(grown.markings[np.isin(grown.markings, start.markings, invert=True)], 4)


@pytest.mark.slow
def test_first_weights_suit_the_inputs_and_nodes():
    algorithm = ne.NEAT(population_size=500)
    population = jax.device_get(algorithm.ask(algorithm.init(KEY, 100, 2)))
    assert_uniform(population.num_hidden, 5)
    assert (population.num_genes == 202 + 103 * population.num_hidden).all()
    weights = population.weights[population.present & (population.sources < 100)]
    assert stats.kstest(10 * weights, "norm").pvalue > 1e-4


def test_a_node_beside_a_link_keeps_it_and_has_any_activation(minimal):
    population = children(minimal, add_node_rate=1, bias_deviation=0, beside_rate=0.3)
    assert_frequency((population.num_links == 10).sum(), SIZE, 0.3)
    assert_uniform(population.activations[:, 0], 3)
    start = population[0]
    changed = children(start, activation_rate=0.4).activations[:, 0]
    assert_frequency((changed != start.activations[0]).sum(), SIZE, 0.4)
    assert_uniform(changed[changed != start.activations[0]], 2)


def test_nodes_and_links_are_deleted_in_proportion_to_size(minimal):
    start = minimal.with_node(0, 1).with_node(2, 2)
    population = children(start, delete_node_rate=0.1)
    shrunk = population[population.num_hidden == 1]
    assert_frequency(len(shrunk), SIZE, 0.2)
    assert_uniform(shrunk.hidden_ids[:, 0], 2)
    shrunk.replace()  # which checks that every link joins live nodes
    kinds = dict(zip(start.hidden_ids.tolist(), start.activations.tolist(), strict=True))
    assert [kinds[each] for each in shrunk.hidden_ids[:, 0]] == shrunk.activations[:, 0].tolist()
    population = children(start, delete_link_rate=0.1)
    shorter = population[population.num_genes == 11]
    assert_frequency(len(shorter), SIZE, 0.4)
    # The weaker of two goes, and two of the twelve are disabled.
    assert_frequency((shorter.num_links == 10).sum(), len(shorter), 1 - (10 / 12) ** 2)


def test_a_difference_moves_the_genes_that_all_three_have(form):
    pool = jax.device_get(grown_population(12, recurrent=False)[0])
    plus, minus, scale = np.arange(41)[::-1], np.arange(41) // 2, np.arange(41) % 2 / 4
    moved = jax.jit(ne.GraphOperators(max_weight=1e9).add_difference)(
        pool, pool, plus, minus, scale
    )
    genes = [dict(zip(g.markings[: g.num_genes], g.weights, strict=False)) for g in pool]
    for i, own in enumerate(genes):
        a, b = genes[plus[i]], genes[minus[i]]
        wanted = [w + scale[i] * (a[m] - b[m]) if m in a and m in b else w for m, w in own.items()]
        np.testing.assert_allclose(moved.weights[i, : len(own)], wanted, atol=1e-5)


def test_a_stagnant_species_gets_no_children_unless_it_is_among_the_best_two(minimal):
    settings = {"speciation": True, "target_species": None, "threshold": 3, "survival_rate": 1}
    algorithm = STILL.replace(population_size=40, max_stagnation=3, **settings)
    start = minimal[None][np.zeros(4, int)]
    start = start.with_weights(start.present * 5.0 * np.arange(4)[:, None])
    state, alive = algorithm.init(KEY, 3, 2, start=start), []
    for generation in range(5):
        level = np.asarray(algorithm.ask(state).weights[:, 0])
        alive.append(np.unique(level).tolist())
        state, _ = algorithm.tell(KEY, state, level + 0.1 * generation * (level == 0))
    assert alive == [[0, 5, 10, 15]] * 4 + [[0, 10, 15]]


def test_crossover_aligns_genes_by_marking():
    pool = jax.device_get(grown_population(12, recurrent=False)[0])
    pair = pool[np.array([pool.num_genes.argmin(), pool.num_genes.argmax()])]
    labels = np.where(pair.present, np.array([[100], [200]]) + np.arange(37), 0).astype(np.float32)
    pair = pair.replace(weights=labels, active=pair.present & np.array([[True], [False]]))
    fitness = np.arange(SIZE) % 2 == 0
    population = children(pair, fitness, crossover_rate=0.6, inherit_disabled_rate=0.75)
    fitter = population[(population.markings == pair.markings[0]).all(axis=1)]
    # A child has the weaker structure only if both its parents, or its one parent, had it.
    assert_frequency(len(fitter), SIZE, 0.6 * 0.75 + 0.4 * 0.5)
    theirs = dict(zip(pair.markings[1].tolist(), labels[1].tolist(), strict=True))
    other = np.array(
        [theirs.get(m, own) for m, own in zip(pair.markings[0], labels[0], strict=True)]
    )
    assert ((fitter.weights == labels[0]) | (fitter.weights == other)).all()
    crossed, shared = fitter[(fitter.weights >= 200).any(axis=1)], other >= 200
    assert 8 <= shared.sum() < pair.num_genes[0]
    assert_frequency(len(crossed), SIZE, 0.6 * 0.5)
    assert_frequency((crossed.weights >= 200).sum(), len(crossed) * shared.sum(), 0.5)
    assert_frequency((~crossed.active[:, shared]).sum(), len(crossed) * shared.sum(), 0.75)


@pytest.mark.slow
def test_parents_are_uniform_among_the_fittest():
    start = STILL.ask(STILL.init(KEY, 3, 2))
    start = start.replace(weights=start.weights.at[:, 0].set(jnp.arange(SIZE)))
    parents = children(start, -np.arange(SIZE), survival_rate=0.0025).weights[:, 0]
    assert_uniform(parents, 15)
    assert parents.max() == 14


@pytest.mark.slow
def test_speciation_matches_the_sequential_procedure(form, minimal):
    """Genomes lie on a line, so that their distance is the difference of their positions."""

    def on_line(positions):
        genomes = minimal[None][np.zeros(len(positions), int)]
        return genomes.replace(weights=genomes.present * jnp.float32(positions)[:, None])

    random = np.random.default_rng(0)
    for spread in (2, 5, 30):
        old, positions = random.uniform(0, spread, 3).tolist(), random.uniform(0, spread, 25)
        species = speciation.no_species(on_line(positions), 6, 1.0).replace(
            ids=jnp.array([2, 5, 9, 0, 0, 0]),
            num_created=jnp.int32(9),
            representatives=on_line([*old, 0, 0, 0]),
            history=jnp.ones((2, 6)),
        )
        species, slots, num_unplaced = jax.jit(speciation.speciate)(
            species, on_line(positions), ne.GraphOperators(weight_coefficient=1)
        )
        known, expected, overflow = dict(zip([2, 5, 9], old, strict=True)), [], 0
        for position in positions:
            matches = [i for i, place in known.items() if abs(place - position) < 1]
            if not matches and len(known) < 6:
                matches = [max(known) + 1]
                known[matches[0]] = position
            overflow += not matches
            expected += matches[:1] or [min(known, key=lambda i: abs(known[i] - position))]
        assert (species.ids[slots].tolist(), num_unplaced) == (expected, overflow)
        assert species.ids[species.ids > 0].tolist() == sorted(set(expected))
        assert (np.isfinite(species.history) == np.isin(species.ids, [2, 5, 9])).all()


@pytest.mark.slow
def test_shares_follow_the_best_mean_in_the_window():
    history, slots = offspring.empty_history(4), jnp.array([0, 0, 1, 2])
    for fitness in (
        [9, 9, 9, 9],
        [0.9, 0.7, 0.1, 0.2],
        [0.1, 0.1, 0.4, 0.2],
        [0, np.nan, 0.1, 0.4],
    ):
        history = offspring.remember(history, jnp.array(fitness, jnp.float32), slots, 3)
    np.testing.assert_allclose(offspring.shares(history, raw=True), [0.5, 0.25, 0.25, 0], rtol=1e-6)
    np.testing.assert_allclose(offspring.shares(history[:1], raw=True), [0, 0.2, 0.8, 0], rtol=1e-6)
    for moved in (history, 1000 * history - 5):
        np.testing.assert_allclose(
            offspring.shares(moved, raw=False), [0.5, 0.25, 0.25, 0], rtol=1e-5
        )
    np.testing.assert_allclose(
        offspring.shares(history - 5, raw=True), [0.5, 0.25, 0.25, 0], rtol=1e-5
    )


@pytest.mark.slow
def test_apportioning_is_exact_and_small_shares_act_in_expectation():
    share, alive = jnp.array([0.52, 0.01, 0, 0.47, 0]), jnp.array([1, 1, 0, 1, 1], bool)
    draw = jax.vmap(lambda key: offspring.apportion(key, share, alive, 13, 0, True))
    sizes = draw(jax.random.split(KEY, 4000))
    assert (sizes.sum(axis=1) == 13).all()
    np.testing.assert_allclose(sizes.mean(axis=0), 13 * share, atol=0.03)
    assert offspring.apportion(KEY, share, alive, 13, 0, False).tolist() == [7, 0, 0, 6, 0]
    assert offspring.apportion(KEY, share, alive, 13, 2, False).tolist() == [5, 2, 0, 4, 2]
    assert offspring.apportion(KEY, share, alive, 2**30 + 1, 2, True).sum() == 2**30 + 1
