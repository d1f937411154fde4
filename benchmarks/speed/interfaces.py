"""Every feature, through each interface, against a plain way of doing the same.

Prints the table in docs/performance.md. Give names, or their beginnings, to time only those cases.
Each case gets a process of its own and an empty cache, so that its first call is a true one.
Needs the `test` extra.
"""

import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import jax
from cases import CASES

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, seconds_for, time_side_by_side
from neuroevo_jax.runtime import compiling

SECONDS_OF_REPEATS = 1.5
HEADING = """\
| Case | Work | Plain way | First call, s (ratio) | Warm, ms (ratio) | Ratio at 10 times | Growth |
|---|---|---|---|---|---|---|"""


def first_call(function):
    """Its seconds with nothing compiled, not even by the other side."""
    os.environ["NEUROEVO_JAX_CACHE"] = tempfile.mkdtemp(dir=os.getcwd())
    compiling._outermost, compiling._nested = compiling._Latest(), compiling._Latest()
    jax.clear_caches()
    return seconds_for(function)


def first_and_warm(ours, plain, timed):
    """Seconds for each of the two: of the first call, which is `timed`, and of later ones."""
    first_of_plain = timed(plain)
    first = timed(ours), first_of_plain
    if timed is first_call:  # which has dropped the plain way's programs
        seconds_for(plain)
    second = seconds_for(ours), seconds_for(plain)
    repeats = min(int(SECONDS_OF_REPEATS / sum(second)), 25)
    if repeats < 2:
        return first, second
    timings = time_side_by_side({"ours": ours, "plain": plain}, repeats, settle=False)
    return first, [timing.median for timing in timings.values()]


def number(value):
    """Two digits, or all those before the point."""
    return f"{value:,.0f}" if value >= 10 else f"{value:#.2g}".rstrip(".")


def row(name):
    case = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["NEUROEVO_JAX_CACHE"] = folder
        # Loads the library, which is timed by the commands.
        ne.run(ne.SGA(population_size=2), ne.Regression([[0], [1]], [0, 1]), 1, progress=False)
        first, warm = first_and_warm(*case.build(1), first_call)
        _, large = first_and_warm(*case.build(10), seconds_for)
    cells = [
        f"{number(first[0])} ({number(first[0] / first[1])})",
        f"{number(1e3 * warm[0])} ({number(warm[0] / warm[1])})",
        number(large[0] / large[1]),
        number(large[0] / warm[0]),
    ]
    return f"| {' | '.join([f'`{name}`', case.work, case.plain_way, *cells])} |"


if __name__ == "__main__":
    wanted = [name for name in CASES if name.startswith(tuple(sys.argv[1:]) or "")]
    if not wanted:
        sys.exit(f"The cases are {', '.join(CASES)}")
    print(f"{describe_machine()}\n\n{HEADING}", flush=True)
    for name in wanted:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(row, name).result(), flush=True)
