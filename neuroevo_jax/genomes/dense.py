"""A fixed feed-forward network of full layers, which is computed by matrix products."""

import itertools
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes.activations import check_activation, for_kernels, function_of
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.graph.genes import ARRAY_TYPES
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.graph.layered import Layers
from neuroevo_jax.genomes.network import Network, Wiring, check_inputs
from neuroevo_jax.kernels.calls import Packet, Shape

# Up to so many links, the kernels' list of links is quicker than matrix products.
_MAX_LISTED_LINKS = 1000


class DenseNetwork(Network):
    """Each layer's weights [sources, nodes] and biases [nodes], cut out once for all steps."""

    layers: tuple[tuple[Array, Array], ...]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        check_inputs(values := jnp.asarray(x), self.genome.arity[0])
        for number, (weights, biases) in enumerate(self.layers):
            values = function_of(self.genome.activation)(values) if number else values
            values = matmul(values, weights) + biases
        return state, values


class DenseGenome(Genome, tag="dense-genome"):
    """A network of full layers, or a population of them. `Strategy` makes these.

    Attributes:
        weights: float32 [..., L]. Node by node, those from the layer before and then the bias.
        num_hidden: int32 [...], the nodes of all hidden layers.
        sizes: The numbers of inputs, of nodes in each hidden layer, and of outputs.
        activation: The hidden nodes'. Outputs are linear.
    """

    # Up to format version 2, a strategy's checkpoint held the same weights in graph genomes.
    former_fields: ClassVar[tuple[str, ...]] = tuple(ARRAY_TYPES.keys() - {"weights", "num_hidden"})

    weights: Array
    num_hidden: Array
    sizes: tuple[int, ...] = static()
    activation: Any = static(default="tanh")

    def __post_init__(self) -> None:
        self._normalise(activation=check_activation("activation", self.activation))
        if np.shape(self.weights) != (*np.shape(self.num_hidden), self._num_weights):
            raise ValueError(
                f"layers of {self.sizes} have {self._num_weights} weights, but these are shaped "
                f"{np.shape(self.weights)} and num_hidden {np.shape(self.num_hidden)}"
            )

    @classmethod
    def of(cls, layers: Layers, weights: Array) -> "DenseGenome":
        """The population with these weights [P, L]."""
        sizes = layers.arity[0], *layers.hidden, layers.arity[1]
        num_hidden = jnp.full(len(weights), sum(layers.hidden), jnp.int32)
        return cls(jnp.asarray(weights, jnp.float32), num_hidden, sizes, layers.activation)

    @property
    def _num_weights(self) -> int:
        return sum((before + 1) * size for before, size in itertools.pairwise(self.sizes))

    @property
    def arity(self) -> tuple[int, int]:
        return self.sizes[0], self.sizes[-1]

    @property
    def max_hidden(self) -> int:
        return max(1, sum(self.sizes[1:-1]))

    def _tables(self, weights: Any) -> list[Any]:
        """Each layer's [nodes, sources and bias]."""
        tables, start = [], 0
        for before, size in itertools.pairwise(self.sizes):
            own = weights[start : (start := start + size * (before + 1))]
            tables.append(own.reshape(size, before + 1))
        return tables

    def network(self) -> Network:
        return DenseNetwork(
            self, tuple((t[:, :-1].T, t[:, -1]) for t in self._tables(self.weights))
        )

    def wiring(self) -> Wiring:
        bias, size = self.sizes[0], sum(self.sizes) + 1
        matrix, sources, first = np.zeros((size, size)), slice(bias), bias + 1
        for table in self._tables(np.asarray(self.weights)):
            nodes = slice(first, first := first + len(table))
            matrix[nodes, sources], matrix[nodes, bias] = table[:, :-1], table[:, -1]
            sources = nodes
        return Wiring(matrix, self.activation, "identity")

    def as_graphs(self) -> GraphGenome:
        """A population's networks as graph genomes."""
        return Layers(self.arity, self.sizes[1:-1], self.activation, False).genomes(self.weights)

    @property
    def has_native_network(self) -> bool:
        return self._num_weights <= _MAX_LISTED_LINKS and self.has_network_of(DenseGenome)

    @property
    def network_shape(self) -> Shape:
        _, programs = for_kernels("identity", self.activation)
        return Shape(self.sizes[0], self.max_hidden, self.sizes[-1], self._num_weights, programs)

    def packet(self) -> Packet:
        return self.as_graphs().packet()
