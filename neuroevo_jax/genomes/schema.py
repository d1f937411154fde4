"""What a model's inputs and outputs mean."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.arrays import as_numbers
from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.core.settings import Settings


def _refuse(message: str) -> None:
    raise ValueError(message)


class Schema(Settings):
    """Names and meanings that a problem passes on to the models evolved on it.

    Attributes:
        input_names: A name for each input, by which DataFrames are matched.
        output_names: A name for each output.
        classes: If given, the largest output chooses one of these labels or actions.
        columns: If given, the table columns behind the inputs, as (name, categories or None).
            Each category is an input of its own, 1 or 0.
        bounds: If given, the lowest and highest values, [O] each, that outputs are squashed into.
    """

    input_names: tuple[str, ...] | None = static(default=None)
    output_names: tuple[str, ...] | None = static(default=None)
    classes: tuple[Any, ...] | None = static(default=None)
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = static(default=None)
    columns: tuple[tuple[str, tuple[str, ...] | None], ...] = static(default=())

    @classmethod
    def of_columns(cls, columns: Mapping[str, tuple[str, ...] | None]) -> "Schema":
        """The schema for a table's columns, each with its categories or None for numbers."""
        names = [
            name if level is None else f"{name}={level}"
            for name, levels in columns.items()
            for level in levels or (None,)
        ]
        return cls(tuple(names), columns=tuple(columns.items()))

    def select_inputs(self, x: Any, on_unknown: Callable[[str], Any] = _refuse) -> Any:
        """A DataFrame's columns as the model's inputs. Anything else passes unchanged."""
        given = tuple(x.columns) if hasattr(x, "columns") else ()
        if not any(isinstance(name, str) for name in given) or self.input_names in (None, given):
            return x
        columns = self.columns or [(name, None) for name in self.input_names or ()]
        if missing := [name for name, _ in columns if name not in given]:
            raise ValueError(f"x lacks the columns {missing}; it has {list(given)}")
        parts = []
        for name, levels in columns:
            if levels is None:
                parts.append(as_numbers(f"column {name!r}", x[name]))
                continue
            matches = np.asarray(x[name], object).astype(str)[:, None] == np.array(levels)
            if not matches.any(axis=1).all():
                row = int(matches.any(axis=1).argmin())
                on_unknown(f"column {name!r} has the unknown {x[name].iloc[row]!r} at row {row}")
            parts.append(matches.astype(np.float64))
        return np.column_stack(parts)

    def decide(self, outputs: Any) -> Any:
        """The label, action or value that outputs [..., O] stand for."""
        xp: Any = jnp if is_traced(outputs) else np
        if self.classes is not None:
            mixed = len({isinstance(label, str) for label in self.classes}) > 1
            return xp.asarray(self.classes, object if mixed else None)[outputs.argmax(axis=-1)]
        if self.bounds is not None:
            low, high = np.array(self.bounds)
            return low + (high - low) * (1 + xp.tanh(outputs)) / 2
        return outputs
