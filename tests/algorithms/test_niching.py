import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from support import assert_frequency, random_matrices

KEY, SIZE = jax.random.key(0), 4000
STILL = {"population_size": SIZE, "crossover_rate": 0, "mutation_rate": 0, "enable_rate": 0}
# Four equal optima for the outputs, one in each quadrant.
OPTIMA = 0.5 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


def _nearest_optimum(network, key, generation):
    return -jnp.linalg.norm(network(jnp.ones(1)) - OPTIMA, axis=1).min()


@pytest.mark.slow
def test_sharing_and_deterministic_crowding_keep_more_optima_than_sga():
    arms = [kind(max_hidden=2) for kind in (ne.SGA, ne.FitnessSharing, ne.DeterministicCrowding)]
    study = ne.sweep(arms, ne.Objective(_nearest_optimum, 1, 2, stationary=True), 150, seeds=10)

    def optima_held(result):
        gaps = np.linalg.norm(result.population[:100]([[1.0]]) - OPTIMA, axis=2)
        return ((gaps < 0.1).sum(axis=0) >= 3).sum()

    held = {arm: np.mean([optima_held(result) for result in study[arm]]) for arm in study}
    assert min(held["FitnessSharing"], held["DeterministicCrowding"]) >= held["SGA"] + 2, held


@pytest.mark.slow
@pytest.mark.parametrize(
    "operators", [ne.MatrixOperators(max_hidden=2), ne.GraphOperators()], ids=["matrix", "graph"]
)
@pytest.mark.optimised
def test_the_methods_with_seeds_keep_more_optima_than_sga(operators):
    kinds = ne.SGA, ne.SpeciesConservation, ne.DynamicSharing, ne.SpeciesDE
    problem = ne.Objective(_nearest_optimum, 1, 2, stationary=True)
    study = ne.sweep({k.__name__: k(operators=operators) for k in kinds}, problem, 150, seeds=12)

    def optima_held(result):
        gaps = np.linalg.norm(result.population[:100]([[1.0]]) - OPTIMA, axis=2)
        return (gaps < 0.1).any(axis=0).sum()

    plain, *others = (np.mean([optima_held(result) for result in study[arm]]) for arm in study)
    # A graph's distance mostly counts genes, so it tells optima apart less well.
    assert min(others) > plain + isinstance(operators, ne.MatrixOperators), (plain, others)


def points(places):
    """Genomes whose distance is that between their `places`."""
    weights = np.ones((len(places), 3, 1))
    weights[:, 0, 0] = places
    return ne.MatrixGenome(weights, np.ones(len(places)), 1)


def gap(first, second):
    return abs(first.weights[0, 0] - second.weights[0, 0])


ON_A_LINE = STILL | {"max_hidden": 1, "distance_fn": gap, "radius": 1}


def test_seeds_are_the_fittest_with_no_fitter_seed_near():
    places, fitness = np.random.default_rng(0).uniform(0, 12, (2, 40))
    algorithm = ne.DynamicSharing(**ON_A_LINE | {"population_size": 40, "genomes_per_species": 8})
    seeds, slots = [], np.full(40, -1)
    for index in np.argsort(-fitness):
        near = [slot for slot, seed in enumerate(seeds) if abs(places[seed] - places[index]) < 1]
        if near or len(seeds) < 5:
            slots[index] = near[0] if near else len(seeds)
            seeds += [] if near else [index]
    niches = jax.jit(algorithm.niches)(KEY, points(places), np.float32(fitness))
    assert (niches.seeds.tolist(), niches.slots.tolist()) == (seeds, slots.tolist())
    shares = np.maximum(1 - abs(places - places[:, None]), 0) * (slots == slots[:, None])
    np.testing.assert_allclose(algorithm.niche_counts(points(places), slots), shares.sum(1), 1e-5)
    state, _ = algorithm.tell(KEY, algorithm.init(KEY, 1, 1, points(places)), fitness)
    np.testing.assert_allclose(state.population.weights[:5, 0, 0], places[seeds], 1e-6)


@pytest.mark.parametrize(("size", "radius"), [(7, 0.5), (300, 0.01), (300, 0.45), (300, 2.0)])
def test_seeds_found_in_rounds_are_those_found_one_by_one(size, radius):
    random = np.random.default_rng(size)
    centres = random.normal(size=(size // 3, 3, 2))
    weights = centres[random.integers(len(centres), size=size)] + random.normal(
        0, 0.2, (size, 3, 2)
    )
    flat, fitness = weights.reshape(size, -1), np.float32(random.permutation(size))
    sizes = np.hypot(*np.meshgrid(*2 * [np.linalg.norm(flat, axis=1)]))
    is_near = np.linalg.norm(flat[:, None] - flat, axis=2) / sizes < radius
    settings = {"max_hidden": 2, "radius": radius, "genomes_per_species": 4}
    algorithm = ne.SpeciesConservation(population_size=size, **settings)
    seeds, slots = [], np.full(size, -1)
    for index in np.argsort(-fitness):
        if not is_near[index, seeds].any() and len(seeds) < algorithm.num_slots:
            seeds.append(index)
        slots[index] = next((n for n, seed in enumerate(seeds) if is_near[index, seed]), -1)
    genomes = ne.MatrixGenome(np.float32(weights), np.full(size, 2))
    niches = jax.jit(algorithm.niches)(KEY, genomes, fitness)
    assert (niches.seeds[: len(seeds)].tolist(), niches.slots.tolist()) == (seeds, slots.tolist())

    members, free = list(np.argsort(fitness)), list(range(size))
    scores = np.float32(random.uniform(0, size, algorithm.num_slots))
    for slot, seed in enumerate(seeds):
        near = [place for place in free if is_near[seed, members[place]]]
        free.remove(place := (near or free)[0])
        if not near or scores[slot] > fitness[members[place]]:
            members[place] = size + slot
    asked = genomes[np.concatenate([np.arange(size), niches.seeds])]
    state = algorithm.init(KEY, 1, 1).replace(population=asked, num_seeds=jnp.int32(len(seeds)))
    assert jax.jit(algorithm.members)(state, np.concatenate([fitness, scores])).tolist() == members


def test_a_seed_replaces_the_worst_near_child_if_fitter_or_else_the_worst_of_all():
    algorithm = ne.SpeciesConservation(
        **ON_A_LINE | {"population_size": 6, "genomes_per_species": 2}
    )
    places, fitness = [1, 1.2, 5, 5.2, 9, 9.1, 1.1, 5.1, 20], [3, 4, 6, 7, 2, 1, 5, 5.5, 0]
    state = algorithm.init(KEY, 1, 1).replace(population=points(places), num_seeds=3)
    assert sorted(algorithm.members(state, jnp.float32(fitness)).tolist()) == [1, 2, 3, 4, 6, 8]


def test_differential_evolution_stays_inside_species_that_are_topped_up():
    settings = {"population_size": 12, "genomes_per_species": 4, "crossover_rate": 1}
    algorithm = ne.SpeciesDE(**ON_A_LINE | settings | {"radius": 0.1})
    places = np.r_[np.linspace(5, 5.09, 10), 6, 6.05]
    state = algorithm.init(KEY, 1, 1).replace(population=points([*places, *places + 50]))
    state, info = algorithm.tell(KEY, state, np.r_[-places, np.full(12, -99)])
    members, trials = np.reshape(state.population.weights[:, 0, 0], (2, 3, 4))
    assert info.parents[:12, 0].tolist() == [0, 1, 2, 3, 10, 11, 10, 10, -1, -1, -1, -1]
    assert 0 < abs(members[1, 2:] - 6).max() < 0.1
    for own, tried in zip(members, trials, strict=True):
        possible = [a + 0.5 * (b - c) for a in own for b, c in itertools.permutations(own, 2)]
        assert abs(tried[:, None] - np.array(possible)).min(axis=1).max() < 1e-5


def test_niche_counts_match_all_pairs(form):
    weights, widths = random_matrices(0, 900, 1, 1, 3)
    flat = (weights * (np.arange(3) < widths[:, None, None])).reshape(900, -1).astype(float)
    squares = (flat**2).sum(axis=1)
    distances = np.linalg.norm(flat - flat[:, None], axis=2) / np.sqrt(
        squares + squares[:, None] + 1e-30
    )
    counts = jax.jit(ne.FitnessSharing(radius=0.7).niche_counts)(ne.MatrixGenome(weights, widths))
    np.testing.assert_allclose(counts, np.maximum(1 - distances / 0.7, 0).sum(axis=1), rtol=2e-3)
    with pytest.raises(ValueError, match="65,536"):
        ne.FitnessSharing(population_size=10**5)


def two_kinds(algorithm):
    """A state with as many genomes of all ones as of all minus ones."""
    signs = np.array([1.0, -1])[:, None, None]
    return algorithm.init(KEY, 1, 1, start=ne.MatrixGenome(signs * np.ones((3, 2)), [2, 2]))


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 3])
def test_a_child_replaces_the_most_similar_of_its_crowd(factor):
    algorithm = ne.Crowding(**STILL, crowding_factor=factor, generation_gap=0.1, kill_rate=0)
    state = two_kinds(algorithm)
    after = algorithm.tell(KEY, state, np.zeros(SIZE))[0].population
    # A place changes kind only if none of a child's crowd was of its own kind.
    changed = (after.weights != state.population.weights).any(axis=(1, 2)).sum()
    assert_frequency(changed, SIZE, (1 - np.exp(-0.1)) * 0.5**factor)


def test_children_face_the_parent_that_they_resemble():
    algorithm = ne.DeterministicCrowding(**STILL | {"population_size": 101, "crossover_rate": 1})
    flat = np.asarray(algorithm.ask(algorithm.init(KEY, 3, 1)).weights, float).reshape(2, 101, -1)
    parents, children = flat[:, :100].reshape(2, 50, 2, -1)

    def total(a, b):
        return np.sqrt(((a - b) ** 2).sum(-1) / (a**2 + b**2).sum(-1)).sum(axis=1)

    assert (total(parents, children) <= total(parents, children[:, ::-1]) + 1e-6).all()
    assert (total(parents, children) > 0).mean() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "scores", "chance"),
    [
        (ne.DeterministicCrowding(**STILL), (0.991, 0.992), 1),
        (ne.DeterministicCrowding(**STILL), (0.992, 0.991), 0),
        (ne.ProbabilisticCrowding(**STILL, rank_power=1), (0.991, 0.992), 0.75),
        (ne.ProbabilisticCrowding(**STILL, rank_power=2), (5, -70), 0.1),
        (ne.ProbabilisticCrowding(**STILL), (-9, np.nan), 0),
    ],
)
def test_how_often_the_child_wins(algorithm, scores, chance):
    state = algorithm.init(KEY, 1, 1)
    labels = np.repeat([2.0, 3], SIZE)[:, None, None] * np.ones((3, 14))
    labelled = state.population.replace(weights=labels)
    after = algorithm.tell(KEY, state, np.repeat(scores, SIZE), labelled)[0].population
    assert_frequency((after.weights[:SIZE, 0, 0] == 3).sum(), SIZE, chance)


@pytest.mark.slow
@pytest.mark.parametrize(("window", "sizes"), [(1, [2, 98]), (2, [50, 50])])
def test_windowed_gasp_remembers_a_species_good_generation(window, sizes):
    algorithm = ne.GASP(max_hidden=2, window=window, kill_rate=0, interspecies_rate=0)
    state = algorithm.init(KEY, 1, 1)
    for favoured in (1, 2):
        state, _ = algorithm.tell(
            KEY, state, 0.99 + 0.001 * (state.population.num_hidden == favoured)
        )
    assert np.bincount(state.population.num_hidden)[1:].tolist() == sizes
