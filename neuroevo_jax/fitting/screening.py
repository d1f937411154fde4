"""What in a table would spoil a fit: running numbers, stray values and repeated rows."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.fitting.numbering import running_numbers
from neuroevo_jax.fitting.splits import Rows, originals, subset, targets_of

_MIN_ROWS = 8
# A stray value is so many times as far from the median as any ordinary one, and they are few.
_STRAY_RATIO, _STRAY_SHARE = 10, 0.05
# Codes for a missing value, which may be in more rows than that.
_CODES = [(10**digits - 1) / 10**places for places in range(4) for digits in range(3 + places, 13)]


def _strays(values: np.ndarray) -> np.ndarray:
    """A mask of a column's few values that lie far beyond all others, as 999999 among ages."""
    known = values[~np.isnan(values)]
    if len(known) < _MIN_ROWS:
        return np.zeros(len(values), bool)
    distances = np.abs(values - np.median(known))
    farthest = np.sort(distances[distances > 0])[::-1]
    # A column that is nearly all one value has too few others to say what is ordinary.
    most = max(0, min(max(1, int(_STRAY_SHARE * len(known))), (len(farthest) - 3) // 3))
    most += np.isin(np.abs(known), _CODES).sum() if most else 0
    most = min(most, len(farthest) // 2)
    leaps = np.flatnonzero(farthest[:most] > _STRAY_RATIO * farthest[1 : most + 1])
    return distances >= (farthest[leaps[-1]] if leaps.size else np.inf)


def _mark_a_class(is_stray: np.ndarray, labels: np.ndarray) -> bool:
    """Whether far values are what tells a class from the others, as vast sums do fraud."""
    own = (labels == label for label in set(labels[is_stray]))
    return any(
        3 * is_stray[rows].sum() > max(3, rows.sum()) or is_stray[rows].all() for rows in own
    )


def stray_rows(columns: list[tuple[str, np.ndarray]], labels: Any = None) -> dict[int, str]:
    """The rows with a stray value in one of these named columns, and which value that is."""
    found: dict[int, str] = {}
    coded: set[int] = set()
    for name, values in columns:
        is_stray = _strays(values)
        if labels is not None and _mark_a_class(is_stray, np.asarray(labels)):
            continue
        for row in np.flatnonzero(is_stray).tolist():
            found.setdefault(row, f"{name!r} is {values[row]:.10g}")
        coded.update(np.flatnonzero(is_stray & np.isin(np.abs(values), _CODES)).tolist())
    # In a table where many rows have one, they are the rule. A code for a gap never is.
    are_few = bool(found) and len(found.keys() - coded) <= max(1, len(columns[0][1]) // 5)
    return {row: found[row] for row in sorted(found if are_few else coded)}


def _is_truth_table(problem: Rows) -> bool:
    """Whether the rows give one of two answers for every case of some two-valued inputs."""
    table = np.column_stack([problem.x, targets_of(problem)])
    if any(len(np.unique(column)) > 2 for column in table.T):
        return False
    # The two indicators of a category are one input.
    bits = np.unique(problem.x != problem.x[0], axis=1)
    cases = 2 ** int(bits.any(axis=0).sum())
    return cases == len(np.unique(bits, axis=0)) == len(np.unique(table, axis=0))


def needs_every_row(problem: Rows) -> str | None:
    """Why no row can be set aside, if that is so."""
    if _is_truth_table(problem):
        return "they are a whole truth table"
    return "there are too few" if len(problem.x) < _MIN_ROWS else None


class Screened(NamedTuple):
    """The rows to fit, and what was left out."""

    problem: Rows
    places: np.ndarray  # for each given row, its place in `problem`, or -1
    running_numbers: tuple[str, ...]  # these inputs are all zero in `problem`
    strays: dict[int, str]  # by row, which value


def _merged(problem: Rows) -> tuple[Rows, np.ndarray]:
    """Copies as one row of their joint weight, or they would validate one another."""
    first, places = originals(problem)
    if len(first) < len(places):
        problem = subset(problem, first).replace(weights=np.bincount(places, problem.weights))
    return problem, places


def _kept(keep: Any, names: list[str]) -> Collection[str]:
    if isinstance(keep, bool):
        return names if keep else ()
    wanted = [keep] if isinstance(keep, str) else list(keep)
    if unknown := [name for name in wanted if name not in names]:
        raise ValueError(f"keep has {unknown[0]!r}, which is none of the columns {names}")
    return wanted


def screen(problem: Rows, keep: Any, merge: bool) -> Screened:
    """Leave out what would spoil a fit, but not in the columns to `keep`, which may be True."""
    inputs = list(problem.input_names or (f"x{i}" for i in range(problem.arity[0])))
    columns = list(zip(inputs, problem.x.T, strict=True))
    if hasattr(problem, "y"):
        names = problem.schema.output_names or [f"y{i}" for i in range(problem.arity[1])]
        columns += zip(names, problem.y.T, strict=True)
    kept = _kept(keep, [name for name, _ in columns])
    rows = np.arange(len(problem.x)) if problem.weights is None else np.flatnonzero(problem.weights)

    labels = None if hasattr(problem, "y") else targets_of(problem).argmax(axis=1)[rows]
    found = stray_rows(
        [(name, values[rows]) for name, values in columns if name not in kept], labels
    )
    found = {int(rows[place]): what for place, what in found.items()}
    rows = rows[~np.isin(rows, list(found))]

    places, ordinary = np.full(len(problem.x), -1), subset(problem, rows)
    ordinary, places[rows] = _merged(ordinary) if merge else (ordinary, np.arange(len(rows)))
    num_varying = sum(len(np.unique(values)) > 1 for values in ordinary.x.T)
    own = {name: x for name, x in zip(inputs, ordinary.x.T, strict=True) if name not in kept}
    targets = targets_of(ordinary)
    target = targets[:, 0] if labels is None else targets.argmax(1)
    running = running_numbers(own, num_varying, target, "name it in keep=, or drop it")
    ordinary = ordinary.replace(x=np.where(np.isin(inputs, running), 0, ordinary.x))
    return Screened(ordinary, places, tuple(running), found)
