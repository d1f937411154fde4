"""Pictures of one network."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.transforms import offset_copy

from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.network import Wiring
from neuroevo_jax.models.model import Model
from neuroevo_jax.plot.style import NEGATIVE, POSITIVE, labelled_axes, literal, write_in_cells
from neuroevo_jax.results.result import Result

# In shares of the axes' height: how far links stay from nodes, and the bends that are tried.
_CLEARANCE, _ASPECT = 0.035, 1.3
_MAX_INPUTS = 24
_BENDS = 0.01 * np.array(sorted(range(-30, 31), key=abs))


def as_model(value: Result | Model | Genome) -> Model:
    """The one network that `value` stands for."""
    if isinstance(value, Result):
        return value.best
    model = value if isinstance(value, Model) else Model(value)
    model.single("a plot")
    return model


def short(name: str) -> str:
    """A user's name as a label."""
    return literal(name if len(name) <= 24 else name[:23] + "…")


def _positions(weights: np.ndarray, num_sources: int, num_outputs: int) -> np.ndarray:
    """Each node's x, the longest path to it, and y, spread evenly in its layer."""
    layer = np.zeros(len(weights), int)
    for node in range(num_sources, len(weights) - num_outputs):
        layer[node] = 1 + layer[:node][weights[node, :node] != 0].max(initial=0)
    layer[-num_outputs:] = layer.max() + 1
    height = np.zeros(len(weights))
    for depth in np.unique(layer):
        nodes = np.flatnonzero(layer == depth)
        height[nodes] = 1 - (np.arange(len(nodes)) + 0.5) / len(nodes)
    return np.column_stack([layer, height])


def _route(place: np.ndarray, source: int, target: int, is_forward: bool) -> np.ndarray:
    """The points [steps, 2] of the least bent curve between two nodes that passes no other."""
    size = np.array([1.3 * place[:, 0].max() / _ASPECT, 1])
    (start, end), others = (
        place[[source, target]] / size,
        np.delete(place, [source, target], 0) / size,
    )
    is_upright = start[0] == end[0]
    if is_forward and place[target, 0] - place[source, 0] == 1:
        return place[[source, target]]
    others = others[(others[:, 0] - start[0]) * (others[:, 0] - end[0]) < 0 + is_upright * 1e-9]
    share, bends = np.linspace(0, 1, 80)[:, None], _BENDS if is_forward else _BENDS[9:]
    bulge = 4 * share * (1 - share) * ([1, 0] if is_upright else [0, 1])
    curves = start + share * (end - start) + bends[:, None, None] * bulge
    room = np.linalg.norm(curves[:, :, None] - others, axis=-1).min(axis=(1, 2), initial=_CLEARANCE)
    room[(np.abs(curves[..., 1] - 0.5) > 0.5).any(axis=1)] = 0
    return curves[room.argmax()] * size


def _few_inputs(weights: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    """The inputs with the most weight, and then one node with the strongest links of the others."""
    if (size := len(names)) <= _MAX_INPUTS:
        return weights, names
    strength = np.abs(weights[:, :size]).sum(axis=0)
    strongest = np.argsort(-strength, kind="stable")[: _MAX_INPUTS - 1]
    shown = np.sort(strongest[strength[strongest] > 0])
    others, weights = np.setdiff1d(np.arange(size), shown), weights.copy()
    own = np.abs(weights[:, others]).argmax(axis=1)
    weights[:, others[0]] = weights[np.arange(len(weights)), others[own]]
    kept = np.r_[shown, others[0], size : len(weights)]
    rest = f"{len(others)} {'more' if strength[others].any() else 'unlinked'} inputs"
    return weights[np.ix_(kept, kept)], [*(names[i] for i in shown), rest]


def _label_hidden(
    ax: Axes, wiring: Wiring, arity: tuple[int, int], place: np.ndarray, points: float
) -> None:
    """Each node's name inside it, and below it whatever nodes can differ in. Loops go above."""
    nodes = zip(
        wiring.hidden_names(arity),
        wiring.hidden_activations(arity),
        wiring.kinds(arity),
        place,
        strict=False,
    )
    for name, activation, (kind, time), spot in nodes:
        ax.text(spot[0], spot[1], name, ha="center", va="center", fontsize=0.46 * points, zorder=4)
        notes = [short(str(activation))] * isinstance(wiring.hidden_activation, tuple)
        notes += [kind] * (kind != "sum") + [f"τ = {time:.2g}"] * (time != 1)
        if notes:
            where: Any = {
                "xytext": (0, -points / 2 - 1),
                "textcoords": "offset points",
                "ha": "center",
                "va": "top",
            }
            backing = {"boxstyle": "square,pad=0.05", "fc": "white", "ec": "none", "alpha": 0.85}
            ax.annotate(
                ", ".join(notes),
                spot,
                fontsize=max(0.4 * points, 5.5),
                bbox=backing,
                zorder=3,
                **where,
            )


def network(model: Result | Model | Genome, ax: Axes | None = None) -> Axes:
    """The network with named inputs and outputs.

    Positive weights are solid blue and negative ones dashed orange, thicker the larger they are.
    Links bend around nodes, and recurrent ones are arrows. Hidden nodes have the names that the
    formula uses and, where they can differ, their activation, aggregation and time constant. Of
    many inputs, the weaker ones share one node, which has the strongest of their links.
    """
    model = as_model(model)
    ax = labelled_axes(ax, "layer", "", whole_x=True)
    wiring = model.genome.wiring()
    weights, inputs = _few_inputs(wiring.weights, list(model.input_names))
    sources = [*inputs, "bias"]
    num_outputs = len(model.output_names)
    place = _positions(weights, len(sources), num_outputs)
    largest, hidden = np.abs(weights).max(), place[len(sources) : -num_outputs]
    crowd = max(np.bincount(hidden[:, 0].astype(int)).max(initial=1), 1.5 * place[:, 0].max())
    across = min(17, 0.5 * 72 * ax.bbox.height / ax.figure.dpi / crowd)  # a hidden node, in points
    for target, source in np.argwhere(weights):
        weight = weights[target, source]
        style: dict[str, Any] = {
            "color": POSITIVE if weight > 0 else NEGATIVE,
            "linestyle": "-" if weight > 0 else "--",
            "linewidth": 0.4 + 2.2 * abs(weight) / largest,
            "alpha": 0.35 + 0.5 * abs(weight) / largest,
        }
        is_forward = place[source, 0] < place[target, 0] and source < target
        if source == target:
            above = offset_copy(ax.transData, ax.figure.figure, y=0.55 * across, units="points")
            ring: Any = {
                "ms": 0.8 * across,
                "mfc": "none",
                "mec": style["color"],
                "mew": style["linewidth"],
            }
            ax.plot(*place[source], "o", transform=above, zorder=1, **ring)
            continue
        points = _route(place, source, target, is_forward)
        ax.add_line(Line2D(*points.T, zorder=1, **style))
        if not is_forward:
            head = {
                "arrowstyle": "-|>",
                "mutation_scale": 12,
                "color": style["color"],
                "linewidth": 0,
            }
            ax.add_patch(FancyArrowPatch(*points[[38, 44]], shrinkA=0, shrinkB=0, **head))
    size = np.full(len(place), min(90, 1200 / len(sources)))
    size[len(sources) : -num_outputs] = across**2
    ax.scatter(
        place[:, 0], place[:, 1], s=size, c="white", edgecolors="black", zorder=2, clip_on=False
    )

    _label_hidden(ax, wiring, model.genome.arity, hidden, across)
    labels = [short(name) for name in sources]
    ax.set_yticks(place[: len(sources), 1], labels, fontsize=min(9, 220 / len(sources)))
    for name, spot in zip(model.output_names, place[-num_outputs:], strict=True):
        label = textwrap.fill(short(name), 12)
        ax.annotate(label, spot, (9, 0), textcoords="offset points", va="center", fontsize=9)
    depth = place[:, 0].max()
    ax.set(xlim=(-0.04 * depth, 1.3 * depth), ylim=(-0.1, 1), ylabel="input")
    ax.set_xticks(range(0, int(depth) + 1, 1 + int(depth) // 12))
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    lines = Line2D([], [], color=POSITIVE), Line2D([], [], color=NEGATIVE, linestyle="--")
    ends = max(weights.max(), 0), min(weights.min(), 0)
    names = f"weights to {ends[0]:.2g}", "weights " * (not ends[0]) + f"to {ends[1]:.2g}"
    keys = {name: line for name, line, end in zip(names, lines, ends, strict=True) if end}
    tight = {"borderpad": 0, "columnspacing": 1, "frameon": False, "fontsize": 8}
    ax.legend(keys.values(), keys, loc="lower center", ncols=2, **tight)  # below the lowest node
    return ax


def genome(model: Result | Model | Genome, ax: Axes | None = None) -> Axes:
    """The weights as a heat map, with disabled links in grey.

    A matrix genome is shown as it is stored, without its padding. Other types have a row for
    each source and a column for each target.
    """
    model = as_model(model)
    table = model.genome.weight_table([*model.input_names], [*model.output_names])
    ax = labelled_axes(ax, table.column_title, table.row_title)
    weights, rows, columns = table.weights, table.rows, table.columns
    limit, colours = np.abs(weights).max(initial=1e-9), colormaps["RdBu"].with_extremes(bad="0.75")
    masked = np.ma.masked_equal(weights, 0)
    image = ax.imshow(masked, cmap=colours, vmin=-limit, vmax=limit, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="weight (grey: disabled)")
    ax.set_xticks(range(len(columns)), map(short, columns), rotation=90 * (len(columns) > 8))
    ax.set_yticks(range(len(rows)), map(short, rows), fontsize=min(9, 220 / len(rows)))
    write_in_cells(ax, masked.filled(np.nan), "{:.2f}", dark=np.abs(weights) > 0.6 * limit)
    return ax
