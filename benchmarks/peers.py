"""The same work in other libraries, each driven as its own documentation shows.

Every function evolves for some generations and returns an `Outcome`.
"""

import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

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


def neat_python(x, y, population_size, generations, seed):
    neat = require("neat", "bench")
    template = (Path(__file__).parent / "neat_python.ini").read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config")
        path.write_text(template.format(population_size=population_size, num_inputs=x.shape[1]))
        parts = neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
        config = neat.Config(neat.DefaultGenome, *parts, str(path))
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
