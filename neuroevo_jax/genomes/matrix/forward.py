"""The matrix genome's forward pass: for one network, and in tiles for a population."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.platform import Form
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.core.tiling import map_population, mean_row_loss, tile_rows, tile_size
from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.genomes.base import Loss
from neuroevo_jax.genomes.matrix.columns import Columns
from neuroevo_jax.genomes.network import Network, check_inputs

_MAX_UNROLLED_INPUTS = 32
# Columns in one kernel share their loads of x. Narrower blocks take what is left.
_BLOCKS = (7, 2, 1)
# A minimax fit of tanh(z) / z on [0, 8.4], as a ratio of polynomials in z squared.
_SATURATION = 8.4
_NUMERATOR = (1.44383866e-08, 2.13654686e-05, 0.00354073633, 0.134188354, 1.0)
_DENOMINATOR = (8.21192152e-07, 0.000335999436, 0.0260480779, 0.467521601, 1.0)


class MatrixNetwork(Network):
    """A matrix genome with its padding cleared."""

    incoming: Array  # [I + 1, H]
    outgoing: Array  # [O, H]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x = jnp.asarray(x)
        check_inputs(x, len(self.incoming) - 1)
        hidden = jax.nn.sigmoid(matmul(x, self.incoming[:-1]) + self.incoming[-1])
        return state, matmul(hidden, self.outgoing.T)


def _tanh(z: Array) -> Array:
    """Within 4e-7 of tanh, like XLA's own, in two thirds of the instructions."""
    z = jnp.clip(z, -_SATURATION, _SATURATION)
    square = z * z
    above: Any = _NUMERATOR[0]
    below: Any = _DENOMINATOR[0]
    for upper, lower in zip(_NUMERATOR[1:], _DENOMINATOR[1:], strict=True):
        above, below = above * square + upper, below * square + lower
    return z * above / below


def _live_columns(tile: Columns, x: Array) -> Array:
    """The CPU form: one fused kernel for each block of live columns. [I + 1, R] -> [O, T, R]."""
    # sigmoid(z) = (1 + tanh(z / 2)) / 2 is cheaper, and the halves fold into the weights.
    incoming, outgoing = (layer / 2 for layer in tile.layers())
    outgoing = outgoing.transpose(1, 0, 2)  # [O, T, H]
    # For a lone genome, such as a champion on test rows, the wide kernels cost more to compile
    # than they save.
    unrolled = len(x) <= _MAX_UNROLLED_INPUTS and len(tile) > 1

    def add_block(size: int, first: Array, outputs: Array) -> tuple[Array, Array]:
        into, out_of = (lax.dynamic_slice_in_dim(w, first, size, 2) for w in (incoming, outgoing))
        for column in range(size):
            if unrolled:
                terms = (into[:, i, column, None] * x[i] for i in range(len(x) - 1))
                sums = functools.reduce(jnp.add, terms, into[:, -1, column, None])
            else:
                sums = matmul(into[:, :, column], x)
            outputs = outputs + out_of[:, :, column, None] * _tanh(sums)
        return first + size, outputs

    width, ones = tile.num_hidden.max(), outgoing.sum(axis=2, keepdims=True)
    loop = jnp.int32(0), jnp.broadcast_to(ones, (*outgoing.shape[:2], x.shape[1]))
    for size in _BLOCKS if unrolled else (1,):
        if size <= tile.max_hidden:
            loop = lax.while_loop(
                lambda loop, size=size: loop[0] + size <= width,  # type: ignore[misc]
                lambda loop, size=size: add_block(size, *loop),  # type: ignore[misc]
                loop,
            )
    return loop[1]


def _all_columns(tile: Columns, x: Array) -> Array:
    """The GPU form: multiply-adds that XLA fuses with the loss. [I + 1, R] -> [O, T, R]."""
    incoming, outgoing = tile.layers()
    if len(x) > _MAX_UNROLLED_INPUTS:
        sums = jnp.einsum("ir,tih->trh", x, incoming, precision="highest")
    else:
        terms = (x[i, :, None] * incoming[:, None, i] for i in range(len(x)))
        sums = functools.reduce(jnp.add, terms)  # [T, R, H]
    return (jax.nn.sigmoid(sums) * outgoing.transpose(1, 0, 2)[:, :, None]).sum(axis=-1)


def outputs(population: Columns, x: Array) -> Array:
    """The form for gradients: one matrix product for all nodes. [R, I] -> [O, P, R]."""
    incoming, outgoing = population.layers()
    nodes = incoming.transpose(0, 2, 1).reshape(-1, incoming.shape[1])
    sums = matmul(nodes, jnp.pad(x, ((0, 0), (0, 1)), constant_values=1).T)
    hidden = ACTIVATIONS["sigmoid"](sums).reshape(len(population), -1, len(x))
    return matmul(outgoing, hidden).transpose(1, 0, 2)


def mean_loss(form: Form, population: Columns, x: Array, y: Array, loss: Loss) -> Array:
    """Each genome's mean loss [P] over x [R, I] and y [R, Y]."""
    rows = tile_rows(x, y)
    values = rows[0].shape[-1] * population.arity[1]
    if form == "cpu":
        forward = _live_columns
        # A small population still gets several tiles, so that narrow genomes run among their kind.
        size = min(tile_size(form, values), max(128, len(population) // 16), 512)
    else:
        forward = _all_columns
        size = tile_size(form, values * population.max_hidden)

    def on_tile(tile: Columns) -> Array:
        return mean_row_loss(form, functools.partial(forward, tile), loss, rows)

    return map_population(on_tile, population, size, population.narrow_first(form))
