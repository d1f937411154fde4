"""The cases of `neuroevo-jax bench`. Each gets a fresh process, so that its compile time and peak
memory are its own. This module keeps JAX out of the first process, which would hold the card."""

import importlib
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

Case = dict[str, Any]

# The ladder ends before a rung whose generations would take longer than this each.
MAX_GENERATION_SECONDS = 10
GENOMES_IN_A_SWEPT_RUN = 100


class Work(NamedTuple):
    """What all cases have in common."""

    rows: int
    generations: int
    repeats: int


def _call(function: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module("neuroevo_jax.bench.rung"), function)(*arguments)


def in_fresh_process(function: str, *arguments: Any) -> Any:
    """Call a function of `bench.rung`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, function, *arguments).result()


def _measured(what: str, function: str, *arguments: Any) -> Case | str:
    try:
        return in_fresh_process(function, *arguments) or f"{what} do not fit in memory"
    except BrokenProcessPool:
        return f"{what} had their process killed, probably for its memory"


def climb(name: str, first: int, last: int, work: Work, stages: bool) -> Iterator[Case | str]:
    """The figures for populations that grow tenfold to `last`, or why they end sooner."""
    size = min(first, last)
    while True:
        case = _measured(f"{name}: {size:,} genomes", "measure", name, size, work, stages)
        yield case
        if isinstance(case, str) or size >= last:
            return
        size = min(10 * size, last)
        if size / case["genomes_per_second"] > MAX_GENERATION_SECONDS:
            yield f"{name}: a generation of {size:,} would take over {MAX_GENERATION_SECONDS} s"
            return


def swept(name: str, num_runs: int, work: Work) -> Iterator[Case | str]:
    """The figures for a sweep of so many small runs, if there are any."""
    if num_runs:
        arguments = name, GENOMES_IN_A_SWEPT_RUN, num_runs, work
        yield _measured(f"{name}: {num_runs:,} runs", "measure_sweep", *arguments)
