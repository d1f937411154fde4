"""The matrix genome with several hidden layers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.genomes.matrix import reshaping
from neuroevo_jax.genomes.matrix.shapes import Shapes
from support import ACTIVATIONS, assert_frequency, layered_outputs, random_layers, small_regression

KEY, X = jax.random.key(0), np.random.default_rng(0).normal(size=(50, 3))
slow = pytest.mark.slow


def live_by_hand(widths, arity, max_width):
    """The mask of one genome, from the documented layout."""
    blocks, before, depth = [], arity[0], np.count_nonzero(widths)
    for layer, width in enumerate(widths):
        rows = np.arange(max_width if layer else arity[0]) < before
        rows = np.r_[rows, True, [layer == depth - 1] * arity[1]]
        blocks.append(rows[:, None] & (np.arange(max_width) < width))
        before = width
    return np.vstack(blocks)


def assert_valid(genomes, low, high):
    genomes = jax.device_get(genomes)
    widths = genomes.widths
    assert (widths[:, 0] > 0).all()
    assert ((widths == 0) | ((widths >= low) & (widths <= high))).all()
    assert not ((widths[:, 1:] > 0) & (widths[:, :-1] == 0)).any()
    live = np.array([live_by_hand(own, genomes.arity, high) for own in widths])
    assert np.isfinite(genomes.weights).all()
    assert not genomes.weights[~live].any()
    np.testing.assert_array_equal(genomes.live, live)


def test_one_layer_is_still_the_papers_matrix():
    population = ne.GASP(max_layers=1).init(KEY, 14, 1).population
    assert (type(population), population.weights.shape) == (ne.MatrixGenome, (100, 16, 14))


@slow
@pytest.mark.parametrize("kind", [ne.MatrixOperators, ne.AdaptiveOperators])
def test_every_operator_leaves_valid_genomes(kind):
    rates = dict.fromkeys(["add_layer_rate", "delete_layer_rate", "enable_rate"], 0.3)
    if kind is ne.AdaptiveOperators:
        rates |= {"add_node_rate": 0.4, "delete_node_rate": 0.4}
    operators = kind(max_layers=3, min_hidden=2, max_hidden=5, disable_rate=0.1, **rates)

    @jax.jit
    def each_operator(key, population, first, second):
        crossed = operators.cross(key, population, first, second)
        joined = operators.join_halves(key, crossed, second, first)
        mutants = operators.mutate(key, joined, first % 5 > 0)[0]
        return (
            crossed,
            joined,
            mutants,
            operators.add_difference(mutants, joined, first, second, first / 99),
        )

    population = operators.first(KEY, 200, (3, 2))
    assert_valid(population, 2, 5)
    for seed in range(12):
        pairs = np.random.default_rng(seed).integers(0, 200, (2, 200))
        for population in each_operator(jax.random.key(seed), population, *pairs):  # noqa: B020
            assert_valid(population, 2, 5)
    assert set(population.num_layers.tolist()) == {1, 2, 3}


def test_crossing_takes_whole_nodes_from_each_parent():
    population, operators = (
        random_layers(0, 60).tidied(),
        ne.MatrixOperators(max_layers=3, max_hidden=5),
    )
    each, mates = np.arange(60), np.roll(np.arange(60), 1)
    join = jax.jit(operators.join_halves)
    np.testing.assert_array_equal(join(KEY, population, each, each).weights, population.weights)
    children, population = jax.device_get((join(KEY, population, each, mates), population))
    for child, parent, mate in zip(children, population, population[mates], strict=True):
        halves = zip(parent.widths, mate.widths, strict=True)
        assert child.widths.tolist() == [a // 2 + b - b // 2 if a and b else a for a, b in halves]
        cut, start = parent.widths[0] // 2, mate.widths[0] // 2
        nodes = np.hstack([parent.weights[:4, :cut], mate.weights[:4, start : mate.widths[0]]])
        np.testing.assert_array_equal(child.weights[:4, : child.widths[0]], nodes)
        if min(parent.widths[1], mate.widths[1]):  # the links among the mate's nodes are kept
            own, theirs = child.widths[:2], mate.widths[:2]
            np.testing.assert_array_equal(
                child.weights[6 + cut : 6 + own[0], parent.widths[1] // 2 : own[1]],
                mate.weights[6 + start : 6 + theirs[0], theirs[1] // 2 : theirs[1]],
            )


def change(before, after):
    """The median, over the genomes, of the outputs' change relative to their size."""
    old, new = (
        np.array([layered_outputs(each, X) for each in jax.device_get(g)]) for g in (before, after)
    )
    return np.median(
        np.linalg.norm(new - old, axis=(1, 2)) / (np.linalg.norm(old, axis=(1, 2)) + 1e-9)
    )


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == "tanh" else slow) for n in ("tanh", "sigmoid", "relu")],
)
def test_adding_a_layer_and_removing_it_change_little(name):
    before = random_layers(1, 80, 2, activation=name).tidied().resized(3, 5)
    noise = np.random.default_rng(0).normal(size=before.weights.shape).astype("f4")
    deeper = jax.jit(reshaping.deepened)(before, noise)
    again = jax.jit(reshaping.flattened)(deeper)
    np.testing.assert_array_equal(deeper.num_layers, before.num_layers + 1)
    np.testing.assert_array_equal(again.widths, before.widths)
    assert change(before, deeper) < 0.06
    assert change(deeper, again) < 0.06


@slow
def test_layers_and_nodes_come_and_go_at_their_rates():
    still = ne.AdaptiveOperators(max_layers=3, mutation_rate=0, add_node_rate=0, delete_node_rate=0)
    first = still.first(KEY, 3000, (3, 2))
    mutate = jax.jit(lambda operators: operators.mutate(KEY, first, np.ones(3000, bool))[0])
    depths = mutate(still.replace(add_layer_rate=0.2, delete_layer_rate=0.3)).num_layers
    assert_frequency((depths > first.num_layers).sum(), (first.num_layers < 3).sum(), 0.2)
    assert_frequency((depths < first.num_layers).sum(), (first.num_layers > 1).sum(), 0.3)
    grown = mutate(still.replace(add_layer_rate=0, delete_layer_rate=0, add_node_rate=1))
    assert_frequency((grown.num_hidden - first.num_hidden).sum(), 3000, 13 / 14)
    assert 0 < change(first[:99], grown[:99]) < 0.05


def test_the_node_that_feeds_least_goes_and_takes_its_links():
    population = jax.device_get(random_layers(2, 30).tidied())
    population = population[population.widths[:, 1] > 0]
    weights = population.weights.copy()
    weights[:, 6] = 0  # the first node feeds nothing
    population = population.with_weights(weights)[population.widths[:, 0] > 1]
    shrunk = reshaping.without_weakest(population, np.zeros(len(population), int))
    assert (shrunk.num_hidden == population.num_hidden - 1).all()
    np.testing.assert_allclose(ne.Model(shrunk)(X), ne.Model(population)(X), atol=1e-12)


@pytest.mark.parametrize(("size", "num_species"), [(2, 3), (100, 15), (195, 39), (10**6, 39)])
def test_each_shape_has_one_species(size, num_species):
    shapes = Shapes.of(range(2, 5), range(1, 4), size)
    every = [own for depth in (1, 2, 3) for own in itertools.product([2, 3, 4], repeat=depth)]
    widths = np.array([(*own, 0, 0)[:3] for own in every])
    species = shapes.species(ne.LayeredGenome(np.zeros((39, 15, 4)), widths)).tolist()
    assert len(set(species)) == shapes.num_species == num_species
    for own, number in zip(every, species, strict=True):
        assert own in itertools.product(*shapes.listed()[number])


def test_diversity_counts_the_links_of_every_layer():
    population = jax.device_get(random_layers(3, 4))
    live = np.array([live_by_hand(own, (3, 2), 5) for own in population.widths])
    links = live & (population.weights != 0)
    wanted = links.any(axis=0).sum() / links.sum(axis=(1, 2)).mean()
    assert ne.diversity.set_union(population) == pytest.approx(wanted)
    bins = np.floor(population.weights / 0.25)
    distinct = {(*place[1:], bins[tuple(place)]) for place in np.argwhere(links)}
    assert ne.diversity.weighted_set_union(population) == pytest.approx(
        4 * len(distinct) / links.sum()
    )


def test_files_exports_and_plots(tmp_path):
    population = random_layers(4, 20)
    genome = population[int(population.num_layers.argmax())]
    ne.Model(genome).save(tmp_path / "model.npz")
    model, wanted = ne.load(tmp_path / "model.npz"), layered_outputs(genome, X)
    np.testing.assert_allclose([model(X), model.plain()(X)], [wanted] * 2, atol=1e-12)
    scope = ACTIVATIONS | dict(zip(model.input_names, X.T, strict=True))
    exec(model.formula(17), scope)
    np.testing.assert_allclose(np.column_stack([scope["y0"], scope["y1"]]), wanted, atol=1e-12)
    assert len(ne.plot.network(model).lines) == model.num_links
    assert ne.plot.genome(model).images[0].get_array().count() == model.num_links
    session = pytest.importorskip("onnxruntime").InferenceSession(
        model.to_onnx().SerializeToString()
    )
    np.testing.assert_allclose(session.run(None, {"x": X.astype("f4")})[0], wanted, atol=1e-5)


@slow
def test_a_run_starts_from_one_layer_and_is_refined():
    rows = small_regression()
    shallow = ne.run(ne.AdaptiveGASP(population_size=31), rows, 3)
    deep = ne.run(ne.AdaptiveGASP(population_size=31, max_layers=3), rows, 30, start=shallow)
    assert deep.history.best_fitness[0] == pytest.approx(shallow.fitness.max(), rel=1e-5)
    assert deep.history.mean_layers[0] == 1 < deep.history.mean_layers.max()
    refined = ne.refine(deep, rows, 300)
    assert refined.train_error < 0.3 * deep.train_error
    np.testing.assert_array_equal(refined.champions.genomes.enabled, deep.champions.genomes.enabled)
    with pytest.raises(ValueError, match="max_layers"):
        ne.run(ne.AdaptiveGASP(), rows, start=deep)


@pytest.mark.parametrize("widths", [[1, 0, 1], [6, 0, 0], [1.5, 0, 0], [1, 1, 1, 1]])
def test_impossible_widths_are_refused(widths):
    with pytest.raises(ValueError, match="widths"):
        ne.LayeredGenome(np.ones((22, 5)), widths, 2)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_pruning_keeps_the_outputs_and_no_node_that_is_always_zero(activation):
    genomes, x = (
        random_layers(0, 30, activation=activation),
        np.random.default_rng(0).random((5, 3)),
    )
    links = np.random.default_rng(1).random(genomes.weights.shape) < 0.6
    pruned = jax.device_get(genomes.without(links))
    plain = jax.device_get(genomes.with_weights(np.where(links, 0, genomes.weights)))
    for one, other in zip(pruned, plain, strict=True):
        np.testing.assert_allclose(layered_outputs(one, x), layered_outputs(other, x), atol=1e-12)
        if activation == "tanh" and 1 not in one.widths:  # a layer keeps one node
            assert "tanh(0)" not in ne.Model(one).formula()


@pytest.mark.parametrize("max_layers", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_min_layers_holds_in_every_generation(max_layers):
    rates = {"add_layer_rate": 0.2, "delete_layer_rate": 0.6}
    algorithm = ne.AdaptiveGASP(population_size=31, min_layers=2, max_layers=max_layers, **rates)
    record = {"depths": lambda genomes: jnp.bincount(genomes.num_layers, length=4)}
    result = ne.run(algorithm, small_regression(), 8, record=record)
    counts = result.records.recorded["depths"]
    assert not counts[:, :2].any() and counts[0, 2 : max_layers + 1].all()
    assert (result.records.species_sizes.sum(axis=1) == 31).all()
    assert {len(shape) for shape in algorithm.shapes.listed()} == {2, max_layers}
    with pytest.raises(ValueError, match="min_layers"):
        algorithm.init(KEY, 14, 1, start=ne.GASP(population_size=4).init(KEY, 14, 1).population)
    with pytest.raises(ValueError, match="min_layers"):
        ne.GASP(min_layers=2)
