"""The population ladder. Every rung gets a fresh process, so that its compile time and peak
memory are its own. This module keeps JAX out of the first process, which would hold the card."""

import importlib
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

# The ladder ends before a rung whose generations would take longer than this each.
MAX_GENERATION_SECONDS = 10


def _call(function: str, *arguments: Any) -> Any:
    return getattr(importlib.import_module("neuroevo_jax.bench.rung"), function)(*arguments)


def in_fresh_process(function: str, *arguments: Any) -> Any:
    """Call a function of `bench.rung`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, function, *arguments).result()


def climb(
    name: str, min_population: int, max_population: int, *settings: Any
) -> Iterator[dict[str, Any] | str]:
    """The figures for sizes that grow tenfold to `max_population`, or why they end sooner."""
    size = min(min_population, max_population)
    while True:
        try:
            figures = in_fresh_process("measure", name, size, *settings)
        except BrokenProcessPool:
            yield f"{name}: the process with {size:,} genomes was killed, probably for its memory"
            return
        if figures is None:
            yield f"{name}: {size:,} genomes do not fit in memory"
            return
        yield figures
        if size >= max_population:
            return
        size = min(10 * size, max_population)
        if size / figures["genomes_per_second"] > MAX_GENERATION_SECONDS:
            yield f"{name}: a generation of {size:,} would take over {MAX_GENERATION_SECONDS} s"
            return
