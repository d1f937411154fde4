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
    """

    weights: np.ndarray
    hidden_activation: Choice | tuple[Choice, ...]
    output_activation: Choice

    def hidden_activations(self, arity: tuple[int, int]) -> tuple[Choice, ...]:
        """Each hidden node's activation."""
        each = self.hidden_activation
        return each if isinstance(each, tuple) else (each,) * len(self.hidden_names(arity))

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

    def __call__(self, x: Any) -> Array:
        """Outputs [..., O] for inputs [..., I].

        A recurrent network reads x [..., steps, I] as a sequence, from its initial state.
        """
        x = jnp.asarray(x)
        if not self.genome.recurrent or x.ndim < 2:
            return self.step(self.initial_state(x.shape[:-1]), x)[1]
        sequence = jnp.moveaxis(x, -2, 0)
        state = self.initial_state(x.shape[:-2]).astype(jnp.result_type(x, "float32"))
        return jnp.moveaxis(jax.lax.scan(self.step, state, sequence)[1], 0, -2)


class FastNetwork(Network):
    """A `kernel` that stops at the live part of a genome, and so has neither gradient nor float64.

    Those go through the genome's plain network.
    """

    kernel: Network

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return self.kernel.initial_state(batch_shape)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x = jnp.asarray(x)
        if jnp.result_type(x, state, "float32") != jnp.float32:
            return _plain_step(self, state, x)
        return _fast_step(self, state, x.astype(jnp.float32))


def _plain_step(network: FastNetwork, state: Array, x: Array) -> tuple[Array, Array]:
    return network.genome.network().step(state, x)


@jax.custom_jvp
def _fast_step(network: FastNetwork, state: Array, x: Array) -> tuple[Array, Array]:
    return network.kernel.step(state, x)


_fast_step.defjvp(lambda primals, tangents: jax.jvp(_plain_step, primals, tangents))


def check_inputs(x: Any, num_inputs: int) -> None:
    """Refuse inputs whose last axis does not fit the network."""
    if x.shape[-1:] != (num_inputs,):
        raise ValueError(
            f"the network takes {num_inputs} inputs, so x must be [..., {num_inputs}]; "
            f"got shape {x.shape}"
        )
