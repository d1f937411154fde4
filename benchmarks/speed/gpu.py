"""Large populations and sweeps on a card, with evosax beside them if it is installed.

Each case has a process and time limits of its own, so one that hangs costs nothing else. Several
compile at once, and are then timed one at a time. On a CPU, try `--scale 0.01`.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import gpu_cases
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine
from neuroevo_jax.runtime.limits import num_cores

CASES = [case for cases in gpu_cases.TABLES.values() for case in cases]
SIDES = "evosax", "ours"
_ENOUGH_SECONDS, _MAX_REPEATS = 1.0, 5


def size_of(case, scale):
    """Small populations are cases of their own, and stay as they are."""
    return case.size if case.size < 1000 else 2 * max(1, round(case.size * scale / 2))


def serve(number, side, scale):
    """In a case's process: compile, wait for the word, and print the median in milliseconds."""
    warnings.simplefilter("ignore", ne.EvolutionWarning)
    measure = getattr(CASES[number], side)(size_of(CASES[number], scale))
    print("ready", flush=True)
    input()
    started, seconds = time.perf_counter(), [measure()]
    while len(seconds) < _MAX_REPEATS and time.perf_counter() - started < _ENOUGH_SECONDS:
        seconds.append(measure())
    print(f"{1e3 * np.median(seconds):.3g}", flush=True)


def first_result():
    """In a process without kept programs: the seconds from its first call to a result."""
    rows, started = gpu_cases.building(), time.perf_counter()
    ne.run(ne.NEAT(), rows, progress=False)
    print(
        f"{describe_machine()}\tSeconds to a first NEAT result: {time.perf_counter() - started:.1f}"
    )


class Process:
    """This script in a process of its own."""

    def __init__(self, *arguments, **environment):
        self.failure, self._errors = None, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, __file__, *map(str, arguments)],
            env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )

    def answer(self, limit, word=None):
        """Its next line, or why there is none. It is ended if that takes over `limit` seconds."""
        if self.failure:
            return self.failure
        with ThreadPoolExecutor(1) as reader:
            line = reader.submit(self._reply, word)
            try:
                if text := line.result(limit):
                    return text
                self._errors.seek(0)
                print(*self._errors.readlines()[-3:], sep="", file=sys.stderr)
                self.failure = "failed"
            except TimeoutError:
                self.failure = f"over {limit:g} s"
            self.end()
        return self.failure

    def _reply(self, word):
        if word and self._process.poll() is None:
            print(word, file=self._process.stdin, flush=True)
        return self._process.stdout.readline().strip()

    def end(self):
        self._process.kill()
        self._process.wait()


def timed(jobs, options):
    """The figure of each of a few (number, side)."""
    processes = [Process("--scale", options.scale, "--serve", *job) for job in jobs]
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda each: each.answer(options.compile_limit), processes))
        return [each.answer(options.time_limit, "go") for each in processes]
    finally:
        for each in processes:
            each.end()


def main(options):
    alone = Process("--first", NEUROEVO_JAX_CACHE="off")
    print(*alone.answer(options.compile_limit).split("\t"), sep="\n", flush=True)
    alone.end()
    jobs = [(n, side) for n, case in enumerate(CASES) for side in SIDES if getattr(case, side)]
    if importlib.util.find_spec("evosax") is None:
        print('evosax is left out; pip install ".[bench]" brings it')
        jobs = [job for job in jobs if job[1] == "ours"]
    figures = {}
    for first in range(0, len(jobs), options.at_once):
        some = jobs[first : first + options.at_once]
        figures |= dict(zip(some, timed(some, options), strict=True))
    for title, cases in gpu_cases.TABLES.items():
        print(f"\n| {title} | evosax | Ours |\n|---|---|---|")
        for case in cases:
            cells = (figures.get((CASES.index(case), side), "") for side in SIDES)
            print(f"| {case.name.format(size_of(case, options.scale))} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the large sizes")
    parser.add_argument(
        "--at-once", type=int, default=min(num_cores(), 11), help="fewer take less memory"
    )
    parser.add_argument("--compile-limit", type=float, default=80, help="seconds for a case")
    parser.add_argument("--time-limit", type=float, default=15, help="seconds for a case")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--first", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.first:
        first_result()
    elif given.serve:
        serve(int(given.serve[0]), given.serve[1], given.scale)
    else:
        main(given)
