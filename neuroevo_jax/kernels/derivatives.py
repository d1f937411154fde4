"""Giving a fast function the derivatives of a plain one that computes the same."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.custom_derivatives import SymbolicZero

T = TypeVar("T")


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
            return plain(*jax.tree.unflatten(structure, every))

        return jax.jvp(of_moving, [{place: leaves[place] for place in moving}], [moving])

    function = jax.custom_jvp(fast)
    function.defjvp(rule, symbolic_zeros=True)
    return function
