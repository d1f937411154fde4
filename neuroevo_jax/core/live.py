"""Keeping work to the live part of a genome, under `vmap` and `grad` too."""

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")

_FIRST_BLOCK = 4


@jax.custom_batching.custom_vmap
def highest(values: Array) -> Array:
    """The largest of whole numbers or flags, over any `vmap` around the call too.

    It bounds the work on a tile. Under `vmap`, a bound for each run would make every branch run.
    """
    return values.max(initial=0)


highest.def_vmap(lambda size, is_batched, values: (highest(values), False))


def blocks(capacity: int) -> Iterator[slice]:
    """Slots in blocks that double, so that few hold any capacity and at most half is wasted."""
    start = 0
    while start < capacity:
        yield slice(start, start := min(max(2 * start, _FIRST_BLOCK), capacity))


def if_live(count: Array, slots: slice, compute: Callable[[], T]) -> T:
    """`compute()`, or zeros if no genome of any `vmap` around it has `count` reach these slots."""
    if slots.start == 0:
        return compute()
    # A gradient works it out again, or it would keep zeros for all that it skips.
    whole = jax.jit(jax.checkpoint(compute))

    def zeros() -> T:
        return jax.tree.map(jnp.zeros_like, whole.eval_shape())

    return lax.cond(highest(count > slots.start), whole, zeros)


def on_live_slots(count: Array, capacity: int, compute: Callable[[int], T]) -> T:
    """`compute(width)`, where `width` ends the last block that `if_live` would not skip."""
    ends = [block.stop for block in blocks(capacity)]
    first, *others = (functools.partial(compute, end) for end in ends)
    index = highest((count > jnp.array(ends[:-1], jnp.int32)).sum())
    return lax.switch(index, [first, *map(jax.checkpoint, others)])
