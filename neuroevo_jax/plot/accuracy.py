"""Plots of how well models fit rows of data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from neuroevo_jax.core.settings import check_count
from neuroevo_jax.fitting import Fit
from neuroevo_jax.models.model import Model
from neuroevo_jax.plot.networks import as_model, short
from neuroevo_jax.plot.style import (
    COLOURS,
    labelled_axes,
    legend,
    line_style,
    literal,
    write_in_cells,
)
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.results.result import Result

Rows = Regression | Classification


def error_by_size(
    found: Result | Fit, train: Rows | None = None, test: Rows | None = None, ax: Axes | None = None
) -> Axes:
    """Error against hidden nodes.

    For a `Fit`, its candidates' validation loss. For a `Result`, the error of its front on the
    rows given or, without any, the front's fitness.
    """
    if isinstance(found, Fit):
        ax, table = (
            labelled_axes(ax, "hidden nodes", "validation loss", whole_x=True),
            found.candidates,
        )
        ax.errorbar(
            table.hidden, table.validation_loss, table.standard_error, marker="o", **line_style(0)
        )
        chosen = table[table.chosen]
        ax.plot(chosen.hidden, chosen.validation_loss, "*", ms=16, color=COLOURS[1], label="chosen")
        ax.legend()
        return ax
    sets = {name: rows for name, rows in (("training", train), ("test", test)) if rows is not None}
    metrics = {rows.metric for rows in sets.values()}
    if len(metrics) > 1:
        sets = {literal(f"{name}: {rows.metric}"): rows for name, rows in sets.items()}
    curves = {name: [rows.error(m) for m in found.front.values()] for name, rows in sets.items()}
    label = "error" if len(metrics) > 1 else next(iter(metrics), "fitness")
    ax = labelled_axes(ax, "hidden nodes", label, whole_x=True)
    for index, (name, values) in enumerate(
        (curves or {"front": [*found.front_fitness.values()]}).items()
    ):
        ax.plot(list(found.front), np.array(values), marker="o", label=name, **line_style(index))
    ax.legend()
    return ax


def _confusion(model: Model, rows: Classification, ax: Axes | None) -> Axes:
    ax, classes = (
        labelled_axes(ax, "true class", "predicted class"),
        model.schema.classes or rows.classes,
    )
    counts = np.zeros((len(classes), len(classes)), int)
    wanted = rows.class_numbers(classes)
    chosen = rows.at_targets(rows.outputs(model)).argmax(axis=-1)
    np.add.at(counts, (chosen[rows.counts], wanted[rows.counts]), 1)
    ax.figure.colorbar(ax.imshow(counts, cmap="Blues", origin="lower"), ax=ax, label="rows")
    for set_ticks in (ax.set_xticks, ax.set_yticks):
        set_ticks(range(len(classes)), [short(str(label)) for label in classes])
    write_in_cells(ax, counts, "{}", dark=counts > 0.6 * counts.max())
    return ax


def predictions(model: Result | Fit | Model, rows: Rows, ax: Axes | None = None) -> Axes:
    """Prediction against target on some rows; for classes, a table of counts."""
    model = as_model(model.model if isinstance(model, Fit) else model)
    if isinstance(rows, Classification):
        return _confusion(model, rows, ax)
    names, (predicted, y) = model.output_names, rows.predictions_and_targets(model)
    unit = f" ({names[0]})" if len(names) == 1 and model.schema.output_names else ""
    ax = labelled_axes(ax, f"target{unit}", "prediction")
    dots = [
        ax.scatter(
            y[:, o], predicted[:, o], 12, COLOURS[o % 7], marker="os^v"[o % 4], alpha=0.6, lw=0
        )
        for o in range(len(names))
    ]
    ax.axline((y.mean(),) * 2, slope=1, color="black", linewidth=0.8)
    if len(names) > 1:
        legend(ax, dots, names)
    return ax


def sequence(model: Result | Model, rows: Rows, index: int = 0, ax: Axes | None = None) -> Axes:
    """The predictions over the steps of one sequence, with the targets that count as dots.

    Plain rows are one sequence.
    """
    model, is_one = as_model(model), rows.x.ndim == 2
    outputs, counts = rows.outputs(model), rows.counts
    index = check_count("index", index, 0, 0 if is_one else len(outputs) - 1)
    if isinstance(rows, Classification):
        classes = model.schema.classes or rows.classes
        outputs = outputs.argmax(axis=-1)[..., None]
        targets = rows.class_numbers(classes)[..., None]
        ax, names = labelled_axes(ax, "step", "class", whole_x=True), ("prediction",)
        ax.set_yticks(range(len(classes)), [short(str(label)) for label in classes])
    else:
        targets, names = rows.targets(model.schema), model.output_names  # type: ignore[assignment]
        ax = labelled_axes(ax, "step", names[0] if len(names) == 1 else "output", whole_x=True)
    if not is_one:
        outputs, targets, counts = outputs[index], targets[index], counts[index]
    outputs = outputs if rows.lengths is None else outputs[: rows.lengths[index]]
    steps = (np.arange(len(targets)) + max(len(outputs) - len(targets), 0))[counts]
    lines = [ax.plot(values, **line_style(o))[0] for o, values in enumerate(outputs.T)]
    for o, values in enumerate(targets[counts].T):
        ax.scatter(steps, values, 14, line_style(o)["color"], alpha=0.6, lw=0)
    dots = Line2D([], [], color=COLOURS[0] if len(names) == 1 else "0.5", marker=".", linestyle="")
    legend(ax, [*lines, dots], [*(names if len(names) > 1 else ["prediction"]), "target"])
    return ax
