"""A study's tables. pandas is slow to import, so it loads when one is asked for."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroevo_jax.core.pytree import take
from neuroevo_jax.results import history
from neuroevo_jax.results.result import StopReason
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.sweeps.arms import shown_settings, varied_settings
from neuroevo_jax.sweeps.figures import PROGRESS, figures, lowest_floor
from neuroevo_jax.sweeps.runs import Runs, Status

if TYPE_CHECKING:
    import pandas as pd


def _figures(algorithms: list[Any], runs: Runs, expected: Sequence[str]) -> dict[str, "pd.Series"]:
    """Each column's values, for the runs that have them, by their numbers."""
    import pandas as pd

    parts: dict[str, list[Any]] = {name: [] for name in expected}
    is_finished, has_failed = runs.statuses == Status.FINISHED, runs.statuses == Status.FAILED
    floor = lowest_floor(stack for _, stack in runs.each_stack(ResultStack.outline, is_finished))
    for numbers, stack in runs.each_stack(ResultStack.without_networks, ~has_failed):
        algorithm = algorithms[numbers[0] // runs.cells.shape[1]]
        for name, values in figures(stack, algorithm, floor).items():
            is_shown = is_finished[numbers] | (name in PROGRESS)
            parts.setdefault(name, []).append((values[is_shown], numbers[is_shown]))
    unsaved = np.flatnonzero((runs.of("stack") < 0) & runs.of("is_planned") & ~has_failed)
    for name in PROGRESS:
        parts.setdefault(name, []).append((np.zeros_like(unsaved), unsaved))
    return {
        name: pd.Series(*map(np.concatenate, zip(*own, strict=True)))
        if own
        else pd.Series([], dtype=float)
        for name, own in parts.items()
    }


def of_runs(
    arms: Mapping[str, Any],
    seeds: Sequence[int],
    runs: Runs,
    has_target: bool,
    expected: Sequence[str],
) -> "pd.DataFrame":
    """`Study.table`. It has the `expected` columns even if no run has those figures yet."""
    import pandas as pd

    numbers, varied = np.flatnonzero(runs.of("is_planned")), varied_settings(arms)
    shown = [shown_settings(algorithm) for algorithm in arms.values()]
    rows = [
        {"arm": arm} | {name: own.get(name) for name in varied}
        for arm, own in zip(arms, shown, strict=True)
    ]
    table = pd.DataFrame(rows).iloc[numbers // len(seeds)].set_axis(numbers)
    statuses = runs.statuses[numbers]
    is_known = has_target & ((statuses == Status.FINISHED) | (statuses == Status.FAILED))
    solved = (runs.stop_reasons[numbers] == StopReason.TARGET) & (statuses == Status.FINISHED)
    columns = {
        "seed": np.array(seeds)[numbers % len(seeds)],
        "status": statuses.astype(object),
        **_figures(list(arms.values()), runs, expected),
        "solved": solved if is_known.all() else pd.arrays.BooleanArray(solved, ~is_known),
    }
    return pd.DataFrame(dict(table.items()) | columns, numbers).reset_index(drop=True)


def of_generations(arms: Mapping[str, Any], seeds: Sequence[int], runs: Runs) -> "pd.DataFrame":
    """`Study.histories`."""
    import pandas as pd

    parts = []
    for numbers, stack in runs.each_stack(
        ResultStack.without_networks, runs.statuses == Status.FINISHED
    ):
        rows, generations = stack.was_scored.nonzero()
        table = history.table(take(stack.records, (rows, generations)))
        parts.append(table.assign(generation=generations + 1).set_axis(numbers[rows]))
    if not parts:
        return pd.DataFrame(columns=["arm", "seed", "generation"])
    table = pd.concat(parts).sort_index(kind="stable")
    places, columns = np.divmod(table.index.to_numpy(), len(seeds))
    table.insert(0, "seed", np.array(seeds)[columns])
    table.insert(0, "arm", np.array(list(arms), object)[places])
    return table.reset_index(drop=True)
