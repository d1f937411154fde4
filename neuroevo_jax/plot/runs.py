"""Plots of one run."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator

from neuroevo_jax.genomes.substrate import SubstrateGenome
from neuroevo_jax.plot.networks import network
from neuroevo_jax.plot.style import COLOURS, labelled_axes, legend, line_style
from neuroevo_jax.plot.substrates import pattern
from neuroevo_jax.results.history import memberships
from neuroevo_jax.results.result import Result
from neuroevo_jax.sweeps.study import Study


def fitness(result: Result, ax: Axes | None = None) -> Axes:
    """The best and the mean fitness of each generation, and the best genome's test fitness."""
    ax = labelled_axes(ax, "generation", "fitness", whole_x=True)
    history = result.history
    labels = {"best_fitness": "best", "mean_fitness": "mean", "test_fitness": "best, on test"}
    for index, (column, label) in enumerate(labels.items()):
        if column in history:
            marker = "o" if len(history) == 1 else None
            style: dict[str, Any] = {"label": label, "marker": marker} | line_style(index)
            ax.plot(history.generation, history[column], **style)
    # The first generations' means lie far below the rest, and would flatten it.
    curves = history.filter(items=list(labels))
    low = min(curves.drop(columns="mean_fitness").min().min(), history.mean_fitness.quantile(0.4))
    if (span := curves.max().max() - low) > 0:
        ax.set_ylim(low - 0.05 * span, low + 1.05 * span)
    ax.legend(loc="lower right")
    return ax


def diversity(result: Result, ax: Axes | None = None) -> Axes:
    """The set-union diversity of each generation; 1 is a population of clones."""
    ax = labelled_axes(ax, "generation", "diversity D(P)", whole_x=True)
    history = result.history
    marker = "o" if len(history) == 1 else None
    ax.plot(history.generation, history.diversity, marker=marker, **line_style(0))
    return ax


def species_sizes(result: Result, ax: Axes | None = None) -> Axes:
    """The species' sizes over time, stacked from the narrowest or the oldest up."""
    ax = labelled_axes(ax, "generation", "genomes", whole_x=True)
    # Not `result.species_sizes`, which grows with the square of a long run's length.
    rows = memberships(result.records).sort_values(["id", "generation"])
    if rows.empty:
        ax.text(0.5, 0.5, "no species", ha="center", transform=ax.transAxes)
        return ax
    ids, generations, sizes = (rows[name].to_numpy() for name in ("id", "generation", "size"))
    by_width = result.records.by_width
    if by_width:
        shades = ScalarMappable(Normalize(0.5, float(ids.max()) + 0.5), colormaps["viridis"])
        ticks = MaxNLocator(integer=True, min_n_ticks=1)
        ax.figure.colorbar(shades, ax=ax, label="species (hidden nodes)", ticks=ticks)
    tops = rows.groupby("generation")["size"].cumsum().to_numpy()
    names, starts = np.unique(ids, return_index=True)
    bands = np.split(np.stack([generations, tops - sizes, tops]), starts[1:], axis=1)
    for index, (name, (alive, low, high)) in enumerate(zip(names, bands, strict=True)):
        colour = shades.to_rgba(np.array(name)) if by_width else COLOURS[index % 6]
        ax.add_artist(_band(alive, low, high, colour))
    ax.set(xlim=(0.5, result.num_generations + 0.5), ylim=(0, tops.max()))
    return ax


def _band(generations: np.ndarray, low: np.ndarray, high: np.ndarray, colour: Any) -> StepPatch:
    """One species' steps. Each absence, however long, is one step of no height."""
    edges = np.union1d(generations - 0.5, generations + 0.5)
    values = np.zeros(len(edges) - 1)
    baseline: Any = values.copy()
    steps = np.searchsorted(edges, generations - 0.5)
    baseline[steps], values[steps] = low, high
    return StepPatch(values, edges, baseline=baseline, color=colour, linewidth=0, in_layout=False)


def lifespans(runs: Result | Study, ax: Axes | None = None) -> Axes:
    """How many species lived how long: in one run, or in each arm of a study."""
    ax = labelled_axes(ax, "lifespan (generations)", "species")
    arms = {arm: runs[arm] for arm in runs} if isinstance(runs, Study) else {"": [runs]}
    spans = {
        arm: np.concatenate([[], *(r.species.lifespan for r in results if r is not None)])
        for arm, results in arms.items()
    }
    longest = max(values.max(initial=1) for values in spans.values())
    edges = 2.0 ** np.arange(np.log2(longest) // 1 + 2)
    for index, values in enumerate(spans.values()):
        ax.stairs(np.histogram(values, edges)[0], edges, linewidth=2, **line_style(index))
    ax.set_xscale("log", base=2)
    ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(0, 2 * ax.get_ylim()[1])
    ax.set_xticks(edges, [f"{edge:.0f}" for edge in edges])
    if isinstance(runs, Study):
        legend(ax, ax.patches[-len(spans) :], spans)
    return ax


def lineage(result: Result, ax: Axes | None = None) -> Axes:
    """How the winner grew: the links and hidden nodes of its ancestors, and their fitness in grey.

    It needs a run with `lineage=True`.
    """
    line = result.lineage
    ax = labelled_axes(ax, "generation", "size of the winner's ancestor", whole_x=True)
    sizes = {"links": line.num_links, "hidden nodes": line.num_hidden}
    marker = "o" if len(line) == 1 else None
    drawn = [
        ax.plot(
            line.generation, values, drawstyle="steps-post", marker=marker, **line_style(index)
        )[0]
        for index, values in enumerate(sizes.values())
    ]
    ax.set_ylim(bottom=0)
    right: Any = ax.twinx()
    drawn += right.plot(line.generation, line.fitness, color="0.5", linewidth=0.8, marker=marker)
    right.set_ylabel("its fitness")
    right.spines["top"].set_visible(False)
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3, "frameon": False}
    legend(ax, drawn, [*sizes, "fitness"], **place)
    return ax


def overview(result: Result, figure: Figure | None = None) -> Figure:
    """Fitness, diversity, species sizes and the best network, in one figure."""
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure()
    figure.set_size_inches(11, 7.5)
    figure.set_layout_engine("constrained")
    axes = figure.subplots(2, 2).ravel()
    fitness(result, axes[0]).set_title("Fitness")
    diversity(result, axes[1]).set_title("Diversity")
    species_sizes(result, axes[2]).set_title("Species")
    if isinstance(result.best.genome, SubstrateGenome):
        pattern(result, axes[3]).set_title("Best pattern network")
    else:
        network(result.best, axes[3]).set_title("Best network")
    return figure
