"""What in a table would spoil a fit: ids, codes for a gap, and repeated rows."""

import re
from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.fitting.splits import Rows, originals, subset, targets_of

_RECORD = "account|case|client|customer|invoice|order|participant|patient|record|sample|subject"
_ID = rf"(.*[ _.-])?id|index|idx|row|#|unnamed: 0|({_RECORD}|id|row|serial)[ _.-]?(no|nr|number)"
_NAME_OF_AN_ID = re.compile(rf"(?i:{_ID})\.?|.*[a-z]I[dD]")
_NAME_OF_A_RECORD = re.compile(rf"(?i)({_RECORD}|serial|no|nr|number|(.*[ _.-])?key)\.?")
_NINES = [(10**digits - 1) / 10**places for places in range(4) for digits in range(3 + places, 13)]
_NINES += [float(np.float32(code)) for code in _NINES if str(np.float32(code)) == str(code)]
_MIN_ROWS = 8


def _whole_numbers(column: np.ndarray) -> np.ndarray | None:
    """Its values without the gaps, if all are whole."""
    values = column[~np.isnan(column)]
    return values if (values == values.round()).all() else None


def is_id(name: str, column: np.ndarray) -> bool:
    """Whether the name says so, and the values are whole numbers that never repeat."""
    if not _NAME_OF_AN_ID.fullmatch(name) or (values := _whole_numbers(column)) is None:
        return False
    return bool(np.diff(np.sort(values)).all())


def may_be_id(name: str, column: np.ndarray) -> bool:
    """Whether whole numbers are named like one, or never repeat and are in order or step evenly."""
    if (values := _whole_numbers(column)) is None:
        return False
    if _NAME_OF_AN_ID.fullmatch(name) or _NAME_OF_A_RECORD.fullmatch(name):
        return True
    if not (steps := np.diff(np.sort(values))).all():
        return False
    return len(np.unique(np.sign(np.diff(values)))) == 1 or len(np.unique(steps)) == 1


def gap_codes(column: np.ndarray) -> tuple[float, ...]:
    """The known codes, such as -999, that a column has outside the range of its other values."""
    values = np.unique(column[~np.isnan(column)])
    is_known = np.isin(np.abs(values), _NINES)
    rest = values[~is_known]

    def is_outside(code: float) -> bool:
        # 999 after 997 and 998, or after 799 and 899, is just the next value.
        step = np.diff(rest[rest * code > 0]).max(initial=0)
        return not rest[0] - step <= code <= rest[-1] + step

    return tuple(filter(is_outside, values[is_known].tolist())) if rest.size else ()


def needs_every_row(problem: Rows) -> str | None:
    """Why no row can be set aside, if that is so."""
    table = np.column_stack([problem.x, targets_of(problem)])
    if all(len(np.unique(column)) <= 2 for column in table.T):
        # The two indicators of a category are one input.
        bits = np.unique(problem.x != problem.x[0], axis=1)
        cases = 2 ** int(bits.any(axis=0).sum())
        if cases == len(np.unique(bits, axis=0)) == len(np.unique(table, axis=0)):
            return "they are a whole truth table"
    return "there are too few" if len(problem.x) < _MIN_ROWS else None


class Screened(NamedTuple):
    """The rows to fit, and what was found in them."""

    problem: Rows
    places: np.ndarray  # for each given row, its place in `problem`, or -1
    ids: tuple[str, ...]  # these inputs are all zero in `problem`
    codes: dict[str, tuple[float, ...]]  # by input, the values that are NaN in `problem`
    unlabelled: dict[int, str]  # by row, the code in its target


def screen(problem: Rows, keep: Any, merge: bool) -> Screened:
    """Find ids and codes for a gap, but not in the columns to `keep`, which may be True."""
    inputs = problem.input_names or [f"x{i}" for i in range(problem.arity[0])]
    outputs = problem.schema.output_names or [f"y{i}" for i in range(problem.arity[1])]
    targets = dict(zip(outputs, problem.y.T, strict=True)) if hasattr(problem, "y") else {}
    names = [*inputs, *targets]
    kept = names if keep is True else [keep] if isinstance(keep, str) else list(keep or ())
    if unknown := [name for name in kept if name not in names]:
        raise ValueError(f"keep has {unknown[0]!r}, which is none of the columns {names}")
    rows = np.arange(len(problem.x)) if problem.weights is None else np.flatnonzero(problem.weights)

    x, codes = problem.x.copy(), {}
    for name, values in zip(inputs, x.T, strict=True):
        if name not in kept and (own := gap_codes(values[rows])):
            codes[name], values[np.isin(values, own)] = own, np.nan
    unlabelled: dict[int, str] = {}
    for name, values in targets.items():
        if name not in kept:
            coded = rows[np.isin(values[rows], gap_codes(values[rows]))].tolist()
            unlabelled |= {row: f"{name!r} is {values[row]:.12g}" for row in coded}
    rows = np.setdiff1d(rows, list(unlabelled))
    problem = subset(problem.replace(x=x, fill_gaps=problem.fill_gaps or bool(codes)), rows)

    # Copies become one row of their joint weight, or they would validate one another.
    places = np.full(len(x), -1)
    first, places[rows] = originals(problem) if merge else (np.arange(len(rows)),) * 2
    if len(first) < len(rows):
        problem = subset(problem, first).replace(weights=np.bincount(places[rows], problem.weights))
    columns = zip(inputs, problem.x.T, strict=True)
    ids = tuple(name for name, values in columns if name not in kept and is_id(name, values))
    problem = problem.replace(x=np.where(np.isin(inputs, ids), 0, problem.x))
    return Screened(problem, places, ids, codes, unlabelled)
