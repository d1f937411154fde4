"""This checkout against an earlier commit: evaluating evolved graphs, and the wait for the command.

Run it in a clone whose kernels are built (`pip install -e .`). Each version has its own processes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from neuroevo_jax.bench.timing import Timing, describe_machine

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 3

GROW = """
import neuroevo_jax as ne
rows, _ = ne.datasets.simulated_building()
result = ne.run(ne.NEAT(population_size=3000), rows, 150, progress=False)
result.save("grown.npz")
genomes = result.genomes
print(f"{genomes.num_hidden.mean():.1f} hidden nodes and {genomes.num_genes.mean():.0f} genes")
"""
EVALUATE = """
import timeit, jax, neuroevo_jax as ne
rows, genomes = ne.datasets.simulated_building()[0], ne.load("grown.npz").genomes
genomes = jax.device_put(genomes)
seconds = timeit.repeat(lambda: ne.evaluate(genomes, rows).block_until_ready(), number=1, repeat=25)
print(*seconds[5:])
"""


def python(version, folder, *arguments):
    """What a new process prints, with the package from `version` and a cache in `folder`."""
    settings = {"PYTHONPATH": str(version), "NEUROEVO_JAX_CACHE": str(Path(folder, "cache"))}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=folder, env=os.environ | settings, text=True)


def evaluation(versions):
    with tempfile.TemporaryDirectory() as folder:
        print("3,000 evolved graph genomes of", python(versions[0], folder, "-c", GROW).strip())
        seconds = [
            [python(version, folder, "-c", EVALUATE).split() for version in versions]
            for _ in range(ROUNDS)
        ]
    before, now = map(Timing.of, np.array(seconds, float).swapaxes(0, 1))
    print(f"  1,400 rows: {before} before, {now} now: {before.median / now.median:.1f} times")


def two_runs(version, arguments):
    """The seconds of a first and a second `neuroevo-jax run`."""
    times = [time.perf_counter()]
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):
            python(version, folder, "-m", "neuroevo_jax", "run", *arguments)
            times.append(time.perf_counter())
    return np.diff(times)


def wait(versions, arguments):
    seconds = [[two_runs(version, arguments) for version in versions] for _ in range(ROUNDS)]
    print("neuroevo-jax run", *arguments)
    for name, before, now in zip(("first", "second"), *np.median(seconds, axis=0), strict=True):
        print(f"  {name}: {before:.1f} s before, {now:.1f} s now: {now / before:.2f} of the time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="7dfac94")
    print(describe_machine())
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", parser.parse_args().commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=earlier, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", earlier, ROOT / "neuroevo_jax"])
        evaluation([earlier, ROOT])
        for arguments in ([], ["--algorithm", "gasp"], ["--algorithm", "neat"]):
            wait([earlier, ROOT], arguments)
