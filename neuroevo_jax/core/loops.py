"""Loops that stop at the live part of a genome, under `vmap` and `grad` too."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.pytree import take
from neuroevo_jax.kernels.derivatives import with_derivatives_of

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def highest(values: Array) -> Array:
    """The largest of whole numbers or flags, over any `vmap` around the call too.

    It bounds the work on a tile. Under `vmap`, a bound for each run would make every branch run.
    """
    return values.max()


highest.def_vmap(lambda size, is_batched, values: (highest(values), False))


def fold_live(
    body: Callable[[T, Any, Any], T], start: T, items: Any, shared: Any, count: Array
) -> T:
    """`carry = body(carry, item, shared)` for the first `count` along the `items`' leading axis.

    Under `vmap` all go as far as the highest count, so the later items must change nothing.
    `body` may not close over a traced value.
    """
    capacity = len(jax.tree.leaves(items)[0])

    def stopping(start: T, items: Any, shared: Any, count: Array) -> T:
        return lax.fori_loop(0, count, lambda i, carry: body(carry, take(items, i), shared), start)

    def skipping(start: T, items: Any, shared: Any, count: Array) -> T:
        """A gradient needs a loop of known length."""

        def step(carry: T, numbered: tuple[Array, Any]) -> tuple[T, None]:
            number, item = numbered
            return lax.cond(number < count, lambda: body(carry, item, shared), lambda: carry), None

        return lax.scan(step, start, (jnp.arange(capacity), items))[0]

    if capacity < 2:
        return body(start, take(items, 0), shared) if capacity else start
    count = highest(jnp.minimum(count, capacity).astype(jnp.int32))
    return with_derivatives_of(skipping, stopping)(start, items, shared, count)
