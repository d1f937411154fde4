"""Plots of a sweep."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from neuroevo_jax.algorithms import Algorithm
from neuroevo_jax.core.settings import check_choice, check_count
from neuroevo_jax.plot import style
from neuroevo_jax.plot.style import labelled_axes, literal
from neuroevo_jax.sweeps.arms import arms_of, shown_settings, varied_settings
from neuroevo_jax.sweeps.study import Study

if TYPE_CHECKING:
    import pandas as pd


def _on_shared_steps(runs: "pd.DataFrame", ends: np.ndarray, lengths: np.ndarray) -> Any:
    """Places along x, and each run's value [places, runs] in the last generation ended by then.

    A run's `lengths` generations are spread evenly up to its end. The first place is the first at
    which every run has a value.
    """
    steps = ends / lengths
    places = np.linspace(steps.max(), ends.max(), len(runs))
    # A place at the end of a generation must not fall short of it by rounding.
    done = np.floor(places[:, None] / steps * (1 + 1e-12)).astype(int).clip(1, len(runs))
    return places, np.take_along_axis(runs.to_numpy(), done - 1, axis=0)


def _curve(history: "pd.DataFrame", table: "pd.DataFrame", column: str, x: str, smooth: int) -> Any:
    """One arm's places along x, and the values there of the runs in `table`."""
    import pandas as pd

    runs = history.pivot(index="generation", columns="seed", values=column)[table.seed]
    lengths = table.generations.to_numpy(int)
    last_held = np.minimum(np.arange(lengths.max())[:, None], lengths - 1)
    runs = pd.DataFrame(np.take_along_axis(runs.to_numpy(float), last_held, axis=0))
    runs = runs.rolling(smooth, min_periods=1).mean()
    ends = lengths if x == "generation" else table[x].to_numpy(float)
    places, values = _on_shared_steps(runs, ends, lengths)
    is_whole = np.isfinite(values).all(axis=1)  # or the mean would be of other runs there
    return places[is_whole], values[is_whole]


def curves(
    study: Study,
    column: str = "best_fitness",
    ax: Axes | None = None,
    confidence: float = 0.95,
    smooth: int = 1,
    x: str = "generation",
) -> Axes:
    """Each arm's mean of a history column over the seeds, with its confidence band.

    `x` is "generation", "evaluations" or "seconds". A run's time is taken as spread evenly over its
    generations. Each run is first averaged over its last `smooth` generations.

    Every point of a curve is the mean of the same runs: one that has ended keeps its last value,
    and a point at which one has no finite value is left out. More than 28 arms cannot be told
    apart, and are drawn without bands or legend.
    """
    from neuroevo_jax.sweeps.statistics import mean_interval  # pandas is slow to import

    if column not in study.histories:
        raise ValueError(f"the histories have no column {column!r}, but {list(study.histories)}")
    check_choice("x", x, ("generation", "evaluations", "seconds"))
    smooth = check_count("smooth", smooth)
    counts, histories = study.by_seed("best_generation").notna(), study.histories.groupby("arm")
    drawn = {}
    for arm, table in study.table.groupby("arm", sort=False):
        if len(table := table[counts[arm].loc[table.seed].to_numpy()]):
            places, values = _curve(histories.get_group(arm), table, column, x, smooth)
            if len(places):
                drawn[arm] = places, *mean_interval(values.T, confidence)

    is_new = ax is None
    ax = labelled_axes(ax, x, column.replace("_", " "), whole_x=x != "seconds")
    is_named, is_crowded = len(drawn) <= style.NUM_LINE_STYLES, len(drawn) > len(style.COLOURS)
    lines = []
    for index, (places, mean, low, high) in enumerate(drawn.values()):
        look = style.line_style(index) if is_named else {"color": style.COLOURS[0], "alpha": 0.3}
        if is_named and (is_crowded or len(places) == 1):
            look |= style.marker_style(index, len(drawn), len(places))
        lines += ax.plot(places, mean, **look)
        if is_named:
            opacity = 0.08 if is_crowded else 0.2
            ax.fill_between(places, low, high, color=look["color"], alpha=opacity, linewidth=0)
    if not is_named:
        ax.set_title(f"{len(drawn):,} arms", loc="right", fontsize="small")
    elif lines:
        style.legend_outside(ax, lines, drawn, may_grow=is_new)
    return ax


def _tick(value: Any) -> str:
    if isinstance(value, float):
        return "None" if np.isnan(value) else f"{value:.10g}"
    return literal(value)


def heatmap(
    study: Study,
    x: str | None = None,
    y: str | None = None,
    column: str | None = None,
    ax: Axes | None = None,
    algorithm: str | type | Algorithm | None = None,
) -> Axes:
    """The mean of a table column over a grid of two settings, by default the two that vary.

    Of a grid over several algorithms, `algorithm` takes one, by the name with which its arms' names
    begin or by its class.
    """
    import pandas as pd

    names = list(study.arms) if algorithm is None else arms_of(study.arms, algorithm)
    varied = varied_settings({name: study.arms[name] for name in names})
    others = [name for name in varied if name not in (x, y)]
    x, y = (name or (others.pop(0) if others else None) for name in (x, y))
    if x is None or y is None or x == y or not {x, y} <= set(varied):
        raise ValueError(f"a heat map needs two settings that vary; this study varies {varied}")
    settings = pd.DataFrame([shown_settings(study.arms[name]) for name in names])[[y, x]]
    if settings.duplicated().any():
        raise ValueError(
            f"several arms share their {x} and {y}, and would be mixed in one cell; "
            "take one algorithm with algorithm=, or a part of the study with select"
        )
    means = study.by_seed(column)[names].mean().to_numpy()
    cells = pd.Series(means, pd.MultiIndex.from_frame(settings)).unstack()
    ax = labelled_axes(ax, x, y)
    image = ax.imshow(cells, origin="lower", aspect="auto", cmap="viridis")
    label = (column or study.default_column).replace("_", " ")
    ax.figure.colorbar(image, ax=ax, label=literal(f"{label}, mean over the seeds"))
    for set_ticks, values in ((ax.set_xticks, cells.columns), (ax.set_yticks, cells.index)):
        set_ticks(range(len(values)), map(_tick, values))
    values = cells.to_numpy()
    style.write_in_cells(ax, values, "{:.5g}", dark=np.less(image.norm(values), 0.6))
    return ax
