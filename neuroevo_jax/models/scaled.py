"""A network in the user's units, as a fitness function gets it under a trace."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.precision import check_survives_jax
from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.genomes.native import PackedNetwork
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.kernels.choice import by_platform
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
    """A network that works in the user's units.

    One that is packed for the kernels is no part of the pytree, or a `jax.tree.map` over the
    weights would leave it as it was. It is packed again from the genome where it has been lost.
    """

    inner: Network | None
    scaling: Scaling = static()
    schema: Schema = static()

    @classmethod
    def of(cls, network: Network, scaling: Scaling, schema: Schema) -> "ScaledNetwork":
        """`network` with this scaling."""
        inner = None if isinstance(network, PackedNetwork) else network
        return cls(network.genome, inner, scaling, schema).through(network)

    def through(self, network: Network) -> "ScaledNetwork":
        """A copy that calls `network`, which must compute the same, until it is flattened."""
        copy = self.replace()
        copy._normalise(_called=network)
        return copy

    def whole(self) -> "ScaledNetwork":
        """With all that it calls among its leaves, for loops of our own that carry it."""
        return self.replace(inner=vars(self)["_called"])

    def _call(self, method: str, *arguments: Any) -> Any:
        if (network := vars(self).get("_called", self.inner)) is not None:
            return getattr(network, method)(*arguments)
        return by_platform(lambda: getattr(self.genome.fast_network(), method)(*arguments))

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return self._call("initial_state", batch_shape)

    def _inputs(self, x: Any) -> Array:
        return traced_inputs(self.schema.select_inputs(x), self.scaling)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        state, outputs = self._call("step", state, self._inputs(x))
        return state, self.scaling.decode(outputs)

    def steps(self, state: Array, x: Array) -> tuple[Array, Array]:
        state, outputs = self._call("steps", state, self._inputs(x))
        return state, self.scaling.decode(outputs)

    def __call__(self, x: Any) -> Array:
        return self.scaling.decode(self._call("__call__", self._inputs(x)))
