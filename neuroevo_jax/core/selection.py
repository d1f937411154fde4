"""Ranking and selection. These return indices and know nothing about genomes.

Species are contiguous blocks of one sorted array, so that all are handled at once.
"""

import functools
from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.random import random_bits, uniforms
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Call, Run, shaped


class Blocks(NamedTuple):
    """P positions cut into S consecutive blocks, one a species."""

    sizes: Array  # [S]
    starts: Array  # [S]
    species: Array  # [P], the block of each position
    offsets: Array  # [P], each position's place in its block


def blocks(sizes: Array, total: int) -> Blocks:
    """Lay out `total` positions in blocks of the given sizes."""
    ends = jnp.cumsum(sizes, dtype=jnp.int32)
    positions = jnp.arange(total, dtype=jnp.int32)
    species = (positions >= ends[:, None]).sum(axis=0, dtype=jnp.int32)
    starts = ends - sizes
    return Blocks(sizes, starts, species, positions - starts[species])


def one_block(total: int) -> Blocks:
    """The layout of a population without species."""
    return blocks(jnp.array([total], jnp.int32), total)


def membership(species: Array, num_species: int) -> Array:
    """A mask [S, P] of each species' members."""
    return species == jnp.arange(num_species, dtype=jnp.int32)[:, None]


def species_sizes(species: Array, num_species: int) -> Array:
    """The number of members [S] of each species."""
    return membership(species, num_species).sum(axis=1, dtype=jnp.int32)


def finite_or_worst(fitness: Array) -> Array:
    """Fitness with NaN and both infinities below every finite value."""
    return jnp.where(jnp.isfinite(fitness), fitness, -jnp.inf)


def _order_natively(run: Run, keys: Array) -> Array:
    return run(Call("stable_order", None, [keys], [shaped(len(keys), dtype=jnp.int32)]))[0]


def stable_order(values: Array) -> Array:
    """A stable argsort, int32, of flags or of whole numbers that fit uint32."""
    chex.assert_rank(values, 1)

    def plainly(keys: Array) -> Array:
        return jnp.argsort(keys, stable=True).astype(jnp.int32)

    return choice.either("stable_order", _order_natively, plainly, values.astype(jnp.uint32))


def ascending(values: Array) -> Array:
    """Whole numbers as uint32, sorted."""

    def natively(run: Run, keys: Array) -> Array:
        return keys[_order_natively(run, keys)]

    plainly = functools.partial(jnp.sort, stable=False)
    return choice.either("stable_order", natively, plainly, values.astype(jnp.uint32))


def group(order: Array, species: Array, num_species: int) -> tuple[Array, Blocks]:
    """`order` regrouped by its entries' `species`, each in the order given; and that layout."""
    layout = blocks(species_sizes(species, num_species), len(order))
    return order[stable_order(species)], layout


def permutation(key: Array, size: int) -> Array:
    """A random order of `size` indices."""
    # The bits are part of what a seed means: with others, a checkpoint would go on differently.
    index_bits = max(1, (size - 1).bit_length())
    num_bits = 32 - index_bits if index_bits <= 13 else 32
    return stable_order(random_bits(key, size) & jnp.uint32(2**num_bits - 1))


def descending_order(values: Array) -> Array:
    """A stable argsort of floats without NaN, from the highest down."""
    if values.dtype == jnp.float64:
        return jnp.argsort(-values, stable=True).astype(jnp.int32)
    bits = lax.bitcast_convert_type(values.astype(jnp.float32), jnp.uint32)
    bits = jnp.where(values == 0, 0, bits)  # minus zero too
    # As integers, negative floats already run downwards, and lie above the positive ones.
    return stable_order(jnp.where(bits >> 31 == 1, bits, bits ^ jnp.uint32(2**31 - 1)))


def best_first(key: Array, fitness: Array) -> Array:
    """Indices [P] from the fittest down. Ties fall at random, and non-finite fitness last."""
    shuffled = permutation(key, len(fitness))
    return shuffled[descending_order(finite_or_worst(fitness)[shuffled])]


def in_own_order(values: Array, order: Array) -> Array:
    """`values`, which belong to the indices in the permutation `order`, by index."""
    return jnp.zeros_like(values).at[order].set(values, unique_indices=True)


def rank_scores(fitness: Array) -> Array:
    """Fitness [P] as ranks in (0, 1], equal where it is equal, and 0 where it is not finite."""
    fitness = finite_or_worst(fitness)
    ordered = jnp.sort(fitness)
    places = sum(jnp.searchsorted(ordered, fitness, side) / 2 for side in ("left", "right"))
    return jnp.where(jnp.isfinite(fitness), (places + 0.5) / len(fitness), 0).astype(jnp.float32)


def top_count(rate: Array | float, size: Array | int) -> Array:
    """A share of `size`, rounded up."""
    # Less a little, because 0.2 * 15 is just over 3 in float32.
    return jnp.ceil(rate * size - 1e-3).astype(jnp.int32)


def kill(key: Array, ranked: Array, rate: Array | float) -> Array:
    """Replace the worst `rate` of the `ranked` indices by copies of the best, still in order.

    The count is rounded at random, so that a rate too small for one genome acts in expectation.
    """
    size = len(ranked)
    num_killed = jnp.minimum((rate * size + uniforms(key)).astype(jnp.int32), size // 2)
    rank = jnp.arange(size, dtype=jnp.int32)
    return ranked[jnp.where(rank < 2 * num_killed, rank // 2, rank - num_killed)]


def universal_sample(
    key: Array, parents: Blocks, children: Blocks, pressure: Array | float
) -> Array:
    """Stochastic universal sampling on linear ranks inside every species.

    Each block of `parents` runs from its best member down. The best is drawn `pressure` times as
    often as the average one, the worst `2 - pressure` times. Returns a parent's position for each
    position in `children`.
    """
    species = children.species
    size = parents.sizes[species]
    spin = uniforms(key, len(parents.sizes))[species]
    pointer = (children.offsets + spin) * (size / children.sizes[species])
    # The wheel's first r ranks span r + slope * r * (size - r). Solving for r needs no running sum.
    slope = (pressure - 1) / jnp.maximum(size - 1, 1)
    linear = 1 + slope * size
    rank = 2 * pointer / (linear + jnp.sqrt(jnp.maximum(linear**2 - 4 * slope * pointer, 0)))
    return parents.starts[species] + jnp.minimum(rank.astype(jnp.int32), size - 1)


def shuffle_within(key: Array, layout: Blocks) -> Array:
    """A random permutation [P] that keeps every position in its block."""
    order = permutation(key, len(layout.species))
    return order[stable_order(layout.species[order])]


def partners(layout: Blocks) -> Array:
    """Each position's neighbour [P] when a block is read in pairs; an odd one out gets itself."""
    last = layout.sizes[layout.species] - 1
    return layout.starts[layout.species] + jnp.minimum(layout.offsets ^ 1, last)
