"""Keeping the arrays of many runs in little room, which their padding would otherwise fill."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.storage.leaves import leaves_by_path, paths


def _narrowest(array: np.ndarray, bits: np.ndarray) -> np.dtype:
    """The type that holds an array of integers, from the `bits` that any of them has set."""
    narrow = np.min_scalar_type(int(bits.max(initial=0)))
    return narrow if array.dtype.kind in "iu" and narrow.itemsize < array.itemsize else array.dtype


def _bits(array: np.ndarray) -> np.ndarray:
    return np.bitwise_or.reduce(array.view(f"u{array.itemsize}"), axis=0)


def narrowed(array: np.ndarray) -> np.ndarray:
    """Integers [runs, ...] in fewer bits, if they fit."""
    return array.astype(_narrowest(array, _bits(array)), copy=False)


def _shrunk(array: np.ndarray) -> np.ndarray:
    """Without the zeros that end an axis in all runs, and with integers in fewer bits."""
    if array.dtype.kind not in "biuf" or not array.size:
        return array.copy()
    bits = _bits(array)
    extents = (slice(used.max(initial=-1) + 1) for used in np.nonzero(bits)) if bits.ndim else ()
    cropped, whole = array[:, *extents], array.base if isinstance(array.base, np.ndarray) else array
    may_share = cropped.nbytes == whole.nbytes and not array.flags.writeable
    return cropped.astype(_narrowest(array, bits), copy=not may_share)


def _restored(shrunk: np.ndarray, like: Any) -> np.ndarray:
    if shrunk.dtype.kind not in "biuf":
        return shrunk
    whole = np.zeros((len(shrunk), *like.shape), like.dtype)
    whole[tuple(map(slice, shrunk.shape))] = shrunk
    return whole


class Packed(Pytree, tag="packed"):
    """A pytree whose arrays have a leading axis of runs.

    Attributes:
        example: One run's part. It has the classes, shapes and types, in a form that files hold.
        arrays: Those of all runs by path; none if the example is the only run.
    """

    example: Any
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, stack: Any) -> "Packed":
        """`stack`, packed."""
        if len(jax.tree.leaves(stack)[0]) == 1:
            return cls(jax.tree.map(lambda array: array[0, ...], stack), {})
        arrays = {path: _shrunk(array) for path, array in leaves_by_path(stack).items()}
        return cls(jax.tree.map(lambda array: array[0, ...].copy(), stack), arrays)

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values()), [self.example]))

    def __getitem__(self, rows: np.ndarray) -> "Packed":
        return self.replace(arrays={path: array[rows] for path, array in self.arrays.items()})

    def just(self, part: Callable[[Any], Any]) -> "Packed":
        """Without what `part` sets to None in the example."""
        example = part(self.example)
        kept = paths(example) if self.arrays else ()
        return Packed(example, {path: self.arrays[path] for path in kept})

    def unpacked(self, rows: Any = slice(None)) -> Any:
        """Some runs."""
        if not self.arrays:
            return jax.tree.map(lambda array: array[None][rows], self.example)
        leaves, structure = jax.tree.flatten(self.example)
        shrunk = (self.arrays[path][rows] for path in paths(self.example))
        return jax.tree.unflatten(structure, map(_restored, shrunk, leaves))
