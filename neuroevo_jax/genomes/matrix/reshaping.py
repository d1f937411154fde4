"""Changing the shape of layered genomes, and crossing those of any two shapes."""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from neuroevo_jax.core.pytree import where
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.core.tiling import update_where
from neuroevo_jax.core.tracing import reading
from neuroevo_jax.genomes.activations import Choice, function_of
from neuroevo_jax.genomes.matrix.layered import LayeredGenome, last_layer, propagate
from neuroevo_jax.genomes.matrix.stack import Block, rearranged, stacked

# A new layer may shrink its inputs into its linear range, but not so far that it gets touchy.
_MAX_OUTPUT_GAIN = 2.5
# Its links between unlike nodes start this small, so that they are there to be learned.
_FAINT = 0.005
_NUM_PROBES, _RIDGE = 64, 1e-4


def _each(values: Array) -> Array:
    return values[:, None, None]


def splice(left: LayeredGenome, right: LayeredGenome, cut: Array, start: Array) -> LayeredGenome:
    """In each layer that both have, `cut` [P, L] nodes of `left`, then `right`'s from `start`.

    The child is as deep as `left`. A link between nodes of the two parents has the weight that its
    target had from that place.
    """
    shared = (left.widths > 0) & (right.widths > 0)
    cut = jnp.where(shared, cut, left.widths)
    widths = cut + jnp.where(shared, right.widths - start, 0)
    column = jnp.arange(left.max_width, dtype=jnp.int32)
    places = jnp.where(column < cut[..., None], column, column + (start - cut)[..., None])
    theirs = stacked(rearranged(right.blocks(), places))
    # The nodes of a deeper mate feed no outputs, so they take over the links in their places.
    lacks_outputs = _each(right.num_layers > left.num_layers) & left.output_rows
    is_own = (column < cut[:, left.row_layers, None]) | lacks_outputs
    weights = jnp.where(is_own, stacked(left.blocks()), theirs)
    return left.replace(weights=weights, widths=widths).tidied()


def without_weakest(genomes: LayeredGenome, layer: Array) -> LayeredGenome:
    """In each `layer` [P], the last node takes the place of that with the least weight out."""
    blocks, column = genomes.blocks(), jnp.arange(genomes.max_width, dtype=jnp.int32)
    strengths = [jnp.abs(block.outputs).sum(axis=1) for block in blocks]
    for number, block in enumerate(blocks[1:]):
        strengths[number] += jnp.abs(block.sources).sum(axis=2)
    widths, chosen = genomes.widths[..., None], jnp.arange(genomes.max_layers) == layer[:, None]
    weakest = jnp.where(column < widths, jnp.stack(strengths, axis=1), jnp.inf).argmin(axis=2)
    places = jnp.where(chosen[..., None] & (column == weakest[..., None]), widths - 1, column)
    weights = stacked(rearranged(blocks, places))
    return genomes.replace(weights=weights, widths=genomes.widths - chosen).tidied()


@functools.lru_cache(32)
def passing_on(activation: Choice) -> tuple[float, float, float]:
    """The weight, bias and gain with which a node best repeats another: gain f(weight h + bias)."""
    weights, biases = np.meshgrid(np.geomspace(0.1, 8, 60), np.linspace(-4, 4, 81))
    with reading(0), jax.ensure_compile_time_eval(), np.errstate(all="ignore"):
        function = function_of(activation)
        values = np.asarray(function(2 * ndtri(jnp.linspace(0.01, 0.99, 50, dtype="float32"))))
        values = values[np.isfinite(values)]
        sums = weights.reshape(-1, 1) * values + biases.reshape(-1, 1)
        repeated = np.asarray(function(jnp.asarray(sums, "float32")), float)
        gains = repeated @ values / (repeated**2).sum(axis=1)
        gains = gains.clip(-_MAX_OUTPUT_GAIN, _MAX_OUTPUT_GAIN)
        errors = ((gains[:, None] * repeated - values) ** 2).mean(axis=1)
    # Of equally good ones, as for a linear function, the one nearest to a plain copy.
    best = np.nan_to_num(errors + 1e-6 * np.log(weights.ravel()) ** 2, nan=np.inf).argmin()
    return float(weights.flat[best]), float(biases.flat[best]), float(gains[best])


def deepened(genomes: LayeredGenome, noise: Array) -> LayeredGenome:
    """With one more layer, whose nodes each repeat one of the last. `noise` is like the weights."""
    weight, bias, gain = passing_on(genomes.activation)
    blocks, identity = genomes.blocks(), np.eye(genomes.max_width, dtype=np.float32)
    copies = [
        Block(
            jnp.zeros_like(block.sources) + weight * identity,
            block.bias + bias,
            gain * last.outputs,
        )
        for last, block in itertools.pairwise(blocks)
    ]
    new = stacked([blocks[0], *copies]) + _FAINT * noise * ~genomes.output_rows
    depth = genomes.num_layers[:, None]
    is_new = jnp.arange(genomes.max_layers) == depth
    widths = jnp.where(is_new, jnp.roll(genomes.widths, 1, axis=1), genomes.widths)
    weights = jnp.where((genomes.row_layers == depth)[..., None], new, genomes.weights)
    return genomes.replace(weights=weights, widths=widths).tidied()


def _solved(matrix: Array, targets: Array) -> Array:
    """The solutions [..., H, O] for positive definite matrices [..., H, H], by elimination."""

    def eliminate(pivot: Array, table: Array) -> Array:
        row = table[..., pivot, None, :] / table[..., pivot, pivot, None, None]
        cleared = table - table[..., :, pivot, None] * row
        return jnp.where(jnp.arange(size)[:, None] == pivot, row, cleared)

    size = matrix.shape[-1]
    return jax.lax.fori_loop(0, size, eliminate, jnp.concatenate([matrix, targets], -1))[..., size:]


def flattened(genomes: LayeredGenome) -> LayeredGenome:
    """Without the last layer. The one before gets the output weights that best stand in for it.

    They are fitted by least squares on standard normal inputs.
    """
    probes = jnp.asarray(
        np.random.default_rng(0).standard_normal((genomes.arity[0], _NUM_PROBES), "float32")
    )
    blocks, depth = genomes.blocks(), genomes.max_layers
    is_kept = jnp.arange(depth) < genomes.num_layers[:, None] - 1
    shorter = genomes.replace(widths=genomes.widths * is_kept)
    values = last_layer(shorter, blocks, probes)
    products = matmul(values, values.mT)
    ridge = _RIDGE * _each(products.diagonal(axis1=1, axis2=2).max(axis=1)) + 1e-12
    wanted = matmul(values, propagate(genomes, blocks, probes).mT)
    outputs = _solved(products + ridge * np.eye(genomes.max_width, dtype="f4"), wanted).mT
    weights = stacked([block._replace(outputs=jnp.nan_to_num(outputs)) for block in blocks])
    return shorter.replace(weights=weights).tidied()


def change_depth(genomes: Any, adds: Array, deletes: Array, noise: Array) -> LayeredGenome:
    """Genomes in the mask `adds` [P] gain a layer if they can, and those in `deletes` lose one."""
    adds &= genomes.num_layers < genomes.max_layers
    deletes &= (genomes.num_layers > 1) & ~adds

    def change(some: LayeredGenome, rows: Array) -> LayeredGenome:
        shorter = where(deletes[rows], flattened(some), some)
        return where(adds[rows], deepened(some, noise[rows]), shorter)

    return update_where(adds | deletes, change, genomes)
