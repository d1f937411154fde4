"""A feed-forward population's mean loss on rows, in tiles of genomes and of rows."""

import functools
from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import tiling
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Run

_MAX_TILE_ROWS = 2048


def _rows_of_a_tile(num_rows: int) -> int:
    size = tiling.equal_tiles(num_rows, _MAX_TILE_ROWS)
    return size if size <= 16 else size + -size % 16  # whole vectors


def _mean_of_tile(
    outputs_of: Callable[..., Array], x: Array, y: Array, loss: Loss, tile: Any
) -> Array:
    """From `outputs_of(tile, some rows)` [O, T, R]."""
    size = _rows_of_a_tile(len(x))
    # Padding repeats the last row, so it is valid for any loss.
    rows = jnp.arange(len(x) + -len(x) % size).reshape(-1, size)
    tiles = *(table[jnp.minimum(rows, len(x) - 1)] for table in (x, y)), rows < len(x)
    by_genome_and_row = jax.vmap(jax.vmap(loss, in_axes=(1, 0)), in_axes=(1, None))

    @jax.checkpoint
    def total(own: tuple[Array, Array, Array]) -> Array:
        x, y, is_real = own
        losses = by_genome_and_row(outputs_of(tile, x), y)
        # XLA vectorises this product, but not a sum along the last axis.
        return matmul(losses, is_real.astype(losses.dtype))

    return lax.map(total, tiles).sum(axis=0) / len(x)


def _traced_loss(loss: Loss, num_outputs: int, y: Array) -> tuple[Any, Callable[[Any], Loss]]:
    """The values that `loss` closes over, and the loss as a function of those."""
    outputs = jax.ShapeDtypeStruct((num_outputs,), jnp.float32)
    target = jax.ShapeDtypeStruct(y.shape[1:], y.dtype)
    traced = jax.make_jaxpr(lambda *row: loss(*row))(outputs, target)

    def loss_with(constants: Any) -> Loss:
        return lambda *row: jax.core.eval_jaxpr(traced.jaxpr, constants, *row)[0]

    return traced.consts, loss_with


def mean_loss(population: Any, x: Array, y: Array, loss: Loss) -> Array:
    """`Genome.mean_loss` of a type that has a `packet`."""
    chex.assert_shape([x, y], (len(x), None))
    chex.assert_axis_dimension(x, 1, population.arity[0])
    chex.assert_type([population.weights, x], float)
    shape, num_rows = population.network_shape, _rows_of_a_tile(len(x))
    # A rule for derivatives may not close over traced values, so the loss hands its own over.
    if is_built_in := native.is_built_in(loss, y, shape.num_outputs):
        constants, structure = jax.tree.flatten(loss)
        loss_with: Callable[[Any], Loss] = functools.partial(jax.tree.unflatten, structure)
    else:
        constants, loss_with = _traced_loss(loss, shape.num_outputs, y)

    def natively(run: Run, population: Any, x: Array, y: Array, constants: Any) -> Array:
        if is_built_in:
            return native.mean_loss(run, population, x, y, loss_with(constants))
        outputs_of = functools.partial(native.outputs, run)
        on_tile = functools.partial(_mean_of_tile, outputs_of, x, y, loss_with(constants))
        num_values = max(num_rows * shape.num_outputs, 2 * shape.max_links)
        return tiling.in_tiles(on_tile, population, num_values, is_spread=True)

    def plainly(population: Any, x: Array, y: Array, constants: Any) -> Array:
        outputs_of = type(population).outputs
        on_tile = functools.partial(_mean_of_tile, outputs_of, x, y, loss_with(constants))
        num_nodes = shape.max_hidden + shape.num_outputs
        num_values = num_nodes * max(num_rows, shape.num_inputs + num_nodes)
        order = population.narrow_first()
        return tiling.in_tiles(on_tile, population, num_values, order, is_spread=True)

    arguments = population, x.astype(jnp.float32), y, constants
    return choice.either("loss", natively, plainly, *arguments, shape=shape)
