"""One network: ready to be applied, or laid out for drawing and exporting."""

import abc
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.genomes.activations import Choice


class Wiring(NamedTuple):
    """One network on the host, for drawing and exporting.

    Nodes are numbered inputs, bias, hidden, outputs, and are computed in that order.

    Attributes:
        weights: float64 [nodes, nodes], target by source. Zero is no link.
        hidden_activation: A name such as "tanh", or a tuple with one for each hidden node.
        output_activation: A name.
        aggregation: A name such as "sum", or a tuple with one for each hidden node.
        time_constants: One for each hidden node, or None if all are 1.
    """

    weights: np.ndarray
    hidden_activation: Choice | tuple[Choice, ...]
    output_activation: Choice
    aggregation: str | tuple[str, ...] = "sum"
    time_constants: tuple[float, ...] | None = None

    def hidden_activations(self, arity: tuple[int, int]) -> tuple[Choice, ...]:
        """Each hidden node's activation."""
        each = self.hidden_activation
        return each if isinstance(each, tuple) else (each,) * len(self.hidden_names(arity))

    def kinds(self, arity: tuple[int, int]) -> list[tuple[str, float]]:
        """The aggregation and the time constant of each hidden node, and then of each output."""
        size, each = len(self.hidden_names(arity)), self.aggregation
        aggregations = each if isinstance(each, tuple) else (each,) * size
        hidden = zip(aggregations, self.time_constants or (1.0,) * size, strict=True)
        return [*hidden, *[("sum", 1.0)] * arity[1]]

    def hidden_names(self, arity: tuple[int, int]) -> list[str]:
        """h1, h2, ... for a network with these numbers of inputs and outputs."""
        return [f"h{node}" for node in range(1, len(self.weights) - sum(arity))]


class WeightTable(NamedTuple):
    """One genome's weights as a heat map shows them. Zero is a disabled link."""

    weights: np.ndarray
    rows: list[str]
    columns: list[str]
    row_title: str
    column_title: str


class Network(Pytree, abc.ABC):
    """One genome, prepared to be applied many times. This is what an `Objective` receives."""

    genome: Any

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        """The state [*batch_shape, ...] before the first step; empty if there is none."""
        return jnp.zeros((*batch_shape, 0), jnp.float32)

    @abc.abstractmethod
    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        """One time step: the next state, and outputs [..., O] for inputs [..., I]."""

    def steps(self, state: Array, x: Array) -> tuple[Array, Array]:
        """A whole sequence: the last state, and outputs [..., steps, O] for x [..., steps, I]."""
        state, outputs = jax.lax.scan(self.step, state, jnp.moveaxis(x, -2, 0))
        return state, jnp.moveaxis(outputs, 0, -2)

    def __call__(self, x: Any) -> Array:
        """Outputs [..., O] for inputs [..., I].

        A recurrent network reads x [..., steps, I] as a sequence, from its initial state.
        """
        x = jnp.asarray(x)
        if not self.genome.recurrent or x.ndim < 2:
            return self.step(self.initial_state(x.shape[:-1]), x)[1]
        state = self.initial_state(x.shape[:-2]).astype(jnp.result_type(x, "float32"))
        return self.steps(state, x)[1]


def check_inputs(x: Any, num_inputs: int) -> None:
    """Refuse inputs whose last axis does not fit the network."""
    if x.shape[-1:] != (num_inputs,):
        raise ValueError(
            f"the network takes {num_inputs} inputs, so x must be [..., {num_inputs}]; "
            f"got shape {x.shape}"
        )
