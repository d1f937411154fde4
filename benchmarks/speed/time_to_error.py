"""How long `ne.NEAT()` takes to reach the error that neat-python reaches in 100 generations.

Both have 150 genomes and the same unscaled rows. neat-python has the rates in neat_python.ini.
Needs the `bench` extra.
"""

import os
import time

import numpy as np
import peers

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine

GENERATIONS, SEEDS = 100, range(3)
HEADING = """\
| Task | MSE | neat-python, s | Here: generations | Here, s | The same with compiling |
|---|---|---|---|---|---|"""


def to_error(problem, error, seed):
    """The seconds of the whole call, and its generations."""
    started = time.perf_counter()
    result = ne.run(ne.NEAT(), problem, 1000, seed, target_fitness=-error, progress=False)
    assert result.stop_reason == "target"
    return time.perf_counter() - started, result.num_generations


def row(name, x, y):
    theirs = [peers.neat_python(x, y, 150, GENERATIONS, seed) for seed in SEEDS]
    problem = ne.Regression(x, y, scale=False)
    first, _ = to_error(problem, theirs[0].error, SEEDS[0])
    ours = [to_error(problem, each.error, seed) for seed, each in zip(SEEDS, theirs, strict=True)]
    their_seconds, error, _ = np.median(theirs, axis=0)
    seconds, generations = np.median(ours, axis=0)
    cells = f"{error:.2g}", f"{their_seconds:.1f}", f"{generations:.0f}", f"{seconds:.3f}"
    return f"| {name} | {' | '.join(cells)} | {first:.1f} |"


if __name__ == "__main__":
    os.environ["NEUROEVO_JAX_CACHE"] = "off"
    print(f"{describe_machine()}\n\n{HEADING}")
    curve, x = ne.problems.StaticOptimum(), np.random.default_rng(0).uniform(-1, 1, (200, 2))
    print(row("The DynNEAT paper's static curve", np.asarray(curve.x), np.asarray(curve.target())))
    print(row("A wavy surface of two inputs", x, 0.5 * np.sin(3 * x[:, :1]) + 0.3 * x[:, 1:] ** 2))
