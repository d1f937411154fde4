"""The matrix genome's forward pass: for one network, and in tiles for a population."""

import functools
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.platform import Form
from neuroevo_jax.core.tiling import map_population, mean_row_loss, tile_rows, tile_size
from neuroevo_jax.genomes.base import Loss, Network, check_inputs, matmul

if TYPE_CHECKING:
    from neuroevo_jax.genomes.matrix.genome import MatrixGenome

_MAX_UNROLLED_INPUTS = 32


class MatrixNetwork(Network):
    """A matrix genome with its padding cleared."""

    incoming: Array  # [I + 1, H]
    outgoing: Array  # [O, H]

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros((*batch_shape, 0), jnp.float32)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x = jnp.asarray(x)
        check_inputs(x, len(self.incoming) - 1)
        hidden = jax.nn.sigmoid(matmul(x, self.incoming[:-1]) + self.incoming[-1])
        return state, matmul(hidden, self.outgoing.T)


def _column_by_column(tile: "MatrixGenome", x: Array) -> Array:
    """The CPU form: a small matrix product for each live column. [I + 1, R] -> [O, T, R]."""
    incoming, outgoing = tile.layers()
    # sigmoid(z) = (1 + tanh(z / 2)) / 2 is cheaper, and the halves fold into the weights.
    incoming = incoming.transpose(2, 0, 1) / 2  # [H, T, I + 1]
    outgoing = outgoing.transpose(2, 1, 0)[..., None] / 2  # [H, O, T, 1]

    def add_column(column: Array, outputs: Array) -> Array:
        return outputs + outgoing[column] * (1 + jnp.tanh(matmul(incoming[column], x)))

    outputs = jnp.zeros((*outgoing.shape[1:3], x.shape[1]), jnp.float32)
    return lax.fori_loop(0, tile.num_hidden.max(), add_column, outputs)


def _all_columns(tile: "MatrixGenome", x: Array) -> Array:
    """The GPU form: multiply-adds that XLA fuses with the loss. [I + 1, R] -> [O, T, R]."""
    incoming, outgoing = tile.layers()
    if len(x) > _MAX_UNROLLED_INPUTS:
        sums = jnp.einsum("ir,tih->trh", x, incoming, precision="highest")
    else:
        terms = (x[i, :, None] * incoming[:, None, i] for i in range(len(x)))
        sums = functools.reduce(jnp.add, terms)  # [T, R, H]
    return (jax.nn.sigmoid(sums) * outgoing.transpose(1, 0, 2)[:, :, None]).sum(axis=-1)


def mean_loss(form: Form, population: "MatrixGenome", x: Array, y: Array, loss: Loss) -> Array:
    """Each genome's mean loss [P] over x [R, I] and y [R, Y]."""
    rows = tile_rows(x, y)
    values = rows[0].shape[-1] * population.arity[1]
    if form == "cpu":
        forward = _column_by_column
        # A small population still gets several tiles, so that narrow genomes run among their kind.
        size = min(tile_size(form, values), max(32, len(population) // 8), 512)
    else:
        forward = _all_columns
        size = tile_size(form, values * population.max_hidden)

    def on_tile(tile: "MatrixGenome") -> Array:
        return mean_row_loss(form, functools.partial(forward, tile), loss, rows)

    return map_population(on_tile, population, size, population.narrow_first(form))
