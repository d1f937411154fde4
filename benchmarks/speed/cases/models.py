"""Using, improving, saving and exporting a winner."""

import functools
import timeit

import jax
import jax.numpy as jnp
import numpy as np
import optax

import neuroevo_jax as ne
from cases import plain
from cases.common import building, case, evolved


def dense_model(num_hidden):
    """A model of 14 inputs and one hidden layer, and its matrix."""
    weights = np.random.default_rng(0).normal(0, 0.3, (16, num_hidden)).astype("f4")
    return ne.Model(ne.MatrixGenome(weights, num_hidden, activation="tanh")), weights.astype(float)


def in_numpy(weights, x):
    return np.tanh(x @ weights[:14] + weights[14]) @ weights[15]


@case("Calling a model of 14 nodes on **10,000** rows", "NumPy")
def call(scale):
    (model, weights), x = dense_model(14), building(10_000 * scale).x
    return lambda: model(x), lambda: in_numpy(weights, x)


@case("The same for NEAT's winner", "NumPy, 14 nodes")
def call_graph(scale):
    model, (_, weights), x = evolved().best, dense_model(14), building(10_000 * scale).x
    return lambda: model(x), lambda: in_numpy(weights, x)


@case("1,000 calls on one row, **14** nodes", "NumPy")
def one_row(scale):
    (model, weights), x = dense_model(14 * scale), building().x[0]
    calls = lambda: model(x), lambda: in_numpy(weights, x)
    return tuple(functools.partial(timeit.timeit, call, number=1000) for call in calls)


@case("`refine`, 200 steps of **14** networks", "Adam under `vmap`")
def refine(scale):
    rows, size, adam = building(), 14 * scale, optax.adam(0.03)
    gasp = ne.AdaptiveGASP(population_size=size, min_hidden=14)
    population, fitness = gasp.ask(gasp.init(jax.random.key(0), 14, 1)), plain.on_rows(rows)

    def descend(layers):
        def step(carry, _):
            changes, state = adam.update(jax.grad(lambda own: -fitness(own))(carry[0]), carry[1])
            return (optax.apply_updates(carry[0], changes), state), None

        return jax.lax.scan(step, (layers, adam.init(layers)), length=200)[0][0]

    ours = functools.partial(ne.refine, population, rows, 200)
    return ours, plain.scoring(descend, plain.random_layers(size, 14, 14, 1))


@case("`prune`, a network of 64 links on **1,400** rows", "`vmap` over links, one cut at a time")
def prune(scale):
    scaled = building(1400 * scale)
    rows = ne.Regression(scaled.x, scaled.y, scale=False)
    model = ne.refine(dense_model(4)[0], rows, 200)
    x, y = jnp.asarray(rows.x, "f4"), jnp.asarray(rows.y[:, 0], "f4")

    def error(weights):
        return jnp.mean((jnp.tanh(x @ weights[:14] + weights[14]) @ weights[15] - y) ** 2)

    @jax.jit
    def without_the_least_missed(weights):
        fewer = weights * (1 - jnp.eye(weights.size).reshape(-1, *weights.shape))
        errors = jnp.where(weights.ravel() == 0, jnp.inf, jax.vmap(error)(fewer))
        return fewer[errors.argmin()], errors.min()

    def by_hand():
        weights = model.genome.weights
        while (cut := without_the_least_missed(weights))[1] <= 1.5 * before:
            weights = cut[0]
        return weights

    before = rows.error(model)
    return lambda: ne.prune(model, rows, tolerance=0.5 * before), by_hand


@case("Saving and opening a result of **1,000** genomes", "`savez_compressed` of its genomes")
def result_file(scale):
    result = evolved(generations=20, population_size=1000 * scale)

    def ours():
        result.save("result.npz")
        return ne.load("result.npz").best

    def by_hand():
        np.savez_compressed("plain.npz", *jax.tree.leaves(result.genomes))
        with np.load("plain.npz") as saved:
            return dict(saved)

    return ours, by_hand


@case("Formula, C, Python and ONNX of **14** nodes", "Formatting each weight four times")
def export(scale):
    model, weights = dense_model(14 * scale)

    def by_hand():
        return [
            "\n".join(" + ".join(f"{w:.9g} * x[{i}]" for i, w in enumerate(c)) for c in weights.T)
            for _ in range(4)
        ]

    return lambda: (model.formula(), model.to_c(), model.to_python(), model.to_onnx()), by_hand
