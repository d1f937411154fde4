"""What a user would write without this library: dense networks under `vmap`."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np


def random_layers(size, *widths):
    """Weights and biases for `size` networks."""
    random = np.random.default_rng(0)
    return [
        (
            jnp.asarray(random.normal(0, before**-0.5, (size, before, after)), jnp.float32),
            jnp.zeros((size, after)),
        )
        for before, after in itertools.pairwise(widths)
    ]


def forward(layers, x):
    for number, (weights, biases) in enumerate(layers):
        x = jnp.matmul(jnp.tanh(x) if number else x, weights, precision="highest") + biases
    return x


def on_rows(problem):
    """The fitness of one network."""
    x, y = jnp.asarray(problem.x, jnp.float32), jnp.asarray(problem.y, jnp.float32)
    return lambda layers: -jnp.mean((forward(layers, x) - y) ** 2)


def scoring(fitness, population):
    """A function that scores the population."""
    score = jax.jit(jax.vmap(fitness))
    return lambda: score(population)


def evolving(fitness, population, generations):
    """A function that runs a genetic algorithm: the best tenth breeds, with Gaussian steps."""

    def generation(population, key):
        scores = jax.vmap(fitness)(population)
        best = jnp.argsort(-scores)[: len(scores) // 10]
        parents = jax.random.choice(key, best, scores.shape)

        def mutated(weights):
            return weights[parents] + 0.02 * jax.random.normal(key, weights.shape)

        return jax.tree.map(mutated, population), scores.max()

    keys = jax.random.split(jax.random.key(0), generations)
    evolve = jax.jit(lambda first: jax.lax.scan(generation, first, keys))
    return lambda: evolve(population)


def comparing(size, num_others, generations):
    """A function that sums each genome's distances from so many others, in each generation."""
    genomes = jnp.asarray(np.random.default_rng(0).normal(size=(size, 16 * 14)), jnp.float32)

    @jax.jit
    def compare(genomes):
        squares = (genomes**2).sum(axis=1)
        products = jnp.matmul(genomes, genomes[:num_others].T, precision="highest")
        return jnp.sqrt(abs(squares[:, None] + squares[:num_others] - 2 * products)).sum(axis=1)

    return lambda: [compare(genomes) for _ in range(generations)]
