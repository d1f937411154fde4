"""The hypervolume that points dominate. Axes: K points, M objectives."""

import functools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core import sums
from neuroevo_jax.core.selection import descending_order

# Beyond three objectives, an exact volume that would visit more cells than this is estimated.
_MAX_CELLS = 2**24
_NUM_RAYS = 2**13


def _steps(descending: Array) -> Array:
    return descending - jnp.append(descending[1:], 0)


def _exact(extents: Array) -> Array:
    """A sweep along the first axis, with the height on the last for each cell of the others."""
    extents = extents[descending_order(extents[:, 0])]
    widths, (*middle, heights) = _steps(extents[:, 0]), extents.T[1:]
    if not middle:
        return sums.total(widths * lax.cummax(heights))
    edges = [values[descending_order(values)] for values in middle]
    cells = math.prod(jnp.ix_(*map(_steps, edges)))

    def add(point: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        covers = (edge <= own[point] for edge, own in zip(jnp.ix_(*edges), middle, strict=True))
        surface = jnp.maximum(carry[0], functools.reduce(jnp.logical_and, covers) * heights[point])
        return surface, carry[1].at[point].set(sums.total((surface * cells).ravel()))

    start = jnp.zeros_like(cells), jnp.zeros_like(widths)
    return sums.total(widths * lax.fori_loop(0, (extents[:, 0] > 0).sum(), add, start)[1])


def _estimate(extents: Array) -> Array:
    """From how far fixed rays reach before they leave the volume."""
    from scipy.stats import qmc

    # Each ray ends on one of the far faces of the box that holds all the points.
    size, box = extents.shape[1], extents.max(axis=0)
    rays = qmc.Sobol(size, seed=0).random(_NUM_RAYS).astype(np.float32).clip(1e-9)
    rays /= rays.max(axis=1, keepdims=True)
    shares = extents / jnp.where(box > 0, box, 1)

    def extend(reach: Array, point: Array) -> tuple[Array, None]:
        return jnp.maximum(reach, (point / rays).min(axis=1)), None

    reach = lax.scan(extend, jnp.zeros(_NUM_RAYS, extents.dtype), shares)[0]
    return box.prod() * sums.mean(reach**size)


def hypervolume(points: Array, reference: Array) -> Array:
    """The volume between `reference` [M] and the finite `points` [K, M] that lie above it."""
    counts = (jnp.isfinite(points) & (points > reference)).all(axis=1, keepdims=True)
    extents, (number, size) = jnp.where(counts, points - reference, 0), points.shape
    if size == 1:
        return extents.max()
    return (
        _exact(extents) if size <= 3 or number ** (size - 1) <= _MAX_CELLS else _estimate(extents)
    )
