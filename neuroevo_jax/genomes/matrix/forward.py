"""The matrix genome's forward pass: for one network, and in tiles for a population."""

import functools
import math

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.platform import Form, highest, is_native
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.core.tiling import (
    map_population,
    mean_row_loss,
    on_narrowest,
    tile_rows,
    tile_size,
)
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.matrix.columns import Columns
from neuroevo_jax.genomes.network import Network, check_inputs

_MAX_UNROLLED_INPUTS = 32
# A tile is computed on the fewest of these shares of the columns that hold its widest genome.
_SHARES = (0.25, 0.5, 0.75)


class MatrixNetwork(Network):
    """A matrix genome with its padding cleared."""

    incoming: Array  # [I + 1, H]
    outgoing: Array  # [O, H]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x = jnp.asarray(x)
        check_inputs(x, len(self.incoming) - 1)
        sums = matmul(x, self.incoming[:-1]) + self.incoming[-1]
        hidden = self.genome.activate(sums, self.genome.live[0])
        return state, matmul(hidden, self.outgoing.T)


def _all_columns(tile: Columns, x: Array) -> Array:
    """Multiply-adds that XLA fuses with the loss. [I + 1, R] -> [O, T, R]."""
    incoming, outgoing = tile.layers()
    if len(x) > _MAX_UNROLLED_INPUTS:
        sums = jnp.einsum("ir,tih->trh", x, incoming, precision="highest")
    else:
        terms = (x[i, :, None] * incoming[:, None, i] for i in range(len(x)))
        sums = functools.reduce(jnp.add, terms)  # [T, R, H]
    return (tile.activate(sums, tile.live) * outgoing.transpose(1, 0, 2)[:, :, None]).sum(axis=-1)


def outputs(population: Columns, x: Array) -> Array:
    """The form for gradients: one matrix product for all nodes. [R, I] -> [O, P, R]."""
    incoming, outgoing = population.layers()
    nodes = incoming.transpose(0, 2, 1).reshape(-1, incoming.shape[1])
    sums = matmul(nodes, jnp.pad(x, ((0, 0), (0, 1)), constant_values=1).T)
    hidden = population.activate(sums, population.live.reshape(-1, 1))
    hidden = hidden.reshape(len(population), -1, len(x))
    return matmul(outgoing, hidden).transpose(1, 0, 2)


def mean_loss(form: Form, population: Columns, x: Array, y: Array, loss: Loss) -> Array:
    """Each genome's mean loss [P] over x [R, I] and y [R, Y]."""
    if is_native(form) and population.is_built_in:
        return native.mean_loss(population, x, y, loss)
    rows, capacity = tile_rows(x, y), population.max_hidden
    widths = sorted({math.ceil(share * capacity) for share in _SHARES} - {capacity})

    def on_columns(width: int, tile: Columns) -> Array:
        return mean_row_loss(
            form, functools.partial(_all_columns, tile.narrowed(width)), loss, rows
        )

    def on_tile(tile: Columns) -> Array:
        return on_narrowest(on_columns, (*widths, capacity), highest(tile.num_hidden), tile)

    # Where the hidden nodes are fused away, a tile's largest array is its outputs.
    is_fused = form == "gpu" and x.shape[1] < _MAX_UNROLLED_INPUTS
    size = tile_size(form, rows[0].shape[-1] * population.arity[1] * (1 if is_fused else capacity))
    size = min(size, max(1024, len(population) // 8))  # so that narrow ones have tiles of their own
    return map_population(on_tile, population, size, population.narrow_first())
