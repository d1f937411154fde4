"""The matrix genome with several hidden layers, and its plain forward pass."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core import live
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.activations import check_activation
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.matrix.forward import activated
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.genomes.matrix.stack import Block, Stack
from neuroevo_jax.genomes.network import Network, Wiring, check_inputs


def last_layer(genomes: Stack, blocks: list[Block], x: Array) -> Array:
    """The values [..., H, R] of each genome's last layer, for x [I, R]."""

    def through(layer: int, values: Array) -> Array:
        sums = matmul(blocks[layer].sources.mT, values) + blocks[layer].bias.mT
        is_live = jnp.arange(genomes.max_width) < genomes.widths[..., layer, None]
        return activated(genomes.activation, sums, is_live)

    values, depth = through(0, x), genomes.num_layers
    for layer in range(1, genomes.max_layers):
        new = live.if_live(
            depth, slice(layer, layer + 1), functools.partial(through, layer, values)
        )
        values = jnp.where((layer < depth)[..., None, None], new, values)
    return values


def propagate(genomes: Stack, blocks: list[Block], x: Array) -> Array:
    """Outputs [..., O, R] for x [I, R]."""
    outgoing = functools.reduce(jnp.add, (block.outputs for block in blocks))
    return matmul(outgoing, last_layer(genomes, blocks, x))


class LayeredNetwork(Network):
    """A layered genome with its padding cleared."""

    blocks: list[Block]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x, (num_inputs, num_outputs) = jnp.asarray(x), self.genome.arity
        check_inputs(x, num_inputs)
        outputs = propagate(self.genome, self.blocks, x.reshape(-1, num_inputs).T)
        return state, outputs.T.reshape(*x.shape[:-1], num_outputs)


class LayeredGenome(Stack, tag="layered-genome"):
    """A network with up to L hidden layers, or a population. `max_layers` above 1 makes these.

    Attributes:
        weights: float32 [..., rows, H]: a block of rows for each layer, whose nodes are the
            columns. The first block is a `MatrixGenome`'s: inputs, bias and outputs. Each later one
            has H rows for the layer before, then the bias and the outputs. Only the last layer in
            use feeds the outputs. Zero is a disabled link.
        widths: int32 [..., L], each layer's nodes, and 0 for those after the last. All else is
            padding, and is ignored.
        num_outputs: O.
        activation: The hidden nodes': a name such as "tanh", or a function.
    """

    def __post_init__(self) -> None:
        weights, widths = jnp.asarray(self.weights, jnp.float32), jnp.asarray(self.widths)
        self._normalise(weights=weights, widths=widths.astype(jnp.int32))
        self._normalise(activation=check_activation("activation", self.activation))
        check_count("num_outputs", self.num_outputs)
        is_shaped = weights.ndim in (2, 3) and widths.ndim == weights.ndim - 1 and widths.size
        if not is_shaped or widths.shape[:-1] != weights.shape[:-2] or self.arity[0] < 1:
            raise ValueError(
                "weights must be [P, inputs + (L - 1) H + L (1 + outputs), H] and widths [P, L], "
                f"both with or without P; got {weights.shape} and {widths.shape}"
            )
        if not is_traced(widths):
            given = np.asarray(widths).reshape(-1, self.max_layers)
            is_bad = (given < 0) | (given > self.max_width) | (given % 1 != 0)
            is_bad[:, 1:] |= (given[:, 1:] > 0) & (given[:, :-1] == 0)
            if is_bad.any():
                raise ValueError(
                    f"widths must be whole numbers from 0 to {self.max_width}, with the zeros "
                    f"last; got {given[is_bad.any(axis=1)][0].tolist()}"
                )

    def network(self) -> Network:
        return LayeredNetwork(self, self.blocks())

    @property
    def has_native_network(self) -> bool:
        return self.has_network_of(LayeredGenome)

    def has_native_gradient(self, x: Array, y: Array, loss: Loss) -> bool:
        return native.has_gradient(self, x, y, loss)

    def without(self, links: Any) -> Self:
        """Nodes that are left without a link out go too, but one always stays in each layer."""
        genomes = self.replace(weights=jnp.where(links, 0, self.weights)).tidied()
        population = genomes if self.is_population else genomes[None]
        population = population.without_idle()
        return population if self.is_population else population[0]

    def plainest(self) -> Genome:
        if np.count_nonzero(self.widths) > 1:
            return self
        weights = self.weights[self.row_layers == 0]
        return MatrixGenome(weights, self.widths[0], self.num_outputs, self.activation)

    def narrow_first(self) -> Array:
        return stable_order(self.num_layers * (self.max_width + 1) + self.widths.max(axis=-1))

    def wiring(self) -> Wiring:
        (num_inputs, num_outputs), host = self.arity, jax.device_get(self)
        size = num_inputs + 1 + int(host.num_hidden) + num_outputs
        weights, before, first = np.zeros((size, size)), slice(0, num_inputs), num_inputs + 1
        for layer, width in enumerate(host.widths[host.widths > 0].tolist()):
            block = host.weights[self.row_layers == layer, :width]
            own = slice(first, first + width)
            weights[own, before] = block[: before.stop - before.start].T
            weights[own, num_inputs] = block[-num_outputs - 1]
            if layer == host.num_layers - 1:
                weights[-num_outputs:, own] = block[-num_outputs:]
            before, first = own, own.stop
        return Wiring(weights, self.activation, "identity")
