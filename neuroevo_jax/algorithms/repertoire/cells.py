"""Cutting the unit cube into cells, and finding the cell that a point is in.

Axes: P points, B numbers in each, C cells, K candidates for the nearest centre.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.core.tiling import in_tiles

_SAMPLES_PER_CELL, _MIN_SAMPLES, _LLOYD_STEPS = 16, 4096, 6
_BUCKETS_PER_CELL, _MAX_CANDIDATES = 4, 2**24


def in_grid(points: Array, shape: tuple[int, ...]) -> Array:
    """Each point's cell [P] in a grid, counted with the last axis fastest."""
    sizes = np.array(shape, np.int32)
    places = jnp.minimum((points * sizes.astype("f4")).astype(jnp.int32), sizes - 1)
    return jnp.ravel_multi_index(tuple(places.T), shape, mode="clip").astype(jnp.int32)


def grid_centres(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The middle [..., B] of each of these cells."""
    return (np.stack(np.unravel_index(cells, shape), axis=-1) + 0.5) / shape


def _even_points(number: int, num_axes: int) -> np.ndarray:
    from scipy.stats import qmc

    return qmc.Sobol(num_axes, seed=0).random_base2(math.ceil(math.log2(number)))


def _centroids(num_cells: int, num_axes: int) -> np.ndarray:
    """Lloyd's algorithm, which moves each centre to the middle of its cell."""
    from scipy.spatial import KDTree

    samples = _even_points(max(_SAMPLES_PER_CELL * num_cells, _MIN_SAMPLES), num_axes)
    centres = samples[:num_cells].copy()
    for _ in range(_LLOYD_STEPS):
        cells = KDTree(centres).query(samples, eps=1, workers=-1)[1]
        counts = np.bincount(cells, minlength=num_cells)[:, None]
        totals = np.column_stack([np.bincount(cells, axis, num_cells) for axis in samples.T])
        np.divide(totals, counts, out=centres, where=counts > 0)
    return centres


def _candidates(centres: np.ndarray) -> np.ndarray | None:
    """For each bucket of a grid, all centres that can be nearest to a point in it.

    None where that saves little, as with many axes.
    """
    from scipy.spatial import KDTree

    (num_cells, num_axes), tree = centres.shape, KDTree(centres)
    shape = (int((_BUCKETS_PER_CELL * num_cells) ** (1 / num_axes)),) * num_axes
    if shape[0] < 2:
        return None
    middles = grid_centres(np.arange(math.prod(shape)), shape)
    reach = tree.query(middles, workers=-1)[0] + 1.001 * math.sqrt(num_axes) / shape[0]
    # A sample shows it first, since with many axes the whole count would take minutes.
    for some in (slice(None, None, 1 + len(middles) // 256), slice(None)):
        most = tree.query_ball_point(middles[some], reach[some], return_length=True).max()
        if 4 * most > num_cells or most * len(middles) > _MAX_CANDIDATES:
            return None
    nearest = tree.query(middles, range(1, most + 1), workers=-1)[1]
    return nearest.astype(np.int32).reshape(*shape, most)


class Voronoi(Pytree):
    """A centroidal Voronoi tessellation: a point is in the cell of the nearest centre."""

    centres: Any  # [C, B]
    candidates: Any  # [buckets along each axis..., K], or None

    def locate(self, points: Array) -> Array:
        """Each point's cell [P]."""

        def squares(own: Array, centres: Array) -> Any:
            return sum((own[:, [axis]] - centres[..., axis]) ** 2 for axis in range(own.shape[1]))

        def among_all(own: Array) -> Array:
            return squares(own, self.centres).argmin(axis=1).astype(jnp.int32)

        def among_candidates(own: Array) -> Array:
            *shape, number = self.candidates.shape
            near = self.candidates.reshape(-1, number)[in_grid(own, tuple(shape))]
            return near[jnp.arange(len(own)), squares(own, self.centres[near]).argmin(axis=1)]

        if self.candidates is None:
            return in_tiles(among_all, points, len(self.centres))
        return in_tiles(among_candidates, points, self.candidates.shape[-1] * points.shape[1])


@functools.lru_cache(4)
def voronoi(num_cells: int, num_axes: int) -> Voronoi:
    """The same tessellation for every run, so that their repertoires can be compared."""
    centres = _centroids(num_cells, num_axes).astype(np.float32)
    return Voronoi(centres, _candidates(centres))
