"""The map of a repertoire."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from neuroevo_jax.core.settings import check_count
from neuroevo_jax.plot.style import labelled_axes
from neuroevo_jax.results.repertoire import Repertoire
from neuroevo_jax.results.result import Result

_PIXELS = 600


def _picture(found: Repertoire, shown: list[int]) -> np.ndarray:
    """The best fitness over the axes that are `shown`, with NaN for none."""
    if found.grid is not None:
        best = np.full([found.grid[axis] for axis in shown], np.nan)
        places = np.unravel_index(found.cells, found.grid)
        np.fmax.at(best, tuple(places[axis] for axis in shown), found.fitness)
        return best
    from scipy.spatial import KDTree

    low, high = np.array(found.bounds)[shown].T
    fitness = np.full(len(found.centres), np.nan)
    fitness[found.cells] = found.fitness
    pixels = np.moveaxis(np.indices((_PIXELS,) * len(shown)), 0, -1) + 0.5
    centres = (found.centres[:, shown] - low) / (high - low)
    return fitness[KDTree(centres).query(pixels / _PIXELS)[1]]


def repertoire(
    found: Result | Repertoire,
    names: Sequence[str] | None = None,
    axes: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """Each cell's fitness as a colour, over the numbers of the behaviour, which `names` label.

    Of more than two numbers it shows the two `axes`: for a grid the best cell at each place, and
    otherwise a dot for each elite.
    """
    found = found.repertoire if isinstance(found, Result) else found
    size = len(found.bounds)
    shown = [check_count("axes", axis, 0, size - 1) for axis in axes] if size > 1 else [0]
    names = names or [f"behaviour {axis}" for axis in range(size)]
    if len(names) != size or len(set(shown)) != min(size, 2):
        raise ValueError(f"names must be {size} texts and axes two of them, got {names!r}, {axes}")
    ax = labelled_axes(ax, names[shown[0]], names[shown[1]] if size > 1 else "")
    limits: Any = [*(found.bounds[axis] for axis in shown), (0, 1)][:2]
    drawn: Any
    if found.grid is None and size > 2:
        order = found.fitness.argsort()
        x, y = found.behaviour[order][:, shown].T
        drawn = ax.scatter(x, y, 16, found.fitness[order], linewidths=0)
    else:
        picture = np.atleast_2d(_picture(found, shown).T)
        options: Any = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
        drawn = ax.imshow(picture, extent=(*limits[0], *limits[1]), **options)
    ax.set(xlim=limits[0], ylim=limits[1], **({} if size > 1 else {"yticks": []}))
    ax.figure.colorbar(drawn, ax=ax, label="fitness")
    return ax
