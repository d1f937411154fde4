"""A network in the user's units, as a fitness function gets it under a trace."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.precision import check_survives_jax
from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema


def traced_inputs(x: Any, scaling: Scaling) -> Array:
    """Raw inputs as a network under a trace takes them. NumPy's are scaled before they round."""
    if not isinstance(x, jax.Array):
        x = jnp.asarray(x) if is_traced(x) else np.asarray(x)
    scaled = scaling.encode(x)
    check_survives_jax("x", scaled)
    return jnp.asarray(scaled)


class ScaledNetwork(Network):
    """A network that works in the user's units."""

    inner: Network
    scaling: Scaling = static()
    schema: Schema = static()

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return self.inner.initial_state(batch_shape)

    def _inputs(self, x: Any) -> Array:
        return traced_inputs(self.schema.select_inputs(x), self.scaling)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        state, outputs = self.inner.step(state, self._inputs(x))
        return state, self.scaling.decode(outputs)

    def steps(self, state: Array, x: Array) -> tuple[Array, Array]:
        state, outputs = self.inner.steps(state, self._inputs(x))
        return state, self.scaling.decode(outputs)

    def __call__(self, x: Any) -> Array:
        return self.scaling.decode(self.inner(self._inputs(x)))
