"""Telling the user how a run is going: the progress bar and the warnings."""

import collections
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from neuroevo_jax.algorithms.repertoire.map_elites import NAN_COLUMN
from neuroevo_jax.algorithms.strategy import RESTART_COLUMN
from neuroevo_jax.algorithms.wrappers.islands import num_islands
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.results.warning import EvolutionWarning as EvolutionWarning


def progress_bar(show: bool | None, total: int, unit: str, description: str) -> Any:
    """A bar for terminals and notebooks. If `show` is None, logs and pipes get none."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a notebook without widgets gets the text bar
        from tqdm.auto import tqdm

    if show is None:
        show = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(total=total, unit=unit, desc=description, disable=not show, leave=False)


def warn(message: str, stacklevel: int = 3) -> None:
    """Warn at the line that called `run` or `sweep`."""
    warnings.warn(message, EvolutionWarning, stacklevel=stacklevel)


def warn_about(stacks: Iterable[tuple[Any, ResultStack]], target_fitness: float | None) -> None:
    """One warning for each kind of trouble that runs met. Each stack comes with its algorithm."""
    num_bad, num_restarts, is_unsure, overflows = 0, 0, False, collections.Counter[str]()
    num_lost = 0
    for algorithm, stack in stacks:
        records, fresh = stack.records, stack.verdict.fresh
        num_bad += int(records.num_nonfinite.sum() + (fresh.num_nonfinite.sum() if fresh else 0))
        shares = records.metrics.get(RESTART_COLUMN, 0)  # islands report their mean
        num_restarts += round(np.sum(shares, dtype=np.float64) * num_islands(algorithm))
        num_lost += int(np.sum(records.metrics.get(NAN_COLUMN, 0), dtype=np.int64))
        is_unsure |= stack.verdict.is_unsure
        overflows.update({setting: int(each.sum()) for setting, each in records.overflows.items()})
    if num_bad:
        warn(f"{num_bad:,} evaluations gave a NaN or infinite fitness, and ranked last", 4)
    if num_lost:
        warn(f"{num_lost:,} behaviours were NaN or infinite, and their genomes got no cell", 4)
    if num_restarts:
        warn(
            "the strategy's own state became NaN or infinite, and it started again from its best "
            f"genome (restarts: {num_restarts:,}; see the history's {RESTART_COLUMN}). This "
            "happens when a search has converged as far as float32 allows, when its steps diverge, "
            "or when its settings do not suit the size of the network",
            4,
        )
    if target_fitness is not None and is_unsure:
        warn(
            "target_fitness could not be confirmed: the problem draws random numbers that no "
            "fresh key changes, so give it a redraw method that says which of them are luck",
            4,
        )
    if reached := +overflows:
        counted = ", ".join(f"{setting} {number:,} times" for setting, number in reached.items())
        warn(f"capacity was reached ({counted}); raise {' and '.join(reached)} to allow more", 4)
