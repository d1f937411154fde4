"""Non-dominated ranks and crowding (Deb, Pratap, Agarwal and Meyarivan, "A Fast and Elitist
Multiobjective Genetic Algorithm: NSGA-II").

Axes: P points, M objectives, B points in a block. Points are sorted so that whatever dominates one
comes before it. A point's rank is then the longest chain of dominance that ends in it.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.selection import descending_order, in_own_order, stable_order
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Call, Run, shaped

# More than two objectives compare every point with every other.
MAX_COMPARED = 2**17
# Blocks follow one another, so a card wants few of them.
_BLOCK_ON_A_CPU, _BLOCK_ON_A_CARD = 8, 120
_COMPARED_AT_ONCE = 120
_NO_CHAIN = -128


def sound(points: Array) -> Array:
    """`points`, in which one with any value that is not finite is minus infinity in all."""
    return jnp.where(jnp.isfinite(points).all(axis=1, keepdims=True), points, -jnp.inf)


def _then_by(order: Array, values: Array) -> Array:
    return order[descending_order(values[order])]


def _repeats(points: Array) -> Array:
    """A mask of the points that equal the one before."""
    return jnp.pad((points[1:] == points[:-1]).all(axis=1), (1, 0))


def _dominates(first: Array, second: Array) -> Array:
    """A mask [..., P, Q], of points [..., P, M] and [..., Q, M]."""
    pairs = list(zip(*(jnp.unstack(a, axis=-1) for a in (first, second)), strict=True))
    no_worse = (a[..., :, None] >= b[..., None, :] for a, b in pairs)
    better = (a[..., :, None] > b[..., None, :] for a, b in pairs)
    return functools.reduce(jnp.logical_and, no_worse) & functools.reduce(jnp.logical_or, better)


def _chains(blocks: Array) -> Array:
    """In each of `blocks` [K, B, M], the longest chain [K, B, B] from a point to a later one."""
    size, beats = blocks.shape[1], jnp.triu(_dominates(blocks, blocks))

    def extend(end: Array, chains: Array) -> Array:
        is_link = beats[:, None, :, end] & (chains >= 0)
        longest = jnp.where(is_link, chains + 1, _NO_CHAIN).max(axis=-1)
        return chains.at[:, :, end].set(jnp.maximum(longest, chains[:, :, end]))

    alone = jnp.where(jnp.eye(size, dtype=bool), 0, _NO_CHAIN).astype(jnp.int8)
    return lax.fori_loop(1, size, extend, jnp.broadcast_to(alone, beats.shape))


def _in_blocks(points: Array, size: int) -> Array:
    padded = jnp.pad(points, ((0, -len(points) % size), (0, 0)), mode="edge")
    return padded.reshape(-1, size, points.shape[1])


def _with_chains(lowest: Array, chains: Array) -> Array:
    """A block's ranks, from the `lowest` that the points before the block leave to each."""
    return jnp.where(chains >= 0, lowest[:, None] + chains, 0).max(axis=0)


def _chain_ranks_natively(run: Run, levels: Array) -> Array:
    return run(Call("chain_ranks", None, [levels], [shaped(len(levels), dtype=jnp.int32)]))[0]


def _chain_ranks(levels: Array) -> Array:
    """Each front so far is known by its highest level, and found by bisection."""
    size = _BLOCK_ON_A_CPU if choice.is_on_cpu() else _BLOCK_ON_A_CARD
    blocks = _in_blocks(levels[:, None], size)

    def rank(highest: Array, block: Any) -> tuple[Array, Array]:
        own, chains = block
        lowest = jnp.zeros_like(own)
        for bit in reversed(range(len(levels).bit_length())):
            lowest += 2**bit * (highest.at[lowest + 2**bit - 1].get(mode="clip") > own)
        ranks = _with_chains(lowest, chains)
        return highest.at[ranks].max(own), ranks

    empty = jnp.full(len(levels) + 1, -len(levels) - 1, jnp.int32)
    return lax.scan(rank, empty, (blocks[..., 0], _chains(blocks)))[1].ravel()[: len(levels)]


def _ranks_of_two(points: Array) -> Array:
    # One number that says which of two points dominates, if it comes first.
    order = descending_order(points[:, -1])
    levels = in_own_order(-jnp.cumsum(~_repeats(points[order]), dtype=jnp.int32), order)
    return choice.either("chain_ranks", _chain_ranks_natively, _chain_ranks, levels)


def _ranks_of_many(points: Array) -> Array:
    if len(points) > MAX_COMPARED:
        raise ValueError(
            f"more than two objectives can be ranked for {MAX_COMPARED:,} points, which is a "
            f"population_size of {MAX_COMPARED // 2:,}; got {len(points):,} points"
        )
    blocks = _in_blocks(points, min(len(points), _COMPARED_AT_ONCE))
    every, chains = lax.collapse(blocks, 0, 2), _chains(blocks)

    def rank(number: Array, ranks: Array) -> Array:
        above = jnp.where(_dominates(every, blocks[number]), ranks.reshape(-1, 1), -1)
        return ranks.at[number].set(_with_chains(above.max(axis=0) + 1, chains[number]))

    return lax.fori_loop(0, len(blocks), rank, jnp.full(blocks.shape[:2], -1, jnp.int32))


def _ranks_and_copies(points: Array) -> tuple[Array, Array]:
    order = functools.reduce(_then_by, points.T[::-1], jnp.arange(len(points), dtype=jnp.int32))
    if points.shape[1] <= 2:
        ranks = _ranks_of_two(points[order])
    else:
        ranks = _ranks_of_many(points[order]).ravel()[: len(points)]
    return in_own_order(ranks, order), in_own_order(_repeats(points[order]), order)


def ranks(points: Array) -> Array:
    """Each point's front [P], from 0 for those that none dominates."""
    return _ranks_and_copies(sound(points))[0]


def crowding(points: Array, fronts: Array) -> Array:
    """The gaps [P] between each point's neighbours in its front, as shares of the front's extent.

    They are summed over the objectives that vary there, and are infinite at the ends.
    """
    place, total = jnp.arange(len(points), dtype=jnp.int32), jnp.zeros(len(points), points.dtype)
    for values in points.T:
        order = descending_order(values)
        order = order[stable_order(fronts[order])]
        values, own = values[order] / 2, fronts[order]  # halved, so that gaps cannot overflow
        block = jnp.cumsum(~_repeats(own[:, None]), dtype=jnp.int32) - 1
        first = jnp.full_like(place, len(place)).at[block].min(place)[block]
        last = jnp.zeros_like(place).at[block].max(place)[block]
        extent, is_end = values[first] - values[last], (place == first) | (place == last)
        gaps = jnp.where(is_end, jnp.inf, (jnp.roll(values, 1) - jnp.roll(values, -1)) / extent)
        total += in_own_order(jnp.where((extent > 0) | (first == last), gaps, 0), order)
    return total


@jax.jit
def best_first(points: Array) -> tuple[Array, Array]:
    """Indices [P] by front and then the least crowded first, and how many lead as non-dominated.

    A point that equals an earlier one adds nothing, so those come late, and failures last.
    """
    points, size = sound(points), len(points)
    fronts, is_copy = _ranks_and_copies(points)
    fronts = jnp.where(jnp.isfinite(points[:, 0]), fronts + size * is_copy, 2 * size)
    order = descending_order(jnp.where(fronts < size, crowding(points, fronts), 0))
    return order[stable_order(fronts[order])], (fronts == 0).sum(dtype=jnp.int32)
