"""The matrix genome with several hidden layers, and its forward pass in XLA."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.platform import Form, highest, is_native
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.core.tiling import (
    map_population,
    mean_row_loss,
    on_narrowest,
    tile_rows,
    tile_size,
)
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.activations import check_activation
from neuroevo_jax.genomes.base import Genome, fused_mean_loss
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.genomes.matrix.stack import Block, Stack
from neuroevo_jax.genomes.network import Network, Wiring, check_inputs


def last_layer(genomes: Stack, blocks: list[Block], x: Array, depth: Any) -> Array:
    """The values [..., H, R] of each genome's last layer within `depth`, for x [I, R]."""
    first, *later = blocks
    values = genomes.activate(matmul(first.sources.mT, x) + first.bias.mT, 0)
    if not later:
        return values
    sources, biases, _ = map(jnp.stack, zip(*later, strict=True))

    def compute(layer: Array, values: Array) -> Array:
        sums = matmul(sources[layer - 1].mT, values) + biases[layer - 1].mT
        is_live = (layer < genomes.num_layers)[..., None, None]
        return jnp.where(is_live, genomes.activate(sums, layer), values)

    return lax.fori_loop(1, depth, compute, values, unroll=isinstance(depth, int) or None)


def propagate(genomes: Stack, blocks: list[Block], x: Array, depth: Any) -> Array:
    """Outputs [..., O, R] for x [I, R], given a `depth` that no genome exceeds."""
    outgoing = functools.reduce(jnp.add, (block.outputs for block in blocks))
    return matmul(outgoing, last_layer(genomes, blocks, x, depth))


class LayeredNetwork(Network):
    """A layered genome with its padding cleared."""

    blocks: list[Block]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x, (num_inputs, num_outputs) = jnp.asarray(x), self.genome.arity
        check_inputs(x, num_inputs)
        columns = x.reshape(-1, num_inputs).T
        outputs = propagate(self.genome, self.blocks, columns, self.genome.max_layers)
        return state, outputs.T.reshape(*x.shape[:-1], num_outputs)


def _mean_loss(form: Form, population: Stack, x: Array, y: Array, loss: Loss) -> Array:
    if is_native(form) and population.is_built_in:
        return native.mean_loss(population, x, y, loss)
    rows, capacity = tile_rows(x, y), population.max_width

    def on_columns(width: int, tile: Stack) -> Array:
        tile = tile.resized(tile.max_layers, width)
        blocks, depth = tile.blocks(), highest(tile.num_layers)
        return mean_row_loss(
            form, lambda x: propagate(tile, blocks, x[:-1], depth).swapaxes(0, 1), loss, rows
        )

    def on_tile(tile: Stack) -> Array:
        widths = sorted({-(-capacity // 2), capacity})
        return on_narrowest(on_columns, widths, highest(tile.widths), tile)

    size = tile_size(form, rows[0].shape[-1] * max(capacity, population.num_outputs))
    size = min(size, max(1024, len(population) // 8))  # so that small ones have tiles of their own
    return map_population(on_tile, population, size, population.narrow_first())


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
        return self.is_built_in and self.has_network_of(LayeredGenome)

    def has_native_gradient(self, x: Array, y: Array, loss: Loss) -> bool:
        return self.has_network_of(LayeredGenome) and native.has_gradient(self, x, y, loss)

    def mean_loss(self, x: Array, y: Array, loss: Loss) -> Array:
        if not self.has_network_of(LayeredGenome):
            return super().mean_loss(x, y, loss)
        return fused_mean_loss(_mean_loss, self, x, y, loss)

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

    def narrowed(self, max_hidden: int) -> Self:
        return self.resized(self.max_layers, min(max_hidden, self.max_width))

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
