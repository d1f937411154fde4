"""Plots of what several objectives, novelty or self-play have found."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from neuroevo_jax.plot.style import COLOURS, labelled_axes, line_style, literal
from neuroevo_jax.problems.tasks import maze as layout
from neuroevo_jax.results.result import Result


def pareto(result: Result, names: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """The non-dominated models: fitness against size, or the first two objectives with `names`.

    A third objective is the colour.
    """
    points, size = result.pareto_objectives, getattr(result.algorithm, "size", "links")
    sizes = result.pareto.num_links if size == "links" else result.pareto.num_hidden
    if points.shape[1] < 2:
        raise ValueError("a plot of trade-offs needs two objectives, and there is one")
    if names is None and points.shape[1] == 2 and np.array_equal(points[:, 1], -sizes):
        ax = labelled_axes(ax, size.replace("hidden", "hidden nodes"), "fitness", whole_x=True)
        ax.step(sizes, points[:, 0], "o", where="pre", ms=4, **line_style(0))
        return ax
    names = names or [f"objective {number + 1}" for number in range(points.shape[1])]
    if len(names) != points.shape[1]:
        raise ValueError(f"names must be {points.shape[1]} texts, got {names!r}")
    ax = labelled_axes(ax, names[0], names[1])
    dots = ax.scatter(
        points[:, 0], points[:, 1], s=16, c=points[:, 2] if len(names) > 2 else COLOURS[0]
    )
    if len(names) > 2:
        ax.figure.colorbar(dots, ax=ax, label=literal(names[2]))
    return ax


def maze(result: Result, problem: layout.Maze | None = None, ax: Axes | None = None) -> Axes:
    """Where the last generation's robots ended, and the path of the best.

    A run that recorded `ends`, a function of the `evaluation` that gives its behaviour, shows
    every generation's.
    """
    path = (problem or layout.Maze()).path(result.best)
    ends = result.records.recorded.get("ends", result.evaluation and result.evaluation.behaviour)
    ax = labelled_axes(ax, "", "")
    ax.add_collection(LineCollection(list(layout.WALLS), colors="black"))
    if ends is not None:
        points = np.reshape(ends, (-1, 2))
        size = np.clip(6000 / len(points), 1, 10)
        ax.scatter(
            points[:, 0], points[:, 1], s=size, c=COLOURS[0], lw=0, label="where robots ended"
        )
    ax.plot(*path.T, color=COLOURS[1], label="the best")
    ax.add_patch(Circle(layout.GOAL, layout.REACH, color=COLOURS[2], alpha=0.4))
    for name, place in (("start", layout.START), ("goal", layout.GOAL)):
        ax.annotate(
            name, place, (0, 12 if name == "goal" else -12), textcoords="offset points", ha="center"
        )
    ax.set(xlim=(-1, 101), ylim=(-1, 101), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    keys = ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, frameon=False, fontsize=8
    )
    if ends is not None:
        keys.legend_handles[0].set(sizes=[10])  # type: ignore[union-attr]
    return ax


def champions(result: Result, ax: Axes | None = None) -> Axes:
    """How each champion of a `Match` fares against the earlier ones.

    A row that is blue throughout has forgotten nothing. Stripes mean that play goes in circles.
    """
    games = result.tournament
    generations, first = np.unique(games.generations, return_index=True)
    scores = games.scores[np.ix_(first, first)]
    scores = np.where(np.tri(len(first), dtype=bool), scores, np.nan)
    ax = labelled_axes(ax, "opponent's generation", "champion's generation")
    limit = np.nanmax(np.abs(scores)) or 1
    image = ax.imshow(scores, cmap="RdBu", vmin=-limit, vmax=limit, origin="lower")
    ax.figure.colorbar(image, ax=ax, label="champion's mean score")
    places = np.arange(0, len(first), 1 + len(first) // 8)
    for set_ticks in (ax.set_xticks, ax.set_yticks):
        set_ticks(places, map(str, generations[places]))
    return ax
