"""Checking the tables of numbers that users hand in."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.pytree import is_traced


def column_names(table: Any) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns or of a Series, if they are all text."""
    names = tuple(getattr(table, "columns", [getattr(table, "name", None)]))
    return names if all(isinstance(name, str) for name in names) else None


def as_numbers(name: str, values: Any) -> np.ndarray:
    """A float64 copy of `values`."""
    if np.iscomplexobj(values):
        raise ValueError(f"{name} must hold real numbers, got complex ones")
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular table of numbers: {error}") from error


def check_finite(name: str, table: np.ndarray, names: tuple[str, ...] | None = None) -> None:
    """Refuse NaN and infinity in a table or in sequences, naming the first one's place."""
    bad = ~np.isfinite(table)
    if bad.any():
        *rows, column = place = np.unravel_index(bad.argmax(), bad.shape)
        row = ("row {}" if len(rows) == 1 else "sequence {}, step {}").format(*rows)
        label = f" ({names[column]!r})" if names else ""
        value = "NaN" if np.isnan(table[place]) else table[place]
        raise ValueError(
            f"{name} has {value} at {row}, column {column}{label}, counting from 0; "
            f"drop or fill such values ({bad.sum()} in all)"
        )


def as_table(name: str, values: Any) -> Any:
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
        check_finite(name, table, column_names(values))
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
