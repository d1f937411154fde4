"""Doing the same for every run of a stack: side by side on a card, and in turn on a CPU.

Under `vmap` a CPU would pay for the longest loop in the stack, and a run's bits would depend on
the stack's size.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.pytree import take
from neuroevo_jax.kernels import choice
from neuroevo_jax.runtime.compiling import Pinned


def update_runs(
    function: Callable[[Any, Any], tuple[Any, Any]], states: Any, items: Any, is_wanted: Array
) -> tuple[Any, Any]:
    """Each run's next state and its result, from `function(state, item)`.

    A CPU skips the runs that are not wanted. They keep their states, and their results are zeros.
    """
    if not choice.is_on_cpu():
        return jax.vmap(function)(states, items)
    # The barriers keep XLA from fusing a run's work with its slicing, which could change bits.
    alone = jax.jit(lambda own: lax.optimization_barrier(function(*lax.optimization_barrier(own))))
    shapes = alone.eval_shape(take((states, items), 0))[1]
    zeros = jax.tree.map(lambda s: jnp.zeros((len(is_wanted), *s.shape), s.dtype), shapes)
    (wanted,) = jnp.nonzero(is_wanted, size=len(is_wanted))

    def do(place: Array, done: tuple[Any, Any]) -> tuple[Any, Any]:
        new = alone(take((done[0], items), run := wanted[place]))
        return jax.tree.map(functools.partial(_with_row, run), done, new)

    return lax.fori_loop(0, is_wanted.sum(), do, (states, zeros))


def _with_row(row: Array, rows: Array, new: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rows, new, row, 0)


def map_runs(function: Callable[[Any], Any], items: Any, is_wanted: Array) -> Any:
    """`update_runs` without states."""
    return update_runs(lambda _, item: (None, function(item)), None, items, is_wanted)[1]


def padded(size: int, width: int) -> np.ndarray:
    """The rows that fill a stack of this `width` with `size` runs: the last is repeated."""
    return np.minimum(np.arange(width), size - 1)


def joined(parts: list[Any]) -> Any:
    """Pytrees on the host as one, along their leading axis."""
    return parts[0] if len(parts) == 1 else jax.tree.map(lambda *a: np.concatenate(a), *parts)


def _for_stack(shared: Any, tasks: Any, is_wanted: Array, *, function: Any) -> Any:
    return map_runs(functools.partial(function, shared), tasks, is_wanted)


class ForEachTask:
    """`function(shared, task)`, compiled for a `width` of tasks at a time."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._for_one = Pinned(function)
        self._for_stack = functools.partial(Pinned(_for_stack), function=function)

    def __call__(self, shared: Any, make: Callable[[Any], Any], total: int, width: int) -> Any:
        """The results [total, ...] on the host. `make` gives the tasks with some numbers."""
        parts = []
        for start in range(0, total, width):
            size = min(width, total - start)
            tasks, is_wanted = make(start + padded(size, width)), np.arange(width) < size
            if width == 1:
                parts.append(take(jax.device_get(self._for_one(shared, take(tasks, 0))), None))
            else:
                results = jax.device_get(self._for_stack(shared, tasks, is_wanted))
                parts.append(take(results, slice(size)))
        return joined(parts)
