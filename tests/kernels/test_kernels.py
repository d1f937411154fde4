"""Every form of each kernel, against float64 and each other. CI runs these on every build."""

import functools
import os
import types

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import neuroevo_jax as ne
import support
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.random import mix
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.activations import check_activation
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.kernels.cpu import library
from neuroevo_jax.kernels.recycling import tidy_genomes
from neuroevo_jax.problems.environments.episodes import Simulator, Transition, mean_returns
from support import (
    graph_outputs,
    in_form,
    layered_outputs,
    matrix_outputs,
    random_graphs,
    random_layers,
    random_matrices,
    spoilt,
    varied,
)

KEY = jax.random.key(0)
needs_native = pytest.mark.skipif(
    jax.default_backend() != "cpu" or choice.cpu_build() is None,
    reason="needs the native kernels: run python neuroevo_jax/kernels/build.py",
)


def rows(num_rows, num_columns, seed=0):
    return np.random.default_rng(seed).normal(size=(num_rows, num_columns))


def test_the_kernels_that_were_asked_for_are_in_use():
    wanted = os.environ.get(choice.VARIABLE) or ["xla", *library.usable_builds()][-1]
    assert (choice.cpu_build() or "xla") == wanted


@pytest.mark.parametrize("most_hidden", [2, 8, 16, 21])
def test_graphs_of_every_width_match_float64(form, most_hidden):
    population = random_graphs(0, 19, most_hidden, max_hidden=21)
    x, y = rows(301, 3), rows(301, 2, seed=1)
    errors = [np.mean((graph_outputs(genome, x) - y) ** 2) for genome in population]
    np.testing.assert_allclose(-ne.evaluate(population, ne.Regression(x, y)), errors, rtol=1e-5)


@pytest.mark.parametrize("most_hidden", [2, 21])
def test_recurrent_graphs_of_every_width_match_float64(form, most_hidden):
    population, x = (
        random_graphs(1, 19, most_hidden, 21, recurrent=True),
        rows(12, 3).reshape(3, 4, 3),
    )
    outputs = evaluate_outputs(population, x)
    wanted = [[graph_outputs(genome, sequence) for sequence in x] for genome in population]
    np.testing.assert_allclose(outputs, wanted, atol=2e-5)


@pytest.mark.parametrize("recurrent", [False, True])
def test_aggregations_and_time_constants_match_float64(form, recurrent):
    genomes = varied(random_graphs(3, 9, 11, 12, recurrent))
    x = np.random.default_rng(0).normal(size=(7 if recurrent else 150, 3)).astype("f4")
    wanted = [graph_outputs(genome, x) for genome in genomes]
    found = jax.jit(lambda genomes: genomes.map(lambda network, _: network(x)))(genomes)
    np.testing.assert_allclose(found, wanted, atol=2e-5, rtol=1e-5)
    fitness = ne.evaluate(genomes, ne.Regression(x, x[:, :2], scale=False))
    np.testing.assert_allclose(fitness, -((wanted - x[:, :2]) ** 2).mean(axis=(1, 2)), rtol=1e-4)


def test_layers_match_float64(form):
    population, x, y = random_layers(0, 40, 4), rows(301, 3), rows(301, 2, seed=1)
    wanted = np.array([layered_outputs(genome, x) for genome in jax.device_get(population)])
    errors = -ne.evaluate(population, ne.Regression(x, y))
    np.testing.assert_allclose(errors, ((wanted - y) ** 2).mean(axis=(1, 2)), rtol=1e-5)
    np.testing.assert_allclose(evaluate_outputs(population, x[:5]), wanted[:, :5], atol=1e-5)


def test_layers_with_widths_out_of_range_are_read_as_the_nearest(kernels):
    population, problem = random_layers(1, 40), ne.Regression(rows(9, 3), rows(9, 2))
    for seed in range(10):
        broken = spoilt(jax.device_get(population), seed)
        widths = broken.widths.clip(0, 5)
        nearest = population.replace(widths=widths * np.cumprod(widths > 0, axis=1))
        np.testing.assert_array_equal(ne.evaluate(broken, problem), ne.evaluate(nearest, problem))


def outputs_as_behaviour(network, key, generation, x):
    return ne.Evaluation(0, behaviour=network(x))


def evaluate_outputs(population, x):
    problem = ne.Objective(outputs_as_behaviour, *population.arity, data=x)
    return ne.evaluate(population, problem, details=True).behaviour


@pytest.mark.parametrize(
    "name", ["tanh", "steep_sigmoid", "relu", "sin", "abs", "gauss", "identity"]
)
def test_activations_over_their_whole_range(kernels, name):
    genome = ne.GraphGenome([1], 0, 1, [0], [3], [True], [1], [0], 1, 1, output_activation=name)
    z = np.float32(np.r_[np.linspace(-12, 12, 2001), np.geomspace(1e-30, 1e30, 500), np.nan])
    z = np.r_[z, -z][:, None]
    wanted = graph_outputs(genome, z)
    np.testing.assert_allclose(evaluate_outputs(genome, z), wanted, rtol=1e-6, atol=6e-7)
    if name in ("tanh", "sin"):  # whose small results have all their digits too
        small = np.abs(z) < 1
        np.testing.assert_allclose(evaluate_outputs(genome, z)[small], wanted[small], rtol=2e-6)


OWN = {
    "abs, sqrt, floor": lambda z, xp: xp.sqrt(xp.abs(z)) + xp.floor(z),
    "sin, cos": lambda z, xp: xp.sin(z) + 2 * xp.cos(z),
    "exp": lambda z, xp: xp.exp(z),
    "log": lambda z, xp: xp.log(z),
    "pow": lambda z, xp: z**0.7 + 1.5**z,
    "whole powers": lambda z, xp: xp.where(z > 1, z**3, xp.where(z == 1, 5.0, z**-2)),
    "max, min": lambda z, xp: xp.minimum(xp.maximum(0.5, xp.sqrt(z)), 2.0) - 0.25,
    "tanh": lambda z, xp: xp.tanh(z) / 3,
    "logistic": lambda z, xp: (jax.nn.sigmoid if xp is jnp else special.expit)(z),
    "softplus": lambda z, xp: xp.logaddexp(z, 0.0) + 1,
    "idle and repeated steps": lambda z, xp: (
        xp.abs((z + 0) / 1) * xp.abs(1 * z) + (xp.abs(z - 0) + z**2)
    ),
    "negated tests": lambda z, xp: xp.where(z != 2, xp.where(z > 1, 1.0, 3.0), z**-1),
    "one less than no test": lambda z, xp: xp.where(1 - z != 0, 2.0, z),
    "a constant": lambda z, xp: 2.5,
    "the argument": lambda z, xp: [xp.exp(z), z + 0][1],
    "erf": lambda z, xp: (jax.lax if xp is jnp else special).erf(z),
}


@pytest.mark.parametrize("name", OWN)
def test_every_operation_of_users_activations_matches_float64(kernels, name):
    own = {"output_activation": lambda z: OWN[name](z, jnp)}
    genome = ne.GraphGenome([1], 0, 1, [0], [3], [True], [1], [0], 1, 1, **own)
    z = np.float32(np.r_[np.linspace(0, 100, 4001), np.geomspace(1e-12, 1e12, 500), np.inf, np.nan])
    z = np.r_[z, -z[1:]][:, None]
    with np.errstate(all="ignore"):
        wanted = np.float32(OWN[name](np.float64(z), np))
    noise = 1e-6 if name in ("sin, cos", "abs, sqrt, floor") else 1e-37
    np.testing.assert_allclose(evaluate_outputs(genome, z), wanted, rtol=2e-6, atol=noise)


@pytest.mark.parametrize("name", OWN)
def test_plain_python_computes_every_operation_row_by_row(name):
    own = {"output_activation": lambda z: OWN[name](z, jnp)}
    network = ne.Model(ne.GraphGenome([1], 0, 1, [0], [3], [True], [1], [0], 1, 1, **own)).plain()
    z = np.r_[np.arange(-3, 3, 0.25), 1e3, -1e3, 1e200, np.inf, np.nan]
    with np.errstate(all="ignore"):
        wanted = OWN[name](z, np)
    np.testing.assert_allclose([network([each])[0] for each in z], wanted, atol=1e-15)


@needs_native
@pytest.mark.parametrize(
    "settings", [{}, {"donor_age": 2, "recurrent": True, "time_constants": True}]
)
def test_generations_that_are_written_over_each_other_are_those_made_anew(settings):
    rates = {"add_node_rate": 0.6, "delete_node_rate": 0.2, "delete_link_rate": 0.05}
    neat = ne.NEAT(
        population_size=43, max_hidden=6, aggregation=("sum", "max"), **rates, **settings
    )

    def evolve(is_in_place):
        def generation(carry, key):
            state, last = carry
            with tidy_genomes(is_in_place):
                last = last.refilled(state.population)
                return (neat.tell(key, state, jax.random.normal(key, (43,)))[0], last), None

        first = neat.init(KEY, 3, 2)
        return jax.lax.scan(generation, (first, first.population), jax.random.split(KEY, 30))[0]

    over, anew = (in_form("cpu", functools.partial(evolve, each)) for each in (True, False))
    support.assert_same_bits(over, anew)
    assert len(set(over[1].num_genes.tolist())) > 3


@needs_native
def test_children_of_elites_that_are_written_over_a_generation_are_those_made_anew():
    neat = ne.NEAT(population_size=43, max_hidden=6, add_node_rate=0.6, delete_node_rate=0.2)
    search = ne.MapElites(neat)

    def evolve(is_in_place):
        def generation(state, key):
            with tidy_genomes(is_in_place):
                return search.tell(key, state, jax.random.normal(key, (43,)))[0], state.roles

        return jax.lax.scan(generation, search.init(KEY, 3, 2), jax.random.split(KEY, 30))

    over, anew = (in_form("cpu", functools.partial(evolve, each)) for each in (True, False))
    support.assert_same_bits(over, anew)
    assert (over[1] < -1).any()  # some genomes stayed, as challengers


@needs_native
@pytest.mark.parametrize("shape", [(2, 1), (5, 7), (0, 3)])
def test_each_run_of_a_batch_gets_what_it_would_alone(shape):
    genomes = jax.tree.map(
        lambda array: array.reshape(5, 4, *array.shape[1:])[: shape[0]], random_graphs(0, 20, 5, 6)
    )
    tables, y = np.float32(rows(shape[1] * 40, 3)).reshape(-1, 40, 3), np.float32(rows(40, 2))

    def errors(population, x):
        return -ne.evaluate(population, ne.Regression(x, y, scale=False))

    both = jax.vmap(jax.vmap(errors, (None, 0)), (0, None))
    found = in_form("cpu", both, genomes, tables)
    assert found.shape == (*shape, 4)
    for run, table, member in np.ndindex(found.shape):
        outputs = graph_outputs(take(genomes, (run, member)), tables[table])
        assert found[run, table, member] == pytest.approx(np.mean((outputs - y) ** 2), rel=1e-5)


def test_a_sketch_holds_the_lowest_hashes_of_the_members_links(form, monkeypatch):
    monkeypatch.setattr("neuroevo_jax.genomes.graph.links.SKETCH_SIZE", 50)
    population = random_graphs(0, 9, 12, 12)
    for members in (np.arange(9) % 3 == 0, np.arange(9) == np.argmin(population.num_genes)):
        linked = np.asarray(population.linked) & members[:, None]
        hashes = np.unique(mix(np.asarray(population.markings)[linked].astype("u4")))[:50]
        lowest, each = population.links().sketch(members)
        np.testing.assert_array_equal(lowest, np.pad(hashes, (0, 50 - len(hashes))))
        np.testing.assert_array_equal(each, linked.sum(axis=1))


@pytest.mark.parametrize("kind", ["matrix", "layers", "graph"])
def test_users_activations_and_losses_match_float64(form, kind, monkeypatch):
    def soft(z, xp=jnp):
        return z / (1 + xp.abs(z))

    def bump(z, xp=jnp):
        return xp.exp(-xp.abs(z))

    x, y = rows(4500, 3), rows(4500, 2, seed=1)
    if kind == "graph":
        population = random_graphs(2, 7, 6, 6).replace(
            hidden_activation=(soft, "sin", bump),
            output_activation=bump,
            activations=np.arange(42).reshape(7, 6) % 3,
        )
    else:
        population = random_layers(2, 7, 1 if kind == "matrix" else 3, soft)
    for function, own in ((soft, check_activation("", soft)), (bump, check_activation("", bump))):
        monkeypatch.setitem(support.ACTIVATIONS, own, functools.partial(function, xp=np))
    reference = graph_outputs if kind == "graph" else layered_outputs
    gaps = np.array([reference(genome, x) for genome in jax.device_get(population)]) - y
    errors = -ne.evaluate(population, ne.Regression(x, y))
    np.testing.assert_allclose(errors, (gaps**2).mean(axis=(1, 2)), rtol=1e-5)
    errors = -ne.evaluate(population, ne.Regression(x, y, loss=lambda a, b: jnp.abs(a - b)))
    np.testing.assert_allclose(errors, np.abs(gaps).mean(axis=(1, 2)), rtol=1e-5)


@pytest.mark.parametrize("num_steps", [5, 32, 37])  # a tile's size, in each form, and another
def test_the_gradient_of_one_sequence_is_not_transposed(form, num_steps):
    population, x = random_graphs(6, 5, 6, 9, recurrent=True), jnp.float32(rows(num_steps, 3))
    goals = np.float32(np.linspace(-1, 1, num_steps))[:, None]
    problem = ne.Objective(
        lambda network, *_: jnp.sum((network(x) - goals) ** 2), *population.arity
    )

    def plainly(genome):
        return jnp.sum((genome.network()(x) - goals) ** 2)

    def gradient(score):
        return jax.jit(jax.grad(lambda w: score(population.with_weights(w)).sum()))(
            population.weights
        )

    found = gradient(lambda genomes: ne.evaluate(genomes, problem))
    np.testing.assert_allclose(found, gradient(jax.vmap(plainly)), rtol=1e-3, atol=1e-3)


def test_no_steps_and_no_runs_give_empty_results(form):
    population, x = random_graphs(6, 5, 6, 9, recurrent=True), jnp.float32(rows(4, 3))
    num_outputs = population.arity[1]
    assert population.map(lambda network, _: network(x[:0])).shape == (5, 0, num_outputs)
    problem = ne.Objective(lambda network, *_: network(x).sum(), 3, num_outputs)
    rows_problem = ne.Regression(np.asarray(x), np.zeros((4, num_outputs)))
    for genomes, each in ((population, problem), (random_graphs(6, 5, 6, 9), rows_problem)):
        none = jax.tree.map(lambda a: a[None][:0], genomes)
        assert jax.vmap(functools.partial(ne.evaluate, problem=each))(none).shape == (0, 5)


def test_an_objectives_steps_are_one_call(kernels):
    population, x = random_graphs(6, 5, 6, 9, recurrent=True), jnp.float32(rows(41, 3))

    def fitness(network, key, generation):
        return network.steps(network.initial_state(), x)[1].sum()

    problem = ne.Objective(fitness, *population.arity)
    jaxpr = jax.make_jaxpr(lambda genomes: ne.evaluate(genomes, problem))(population)
    assert 41 not in [each.params.get("length") for each, _ in support.equations(jaxpr.jaxpr)]


def test_a_sequence_gives_what_its_steps_do_and_their_gradient(form):
    population, x = random_graphs(6, 5, 6, 9, recurrent=True), jnp.float32(rows(21, 3))
    x = x.reshape(3, 7, 3)

    def in_parts(network, _):
        state, first = network.steps(network.initial_state((3,)), x[:, :4])
        state, second = network.step(state, x[:, 4])
        return jnp.hstack([first, second[:, None], network.steps(state, x[:, 5:])[1]])

    wanted = [[graph_outputs(genome, sequence) for sequence in x] for genome in population]
    np.testing.assert_allclose(jax.jit(lambda p: p.map(in_parts))(population), wanted, atol=2e-5)

    def total(weights):
        return population.with_weights(weights).map(lambda network, _: network(x).sum())[0]

    def exact(step):
        moved = jax.tree.map(np.asarray, population[0])
        moved._normalise(weights=np.float64(moved.weights) + step)
        return sum(graph_outputs(moved, sequence).sum() for sequence in x)

    step = 1e-7 * rows(1, 70)[0]
    slope = jax.jit(jax.grad(total))(population.weights)[0] @ step
    assert slope == pytest.approx((exact(step) - exact(-step)) / 2, rel=1e-3)


@pytest.mark.parametrize("max_hidden", [600, 2100])
def test_networks_too_large_for_a_cards_threads_match_float64(form, max_hidden):
    weights, widths = random_matrices(3, 3, 2, 1, max_hidden)
    x, y = rows(40, 2), rows(40, 1, seed=1)
    wanted = [matrix_outputs(*genome, x) - y for genome in zip(weights, widths, strict=True)]
    errors = -ne.evaluate(ne.MatrixGenome(weights, widths), ne.Regression(x, y))
    np.testing.assert_allclose(errors, np.square(wanted).mean(axis=(1, 2)), rtol=1e-5)


@pytest.mark.parametrize("num_rows", [5, 333])
def test_cross_entropy_matches_float64(form, num_rows):
    weights, widths = random_matrices(2, 21, 4, 5, 6)
    weights[::2, 5:] *= 100  # so confident that most exponentials underflow
    x, labels = rows(num_rows, 4), np.arange(num_rows) % 5
    scores = np.array([matrix_outputs(*genome, x) for genome in zip(weights, widths, strict=True)])
    wanted = special.log_softmax(scores, axis=-1)[:, np.arange(num_rows), labels].mean(axis=1)
    fitness = ne.evaluate(ne.MatrixGenome(weights, widths), ne.Classification(x, labels))
    np.testing.assert_allclose(fitness, wanted, rtol=1e-5)


def test_a_network_works_under_any_vmap(form):
    population, x = random_graphs(3, 6, 4, 5), jnp.float32(rows(24, 3)).reshape(2, 3, 4, 3)
    wanted = np.array([graph_outputs(genome, np.reshape(x, (-1, 3))) for genome in population])
    wanted = wanted.reshape(6, 2, 3, 4, 2)
    halves = jax.tree.map(lambda a: a.reshape(2, 3, *a.shape[1:]), population)

    @jax.jit
    def in_every_way(population, halves):
        return (
            population.map(lambda network, _: jax.vmap(jax.vmap(network))(x)),
            jax.vmap(lambda own: population.map(lambda network, _: network(own)), out_axes=1)(x),
            jax.vmap(lambda half, own: half.map(lambda network, row: network(row), own))(halves, x),
        )

    inner, outer, paired = in_every_way(population, halves)
    chex.assert_trees_all_close(inner, outer, wanted, atol=1e-5)
    own_rows = [[wanted[3 * half + i, half, i] for i in range(3)] for half in range(2)]
    np.testing.assert_allclose(paired, own_rows, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("recurrent", [False, True])
def test_all_forms_breed_and_speciate_alike_up_to_capacity(other_form, recurrent):
    kinds = {"aggregation": ("sum", "max", "mean"), "aggregation_rate": 0.3, "time_constants": True}
    operators = ne.GraphOperators(
        recurrent=recurrent,
        max_hidden=6,
        max_links=31,
        add_node_rate=0.5,
        add_link_rate=0.7,
        weight_rate=0.5,
        redraw_rate=0.2,
        max_weight=2,
        enable_rate=0.2,
        disable_rate=0.1,
        delete_node_rate=0.03,
        delete_link_rate=0.01,
        activation_rate=0.3,
        **(kinds if recurrent else {}),
    )

    def generation(key, population, parents, mates):
        species = operators.assign_species(population, population[:9], 3, 9.0)
        counts = population.links().count(parents > 99)
        children, overflows = operators.breed(key, population, parents, mates, parents % 7 > 0)
        children = operators.add_difference(
            children, population, mates, parents[::-1], mates % 3 / 4
        )
        return (children, overflows), species, counts

    population, num_held_back = operators.first(KEY, 301, (3, 2)), 0
    for number in range(25):
        arguments = (
            jax.random.key(number),
            population,
            *np.random.default_rng(number).integers(-9, 292, (2, 301)),
        )
        native = in_form("cpu", generation, *arguments)
        chex.assert_trees_all_close(native, in_form(other_form, generation, *arguments), atol=5e-5)
        population, overflows = native[0]
        num_held_back = min(overflows.values())
    assert num_held_back > 0


@pytest.mark.slow
@needs_native
@pytest.mark.parametrize("kind", [ne.MatrixOperators, ne.AdaptiveOperators])
def test_both_forms_breed_matrices_alike(kind):
    rates = {"enable_rate": 0.2, "disable_rate": 0.1, "initial_link_rate": 0.6}
    if kind is ne.AdaptiveOperators:
        rates |= {"weight_rate": 0.4, "add_node_rate": 0.3, "delete_node_rate": 0.3}
    operators = kind(max_hidden=7, mutation_rate=0.5, **rates)

    @jax.jit
    def generation(key, population, parents, mates):
        joined = operators.join_halves(key, population, parents, mates)
        children, _ = operators.breed(key, joined, parents, mates, parents % 7 > 0)
        moved = operators.add_difference(children, population, mates, parents, mates % 3 / 4)
        return moved, children, joined, population.links().sketch(parents > 99)

    population = operators.first(KEY, 301, (3, 2))
    for number in range(4):
        pairs = np.random.default_rng(number).integers(-9, 301, (2, 301))
        arguments = jax.random.key(number), population, *pairs
        with forced_form("cpu"):
            native = generation(*arguments)
        with forced_form("gpu"):
            chex.assert_trees_all_close(native, generation(*arguments), atol=2e-4)
        population = native[0]


@pytest.mark.parametrize("max_links", [40, 3000])
def test_unrelated_genomes_are_crossed_and_compared_as_on_a_cpu(other_form, max_links):
    """Their genes are in any order, so each is looked up. Long ones have tables in scratch."""
    random, size = np.random.default_rng(0), 1100 if max_links < 100 else 9
    markings = random.permuted(np.tile(np.arange(1, 1.3 * max_links), (size, 1)), axis=1)
    inputs = np.tile(np.arange(max_links), (size, 1))
    population = ne.GraphGenome(
        random.normal(size=inputs.shape),
        np.zeros(size),
        random.integers(max_links // 2, max_links + 1, size),
        inputs,
        np.full_like(inputs, max_links + 2),
        random.random(inputs.shape) < 0.8,
        markings[:, :max_links],
        np.zeros((size, 1)),
        max_links,
        1,
    )
    operators, pairs = ne.GraphOperators(), random.integers(0, size, (2, size), np.int32)

    def everything(population, pairs, threshold):
        children = operators.cross(KEY, population, *pairs)
        moved = operators.add_difference(children, population, *pairs, jnp.full(size, 0.5))
        species = operators.assign_species(population, population[np.arange(200) % 7], 2, threshold)
        return moved, species, population.links().count(pairs[0] > 2)

    for share in (0.3, 0.47, 0.6):  # so that the slots fill at once, late, and never
        arguments = population, pairs, np.float32(share * max_links)
        wanted = in_form("cpu", everything, *arguments)
        chex.assert_trees_all_close(in_form(other_form, everything, *arguments), wanted, atol=1e-6)
    enabled = np.asarray(population.enabled) & (pairs[0] > 2)[:, None]
    assert wanted[2] == (len(set(markings[:, :max_links][enabled])), enabled.sum())


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm", [ne.AdaptiveGASP(), ne.NEAT(recurrent=True, max_hidden=2)], ids=str
)
@pytest.mark.filterwarnings("ignore::neuroevo_jax.EvolutionWarning")
def test_all_forms_balance_poles_alike(other_form, algorithm):
    problem = ne.problems.DoublePole(velocities=isinstance(algorithm, ne.AdaptiveGASP))
    population = ne.run(algorithm, problem, 6).population
    starts = np.random.default_rng(0).uniform(-0.02, 0.02, (19, 6))

    def trials(models):
        return problem._trials(models, starts, 150)[0], problem._trials(models, starts[:1], 150)[1]

    survived, unrest = in_form("cpu", trials, population)
    genomes = population.genome
    nudged = [genomes.with_weights(genomes.weights * (1 + n * 1e-5)) for n in range(-3, 4)]
    found = (in_form(other_form, trials, population.replace(genome=each)) for each in nudged)
    counts, sums = map(np.array, zip(*found, strict=True))
    # A chaotic trial ends otherwise for any other rounding, and so for these nudges.
    is_steady = np.ptp(counts, axis=0) == 0
    assert is_steady.mean() > 0.5 and np.ptp(counts[3][is_steady]) > 30
    assert (survived == counts[3])[is_steady].mean() > 0.98
    is_steady = np.ptp(sums, axis=0) < 1e-3 * sums[3]
    assert problem.velocities or np.isclose(unrest, sums[3], rtol=1e-3)[is_steady].mean() > 0.98


@pytest.mark.slow
@pytest.mark.parametrize("recurrent", [False, True])
def test_malformed_graphs_stay_within_their_arrays_and_spoil_no_neighbour(kernels, recurrent):
    sound, x = random_graphs(4, 64, 5, 5, recurrent), jnp.float32(rows(70, 3))
    sound = sound.replace(hidden_activation=("tanh", "gauss"))
    operators = ne.GraphOperators(
        add_node_rate=0.9,
        add_link_rate=0.9,
        delete_node_rate=0.2,
        delete_link_rate=0.01,
        activation_rate=0.5,
    )

    def everything(population, pairs, num_old):
        children, _ = operators.breed(KEY, population, *pairs, jnp.ones(64, bool))
        children = operators.add_difference(children, population, *pairs, jnp.ones(64))
        slots, _ = operators.assign_species(population, population[:5], num_old, 3.0)
        fitness = ne.evaluate(population, ne.Regression(x, x[:, :2]))
        return (
            fitness,
            evaluate_outputs(population, x),
            children,
            slots,
            ne.diversity.set_union(children),
            evaluate_outputs(population, x[:2]),
            ne.evaluate(population, ne.Regression(x[:3], x[:3, :2], loss=jnp.maximum)),
        )

    pairs = np.random.default_rng(0).integers(0, 64, (2, 64), np.int32)
    wanted = in_form(kernels, everything, sound, pairs, np.int32(2))
    for seed in range(60):
        broken, wild_pairs, num_old = spoilt((sound, pairs, np.int32(2)), seed)
        mixed = jax.tree.map(lambda a, b: np.concatenate([a[:32], b[32:]]), sound, broken)
        found = in_form(kernels, everything, mixed, wild_pairs, num_old)
        on_a_cpu = in_form("cpu", everything, mixed, wild_pairs, num_old)
        # A recurrent network may be chaotic.
        chex.assert_trees_all_close(found[2 * recurrent :], on_a_cpu[2 * recurrent :], atol=2e-5)
        fitness, outputs, children, slots, *_ = found
        chex.assert_trees_all_equal((fitness[:32], outputs[:32]), (wanted[0][:32], wanted[1][:32]))
        assert np.isfinite(fitness).all()
        assert 0 <= children.num_genes.min() <= children.num_genes.max() <= sound.max_links
        assert 0 <= children.num_hidden.min() <= children.num_hidden.max() <= 5
        assert 0 <= slots.min() <= slots.max() < 5


def test_a_matrix_with_a_count_out_of_range_is_read_as_empty_or_full(kernels):
    population = ne.MatrixGenome(*random_matrices(5, 40, 3, 1, 4), 1)
    problem = ne.Regression(rows(9, 3), rows(9, 1))
    for seed in range(10):
        broken = spoilt(jax.device_get(population), seed)
        nearest = population.replace(num_hidden=broken.num_hidden.clip(0, 4))
        np.testing.assert_array_equal(ne.evaluate(broken, problem), ne.evaluate(nearest, problem))


@pytest.mark.slow
@needs_native
@pytest.mark.parametrize("operators", [ne.MatrixOperators, ne.AdaptiveOperators])
def test_malformed_matrices_breed_within_their_arrays(operators):
    operators = operators(max_hidden=4)
    sound = ne.MatrixGenome(*random_matrices(5, 40, 3, 1, 4), 1)

    @jax.jit
    def children(population, pairs):
        joined = operators.join_halves(KEY, population, *pairs)
        mutants, _ = operators.breed(KEY, joined, *pairs, jnp.ones(40, bool))
        return operators.add_difference(mutants, population, *pairs, jnp.ones(40))

    pairs = np.random.default_rng(0).integers(0, 40, (2, 40), np.int32)
    for seed in range(40):
        assert np.abs(children(*spoilt((jax.device_get(sound), pairs), seed)).weights).max() < 100


@pytest.mark.slow
def test_episodes_that_have_ended_are_no_longer_played(form):
    """The network's output is how long it lives, and each step is worth the episode's own luck."""
    lives = np.where(np.arange(150) % 50 == 7, 400, np.arange(150) % 20) + 0.5
    weights = np.zeros((150, 3, 1))
    weights[:, 2, 0] = 2 * lives
    population, played = ne.Model(ne.MatrixGenome(weights, np.ones(150))), []

    def act(key, state, outputs):
        jax.debug.callback(lambda: played.append(1))
        time, luck = state
        return Transition(jnp.zeros(1), (time + 1, luck), luck, time + 1 > outputs[0])

    def reset(key):
        return jnp.zeros(1), (jnp.float32(0), jax.random.uniform(key))

    keys = jax.random.split(KEY, 3)
    returns = jax.jit(lambda model: mean_returns(Simulator(reset, act, 230), model, keys))(
        population
    )
    luck = np.mean([jax.random.uniform(jax.random.split(key, 231)[0]) for key in keys])
    np.testing.assert_allclose(returns, np.minimum(np.ceil(lives), 230) * luck, rtol=1e-5)
    # All play the first phase, and then just the tile that the three survivors share.
    assert len(played) == 250 + 25 * 4 * (form == "cpu")
    played.clear()
    jax.block_until_ready(mean_returns(Simulator(reset, act, 230), population[:7], keys))
    assert len(played) == 25


def test_a_node_that_overflows_spoils_only_those_that_it_feeds(form):
    genes = [0, 0], [2, 3], [True, True], [1, 2], [-5]
    genome = ne.GraphGenome([3e38, 1.0], 1, 2, *genes, 1, 1, hidden_activation="relu")
    assert ne.evaluate(genome, ne.Regression([-2, 3], [0, 0])) == -6.5


def test_a_graph_needs_no_hidden_slot(form):
    genome = ne.GraphGenome([2.0], 0, 1, [0], [2], [True], [1], np.zeros(0), 1, 1)
    assert ne.evaluate(genome, ne.Regression([-2, 3], [0, 0])) == -26


class Doubled(ne.MatrixGenome):
    def network(self):
        network = super().network()
        return network.replace(outgoing=2 * network.outgoing)


def test_a_subclass_is_scored_by_its_own_network(form):
    genome = Doubled([[0], [0], [2]], 1)
    assert ne.evaluate(genome, ne.Regression([1], [0])) == -4
    assert evaluate_outputs(genome, np.ones(1, "f4")) == 2


@pytest.mark.slow
def test_breeding_has_a_gradient(form):
    population, operators = random_graphs(0, 4, 2, 3), ne.GraphOperators(add_node_rate=0)

    def total(weights):
        nobody = jnp.zeros(4, bool)
        return operators.mutate(KEY, population.with_weights(weights), nobody)[0].weights.sum()

    gradient = jax.jit(jax.grad(total))(population.weights)
    assert (gradient[population.present] == 1).all()


@needs_native
@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "relu"])
@pytest.mark.parametrize("classify", [False, True])
def test_the_native_gradient_matches_differences_in_float64(activation, classify):
    random, genomes = np.random.default_rng(0), random_layers(0, 6, activation=activation)
    x, y, shares = random.normal(size=(77, 3)), random.normal(size=(77, 2)), random.random(77)
    problem = ne.Classification(x, y[:, 0] > 0) if classify else ne.Regression(x, y)
    rows = problem.scale_rows(problem.replace(scale=False).fit_scaling(), problem.schema)

    def reference(genome, weights):
        outputs = layered_outputs(types.SimpleNamespace(**vars(genome) | {"weights": weights}), x)
        if classify:
            return shares @ -(special.log_softmax(outputs, axis=1) * rows.y).sum(axis=1)
        return shares @ ((outputs - y) ** 2).mean(axis=1)

    def total(weights):
        arguments = rows.x, rows.y, shares, rows.row_loss
        return native.summed_loss(library.run, genomes.with_weights(weights), *arguments).sum()

    for genome, gradient in zip(genomes, jax.grad(total)(genomes.weights), strict=True):
        weights = np.asarray(genome.weights, np.float64)
        for _ in range(3):
            step = 1e-7 * random.normal(size=weights.shape) * np.asarray(genome.enabled)
            change = reference(genome, weights + step) - reference(genome, weights - step)
            assert (np.asarray(gradient) * step).sum() == pytest.approx(change / 2, rel=2e-3)
