"""Sequences of different lengths, and the steps whose targets count."""

from typing import Any

import numpy as np

from neuroevo_jax.core.arrays import as_numbers, column_names


def is_listed(x: Any) -> bool:
    """Whether x is a list of sequences, each [steps, inputs]."""
    is_list = isinstance(x, list | tuple) or (
        isinstance(x, np.ndarray) and x.dtype == object and x.ndim == 1
    )
    try:
        return is_list and len(x) > 0 and np.ndim(x[0]) == 2
    except ValueError:  # its first entry is ragged itself
        return False


def shared_names(name: str, sequences: Any) -> tuple[str, ...] | None:
    """The column names that all have, in the same order."""
    names = [column_names(each) for each in sequences]
    if len(set(names)) > 1:
        other = next(place for place, each in enumerate(names) if each != names[0])
        raise ValueError(
            f"sequence {other} of {name} has the columns {names[other]}, and the first {names[0]}"
        )
    return names[0]


def padded(name: str, sequences: Any, blank: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """One array, with `blank` after the end of each, and their lengths. None is for labels."""
    each = [np.asarray(s, object) if blank is None else as_numbers(name, s) for s in sequences]
    for place, own in enumerate(each):
        if not own.ndim or not len(own) or own.shape[1:] != each[0].shape[1:]:
            raise ValueError(
                f"sequence {place} of {name} has shape {own.shape}, and the first {each[0].shape}; "
                "all need a step or more, and the same columns"
            )
    lengths = np.array([len(own) for own in each])
    whole = np.full((len(each), lengths.max(), *each[0].shape[1:]), blank, each[0].dtype)
    whole[within(lengths, lengths.max())] = np.concatenate(each)
    return whole, lengths


def within(lengths: np.ndarray, num_steps: int) -> np.ndarray:
    """A mask [sequences, steps] of the steps that are not padding."""
    return np.arange(num_steps) < lengths[:, None]


def along(name: str, values: Any, lengths: np.ndarray, blank: Any) -> np.ndarray:
    """`values` for each step of sequences with these `lengths`, padded like them."""
    whole, own = padded(name, values, blank)
    if len(own) != len(lengths):
        raise ValueError(f"x has {len(lengths)} sequences but {name} has {len(own)}")
    if (wrong := np.flatnonzero((own != lengths) & (own != lengths.max()))).size:
        first = wrong[0]
        raise ValueError(
            f"sequence {first} has {lengths[first]} steps in x and {own[first]} in {name}"
        )
    return whole


def checked_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A user's mask, which has an entry for each target."""
    values = as_numbers("mask", mask)
    if values.shape != shape and (*values.shape, 1) != shape and values.shape != (*shape, 1):
        raise ValueError(f"mask must have the targets' shape {shape}, got {values.shape}")
    if not np.isin(values, (0, 1)).all():
        raise ValueError("mask must be True or False for each target; weights= takes other numbers")
    return values.reshape(shape) == 1
