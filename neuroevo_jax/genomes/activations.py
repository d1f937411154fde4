"""The activation functions that graph genomes can use."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

# In the order of `Function` in network.h.
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda z: z,
    "tanh": jnp.tanh,
    "sigmoid": lambda z: 0.5 + 0.5 * jnp.tanh(0.5 * z),
    "relu": lambda z: jnp.maximum(z, 0),
    "sin": jnp.sin,
    "abs": jnp.abs,
}


class Activation(NamedTuple):
    """`function(gain * z)`, in parts that an exporter can write out."""

    function: str
    gain: float = 1.0

    def __call__(self, z: Array) -> Array:
        return FUNCTIONS[self.function](self.gain * z)


ACTIVATIONS = {name: Activation(name) for name in FUNCTIONS} | {
    "steep_sigmoid": Activation("sigmoid", 4.9),  # Stanley and Miikkulainen's
    "steep_tanh": Activation("tanh", 2.45),  # the same, stretched to (-1, 1)
}
