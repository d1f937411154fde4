"""Plots of a sweep."""

import numpy as np
from matplotlib.axes import Axes

from neuroevo_jax.plot.style import labelled_axes, legend, line_style, literal, write_in_cells
from neuroevo_jax.sweeps.arms import varied_settings
from neuroevo_jax.sweeps.study import Study


def curves(
    study: Study,
    column: str = "best_fitness",
    ax: Axes | None = None,
    confidence: float = 0.95,
    smooth: int = 1,
) -> Axes:
    """Each arm's mean of a history column over the seeds, with its confidence band.

    A run that stopped at its target keeps its last value, so that the mean is of the same runs.
    Each run is first averaged over its last `smooth` generations.
    """
    from neuroevo_jax.sweeps.statistics import mean_interval  # scipy takes a second to import

    if column not in study.histories:
        raise ValueError(f"the histories have no column {column!r}, but {list(study.histories)}")
    ax = labelled_axes(ax, "generation", column.replace("_", " "), whole_x=True)
    lines = {}
    for index, (arm, rows) in enumerate(study.histories.groupby("arm", sort=False)):
        runs = rows.pivot(index="generation", columns="seed", values=column).ffill()
        runs = runs.rolling(smooth, min_periods=1).mean()
        mean, low, high = mean_interval(runs.T, confidence)
        style = line_style(index)
        (lines[arm],) = ax.plot(runs.index, mean, **style)
        ax.fill_between(runs.index, low, high, color=style["color"], alpha=0.2, linewidth=0)
    legend(ax, lines.values(), lines)
    return ax


def heatmap(
    study: Study,
    x: str | None = None,
    y: str | None = None,
    column: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean of a table column over a grid of two settings, by default the two that vary."""
    varied, means = varied_settings(study.arms), study.summary(column)["mean"]
    others = [name for name in varied if name not in (x, y)]
    x, y = (name or (others.pop(0) if others else None) for name in (x, y))
    if x is None or y is None or x == y or not {x, y} <= set(varied):
        raise ValueError(f"a heat map needs two settings that vary; this study varies {varied}")
    arms = study.table.drop_duplicates("arm").assign(mean=means.to_numpy())
    if arms.duplicated([x, y]).any():
        raise ValueError(f"several arms share their {x} and {y}, and would be mixed in one cell")
    cells = arms.pivot(index=y, columns=x, values="mean")
    ax = labelled_axes(ax, x, y)
    image = ax.imshow(cells, origin="lower", aspect="auto", cmap="viridis")
    label = (column or study.default_column).replace("_", " ")
    ax.figure.colorbar(image, ax=ax, label=literal(f"{label}, mean over the seeds"))
    ax.set_xticks(range(cells.shape[1]), map(literal, cells.columns))
    ax.set_yticks(range(cells.shape[0]), map(literal, cells.index))
    values = cells.to_numpy()
    write_in_cells(ax, values, "{:.5g}", dark=np.less(image.norm(values), 0.6))
    return ax
