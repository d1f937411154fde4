"""The same work in other libraries, each driven as its own documentation shows.

Every function evolves for some generations and returns an `Outcome`.
"""

import inspect
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import neuroevo_jax as ne
from neuroevo_jax.core.extras import require


class Outcome(NamedTuple):
    seconds: float  # for all generations, without compiling
    error: float  # the lowest mean squared error reached
    mean_hidden: float  # over all genomes of all generations


def ours(algorithm, problem, generations, seed):
    ne.run(algorithm, problem, 1, seed, progress=False)
    started = time.perf_counter()
    result = ne.run(algorithm, problem, generations, seed, progress=False)
    seconds = time.perf_counter() - started
    error = 1 - result.best_fitness if result.train_error is None else result.train_error
    return Outcome(seconds, error, result.history.mean_hidden.mean())


def neat_python_config(population_size, num_inputs):
    neat = require("neat", "bench")
    template = (Path(__file__).parent / "neat_python.ini").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config")
        path.write_text(template.format(population_size=population_size, num_inputs=num_inputs))
        parts = neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
        return neat.Config(neat.DefaultGenome, *parts, str(path))


def neat_python(x, y, population_size, generations, seed):
    neat, config = require("neat", "bench"), neat_python_config(population_size, x.shape[1])
    rows, errors, hidden = list(zip(x.tolist(), y[:, 0].tolist(), strict=True)), [], []

    def score(genomes, config):
        for _, genome in genomes:
            activate = neat.nn.FeedForwardNetwork.create(genome, config).activate
            errors.append(sum((activate(row)[0] - wanted) ** 2 for row, wanted in rows) / len(rows))
            hidden.append(len(genome.nodes) - 1)
            genome.fitness = 1 - min(errors[-1], 1)

    population = neat.Population(config, seed=seed)
    started = time.perf_counter()
    population.run(score, generations)
    return Outcome(time.perf_counter() - started, min(errors), np.mean(hidden))


def _random_matrices(seed, size):
    return np.random.default_rng(seed).uniform(-1, 1, (size, 16, 14)).astype(np.float32)


def squared_error(weights, x, y):
    """Of a 14-14-1 network, whose weights are laid out as GASP's."""
    return jnp.mean((jax.nn.sigmoid(x @ weights[:14] + weights[14]) @ weights[15] - y) ** 2)


def evosax_loop(strategy, costs, generations):
    """`evolve(key, first population, *data)`: one scan over `costs(population, *data)`."""
    params = strategy.default_params

    def evolve(key, first, *data):
        def generation(state, key):
            ask_key, tell_key = jax.random.split(key)
            population, state = strategy.ask(ask_key, state, params)
            scores = costs(population, *data)
            return strategy.tell(tell_key, population, scores, state, params)[0], None

        if "population" in inspect.signature(strategy.init).parameters:
            # The first population counts as a generation, as it does in ne.run.
            state, left = strategy.init(key, first, costs(first, *data), params), generations - 1
        else:
            mean = jax.tree.map(lambda each: each[0], first)
            state, left = strategy.init(key, mean, params), generations
        return jax.lax.scan(generation, state, jax.random.split(key, left))[0]

    return evolve


def evosax_runner(x, y, population_size, generations):
    """evosax's SimpleGA on a 14-14-1 network: a vmapped fitness inside one jitted scan."""
    SimpleGA = require("evosax.algorithms", "bench").SimpleGA
    # Its default deviation of 1 never settles on weights in [-1, 1].
    ga = SimpleGA(population_size, jnp.zeros((16, 14)), optax.constant_schedule(0.02))
    x, y = jnp.asarray(x), jnp.asarray(y[:, 0])
    evolve = jax.jit(evosax_loop(ga, jax.vmap(squared_error, (0, None, None)), generations))
    compiled = evolve.lower(jax.random.key(0), _random_matrices(0, population_size), x, y).compile()

    def run(seed):
        first = jnp.asarray(_random_matrices(seed, population_size))
        started = time.perf_counter()
        error = float(compiled(jax.random.key(seed), first, x, y).best_fitness)
        return Outcome(time.perf_counter() - started, error, 14)

    return run


def numpy_loop(x, y, population_size, generations, seed):
    """A truncation GA on the same network, with a Python loop over genomes."""
    random, population = np.random.default_rng(seed), _random_matrices(seed, population_size)
    x, y, lowest = x.astype(np.float32), y[:, 0].astype(np.float32), np.inf
    started = time.perf_counter()
    for _ in range(generations):
        errors = [
            np.mean((1 / (1 + np.exp(-(x @ w[:14] + w[14]))) @ w[15] - y) ** 2) for w in population
        ]
        lowest = min(lowest, *errors)
        parents = random.choice(np.argsort(errors)[: population_size // 2], population_size)
        population = population[parents] + 0.02 * random.standard_normal(
            population.shape, np.float32
        )
    return Outcome(time.perf_counter() - started, lowest, 14)
