"""What a model's inputs and outputs mean."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.arrays import are_gaps, as_numbers, named_values
from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.core.settings import Settings
from neuroevo_jax.host import actions
from neuroevo_jax.models.spaces import Box


def _refuse(message: str) -> None:
    raise ValueError(message)


def _spelt_as(levels: tuple[str, ...], value: Any) -> str:
    """A gap turns a column's integers into floats, which are still the same categories."""
    is_whole = isinstance(value, int | float | np.number) and float(value).is_integer()
    spellings = [str(value), *([str(int(value)), str(float(value))] if is_whole else [])]
    return next((text for text in spellings if text in levels), spellings[0])


def _indicators(
    name: str, values: Any, levels: tuple[str, ...], on_unknown: Callable[[str], Any]
) -> list[np.ndarray]:
    """For each category, 1 where `values` has it and otherwise 0. NaN for a gap."""
    cells = np.asarray(values, object)
    known = {level: place for place, level in enumerate(levels)}
    texts = [
        cell if isinstance(cell, str) else _spelt_as(levels, cell)
        for cell in cells.ravel().tolist()
    ]
    places = np.fromiter(map(known.get, texts, itertools.repeat(-1)), int).reshape(cells.shape)
    others = np.flatnonzero(places < 0)
    is_gap = np.zeros(cells.shape, bool)
    is_gap.flat[others] = are_gaps(cells.flat[others])
    if (unknown := others[~is_gap.flat[others]]).size:
        on_unknown(
            f"column {name!r} has the unknown {str(texts[unknown[0]])!r} at row {unknown[0]}"
        )
    return [np.where(is_gap, np.nan, places == place) for place in range(len(levels))]


class Schema(Settings, tag="schema"):
    """Names and meanings that a problem passes on to the models evolved on it.

    Attributes:
        input_names: A name for each input, by which DataFrames are matched.
        output_names: A name for each output.
        classes: If given, the largest output chooses one of these labels or actions.
        columns: If given, the table columns behind the inputs, as (name, categories or None).
            Each category is an input of its own, 1 or 0.
        bounds: If given, the lowest and highest values, [O] each, that outputs are squashed into.
        box: If given, the space of the continuous actions that outputs stand for.
        spaces: If given, the outlines of a Gymnasium environment's observations and actions.
        unread: The names of inputs that the network ignores, and that a table need not have.
        decimal_marks: (name, mark) for the columns whose table settled how `8.000` is read.
    """

    input_names: tuple[str, ...] | None = static(default=None)
    output_names: tuple[str, ...] | None = static(default=None)
    classes: tuple[Any, ...] | None = static(default=None)
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = static(default=None)
    columns: tuple[tuple[str, tuple[str, ...] | None], ...] = static(default=())
    box: Box | None = static(default=None)
    spaces: tuple[Any, Any] | None = static(default=None)
    unread: tuple[str, ...] = static(default=())
    decimal_marks: tuple[tuple[str, str], ...] = static(default=())

    @classmethod
    def of_box(cls, shape: Any, dtype: str, low: Any, high: Any) -> "Schema":
        """The schema for continuous actions, which are squashed if all of them are bounded."""
        low, high = (tuple(np.broadcast_to(end, shape).ravel().tolist()) for end in (low, high))
        bounds = (low, high) if np.isfinite([low, high]).all() else None
        return cls(bounds=bounds, box=Box(tuple(shape), dtype, low, high))

    @classmethod
    def of_columns(cls, columns: Mapping[str, tuple[str, ...] | None]) -> "Schema":
        """The schema for a table's columns, each with its categories or None for numbers."""
        names = [
            name if level is None else f"{name}={level}"
            for name, levels in columns.items()
            for level in levels or (None,)
        ]
        return cls(tuple(names), columns=tuple(columns.items()))

    def of_sides(self, inputs: bool, outputs: bool) -> "Schema":
        """What it says of the inputs, of the outputs, of both or of neither."""
        named, schema = (self if is_kept else Schema() for is_kept in (inputs, outputs))
        return schema.replace(
            input_names=named.input_names,
            columns=named.columns,
            unread=named.unread,
            decimal_marks=named.decimal_marks,
            spaces=schema.spaces and named.spaces,
        )

    def select_inputs(self, x: Any, on_unknown: Callable[[str], Any] = _refuse) -> Any:
        """A table or a row whose entries have names as the model's inputs. All else passes."""
        if self.input_names is None:
            return x
        if getattr(x, "ndim", None) == 1 and self.input_names == (getattr(x, "name", None),):
            return x  # the one input's column, whatever its rows are called
        if (given := named_values(x)) is None:
            holds_named_rows = isinstance(x, list | tuple) and len(x) and named_values(x[0])
            return [self.select_inputs(row, on_unknown) for row in x] if holds_named_rows else x
        columns = self.columns or [(name, None) for name in self.input_names]
        if self.unread and given:
            given |= dict.fromkeys(self.unread, np.zeros(np.shape(next(iter(given.values())))))
        if all(name in given for name in self.input_names):
            columns = [(name, None) for name in self.input_names]
        if missing := [name for name, _ in columns if name not in given]:
            raise ValueError(f"x lacks the columns {missing}; it has {list(given)}")
        parts = []
        for name, levels in columns:
            values = given[name]
            if levels is not None:
                parts += _indicators(name, values, levels, on_unknown)
            else:
                parts.append(
                    values if is_traced(values) else as_numbers(f"column {name!r}", values)
                )
        if len({part.shape for part in parts}) > 1:
            raise ValueError(f"the columns of x differ in shape: {[part.shape for part in parts]}")
        return (jnp if is_traced(parts) else np).stack(parts, axis=-1)

    @property
    def action_space(self) -> actions.Outline | None:
        """What the outputs choose from, if they stand for actions or labels."""
        if self.spaces is not None:
            return self.spaces[1]
        if (box := self.box) is not None:
            return "Box" if self.bounds else "Clipped", box.shape, box.dtype, box.low, box.high
        if self.bounds is not None:
            return "Box", (len(self.bounds[0]),), "float32", *self.bounds
        return None if self.classes is None else ("Labels", self.classes)

    def decide(self, outputs: Any) -> Any:
        """Outputs [..., O] as a label, or squashed into `bounds`, or else as they are."""
        xp: Any = jnp if is_traced(outputs) else np
        if self.classes is not None:
            return actions.label(self.classes, xp.asarray(outputs))
        if self.bounds is not None:
            low, high = np.array(self.bounds)
            return low + (high - low) * (1 + xp.tanh(outputs)) / 2
        return outputs

    def action(self, outputs: Any) -> Any:
        """The action that outputs [..., O] stand for, as the environment takes it."""
        # The same sums in another order would derail the saved episodes of a simulator in JAX.
        if self.spaces is None and self.box is not None:
            return self.box.action(self.decide(outputs))
        return actions.action(self.action_space, outputs)
