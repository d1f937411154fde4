"""The activation functions that genomes can use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.settings import check_choice, label, setting
from neuroevo_jax.genomes.expression import Expression
from neuroevo_jax.kernels import layouts
from neuroevo_jax.kernels.layouts import MAX_CHOICES
from neuroevo_jax.kernels.programs import bits_of, program

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda z: z,
    "tanh": jnp.tanh,
    "sigmoid": lambda z: 0.5 + 0.5 * jnp.tanh(0.5 * z),
    "relu": lambda z: jnp.maximum(z, 0),
    "sin": jnp.sin,
    "abs": jnp.abs,
    "gauss": lambda z: jnp.exp(-z * z),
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

# A name from `ACTIVATIONS`, or the user's own.
Choice = str | Expression


def function_of(choice: Choice) -> Activation | Expression:
    """The function that a choice stands for."""
    return ACTIVATIONS[choice] if isinstance(choice, str) else choice


def is_bounded(choice: Choice) -> bool:
    """Whether a node with this activation cannot overflow."""
    return isinstance(choice, str) and ACTIVATIONS[choice].function not in (
        "identity",
        "relu",
        "abs",
    )


def for_kernels(*choices: Choice) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """An `Activation` for each choice, and the `Programs` of users' own; see activations.h."""
    own = list(dict.fromkeys(each for each in choices if isinstance(each, Expression)))

    def code(choice: Choice) -> tuple[int, int]:
        if isinstance(choice, Expression):
            return layouts.FUNCTIONS.index("own") + own.index(choice), bits_of(1)
        function, gain = ACTIVATIONS[choice]
        return layouts.FUNCTIONS.index(function), bits_of(gain)

    codes = tuple(word for choice in choices for word in code(choice))
    return codes, tuple(word for each in own for word in program(each.steps))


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


def check_aggregations(name: str, value: Any) -> str | tuple[str, ...]:
    """The name of an aggregation, or a tuple of several."""
    given = value if isinstance(value, tuple | list) and value else [value]
    kinds = tuple(dict.fromkeys(check_choice(name, each, layouts.AGGREGATIONS) for each in given))
    return kinds if len(kinds) > 1 else kinds[0]


def activation(default: Any, several: bool = False) -> Any:
    """A setting that holds an activation or, if `several` may be given, a tuple of them."""
    return setting(default, check_activations if several else check_activation, is_static=True)
