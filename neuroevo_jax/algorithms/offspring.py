"""Dividing a population's slots among species by their mean fitness, now or in a window."""

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import sums
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.random import uniforms
from neuroevo_jax.core.selection import membership

# The history always has this many rows, so that a sweep over windows is one program.
MAX_WINDOW = 64


def empty_history(num_species: int) -> Array:
    """The history before the first generation."""
    return jnp.full((MAX_WINDOW, num_species), -jnp.inf, default_float())


def remember(history: Array, fitness: Array, species: Array, window: Array | int) -> Array:
    """`history` [rows, S] of species' mean fitness in `window` generations, this one first.

    Non-finite fitness counts as the worst finite one. Where a species has no record there is -inf,
    and one without members forgets its past.
    """
    finite = jnp.isfinite(fitness)
    worst = jnp.where(finite.any(), jnp.where(finite, fitness, jnp.inf).min(), 0)
    members = membership(species, history.shape[1])
    means = sums.masked_mean(jnp.where(finite, fitness, worst), members)
    # Fused with the joining below, each mean would be summed by one thread of a card.
    means = lax.optimization_barrier(means)
    kept = members.any(axis=1) & (jnp.arange(len(history))[:, None] < window)
    return jnp.where(kept, jnp.concatenate([means[None], history[:-1]]), -jnp.inf)


def shares(history: Array, raw: bool) -> Array:
    """Each species' share [S] of the offspring: its best mean in the window (Krčah).

    Unless `raw`, the means are measured from the lowest in the whole window, so that shifting or
    scaling fitness changes nothing. Raw means are too if one is negative, as no share can be.
    """
    score, known = history.max(axis=0), jnp.isfinite(history)
    alive = known.any(axis=0)
    floor = jnp.where(known, history, jnp.inf).min()
    if raw:
        floor = jnp.where(jnp.where(alive, score, 0).min() < 0, floor, 0)
    height = jnp.where(alive, score / 2 - floor / 2, 0)  # halved, so that it cannot overflow
    height = jnp.where(height.max() > 0, height / height.max(), alive)
    return height / height.sum()


def apportion(
    key: Array, share: Array, alive: Array, total: int, minimum: Array | int, at_random: bool
) -> Array:
    """Sizes [S] that add up to `total`: a `minimum`, [] or [S], if alive, the rest by `share`.

    Fractions are rounded at random, so that sizes are right on average, or by largest remainder.
    """
    minimum = jnp.minimum(minimum, total // alive.sum(dtype=jnp.int32)) * alive
    spare = total - minimum.sum(dtype=jnp.int32)
    whole, fraction = jnp.divmod(share * spare, 1)
    if at_random:
        passed = jnp.floor(jnp.cumsum(fraction) + uniforms(key))
        extra = jnp.diff(passed, prepend=0) > 0
    else:
        slot = jnp.arange(len(share))
        ahead = (fraction > fraction[:, None]) | (fraction == fraction[:, None]) & (
            slot < slot[:, None]
        )
        extra = ahead.sum(axis=1) < spare - whole.astype(jnp.int32).sum()
    sizes = jnp.where(alive, minimum + whole.astype(jnp.int32) + extra, 0).astype(jnp.int32)
    # float32 can leave the sum a slot off; the largest species makes up for it.
    largest = jnp.arange(len(sizes)) == sizes.argmax()
    return sizes + largest * (total - sizes.sum(dtype=jnp.int32))
