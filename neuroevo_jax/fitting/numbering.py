"""Telling a column that numbers a table's rows from one that measures something."""

import re
from typing import Any

import numpy as np

_NAME_OF_AN_ID = re.compile(
    r"(?i:(.*[ _.-])?(id|index|idx|no|nr|num|number|row|key)\.?|#|unnamed: 0)|.*[a-z]I[dD]"
)
# Unlike an index or a number, such a column is no quantity even if its values repeat.
_NAME_OF_A_KEY = re.compile(r"(?i:(.*[ _.-])?(id|key))|.*[a-z]I[dD]")
_NAME_OF_A_RECORD = re.compile(
    r"(?i)account|case|client|customer|invoice|order|participant|patient|record|sample|serial|subject"
)
_MIN_ROWS, _MIN_SHUFFLED_ROWS = 8, 30
# A table counts as sorted although a few rows were moved or added later.
_IN_ORDER = 0.9


def _is_ordered(values: np.ndarray) -> bool:
    """Whether, where they change, they nearly always rise or nearly always fall."""
    steps = np.diff(values)
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= _IN_ORDER * np.count_nonzero(steps))


def _is_sorted(target: np.ndarray) -> bool:
    """Whether its values are ordered, or a few classes each have their rows together."""
    counts = np.unique(target, return_counts=True)[1]
    num_breaks = (target[1:] != target[:-1]).sum() + 1 - len(counts)
    # A rare class has few breaks wherever its rows stand.
    is_grouped = num_breaks <= (1 - _IN_ORDER) * (len(target) - counts.max())
    return bool(is_grouped and len(counts) <= len(target) / 4) or (
        target.dtype.kind in "fi" and _is_ordered(target)
    )


def _is_running_number(name: str, values: np.ndarray) -> bool:
    """Whether whole numbers are named like an id, step evenly or lie close together.

    A few may be repeated or missing, and in a longer table they may be shuffled.
    """
    is_named_so = bool(_NAME_OF_AN_ID.fullmatch(name))
    if len(values) < (4 if is_named_so else _MIN_ROWS):
        return False
    num_distinct, is_long = len(np.unique(values)), len(values) >= _MIN_SHUFFLED_ROWS
    if num_distinct >= max(8, len(values) / 10) and _NAME_OF_A_KEY.fullmatch(name):
        return True
    if num_distinct < 0.9 * len(values):
        return False
    room = (np.ptp(values) + 1) / len(values)
    is_even = np.unique(np.diff(values), return_counts=True)[1].max() >= 0.8 * (len(values) - 1)
    is_close = room <= (3 if is_long else 1.6) if _is_ordered(values) else is_long and room <= 2
    return bool(is_named_so or is_even or is_close)


def _follows_the_rows(values: np.ndarray) -> bool:
    """Whether a value tells where its row stands."""
    are_many = len(values) >= _MIN_SHUFFLED_ROWS and 4 * len(np.unique(values)) >= len(values)
    return are_many and _is_ordered(values)


def running_numbers(
    columns: dict[str, np.ndarray], num_varying: int, target: Any, advice: str
) -> list[str]:
    """Those of some inputs that number the rows of a `target` [rows].

    If none would be left of the `num_varying`, one without such a name is the x of a curve. One
    that may just as well decide the target is refused, with the `advice`.
    """
    is_sorted = _is_sorted(np.asarray(target))
    found: list[str] = []
    unclear: list[str] = []
    for name, column in columns.items():
        values = column[~np.isnan(column)]
        if (values % 1 != 0).any():
            continue
        if _is_running_number(name, values):
            found.append(name)
        elif is_sorted and _follows_the_rows(values):
            is_named_so = _NAME_OF_AN_ID.fullmatch(name) or _NAME_OF_A_RECORD.fullmatch(name)
            (found if is_named_so else unclear).append(name)
    if len(found) >= num_varying:
        return list(filter(_NAME_OF_AN_ID.fullmatch, found))
    if unclear and len(found) + len(unclear) < num_varying:
        raise ValueError(
            f"the rows are sorted both by the target and by {unclear[0]!r}, which either decides "
            f"the target or just numbers the rows; {advice}"
        )
    return found
