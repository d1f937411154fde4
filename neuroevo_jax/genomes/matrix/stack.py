"""The matrix genome with several hidden layers, as its kernels and operators read it.

Axes: L layers, H columns. The matrix is a stack of one block of rows for each layer. A block has a
row for each source, one for the bias and one for each output; its columns are the layer's nodes.
"""

from typing import Any, NamedTuple, Self

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.genomes.activations import for_kernels
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.calls import Packet, Shape

MAX_LAYERS = 8


class Block(NamedTuple):
    """One layer's rows."""

    sources: Array  # [..., I or H, H]
    bias: Array  # [..., 1, H]
    outputs: Array  # [..., O, H], live only in the last layer


def num_rows(arity: tuple[int, int], max_layers: int, max_width: int) -> int:
    """The height of the matrix."""
    return arity[0] + (max_layers - 1) * max_width + max_layers * (1 + arity[1])


def stacked(blocks: list[Block]) -> Array:
    """The matrix of these blocks."""
    return jnp.concatenate([part for block in blocks for part in block], axis=-2)


def _picked(block: Block, columns: Array, sources: Array | None) -> Block:
    """A block whose columns [P, H], and rows of `sources` [P, H], are taken from those places."""
    block = Block(*(jnp.take_along_axis(part, columns[:, None], 2, mode="clip") for part in block))
    if sources is None:
        return block
    rows = jnp.take_along_axis(block.sources, sources[:, :, None], 1, mode="clip")
    return block._replace(sources=rows)


def rearranged(blocks: list[Block], places: Array) -> list[Block]:
    """`blocks` in which the nodes are those at `places` [P, L, H], with all their links."""
    columns = list(jnp.unstack(places, axis=1))
    return list(map(_picked, blocks, columns, [None, *columns]))


class Stack(Genome):
    """The data of a `LayeredGenome`."""

    weights: Array
    widths: Array
    num_outputs: int = static(default=1)
    activation: Any = static(default="sigmoid")

    @property
    def max_layers(self) -> int:
        """The most hidden layers that a genome of this shape can have."""
        return self.widths.shape[-1]

    @property
    def max_width(self) -> int:
        """The most nodes in a layer."""
        return self.weights.shape[-1]

    @property
    def max_hidden(self) -> int:
        return self.max_layers * self.max_width

    @property
    def arity(self) -> tuple[int, int]:
        others = num_rows((0, self.num_outputs), self.max_layers, self.max_width)
        return self.weights.shape[-2] - others, self.num_outputs

    @property
    def num_hidden(self) -> Array:
        """The nodes of all layers."""
        return self.widths.sum(axis=-1, dtype="int32")

    @property
    def num_layers(self) -> Array:
        """The hidden layers in use."""
        return (self.widths > 0).sum(axis=-1, dtype="int32")

    @property
    def is_population(self) -> bool:
        return self.widths.ndim > 1

    def __len__(self) -> int:
        return self.widths.shape[0] if self.is_population else super().__len__()

    @property
    def row_layers(self) -> np.ndarray:
        """The layer [rows] of each row."""
        heights = [self.arity[0], *[self.max_width] * (self.max_layers - 1)]
        return np.repeat(np.arange(self.max_layers), np.add(heights, 1 + self.num_outputs))

    @property
    def _row_places(self) -> np.ndarray:
        """Each row's place [rows] from its block's bias: sources below 0, and outputs above."""
        layers = self.row_layers
        ends = np.searchsorted(layers, layers, "right")
        return np.arange(len(layers)) - ends + 1 + self.num_outputs

    @property
    def source_rows(self) -> np.ndarray:
        """A mask [rows, 1] of the links from inputs and hidden nodes to hidden nodes."""
        return (self._row_places < 0)[:, None]

    @property
    def output_rows(self) -> np.ndarray:
        """A mask [rows, 1] of the links to outputs."""
        return (self._row_places > 0)[:, None]

    @property
    def fan_in(self) -> Array:
        """For each row [..., rows], the nodes of the layer that its links come from."""
        layers = self.row_layers - (self._row_places <= 0)
        return jnp.where(layers < 0, self.arity[0], self.widths[..., layers.clip(0)])

    @property
    def live(self) -> Array:
        """A mask, shaped like `weights`, of what is not padding."""
        layers, places = self.row_layers, self._row_places
        has_source = (layers == 0) | (places >= 0) | (places + self.max_width < self.fan_in)
        has_target = (places <= 0) | (layers == self.num_layers[..., None] - 1)
        widths = jnp.where(has_source & has_target, self.widths[..., layers], 0)
        return jnp.arange(self.max_width) < widths[..., None]

    @property
    def enabled(self) -> Array:
        return self.live & (self.weights != 0)

    def tidied(self) -> Self:
        """With zeros as padding, which is also every layer after an empty one."""
        is_reached = jnp.cumprod(self.widths > 0, axis=-1, dtype="int32")
        genomes = self.replace(widths=self.widths.clip(0, self.max_width) * is_reached)
        return genomes.replace(weights=jnp.where(genomes.live, self.weights, 0))

    def blocks(self) -> list[Block]:
        """Each layer's rows, with zeros as padding."""
        weights, places = jnp.where(self.live, self.weights, 0), self._row_places
        ends = np.flatnonzero((places == -1) | (places == 0) | (places == self.num_outputs)) + 1
        parts = jnp.split(weights, ends[:-1], axis=-2)
        return [Block(*parts[first : first + 3]) for first in range(0, len(parts), 3)]

    def without_idle(self) -> Self:
        """A population without the nodes that lead to no output; a layer keeps at least one.

        Where a total of zero gives zero, the nodes that nothing leads to go too.
        """
        blocks, feeds_next, used = self.blocks(), jnp.zeros((), bool), []
        is_silent, fed = self.activation in ("tanh", "relu"), list[Array]()
        for block in blocks:
            links = (block.sources != 0) & (fed[-1][..., None] if fed else True)
            fed.append(links.any(axis=1) | block.bias.any(axis=1) | (not is_silent))
        for block, is_fed in zip(reversed(blocks), reversed(fed), strict=True):
            used.append((block.outputs.any(axis=1) | feeds_next) & is_fed)
            feeds_next = ((block.sources != 0) & used[-1][:, None]).any(axis=2)
        is_used = jnp.stack(used[::-1], axis=1)
        weights = stacked(rearranged(blocks, jnp.argsort(~is_used, axis=2, stable=True)))
        widths = jnp.maximum(is_used.sum(axis=2), self.widths > 0)
        return self.replace(weights=weights, widths=widths).tidied()

    def resized(self, max_layers: int, max_width: int) -> Self:
        """These genomes with other capacities, which they must fit."""

        def fitted(values: Array, axis: int, size: int) -> Array:
            values = jnp.moveaxis(values, axis, -1)[..., :size]
            padding = [(0, 0)] * (values.ndim - 1) + [(0, size - values.shape[-1])]
            return jnp.moveaxis(jnp.pad(values, padding), -1, axis)

        first, *later = self.blocks()[:max_layers]
        later += [Block(*map(jnp.zeros_like, first))] * (max_layers - 1 - len(later))
        later = [block._replace(sources=fitted(block.sources, -2, max_width)) for block in later]
        weights = fitted(stacked([first, *later]), -1, max_width)
        widths = fitted(self.widths, -1, max_layers).clip(0, max_width)
        return self.replace(weights=weights, widths=widths)

    @property
    def network_shape(self) -> Shape:
        (num_inputs, num_outputs), (_, programs) = self.arity, for_kernels(self.activation)
        num_sources = num_inputs + (self.max_layers - 1) * self.max_width
        max_links = self.max_width * (num_sources + num_outputs)
        return Shape(num_inputs, self.max_hidden, num_outputs, max_links, programs)

    def packet(self) -> Packet:
        """See `Matrices` in genomes.h."""
        chex.assert_shape([self.weights, self.widths], [(len(self), None, None), (len(self), None)])
        chex.assert_scalar_positive(self.arity[0])
        arrays = jnp.asarray(self.weights, jnp.float32), jnp.asarray(self.widths, jnp.int32)
        sizes = self.max_layers, *for_kernels(self.activation)[0]
        return Packet("matrix", self.network_shape, arrays, sizes)
