"""From nothing to a solution: default NEAT and AdaptiveGASP, CMA-ES, genoxide and neat-python.

Each contender has 150 genomes, and a fresh process without kept programs for each task. Needs the
`bench` and `sklearn` extras.
"""

import argparse
import functools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import peers

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine
from neuroevo_jax.core.extras import require

sys.path.append(str(Path(__file__).resolve().parents[1] / "quality"))
from search_tasks import parity

SIZE, GENERATIONS = 150, 500
# With a mean squared error under this, every one of 32 rows rounds to its bit.
MAX_ERROR = 0.007
BITS = {"XOR": 2, "5-bit parity": 5}
POLES = {"Double pole": True, "Double pole, no velocities": False}


class Run(NamedTuple):
    solved: bool
    evaluations: int
    num_hidden: int
    num_links: int


def ours(kind, task, seed):
    algorithm = kind() if POLES.get(task, True) else kind(recurrent=True)
    if task in POLES:
        problem, target = ne.problems.DoublePole(POLES[task]), None
    else:
        problem, target = parity(BITS[task]), -MAX_ERROR
    result = ne.run(algorithm, problem, GENERATIONS, seed, target_fitness=target, progress=False)
    best = result.best
    return Run(
        result.stop_reason == "target", result.num_evaluations, best.num_hidden, best.num_links
    )


def _row_score(task):
    """One minus the error of `activate`, on rows with the inputs that our own networks get."""
    rows = parity(BITS[task])
    pairs = list(zip((2 * rows.x - 1).tolist(), rows.y[:, 0].tolist(), strict=True))
    return lambda activate: 1 - sum((activate(x)[0] - y) ** 2 for x, y in pairs) / len(pairs)


def genoxide(task, seed):
    gx = require("genoxide", "bench")
    if task in BITS:
        num_inputs, of_rows, target = BITS[task], _row_score(task), 1 - MAX_ERROR

        def score(network):
            return of_rows(network.feed_forward().activate)
    else:
        poles, num_inputs, target = (
            require("genoxide.problems.control", "bench").DoublePole(),
            6,
            100_000,
        )

        def score(network):
            return poles.run(network.feed_forward().policy(scale=2.0, offset=-1.0), target)

    neat = gx.Neat(num_inputs, 1, population_size=SIZE, seed=seed)
    result = neat.run(score, target=target, evaluations=SIZE * GENERATIONS)
    best = result.best_genome
    return Run(result.best_fitness >= target, result.evaluations, best.hidden(), best.enabled())


def neat_python(task, seed):
    neat, config = require("neat", "bench"), peers.neat_python_config(SIZE, BITS[task])
    config.no_fitness_termination, config.fitness_threshold = False, 1 - MAX_ERROR
    of_rows, sizes = _row_score(task), []

    def score(genomes, config):
        sizes.append(len(genomes))
        for _, genome in genomes:
            genome.fitness = of_rows(neat.nn.FeedForwardNetwork.create(genome, config).activate)

    best = neat.Population(config, seed=seed).run(score, GENERATIONS)
    num_nodes, num_links = best.size()
    return Run(best.fitness >= 1 - MAX_ERROR, sum(sizes), num_nodes - 1, num_links)


WITHOUT_MEMORY = [*BITS, "Double pole"]
CONTENDERS = {
    "NEAT": (functools.partial(ours, ne.NEAT), [*BITS, *POLES]),
    "AdaptiveGASP": (functools.partial(ours, ne.AdaptiveGASP), WITHOUT_MEMORY),
    "CMA-ES": (functools.partial(ours, ne.Strategy), [*BITS, *POLES]),
    "genoxide": (genoxide, WITHOUT_MEMORY),
    "neat-python": (neat_python, list(BITS)),
}


def measure(name, task, num_seeds):
    runs, times = [], [time.perf_counter()]
    for seed in range(num_seeds):
        runs.append(CONTENDERS[name][0](task, seed))
        times.append(time.perf_counter())
    first, *later = np.diff(times)
    figures = ["", "", ""]
    if solved := [run[1:] for run in runs if run.solved]:
        evaluations, nodes, links = np.mean(solved, axis=0)
        figures = [f"{evaluations:,.0f}", f"{nodes:.1f}", f"{links:.0f}"]
    seconds = f"{first:.2g}", f"{np.median(later):.2g}"
    return " | ".join(
        [task, name, f"{len(solved)} of {num_seeds}", figures[0], *seconds, *figures[1:]]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--tasks", nargs="+", choices=[*BITS, *POLES], default=[*BITS, *POLES])
    arguments, os.environ["NEUROEVO_JAX_CACHE"] = parser.parse_args(), "off"
    print(describe_machine())
    print("| Task | | Solved | Evaluations | First run, s | Later, s | Hidden nodes | Links |")
    for task in arguments.tasks:
        for name in (name for name in arguments.contenders if task in CONTENDERS[name][1]):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(
                    "|",
                    process.submit(measure, name, task, arguments.seeds).result(),
                    "|",
                    flush=True,
                )
