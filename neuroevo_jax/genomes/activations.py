"""The activation functions that genomes can use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.settings import label, setting
from neuroevo_jax.genomes.expression import Expression

# In the order of `Function` in network.h.
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda z: z,
    "tanh": jnp.tanh,
    "sigmoid": lambda z: 0.5 + 0.5 * jnp.tanh(0.5 * z),
    "relu": lambda z: jnp.maximum(z, 0),
    "sin": jnp.sin,
    "abs": jnp.abs,
    "gauss": lambda z: jnp.exp(-z * z),
}
# As in genomes.h.
MAX_CHOICES = 16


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

# A name from `ACTIVATIONS`, or the user's own.
Choice = str | Expression


def function_of(choice: Choice) -> Activation | Expression:
    """The function that a choice stands for."""
    return ACTIVATIONS[choice] if isinstance(choice, str) else choice


def are_built_in(*choices: Choice) -> bool:
    """Whether the native kernels have all of these."""
    return all(isinstance(choice, str) for choice in choices)


def is_bounded(choice: Choice) -> bool:
    """Whether a node with this activation cannot overflow."""
    return isinstance(choice, str) and ACTIVATIONS[choice].function not in (
        "identity",
        "relu",
        "abs",
    )


def native_sizes(choice: Choice) -> tuple[int, int]:
    """`Activation` of network.h as whole numbers. Kernels that compute nothing may be given any."""
    function, gain = ACTIVATIONS[choice if isinstance(choice, str) else "identity"]
    return list(FUNCTIONS).index(function), int(np.float32(gain).view(np.int32))


def check_activation(name: str, value: Any) -> Choice:
    """`value` as a name or, if it is a function, as what that computes now."""
    if isinstance(value, Expression):
        return value
    if callable(value):
        try:
            return Expression.of(value)
        except (TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(
                f"{name} must be a JAX function of one number, and {label(value)} is not: {reason}"
            ) from error
    if not isinstance(value, str) or value not in ACTIVATIONS:
        raise ValueError(
            f"{name} must be a function or one of {', '.join(map(repr, ACTIVATIONS))}, "
            f"got {value!r}"
        )
    return str(value)


def check_activations(name: str, value: Any) -> Choice | tuple[Choice, ...]:
    """Like `check_activation`, but there may be several to choose from."""
    if not isinstance(value, tuple | list):
        return check_activation(name, value)
    if not 0 < len(value) <= MAX_CHOICES:
        raise ValueError(f"{name} must have 1 to {MAX_CHOICES} choices, got {len(value)}")
    choices = tuple(check_activation(name, each) for each in value)
    return choices if len(choices) > 1 else choices[0]


def activation(default: Any, several: bool = False) -> Any:
    """A setting that holds an activation or, if `several` may be given, a tuple of them."""
    return setting(default, check_activations if several else check_activation, is_static=True)
