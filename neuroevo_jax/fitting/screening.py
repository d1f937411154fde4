"""What in a table would spoil a fit: running numbers, stray values and repeated rows."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.fitting.splits import Rows, subset, targets_of

_NAME_OF_AN_ID = re.compile(
    r"(?i:(.*[ _.-])?(id|index|idx|no|nr|row|key)\.?|#|unnamed: 0)|.*[a-z]I[dD]"
)
_MIN_ROWS, _MIN_SHUFFLED_ROWS = 8, 30
# A stray value is so many times as far from the median as any ordinary one, and they are few.
_STRAY_RATIO, _STRAY_SHARE = 10, 0.05
# Rows that recur this often on average are a table of a few cases, and not copies.
_MAX_COPIES = 4


def is_running_number(values: np.ndarray, name: str = "") -> bool:
    """Whether a column numbers its rows: distinct whole numbers that are named so, or lie close.

    They may have holes, as after rows were dropped, and in a longer table they may be shuffled.
    """
    if len(values) < _MIN_ROWS or (values % 1 != 0).any() or len(np.unique(values)) < len(values):
        return False
    steps, room = np.diff(values), (np.ptp(values) + 1) / len(values)
    is_ordered = (steps > 0).all() or (steps < 0).all()
    is_close = room <= 3 if is_ordered else room <= 2 and len(values) >= _MIN_SHUFFLED_ROWS
    return bool(is_close or _NAME_OF_AN_ID.fullmatch(name))


def _strays(values: np.ndarray) -> np.ndarray:
    """A mask of a column's few values that lie far beyond all others, as 999999 among ages."""
    known = values[~np.isnan(values)]
    if len(known) < _MIN_ROWS:
        return np.zeros(len(values), bool)
    distances = np.abs(values - np.median(known))
    farthest = np.sort(distances[distances > 0])[::-1]
    # A column that is nearly all one value has too few others to say what is ordinary.
    most = max(0, min(max(1, int(_STRAY_SHARE * len(known))), (len(farthest) - 3) // 3))
    leaps = np.flatnonzero(farthest[:most] > _STRAY_RATIO * farthest[1 : most + 1])
    return distances >= (farthest[leaps[-1]] if leaps.size else np.inf)


def stray_rows(columns: list[tuple[str, np.ndarray]]) -> dict[int, str]:
    """The rows with a stray value in one of these named columns, and which value that is."""
    found: dict[int, str] = {}
    for name, values in columns:
        for row in np.flatnonzero(_strays(values)).tolist():
            found.setdefault(row, f"{name!r} is {values[row]:.10g}")
    # In a table where many rows have one, they are the rule.
    are_few = bool(found) and len(found) <= max(1, len(columns[0][1]) // 5)
    return dict(sorted(found.items())) if are_few else {}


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
    running_numbers: dict[str, int]  # the inputs' places by name
    strays: dict[int, str]  # by row, which value


def _merged(problem: Rows) -> tuple[Rows, np.ndarray]:
    """Copies as one row of their joint weight, or they would validate one another."""
    table = np.column_stack([np.nan_to_num(problem.x, nan=np.inf), targets_of(problem)])
    _, first, inverse = np.unique(table, axis=0, return_index=True, return_inverse=True)
    has_measurements = any(len(np.unique(x)) > len(first) / 2 for x in problem.x[first].T)
    if not (has_measurements and len(first) < len(table) < _MAX_COPIES * len(first)):
        return problem, np.arange(len(table))
    places = first.argsort().argsort()[inverse.ravel()]
    weights = np.bincount(places, problem.weights)
    return subset(problem, np.sort(first)).replace(weights=weights), places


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

    found = stray_rows([(name, values[rows]) for name, values in columns if name not in kept])
    found = {int(rows[place]): what for place, what in found.items()}
    rows = rows[~np.isin(rows, list(found))]

    places, ordinary = np.full(len(problem.x), -1), subset(problem, rows)
    ordinary, places[rows] = _merged(ordinary) if merge else (ordinary, np.arange(len(rows)))
    running = {
        name: place
        for place, name in enumerate(inputs)
        if name not in kept and is_running_number(ordinary.x[:, place], name)
    }
    num_varying = sum(len(np.unique(values)) > 1 for values in ordinary.x.T)
    return Screened(ordinary, places, running if len(running) < num_varying else {}, found)
