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


def _steps_one_way(values: np.ndarray) -> bool:
    """Whether, where they change, they nearly always rise or nearly always fall."""
    steps = np.diff(values)
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= _IN_ORDER * np.count_nonzero(steps))


def _is_ordered(values: np.ndarray) -> bool:
    """Whether they rise or fall through the whole table, unlike the x of several curves."""
    if not (np.ptp(values) and _steps_one_way(values)):
        return False
    ranks = np.searchsorted(np.sort(values), values)
    return bool(abs(np.corrcoef(ranks, np.arange(len(values)))[0, 1]) >= _IN_ORDER)


def _is_grouped(classes: np.ndarray) -> bool:
    """Whether each class has its rows together, but for a few that stand alone."""
    changes = classes[1:] != classes[:-1]
    is_alone = np.append(True, changes) & np.append(changes, True)
    # A rare class has few rows that stand alone, wherever they are.
    if is_alone.sum() <= (1 - _IN_ORDER) * (len(classes) - np.bincount(classes).max()):
        classes = classes[~is_alone]
    return 1 + np.count_nonzero(np.diff(classes)) == len(np.unique(classes))


def _is_sorted(target: np.ndarray) -> bool:
    """Whether a few classes are grouped, or numbers are ordered."""
    values, classes = np.unique(target, return_inverse=True)
    return (len(values) <= len(target) / 4 and _is_grouped(classes)) or (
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
    is_close = room <= (3 if is_long else 1.6) if _steps_one_way(values) else is_long and room <= 2
    return bool(is_named_so or is_even or is_close)


def _follows_the_rows(values: np.ndarray) -> bool:
    """Whether a value tells where its row stands."""
    are_many = len(values) >= _MIN_SHUFFLED_ROWS and 4 * len(np.unique(values)) >= len(values)
    return are_many and _is_ordered(values)


def _names_its_row(name: str) -> bool:
    return bool(_NAME_OF_AN_ID.fullmatch(name) or _NAME_OF_A_RECORD.fullmatch(name))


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
            (found if _names_its_row(name) else unclear).append(name)
    if len(found) + len(unclear) >= num_varying:
        return list(filter(_names_its_row if unclear else _NAME_OF_AN_ID.fullmatch, found))
    if unclear:
        raise ValueError(
            f"the rows are sorted both by the target and by {unclear[0]!r}, which either decides "
            f"the target or just numbers the rows; {advice}"
        )
    return found
