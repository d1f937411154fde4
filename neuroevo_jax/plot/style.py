"""What the plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's palette for the colour-blind. Lines differ in their dashes too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", "-.", ":")
POSITIVE, NEGATIVE = COLOURS[:2]


def line_style(index: int) -> dict[str, Any]:
    """The colour and dashes of the line with this number."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)]}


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


def legend(ax: Axes, handles: Any, names: Any) -> None:
    """A legend of users' names, which matplotlib would hide if they began with an underscore."""
    box = ax.legend(list(handles), ["name"] * len(names), fontsize="small")
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(literal(name))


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
