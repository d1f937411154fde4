"""What a run costs in a sweep: against a bare loop, on the host alone, and in a very large sweep.

The host's time is that of the stacks that a card runs, less the time inside compiled programs. So
it can be measured without a card.
"""

import contextlib
import resource
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, time_side_by_side
from neuroevo_jax.core.platform import known_compiler_options
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop import run_batch


def small_problem(num_rows=64):
    x = np.random.default_rng(0).uniform(-1, 1, (num_rows, 3))
    return ne.Regression(x, np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2], scale=False)


def bare_loop(algorithm, problem, generations):
    """Ask, evaluate and tell for each key, keeping just the last top score."""

    def run(key):
        def generation(state, key):
            fitness = ne.evaluate(algorithm.ask(state), problem)
            return algorithm.tell(key, state, fitness)[0], fitness.max()

        first = algorithm.init(key, *problem.arity)
        return jax.lax.scan(generation, first, jax.random.split(key, generations))[1][-1]

    options = known_compiler_options(jax.default_backend())
    return jax.jit(lambda keys: jax.lax.map(run, keys), compiler_options=options)


def against_a_bare_loop(algorithm, problem, generations, num_runs=2000):
    bare = bare_loop(algorithm, problem, generations)
    keys = jax.random.split(jax.random.key(0), num_runs)
    ways = {
        "bare": lambda: bare(keys),
        "sweep": lambda: ne.sweep(algorithm, problem, generations, num_runs).summary(),
    }
    times = {way: each.median for way, each in time_side_by_side(ways, repeats=3).items()}
    print(
        f"{num_runs:,} runs of {algorithm!r}, {len(problem.x)} rows, {generations} generations: "
        f"{times['sweep']:.2f} s with the summary, {times['sweep'] / times['bare']:.2f} times a "
        "bare lax.map"
    )


@contextlib.contextmanager
def time_in_programs():
    """A list that gains the seconds of each call of a compiled program."""
    call, seconds = jax.stages.Compiled.__call__, []

    def timed(program, *arguments):
        started = time.perf_counter()
        results = jax.block_until_ready(call(program, *arguments))
        seconds.append(time.perf_counter() - started)
        return results

    with mock.patch.object(jax.stages.Compiled, "__call__", timed):
        yield seconds


def on_the_host(num_runs=1000):
    # The host does the same for any population, and a small one spares a CPU that acts as a card.
    algorithm, problem = ne.GASP(population_size=2), ne.datasets.simulated_building()[0]
    times = []
    # A card does all these generations in one call.
    with forced_form("gpu"), mock.patch.object(run_batch, "CHUNK_SECONDS", 60):
        for _ in range(3):
            with time_in_programs() as seconds:
                started = time.perf_counter()
                ne.sweep(algorithm, problem, 100, num_runs, keep_populations=False).summary()
                times.append(time.perf_counter() - started - sum(seconds))
    print(f"The host's time for a stacked run of 100 generations: {min(times) / num_runs:.2e} s")


def very_large(num_runs=100_000):
    algorithm, problem = ne.GASP(population_size=16), ne.datasets.simulated_building()[0]
    problem = ne.Regression(problem.x[:64], problem.y[:64])
    with tempfile.TemporaryDirectory() as folder:
        path, started = Path(folder, "sweep.npz"), time.perf_counter()
        ne.sweep(algorithm, problem, 100, num_runs, checkpoint=path).summary()
        finished = time.perf_counter()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        ne.load(path).summary()
        sizes = [file.stat().st_size for file in Path(folder).rglob("*.npz")]
        print(
            f"{num_runs:,} runs of 100 generations: {finished - started:.0f} s and {peak:.1f} GB; "
            f"{len(sizes)} files of {sum(sizes) / 1e9:.1f} GB in all; "
            f"{time.perf_counter() - finished:.1f} s to open and summarise"
        )


def small_runs():
    against_a_bare_loop(ne.GASP(population_size=16, max_hidden=4), small_problem(16), 20)
    against_a_bare_loop(ne.GASP(population_size=32), small_problem(), 50)
    against_a_bare_loop(ne.NEAT(population_size=32), small_problem(), 20)


if __name__ == "__main__":
    print(describe_machine())
    parts = {"small": small_runs, "host": on_the_host, "large": very_large}
    for name in sys.argv[1:] or parts:
        parts[name]()
