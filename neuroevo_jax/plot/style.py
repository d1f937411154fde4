"""What the plots share."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's palette for the colour-blind. Lines differ in their dashes too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v")
NUM_LINE_STYLES = math.lcm(len(COLOURS), len(DASHES))
POSITIVE, NEGATIVE = COLOURS[:2]
_SMALLEST_PRINT = 5.5  # points
_MAX_LEGEND_SHARE = 0.4  # of the axes' width or height


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of the line with this number."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


def marker_style(index: int, num_lines: int, num_points: int) -> dict[str, Any]:
    """A few markers for the line with this number, at other places than on the other lines."""
    gap = max(num_points // 6, 1)
    places = (index * gap // num_lines, gap)
    return {"marker": MARKERS[index % len(MARKERS)], "markersize": 4, "markevery": places}


def literal(text: object) -> str:
    """A user's text, escaped so that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


def labelled_axes(ax: Axes | None, x_label: str, y_label: str, whole_x: bool = False) -> Axes:
    """`ax` or new axes, with these labels."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.set(xlabel=literal(x_label), ylabel=literal(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    if whole_x:
        ax.xaxis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True))
    return ax


def legend(ax: Axes, handles: Any, names: Any, fontsize: Any = "small", **options: Any) -> Legend:
    """A legend of users' names, which matplotlib would hide if they began with an underscore."""
    box = ax.legend(list(handles), ["name"] * len(names), fontsize=fontsize, **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(literal(name))
    return box


def legend_outside(ax: Axes, handles: Any, names: Any, may_grow: bool) -> None:
    """A legend outside the axes, where it covers nothing.

    If the figure `may_grow`, it makes room to the right. Otherwise the axes give up room to the
    right or below, whichever costs them less, and the print may get smaller.
    """
    figure: Any = ax.figure.figure  # the whole, also of a subfigure
    room, usual = np.array(ax.bbox.size), FontProperties(size="small").get_size()
    label_points = 72 * (ax.bbox.y0 - ax.xaxis.get_tightbbox().y0) / figure.dpi  # type: ignore[union-attr]

    def shares(is_below: bool, points: float = usual, columns: int = 1) -> np.ndarray:
        """Make the legend, and give its width and height as shares of the axes'."""
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
        if is_below:
            place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": columns}
            place["borderaxespad"] = label_points / points
        box = legend(ax, handles, names, points, frameon=False, handlelength=3.5, **place)
        return box.get_window_extent().size / room

    width, height = shares(is_below=False)
    if may_grow:
        extra = room * [width, max(height - 1, 0)] / figure.dpi
        figure.set_size_inches(figure.get_size_inches() + extra)
        return
    columns = int(np.clip(0.9 // width, 1, len(names)))  # with some left for the gaps between them
    # How many times too large the legend is in each place.
    beside = max(width / _MAX_LEGEND_SHARE, height)
    below = max(height / columns / _MAX_LEGEND_SHARE, width)
    is_below = below < beside > 1
    points = np.clip(usual / min(beside, below), min(_SMALLEST_PRINT, usual), usual)
    width, height = shares(is_below, points, columns)
    if figure.get_layout_engine() is None:
        x0, y0, x1, y1 = ax.get_position().extents
        taken = min(height if is_below else width, 0.75)
        x1, y0 = (x1, y0 + taken * (y1 - y0)) if is_below else (x1 - taken * (x1 - x0), y0)
        ax.set_position((x0, y0, x1 - x0, y1 - y0))
        ax.set_in_layout(True)  # so that a later tight_layout still sees them


def write_in_cells(ax: Axes, values: Any, template: str, dark: Any) -> None:
    """Print a heat map's values, in white on the `dark` cells, if there is room for them."""
    if values.size > 150:
        return
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            ink = "white" if dark[row, column] else "black"
            ax.text(
                column, row, template.format(value), ha="center", va="center", size=8, color=ink
            )
