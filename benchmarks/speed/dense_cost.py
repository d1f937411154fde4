"""Scoring a `Strategy`'s networks, against a plain `vmap` of the same matrix products.

Needs the `strategies` extra.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, time_side_by_side

SIZE, NUM_ROWS, NUM_STEPS = 256, 256, 100


def forward(layers, x):
    for number, (weights, biases) in enumerate(layers):
        x = jnp.matmul(jnp.tanh(x) if number else x, weights, precision="highest") + biases
    return x


def as_layers(genomes):
    layers, weights = [], np.asarray(genomes.weights)
    for before, size in itertools.pairwise(genomes.sizes):
        table, weights = np.split(weights, [size * (before + 1)], axis=1)
        table = table.reshape(-1, size, before + 1)
        layers.append((jnp.array(table[..., :-1].mT), jnp.array(table[..., -1])))
    return layers


def compare(*sizes):
    algorithm, key = (
        ne.Strategy("Open_ES", hidden=sizes[1:-1], population_size=SIZE),
        jax.random.key(0),
    )
    genomes = algorithm.ask(algorithm.init(key, sizes[0], sizes[-1]))
    layers, random = as_layers(genomes), np.random.default_rng(0)
    x, y, push = (
        random.normal(size=shape).astype("f4")
        for shape in ((NUM_ROWS, sizes[0]), (NUM_ROWS, sizes[-1]), (sizes[-1], sizes[0]))
    )

    def on_rows(network):
        return -((network(x) - y) ** 2).mean()

    def rollout(network, start=x[0]):
        def step(state, _):
            state = 0.9 * state + 0.01 * jnp.tanh(network(state)) @ push
            return state, -(state**2).mean()

        return jax.lax.scan(step, start, length=NUM_STEPS)[1].sum()

    def rollouts(network):
        return jax.vmap(lambda start: rollout(network, start))(x[:8]).mean()

    def objective(fitness):
        return ne.Objective(lambda network, *_: fitness(network), sizes[0], sizes[-1])

    tasks = {
        f"{NUM_ROWS} rows": (on_rows, ne.Regression(x, y, scale=False)),
        f"an episode of {NUM_STEPS} steps": (rollout, objective(rollout)),
        "8 such episodes": (rollouts, objective(rollouts)),
    }
    for name, (fitness, problem) in tasks.items():
        plain = jax.jit(jax.vmap(lambda own, f=fitness: f(lambda x: forward(own, x))))
        ways = {
            "vmap": lambda f=plain: f(layers),
            "ours": lambda p=problem: ne.evaluate(genomes, p),
        }
        np.testing.assert_allclose(ways["ours"](), ways["vmap"](), rtol=1e-3)
        theirs, ours = time_side_by_side(ways, repeats=7).values()
        shape = "-".join(map(str, sizes))
        print(f"{shape}, {name}: {ours}, {ours.median / theirs.median:.2f} of a plain vmap's time")


if __name__ == "__main__":
    print(describe_machine())
    compare(200, 64, 64, 8)
    compare(27, 32, 32, 8)
    compare(8, 16, 2)
