"""What a model's inputs and outputs mean."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.arrays import column_names
from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.core.settings import Settings


class Schema(Settings):
    """Names and meanings that a problem passes on to the models evolved on it.

    Attributes:
        input_names: A name for each input, by which DataFrames are matched.
        output_names: A name for each output.
        classes: If given, the largest output chooses one of these labels or actions.
        bounds: If given, the lowest and highest values, [O] each, that outputs are squashed into.
    """

    input_names: tuple[str, ...] | None = static(default=None)
    output_names: tuple[str, ...] | None = static(default=None)
    classes: tuple[Any, ...] | None = static(default=None)
    bounds: tuple[tuple[float, ...], tuple[float, ...]] | None = static(default=None)

    def select_inputs(self, x: Any) -> Any:
        """A DataFrame's input columns in the model's order. Anything else passes unchanged."""
        given = column_names(x) if hasattr(x, "columns") else None
        if given is None or self.input_names is None or given == self.input_names:
            return x
        if missing := [name for name in self.input_names if name not in given]:
            raise ValueError(f"x lacks the columns {missing}; it has {list(given)}")
        return x[list(self.input_names)]

    def decide(self, outputs: Any) -> Any:
        """The label, action or value that outputs [..., O] stand for."""
        xp: Any = jnp if is_traced(outputs) else np
        if self.classes is not None:
            return xp.asarray(self.classes)[outputs.argmax(axis=-1)]
        if self.bounds is not None:
            low, high = np.array(self.bounds)
            return low + (high - low) * (1 + xp.tanh(outputs)) / 2
        return outputs
