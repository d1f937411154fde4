"""An environment's observations and actions, as a network takes and gives them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.core.settings import Settings


class Box(Settings, tag="box"):
    """A space of continuous actions. `low` and `high` have a number for each output."""

    shape: tuple[int, ...] = static()
    dtype: str = static()
    low: tuple[float, ...] = static()
    high: tuple[float, ...] = static()

    def action(self, values: Any) -> Any:
        """`values` [..., O] as an action that the space contains."""
        low, high = np.array(self.low, self.dtype), np.array(self.high, self.dtype)
        if np.issubdtype(self.dtype, np.integer):
            values = values.round()
        inside = values.clip(low, high).astype(self.dtype)
        return inside.reshape((*values.shape[:-1], *self.shape))


def flat_observation(observation: Any, num_inputs: int, batch_shape: tuple[int, ...]) -> Any:
    """An observation of any shape, or a tuple or dict of them, as inputs [..., I].

    Leading axes are a batch if `batch_shape` has them, or if the inputs fit in no other way.
    """
    xp: Any = jnp if is_traced(observation) else np
    leaves = jax.tree.leaves(observation, is_leaf=lambda node: isinstance(node, list))
    parts = [leaf if isinstance(leaf, jax.Array) else xp.asarray(leaf) for leaf in leaves]
    for num_axes in range(len(batch_shape), 1 + min(part.ndim for part in parts)):
        if sum(math.prod(part.shape[num_axes:]) for part in parts) == num_inputs:
            flat = [xp.reshape(part, (*part.shape[:num_axes], -1)) for part in parts]
            return xp.concatenate(flat, axis=-1)
    raise ValueError(
        f"the network takes {num_inputs} inputs, which an observation of the shapes "
        f"{[part.shape for part in parts]} does not give"
    )
