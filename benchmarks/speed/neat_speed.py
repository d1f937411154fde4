"""NEAT against neat-python: 300 genomes on the static problem, over the first 40 generations."""

import time

import numpy as np
import peers

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import Timing, describe_machine

GENERATIONS = 40


def main():
    algorithm, problem = ne.papers.dynneat_arms()["NEAT"], ne.problems.StaticOptimum()
    started = time.perf_counter()
    ne.run(algorithm, problem, 1, progress=False)
    print(f"{describe_machine()}\ntracing and compiling: {time.perf_counter() - started:.1f} s")
    x, y = problem.x, np.asarray(problem.target())
    outcomes = [
        (
            peers.ours(algorithm, problem, GENERATIONS, seed),
            peers.neat_python(x, y, algorithm.population_size, GENERATIONS, seed),
        )
        for seed in range(3)
    ]
    medians = []
    for name, runs in zip(("ne.NEAT", "neat-python"), np.swapaxes(outcomes, 0, 1), strict=True):
        timing, (_, error, hidden) = Timing.of(runs[:, 0] / GENERATIONS), runs.mean(axis=0)
        print(f"{name:12} {timing} a generation, {hidden:.1f} hidden nodes, error {error:.3f}")
        medians.append(timing.median)
    print(f"ratio {medians[1] / medians[0]:.0f}")


if __name__ == "__main__":
    main()
