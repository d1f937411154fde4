"""Giving a fast function the derivatives of a plain one that computes the same."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

T = TypeVar("T")


@jax.custom_batching.custom_vmap
def _batched_with(arguments: Any) -> Array:
    """A flag that has the batch of any `vmap` over the arguments."""
    return jnp.bool(True)


@_batched_with.def_vmap
def _batch_flag(size: int, _: Any, arguments: Any) -> tuple[Array, bool]:
    return jnp.broadcast_to(_batched_with(arguments), size), True


def _batch_first(function: Callable[..., T]) -> Callable[..., T]:
    """`function`, with the batch of a `vmap` on the first axis of every result.

    JAX takes it that a function and its derivative put their batches in the same place. If they
    do not, a gradient is silently transposed. XLA drops the `select`.
    """

    def call(*arguments: Any) -> T:
        flag = _batched_with(lax.stop_gradient(jax.tree.leaves(arguments)))
        return jax.tree.map(lambda part: lax.select(flag, part, part), function(*arguments))

    return call


def with_derivatives_of(plain: Callable[..., T], fast: Callable[..., T]) -> Callable[..., T]:
    """`fast`, or under `grad` or `jvp` `plain`. Neither may close over a traced value."""

    def rule(primals: Any, tangents: Any) -> Any:
        leaves, structure = jax.tree.flatten(primals)
        # Only by what moves: the rest may feed something that has no derivative.
        moving = {
            place: tangent
            for place, tangent in enumerate(jax.tree.leaves(tangents))
            if not isinstance(tangent, SymbolicZero)
        }

        def of_moving(own: dict[int, Any]) -> T:
            every = (own.get(place, leaf) for place, leaf in enumerate(leaves))
            return _batch_first(plain)(*jax.tree.unflatten(structure, every))

        return jax.jvp(of_moving, [{place: leaves[place] for place in moving}], [moving])

    function = jax.custom_jvp(_batch_first(fast))
    function.defjvp(rule, symbolic_zeros=True)
    return function
