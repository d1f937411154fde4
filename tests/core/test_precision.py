"""Inputs that could give a wrong number in silence give the right one, or an error."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.algorithms.matrix import MatrixAlgorithm, MatrixState
from neuroevo_jax.core import tiling
from neuroevo_jax.core.settings import count
from support import assert_same_bits, matrix_outputs, random_matrices, small_regression

GASP, NEAT = ne.GASP(population_size=31), ne.NEAT(population_size=31)
ROWS, KEY = small_regression(), jax.random.key(0)
slow = pytest.mark.slow


@contextlib.contextmanager
def or_refused_for_float32():
    try:
        yield
    except ValueError as error:
        assert "float32" in str(error)


def bred(algorithm, offset, container=np.asarray):
    """The third generation. Its parents' fitness is `offset` plus numbers that float32 holds."""
    state = algorithm.init(KEY, 3, 1)
    for generation in range(2):
        fitness = np.random.default_rng(generation).permutation(31) / 16
        state, _ = algorithm.tell(jax.random.key(generation), state, container(offset + fitness))
    return algorithm.ask(state)


@pytest.mark.parametrize("algorithm", [GASP, pytest.param(NEAT, marks=slow)], ids=str)
@pytest.mark.parametrize(("offset", "container"), [(1e9, np.asarray), (-1e9, np.ndarray.tolist)])
def test_tell_ranks_float64_fitness(algorithm, offset, container):
    assert_same_bits(bred(algorithm, offset, container), bred(algorithm, 0))


@slow
def test_tell_keeps_float64_fitness_comparable_between_generations():
    algorithm = ne.DynNEAT(population_size=31)
    wanted = bred(algorithm, 0)
    with or_refused_for_float32():
        assert_same_bits(bred(algorithm, 1e9), wanted)


@slow
def test_tell_ranks_float64_fitness_under_x64():
    with jax.enable_x64(True):
        assert_same_bits(bred(GASP, 1e9, jnp.asarray), bred(GASP, 0, jnp.asarray))


def far_from_zero(network, key, generation):
    return 1e9 - (network(jnp.ones(1))[0].astype(jnp.float64) - 5) ** 2


@slow
def test_a_run_keeps_float64_fitness_under_x64():
    def truth(model):
        output = matrix_outputs(model.genome.weights, model.num_hidden, np.ones((1, 1)))
        return -((output.item() - 5) ** 2)

    def assert_right(fitness, wanted):
        np.testing.assert_allclose(np.asarray(fitness, np.float64) - 1e9, wanted, atol=1e-4)

    problem = ne.Objective(far_from_zero, 1, 1, stationary=True)
    with jax.enable_x64(True):
        result = ne.run(GASP, problem, 40)
        again = ne.evaluate(result.best, problem)
    last, history = [truth(result.population[i]) for i in range(31)], result.history
    assert_right(result.fitness, last)
    assert_right(history.best_fitness.iloc[-1], max(last))
    assert_right(history.mean_fitness.iloc[-1], np.mean(last))
    assert_right([result.best_fitness, again, history.best_fitness.max()], truth(result.best))
    assert history.mean_fitness.iloc[-1] > history.mean_fitness[0] + 5


def model_of(problem):
    """A model with the problem's scaling and names, and its predictions worked out by hand."""
    weights, _ = random_matrices(0, 1, *problem.arity, 3, density=1)
    genome, x, y = ne.MatrixGenome(weights[0], 3, num_outputs=1), problem.x, problem.y
    outputs = matrix_outputs(weights[0], 3, (x - x.mean(axis=0)) / x.std(axis=0))
    return ne.Model(genome, problem.fit_scaling(), problem.schema), outputs * y.std() + y.mean()


# Five seconds apart, where float32 has steps of 128.
TIMES = 1.7e9 + 5.0 * np.arange(40)[:, None]
CLOCK, READINGS = model_of(ne.Regression(TIMES, np.sin(np.arange(40) / 6)))


def summed_output(network, key, generation, data):
    return (network(data)[:, 0] * jnp.arange(40)).sum()


def summed_output_of_times(network, key, generation):
    return summed_output(network, key, generation, TIMES)


@pytest.mark.parametrize(
    "predict",
    [
        lambda: jax.jit(CLOCK)(TIMES),
        lambda: jax.jit(lambda: CLOCK(TIMES))(),
        lambda: jax.vmap(CLOCK)(TIMES),
        lambda: jax.jit(CLOCK.step)(CLOCK.initial_state((40,)), TIMES)[1],
    ],
    ids=["argument", "constant", "vmap", "step"],
)
def test_timestamps_under_a_trace(predict):
    with or_refused_for_float32():
        np.testing.assert_allclose(predict(), READINGS, atol=1e-5)
    with jax.enable_x64(True):
        np.testing.assert_allclose(predict(), READINGS, atol=1e-5)


@pytest.mark.parametrize(
    ("fn", "data"),
    [(summed_output, TIMES), (summed_output_of_times, None)],
    ids=["data", "closure"],
)
def test_timestamps_in_an_objective(fn, data):
    with or_refused_for_float32():
        fitness = ne.evaluate(CLOCK, ne.Objective(fn, 1, 1, data=data))
        assert fitness == pytest.approx(READINGS[:, 0] @ np.arange(40), abs=1e-2)


def test_timestamps_that_an_objective_scales_for_itself():
    def fitness(network, key, generation, times):
        return summed_output(network, key, generation, (times - times[0]) / 100)

    outputs = matrix_outputs(CLOCK.genome.weights, 3, (TIMES - TIMES[0]) / 100)
    with or_refused_for_float32():
        found = ne.evaluate(CLOCK.genome, ne.Objective(fitness, 1, 1, data=TIMES))
        assert found == pytest.approx(outputs[:, 0] @ np.arange(40), abs=1e-2)


FRAME = pd.DataFrame(ROWS.x, columns=["a", "b", "c"])
NAMED, PREDICTIONS = model_of(ne.Regression(FRAME, ROWS.y))
SHUFFLED = FRAME.assign(other=7.0)[["c", "other", "a", "b"]]


def test_ordinary_data_are_not_refused_under_a_trace():
    np.testing.assert_allclose(jax.jit(NAMED)(ROWS.x), PREDICTIONS, atol=1e-5)
    fitness = ne.evaluate(NAMED, ne.Objective(summed_output, 3, 1, data=ROWS.x))
    assert fitness == pytest.approx(PREDICTIONS[:, 0] @ np.arange(40), abs=1e-2)


@pytest.mark.parametrize(
    ("x", "rows"),
    [
        (FRAME[["c", "a", "b"]].iloc[0], 0),
        (SHUFFLED.iloc[0], 0),
        (SHUFFLED.iloc[0].to_dict(), 0),
        (SHUFFLED.to_dict("list"), slice(None)),
        (pd.Series(ROWS.x[0]), 0),
    ],
    ids=["series", "longer series", "dict of numbers", "dict of columns", "series without names"],
)
def test_inputs_are_matched_by_name(x, rows):
    wanted = PREDICTIONS[rows]
    stepped = NAMED.step(NAMED.initial_state(wanted.shape[:-1]), x)[1]
    for found in (NAMED(x), NAMED.predict(x), stepped):
        np.testing.assert_allclose(found, wanted, 1e-6, strict=True)


@pytest.mark.parametrize("container", [pd.Series, dict])
def test_a_missing_name_is_an_error(container):
    with pytest.raises(ValueError, match="'b'"):
        NAMED(container({"a": 1.0, "d": 2.0, "c": 3.0}))


def test_a_series_can_still_be_a_models_only_column():
    column = FRAME.a.set_axis([f"row {i}" for i in range(40)])
    model, wanted = model_of(ne.Regression(column, ROWS.y))
    np.testing.assert_allclose(model(column), wanted, 1e-6)


# Slots 0 to 2 are the inputs, 3 is the bias, 4 to 6 are for hidden nodes, and 7 is the output.
SORTED = [(0, 4, 0.5), (3, 4, -0.3), (1, 5, 0.8), (4, 5, 1.1), (2, 7, 0.2), (4, 7, 0.9), (5, 7, -1)]
UNSORTED = [SORTED[i] for i in (6, 2, 0, 4, 3, 1, 5)]
WITHOUT_INPUT = [link for link in SORTED if link[1] != 5]


def graphs(*genomes):
    """A population with two hidden nodes each, from lists of (source, target, weight)."""
    table = np.array([[*links, *[(0, 0, 0)] * (9 - len(links))] for links in genomes])
    sources, targets = (jnp.asarray(table[..., column], jnp.int32) for column in (0, 1))
    return ne.GraphGenome(
        weights=jnp.asarray(table[..., 2], jnp.float32),
        num_hidden=jnp.full(len(genomes), 2),
        num_genes=jnp.array([len(links) for links in genomes]),
        sources=sources,
        targets=targets,
        active=jnp.ones(sources.shape, bool),
        markings=100 * targets + sources,
        hidden_ids=jnp.tile(jnp.arange(11, 14), (len(genomes), 1)),
        num_inputs=3,
        num_outputs=1,
        hidden_activation="sigmoid",
    )


def graph_outputs(links):
    def value(node):
        if node <= 3:
            return ROWS.x[:, node] if node < 3 else 1
        total = sum((weight * value(s) for s, t, weight in links if t == node), np.zeros(40))
        return total if node == 7 else 1 / (1 + np.exp(-total))

    return value(7)[:, None]


def fitness_of(outputs):
    return -np.mean((outputs - ROWS.y) ** 2)


@pytest.mark.parametrize(
    "links",
    [UNSORTED, WITHOUT_INPUT, SORTED[:4]],
    ids=["unsorted", "hidden node without input", "output without input"],
)
def test_a_hand_built_graph_is_scored_rightly(links, form):
    # After another genome, whose values must not linger.
    population = graphs(SORTED, links)
    wanted = [fitness_of(graph_outputs(each)) for each in (SORTED, links)]
    np.testing.assert_allclose(ne.evaluate(population, ROWS), wanted, 1e-5)
    np.testing.assert_allclose(ne.Model(population[1])(ROWS.x), graph_outputs(links), atol=1e-6)


@slow
def test_neat_starts_from_hand_built_graphs():
    algorithm = ne.NEAT(population_size=2, hidden_activation="sigmoid", max_hidden=3, max_links=9)
    first = algorithm.ask(algorithm.init(KEY, 3, 1, start=graphs(UNSORTED, WITHOUT_INPUT)))
    wanted = [fitness_of(graph_outputs(links)) for links in (SORTED, WITHOUT_INPUT)]
    np.testing.assert_allclose(ne.evaluate(first, ROWS), wanted, 1e-5)


@pytest.mark.parametrize(
    "link",
    [(5, 7), (5, 4), (5, 5), (7, 5), (0, 8), (8, 7), (-1, 7), (0, 1), (0, 3), (6, 7)],
    ids=[
        *("duplicate", "backward", "loop", "from an output", "target past the end"),
        *("source past the end", "negative", "into an input", "into the bias", "from padding"),
    ],
)
def test_an_impossible_graph_is_refused(link):
    with pytest.raises(ValueError):
        ne.evaluate(graphs(SORTED, [*SORTED, (*link, 0.4)]), ROWS)


@slow
def test_neats_children_do_not_depend_on_the_tile_size(form, monkeypatch):
    algorithm = NEAT.replace(max_hidden=4, max_links=16, add_node_rate=0.4, add_link_rate=0.4)
    fitness = jnp.asarray(np.random.default_rng(0).normal(size=31), jnp.float32)

    def third_generation():
        state = algorithm.init(KEY, 3, 1)
        program = jax.jit(lambda *arguments: algorithm.next_state(*arguments))
        for generation in range(2):
            state, _ = program(jax.random.key(generation), state, fitness)
        return algorithm.ask(state)

    whole = third_generation()
    monkeypatch.setitem(tiling.TILE_VALUES, form, 450)
    tiled = third_generation()
    # Another program may round a weight differently, but may not draw other numbers.
    np.testing.assert_allclose(tiled.weights, whole.weights, atol=1e-5)
    assert_same_bits(tiled.replace(weights=whole.weights), whole)


@pytest.mark.parametrize("wrapper", ["jit", "scan"])
def test_evaluate_is_right_inside_the_users_own_program(wrapper):
    """Some jaxlib releases get the last sum wrong. One hidden slot keeps all in a single tile."""
    weights, num_hidden = random_matrices(0, 32_769, 3, 3, max_hidden=1, density=1)
    genomes = ne.MatrixGenome(weights, num_hidden, num_outputs=3)
    problem = ne.Objective(lambda net, *_: -((jnp.eye(3) @ net(jnp.ones(3))) ** 2).sum(), 3, 3)
    if wrapper == "jit":
        fitness = jax.jit(lambda g: ne.evaluate(g, problem))(genomes)
    else:
        fitness = jax.lax.scan(lambda g, _: (g, ne.evaluate(g, problem)), genomes, length=2)[1][0]
    columns = weights[..., 0].astype(np.float64)
    outputs = columns[:, 4:] / (1 + np.exp(-columns[:, :4].sum(axis=1, keepdims=True)))
    np.testing.assert_allclose(fitness, -(outputs**2).sum(axis=1), 1e-4, 1e-7)


def absolute_gap(prediction, target):
    return jnp.abs(prediction - target)


@slow
def test_each_error_is_named(tmp_path):
    result = ne.run(GASP, small_regression(loss=absolute_gap), 3, test=ROWS)
    result.save(tmp_path / "result.npz")
    gaps = result.best(ROWS.x) - ROWS.y
    for each in (result, ne.load(tmp_path / "result.npz")):
        assert "absolute_gap" in each.train_metric
        assert each.test_metric == "mean squared error"
        assert each.train_metric in repr(each)
        assert each.test_metric in repr(each)
        assert each.train_error == pytest.approx(np.abs(gaps).mean())
        assert each.test_error == pytest.approx(np.square(gaps).mean())

    refined = ne.refine(result, ROWS, 5, test=small_regression(loss=absolute_gap))
    assert (refined.train_metric, refined.test_metric) == (result.test_metric, result.train_metric)


@slow
def test_a_classifiers_error_is_named():
    result = ne.run(GASP, ne.Classification(ROWS.x, ROWS.y[:, 0] > 0), 3)
    assert result.train_metric == "share of wrong labels"
    assert result.train_metric in repr(result)


def finite_differences(function, point, step=1e-6):
    point = np.asarray(point, np.float64)
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, point.shape)


def minus_squared_error(network, key, generation):
    return -jnp.mean((network(ROWS.x) - ROWS.y) ** 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem", [ROWS, ne.Objective(minus_squared_error, 3, 1)], ids=["rows", "objective"]
)
@pytest.mark.parametrize("kind", ["matrix", "graph"])
@pytest.mark.parametrize("lone", [False, pytest.param(True, marks=slow)], ids=["population", "one"])
def test_evaluate_has_a_gradient(kind, problem, lone):
    if kind == "matrix":
        weights, _ = random_matrices(0, 2, 3, 1, 3, density=1)
        genomes = ne.MatrixGenome(weights, np.array([2, 3]), num_outputs=1)
    else:
        genomes = graphs(SORTED, SORTED[1:])

    def reference(genome):
        def outputs(weights):
            if kind == "matrix":
                return matrix_outputs(weights, genome.num_hidden, ROWS.x)
            links = zip(genome.sources.tolist(), genome.targets.tolist(), weights, strict=True)
            return graph_outputs(list(links)[: int(genome.num_genes)])

        return finite_differences(lambda weights: fitness_of(outputs(weights)), genome.weights)

    wanted = reference(genomes[0]) if lone else [reference(genomes[i]) for i in range(2)]
    genomes = genomes[0] if lone else genomes
    gradient = jax.grad(lambda w: ne.evaluate(genomes.replace(weights=w), problem).sum())
    found = (jax.jit(gradient) if lone else gradient)(genomes.weights)
    np.testing.assert_allclose(found, wanted, 1e-3, 1e-5)


@slow
def test_refine_takes_lbfgs():
    weights, num_hidden = random_matrices(0, 4, 3, 1, 4, density=1)
    weights[:, 2, 0] = 0
    models = ne.Model(ne.MatrixGenome(weights, np.maximum(num_hidden, 2), num_outputs=1))
    refined = ne.refine(models, ROWS, 100, optimizer=optax.lbfgs())
    inputs = np.column_stack([ROWS.x, np.ones(40)])
    least_squares = np.linalg.lstsq(inputs, ROWS.y)[1].item() / 40
    assert np.median(np.mean((refined(ROWS.x) - ROWS.y) ** 2, axis=(1, 2))) < least_squares
    assert not refined.genome.weights[:, 2, 0].any()


class Clone(MatrixAlgorithm):
    """Every child is a copy of the genome with this rank, counted round and round."""

    rank: int = count(3, traced=True)

    def next_state(self, key, state, fitness):
        parent = jnp.argsort(-fitness)[self.rank % len(fitness)]
        children = state.population[jnp.full(len(fitness), parent)]
        return MatrixState(children), self.census(state.population.num_hidden)


@pytest.mark.slow
@pytest.mark.parametrize("rank", [3, 2**24 + 1], ids=["small", "beyond float32"])
def test_a_traced_count_stays_an_integer(rank):
    algorithm = Clone(population_size=31, rank=rank)
    wanted = np.sort(ne.run(algorithm, ROWS, 1).fitness)[::-1][rank % 31]
    np.testing.assert_allclose(ne.run(algorithm, ROWS, 2).fitness, wanted, 1e-5)
    np.testing.assert_allclose(ne.sweep(algorithm, ROWS, 2, 1)["Clone"][0].fitness, wanted, 1e-5)


@pytest.mark.parametrize(
    "data", [np.r_[np.nan, 1.7e9 + np.arange(9)], [1.7e9 + 1, 1.7e9 + 2], 1.7e9 + 7], ids=type
)
def test_timestamps_in_any_form_of_data_are_refused(data):
    genome = ne.MatrixGenome(np.ones((3, 1)), 1)
    with pytest.raises(ValueError, match="float32"):
        ne.evaluate(genome, ne.Objective(lambda *_: 0.0, 1, 1, data=data))
    assert ne.evaluate(genome, ne.Objective(lambda *_: 0.0, 1, 1, data=[1e30, 123456.789])) == 0


def test_scores_from_the_host_keep_their_order_or_are_refused():
    class Fine(ne.Problem):
        offset: float = ne.static()
        on_host, arity = True, (1, 1)

        def score(self, population, key, generation, state):
            return self.offset * (1 + 1e-9 * np.array([3, 1, -np.inf, 2]))

    genomes = ne.MatrixGenome(np.ones((4, 3, 1)), np.ones(4))
    assert np.argsort(ne.evaluate(genomes, Fine(1.0))).tolist() == [2, 1, 3, 0]
    with pytest.raises(ValueError, match="float32"):
        ne.evaluate(genomes, Fine(1e9))
