"""Checking the tables of numbers that users hand in."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.pytree import is_traced

# How tables spell a missing value, in lower case.
GAPS = "", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"
# These are too among numbers, and beside yes and no. Among other labels they may be one.
GAPS_AMONG_NUMBERS = *GAPS, "missing", "-", "--", "."
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1"}


def are_gaps(values: Any, spellings: tuple[str, ...] = GAPS) -> np.ndarray:
    """A mask of the values that stand for a missing one."""
    cells = np.asarray(values, object)
    texts = ("" if cell is None else str(cell).strip().lower() for cell in cells.flat)
    return np.reshape([text in spellings for text in texts], cells.shape).astype(bool)


def missing_labels(labels: Any) -> np.ndarray:
    """`are_gaps`, but for words that are labels in their company.

    Among several codes of two capitals, NA is Namibia or North America. Na is sodium, and null is
    a label if there is just one other.
    """
    cells = np.asarray(labels, object)
    texts = cells.astype(str)
    others = set(texts[~are_gaps(cells, GAPS_AMONG_NUMBERS)].tolist())
    if len(others) > 1 and {text.lower() for text in others} <= _ANSWERS:
        return are_gaps(cells, GAPS_AMONG_NUMBERS)
    are_codes = len(others) > 2 and all(re.fullmatch("[A-Z]{2}", text) for text in others)
    words = ["Na", *["NA"] * are_codes, *["null"] * (len(others) == 1)]
    return are_gaps(cells) & ~np.isin(texts, words)


def column_names(table: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns or of a Series, if they are all text."""
    names = tuple(getattr(table, "columns", [getattr(table, "name", None)]))
    return names if all(isinstance(name, str) for name in names) else None


def with_nan_for_gaps(values: Any) -> Any:
    """An array or list that has text, with NaN for such as `?`. All else passes."""
    if isinstance(values, np.ndarray | list) and (cells := np.asarray(values)).dtype.kind in "OU":
        return np.where(are_gaps(cells, GAPS_AMONG_NUMBERS), np.nan, cells.astype(object))
    return values


def as_numbers(name: str, values: Any) -> np.ndarray:
    """A float64 copy of `values`, with NaN where a text says that one is missing."""
    try:
        cells = np.asarray(values)
        if np.iscomplexobj(cells):
            raise ValueError("it has complex ones, and not real")
        return np.array(with_nan_for_gaps(cells), dtype=np.float64)
    except (TypeError, ValueError) as error:
        cause = "its rows or sequences differ in length" if "inhomogeneous" in str(error) else error
        raise ValueError(f"{name} must be a rectangular table of numbers: {cause}") from error


def check_finite(
    name: str, table: np.ndarray, names: tuple[str, ...] | None = None, has_gaps: bool = False
) -> None:
    """Refuse NaN and infinity in a table or in sequences, naming the first one's place.

    If it `has_gaps`, NaN passes.
    """
    bad = np.isinf(table) if has_gaps else ~np.isfinite(table)
    if bad.any():
        *rows, column = place = np.unravel_index(bad.argmax(), bad.shape)
        row = ("row {}" if len(rows) == 1 else "sequence {}, step {}").format(*rows)
        label = f" ({names[column]!r})" if names else ""
        value = "NaN" if np.isnan(table[place]) else table[place]
        raise ValueError(
            f"{name} has {value} at {row}, column {column}{label}, counting from 0; "
            f"drop or fill such values ({bad.sum()} in all)"
            + ", or train with fill_gaps=True"
            * (name == "x" and value == "NaN")
        )


def check_no_codes(name: str, values: Any) -> None:
    """Refuse digits whose leading zeros would be lost in a number."""
    cells = np.asarray(values)
    texts = (
        (cell for cell in cells.flat if isinstance(cell, str)) if cells.dtype.kind in "OU" else ()
    )
    if code := next((text for text in texts if re.fullmatch(r"0\d+", text.strip())), None):
        raise ValueError(
            f"{name} has the code {str(code)!r}, which is a label and no quantity; "
            "classify such a target, and use pd.get_dummies for an input"
        )


def as_table(name: str, values: Any, has_gaps: bool = False) -> Any:
    """`values` as a finite float64 table [rows, columns]; a vector is one column.

    With three axes it is [sequences, steps, columns].
    """
    traced = is_traced(values)
    table = jnp.asarray(values) if traced else as_numbers(name, values)
    if table.ndim not in (1, 2, 3) or table.size == 0:
        raise ValueError(
            f"{name} must be [rows], [rows, columns] or [sequences, steps, columns], not empty; "
            f"got {table.shape}"
        )
    table = table[:, None] if table.ndim == 1 else table
    if isinstance(table, np.ndarray):
        check_no_codes(name, values)
        check_finite(name, table, column_names(values), has_gaps)
    return table


def named_values(values: Any) -> dict[Any, Any] | None:
    """The columns of a table, or the entries of one row, by their names; None if it has none."""
    if isinstance(values, Mapping):
        return dict(values)
    if hasattr(values, "_asdict"):
        return values._asdict()
    if isinstance(values, np.ndarray | np.void):
        names: Any = values.dtype.names or ()
    else:  # Arrow's tables, data frames, and the rows of pandas
        kinds = "column_names", "columns", "index"
        found = (getattr(values, kind, None) for kind in kinds)
        names = next((list(each) for each in found if isinstance(each, Iterable)), ())
    if not any(isinstance(name, str) for name in names):
        return None
    return {name: values[name] for name in names}
