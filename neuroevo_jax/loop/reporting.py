"""Telling the user how a run is going: the progress bar and the warnings."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from neuroevo_jax.algorithms.strategy import RESTART_COLUMN
from neuroevo_jax.algorithms.wrappers.islands import num_islands
from neuroevo_jax.results.result import Result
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


def _num_nonfinite(result: Result) -> int:
    fresh = result.judged.fresh
    return int(result.records.num_nonfinite.sum()) + (fresh.num_nonfinite if fresh else 0)


def _num_restarts(result: Result) -> int:
    shares = result.records.metrics.get(RESTART_COLUMN, 0)  # islands report their mean
    return round(np.sum(shares, dtype=np.float64) * num_islands(result.algorithm))


def warn_about(results: Sequence[Result], target_fitness: float | None) -> None:
    """One warning for each kind of trouble that the runs met."""
    if num_bad := sum(map(_num_nonfinite, results)):
        warn(f"{num_bad:,} evaluations gave a NaN or infinite fitness, and ranked last", 4)
    if num_restarts := sum(map(_num_restarts, results)):
        warn(
            "the strategy's own state became NaN or infinite, and it started again from its best "
            f"genome (restarts: {num_restarts:,}; see the history's {RESTART_COLUMN}). This "
            "happens when a search has converged as far as float32 allows, when its steps diverge, "
            "or when its settings do not suit the size of the network",
            4,
        )
    if target_fitness is not None and any(result.judged.is_unsure for result in results):
        warn(
            "target_fitness could not be confirmed: the problem draws random numbers that no "
            "fresh key changes, so give it a redraw method that says which of them are luck",
            4,
        )
    overflows: dict[str, int] = {}
    for result in results:
        for setting, counts in result.records.overflows.items():
            overflows[setting] = overflows.get(setting, 0) + int(counts.sum())
    if reached := {setting: number for setting, number in overflows.items() if number}:
        counted = ", ".join(f"{setting} {number:,} times" for setting, number in reached.items())
        warn(f"capacity was reached ({counted}); raise {' and '.join(reached)} to allow more", 4)
