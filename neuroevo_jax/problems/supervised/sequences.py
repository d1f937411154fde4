"""Sequences of different lengths, and the steps whose targets count."""

from typing import Any

import numpy as np

from neuroevo_jax.core.arrays import as_numbers, column_names
from neuroevo_jax.core.pytree import is_traced


def _is_list(values: Any) -> bool:
    is_of_objects = getattr(values, "dtype", None) == np.dtype(object) and values.ndim == 1
    return (isinstance(values, list | tuple) or is_of_objects) and len(values) > 0


def is_ragged(values: Any) -> bool:
    """Whether `values` is a list of lists or arrays that differ in length."""
    if not _is_list(values):
        return False
    return len({len(each) for each in values if _is_list(each) or getattr(each, "shape", None)}) > 1


def is_listed(x: Any) -> bool:
    """Whether x is a list of sequences, each [steps, inputs]."""
    return _is_list(x) and not is_ragged(first := next(iter(x))) and np.ndim(first) == 2


def shared_names(name: str, sequences: Any) -> tuple[str, ...] | None:
    """The column names that all have, in the same order."""
    names = [column_names(each) for each in sequences]
    if len(set(names)) > 1:
        other = next(place for place, each in enumerate(names) if each != names[0])
        raise ValueError(
            f"sequence {other} of {name} has the columns {names[other]}, and the first {names[0]}"
        )
    return names[0]


def padded(
    name: str, sequences: Any, blank: Any = 0.0, num_steps: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """One array, with `blank` after the end of each, and their lengths. None is for labels."""
    each = [np.asarray(s, object) if blank is None else as_numbers(name, s) for s in sequences]
    for place, own in enumerate(each):
        if not own.ndim or not len(own) or own.shape[1:] != each[0].shape[1:]:
            raise ValueError(
                f"sequence {place} of {name} has shape {own.shape}, and the first {each[0].shape}; "
                "all need a step or more, and the same columns"
            )
    lengths = np.array([len(own) for own in each])
    whole = np.full(
        (len(each), max(lengths.max(), num_steps), *each[0].shape[1:]), blank, each[0].dtype
    )
    whole[within(lengths, whole.shape[1])] = np.concatenate(each)
    return whole, lengths


def within(lengths: np.ndarray, num_steps: int) -> np.ndarray:
    """A mask [sequences, steps] of the steps that are not padding."""
    return np.arange(num_steps) < lengths[:, None]


def inputs(x: Any, lengths: Any) -> tuple[Any, Any, Any]:
    """x with zeros as padding; its sequences' lengths, unless all are full; a list's names."""
    names, most = None, None
    if is_listed(x) and not is_traced(x):
        names, (x, most) = shared_names("x", x), padded("x", x)
        lengths = most if lengths is None and np.ptp(most) else lengths
    elif is_ragged(x):
        raise ValueError("the rows of x differ in length; a sequence must be [steps, inputs]")
    if lengths is None:
        return x, None, names
    x, lengths = as_numbers("x", x), np.asarray(lengths)
    is_shaped = x.ndim == 3 and lengths.shape == x.shape[:1] and lengths.dtype.kind in "iu"
    if not (
        is_shaped and ((lengths >= 1) & (lengths <= (x.shape[1] if most is None else most))).all()
    ):
        raise ValueError(
            "lengths must be a whole number from 1 to its steps for each sequence of x "
            f"[sequences, steps, inputs]; x has shape {x.shape}, and lengths is {lengths}"
        )
    return np.where(within(lengths, x.shape[1])[..., None], x, 0), lengths, names


def along(name: str, values: Any, lengths: np.ndarray, num_steps: int, blank: Any) -> np.ndarray:
    """`values` for each step of sequences with these `lengths`, padded to `num_steps`."""
    whole, own = padded(name, values, blank, num_steps)
    if len(own) != len(lengths):
        raise ValueError(f"x has {len(lengths)} sequences but {name} has {len(own)}")
    if (wrong := np.flatnonzero(own != lengths)).size:
        first = wrong[0]
        raise ValueError(
            f"sequence {first} has {lengths[first]} steps in x and {own[first]} in {name}"
        )
    return whole


def after(warmup: int, shape: tuple[int, ...], num_steps: int, lengths: Any) -> np.ndarray:
    """Which targets, of this `shape`, are for a step from `warmup` on that is not padding."""
    ends = num_steps if lengths is None else lengths[:, None]
    steps = np.arange(num_steps) if shape[-1] == num_steps else ends - 1
    return np.broadcast_to((steps >= warmup) & (steps < ends), shape)


def checked_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A user's mask, which has an entry for each target."""
    values = as_numbers("mask", mask)
    if values.shape != shape and (*values.shape, 1) != shape and values.shape != (*shape, 1):
        raise ValueError(f"mask must have the targets' shape {shape}, got {values.shape}")
    if not np.isin(values, (0, 1)).all():
        raise ValueError("mask must be True or False for each target; weights= takes other numbers")
    return values.reshape(shape) == 1
