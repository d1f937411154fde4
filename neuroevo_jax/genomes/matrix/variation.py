"""Making, crossing and mutating populations of matrix genomes.

The operators work on genomes flattened to [P, rows * H], which fills whole vector registers.
"""

from typing import Any

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.random import (
    below,
    gene_bits,
    genome_seeds,
    normal,
    redraw,
    split,
    uniforms,
    unit,
)
from neuroevo_jax.genomes.matrix import native
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.genomes.matrix.layered import LayeredGenome
from neuroevo_jax.genomes.matrix.stack import num_rows as num_stacked_rows
from neuroevo_jax.kernels.layouts import RedrawRates

Rate = Array | float


def _loci(num_rows: int, max_hidden: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of each position in a flattened matrix."""
    return np.divmod(np.arange(num_rows * max_hidden, dtype=np.int32), max_hidden)


def _random_weights(bits: Array) -> Array:
    """Uniform in (-1, 1) and never zero, which would mean disabled."""
    return 2 * unit(redraw(bits)) - 1


def random_population(
    key: Array,
    size: int,
    arity: tuple[int, int],
    min_hidden: int,
    max_hidden: int,
    link_rate: Rate,
) -> MatrixGenome:
    """Widths and weights drawn uniformly, with `link_rate` of the input links enabled."""
    width_key, weight_key = split(key)
    num_inputs, num_outputs = arity
    row, column = _loci(num_inputs + 1 + num_outputs, max_hidden)
    num_hidden = min_hidden + below(uniforms(width_key, size), max_hidden - min_hidden + 1)
    bits = gene_bits(genome_seeds(weight_key, size), len(row))
    enabled = (column < num_hidden[:, None]) & ((unit(bits) < link_rate) | (row >= num_inputs))
    weights = jnp.where(enabled, _random_weights(bits), 0)
    return MatrixGenome(weights.reshape(size, -1, max_hidden), num_hidden, num_outputs)


def _splice(population: MatrixGenome, left: Array, right: Array, cut: Array, start: Array) -> Array:
    _, num_rows, max_hidden = population.weights.shape
    flat = population.weights.reshape(len(population), -1)
    _, column = _loci(num_rows, max_hidden)
    num_hidden = cut + population.num_hidden[right] - start
    places = jnp.arange(len(column), dtype=jnp.int32) + (start - cut)[:, None]
    tail = flat.at[right[:, None], places.clip(0, len(column) - 1)].get()
    weights = jnp.where(column < cut[:, None], flat[left], tail)
    return jnp.where(column < num_hidden[:, None], weights, 0).reshape(-1, num_rows, max_hidden)


def splice(
    population: MatrixGenome, left: Array, right: Array, cut: Array, start: Array
) -> MatrixGenome:
    """Children with the first `cut` columns of `left`, then the columns of `right` from `start`.

    `left` and `right` index the population; all four are [children].
    """
    chex.assert_equal_shape([left, right, cut, start])
    chex.assert_type([left, right, cut, start], int)
    weights = native.either(native.splice, _splice, population, left, right, cut, start)
    return population.replace(
        weights=weights, num_hidden=cut + population.num_hidden[right] - start
    )


def _redraw(population: Any, rates: RedrawRates, seeds: Array) -> Array:
    size, num_rows, max_hidden = population.weights.shape
    row, column = _loci(num_rows, max_hidden)
    weights, bits = population.weights.reshape(size, -1), gene_bits(seeds, len(row))
    chance, enabled, is_source = unit(bits), weights != 0, population.source_rows[row, 0]
    limit = jnp.where(enabled, jnp.where(is_source, rates.of_source, rates.of_other), rates.enable)
    weights = jnp.where(chance < limit, _random_weights(bits), weights)
    if isinstance(population, LayeredGenome):
        live = population.live.reshape(size, -1)
    else:
        live = column < population.num_hidden[:, None]
    kept = live & ~(enabled & is_source & (chance < rates.disable))
    return jnp.where(kept, weights, 0).reshape(size, num_rows, -1)


def mutate(
    key: Array, population: Any, weight_rate: Rate, enable_rate: Rate, disable_rate: Rate
) -> Any:
    """Redraw enabled weights, enable disabled links and disable input links, each at its rate."""
    # One number decides both: its range is cut at `disable_rate`, and the rest is shared out again.
    of_source = disable_rate + (1 - disable_rate) * weight_rate
    rates = RedrawRates(
        of_source=of_source, of_other=weight_rate, enable=enable_rate, disable=disable_rate
    )
    seeds = genome_seeds(key, len(population))
    return population.replace(
        weights=native.either(native.redraw, _redraw, population, rates, seeds)
    )


def chance_and_noise(seeds: Array, genomes: Any) -> tuple[Array, Array]:
    """A uniform and a standard normal number for each weight, from the genomes' `seeds`."""
    _, num_rows, max_hidden = shape = genomes.weights.shape
    bits = gene_bits(seeds, num_rows * max_hidden)
    return unit(bits).reshape(shape), normal(unit(redraw(bits))).reshape(shape)


def random_layers(
    key: Array, size: int, arity: tuple[int, int], widths: range, depths: range, link_rate: Rate
) -> LayeredGenome:
    """Like `random_population`, with depths drawn uniformly too."""
    depth_key, width_key, weight_key = split(key, 3)
    max_layers, depth = depths[-1], depths[0] + below(uniforms(depth_key, size, 1), len(depths))
    is_used = jnp.arange(max_layers) < depth
    own_widths = is_used * (
        widths.start + below(uniforms(width_key, size, max_layers), len(widths))
    )
    shape = num_stacked_rows(arity, max_layers, widths[-1]), widths[-1]
    bits = gene_bits(genome_seeds(weight_key, size), shape[0] * shape[1]).reshape(size, *shape)
    genomes = LayeredGenome(_random_weights(bits), own_widths, arity[1])
    is_disabled = genomes.source_rows & (unit(bits) >= link_rate)
    return genomes.with_weights(jnp.where(is_disabled, 0, genomes.weights)).tidied()
