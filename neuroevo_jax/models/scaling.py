"""The map between a user's units and the range in which networks work."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.precision import LARGE, too_fine
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import Settings


def _usual_value(values: np.ndarray, weights: np.ndarray) -> float:
    if np.isin(values, (0, 1)).all():
        return float(np.average(values, weights=weights)) if len(values) else 0.0
    order = values.argsort()
    below = weights[order].cumsum()
    middle = [np.searchsorted(below, below[-1] / 2, side) for side in ("left", "right")]
    return float(values[order[middle]].mean())


def usual_values(table: np.ndarray, weights: np.ndarray | None) -> tuple[float, ...]:
    """For filling gaps: each column's median or, if it has just zeros and ones, its mean."""
    columns = table.reshape(-1, table.shape[-1]).T
    each = np.ones(len(table)) if weights is None else weights
    each = each.repeat(columns.shape[1] // len(table))
    counts = ~np.isnan(columns) & (each > 0)
    return tuple(_usual_value(c[own], each[own]) for c, own in zip(columns, counts, strict=True))


class Affine(Settings, tag="affine"):
    """`user = offset + scale * network`, for each column.

    The numbers are static Python floats: as arrays, JAX would round a timestamp to float32.
    If there is a `fill`, it takes the place of NaN and of a column's `codes` for a gap.
    """

    offset: tuple[float, ...] = static()
    scale: tuple[float, ...] = static()
    fill: tuple[float, ...] | None = static(default=None)
    codes: tuple[tuple[float, ...], ...] | None = static(default=None)

    @classmethod
    def fit(cls, table: np.ndarray, weights: np.ndarray | None = None) -> "Affine":
        """The map that standardises each column of `table`. A constant one is only centred."""
        if weights is not None:
            table, weights = table[weights > 0], weights[weights > 0]
            weights = weights.repeat(table[0].size // table.shape[-1])
        table = table.reshape(-1, table.shape[-1])
        mean = np.average(table, axis=0, weights=weights)
        deviation = np.sqrt(np.average((table - mean) ** 2, axis=0, weights=weights))
        scale = np.where(np.ptp(table, axis=0) > 0, deviation, 1.0)
        return cls(tuple(mean.tolist()), tuple(scale.tolist()))

    def picked(self, columns: np.ndarray) -> "Affine":
        """The map for the columns with these numbers."""
        parts: Any = self.offset, self.scale, self.fill, self.codes
        return Affine(*(each and tuple(each[column] for column in columns) for each in parts))

    @property
    def code_rows(self) -> np.ndarray:
        """The codes as rows [most in a column, columns], padded with NaN, which equals nothing."""
        rows = list(itertools.zip_longest(*self.codes or (), fillvalue=np.nan))
        return np.reshape(rows, (-1, len(self.scale)))

    def check_precision(self, values: Any, name: str) -> None:
        """Refuse JAX's float32 for values in the user's units, where that is too coarse."""
        if isinstance(values, jax.Array) and values.dtype != np.float64 and self.exceeds(LARGE):
            remedy = "call the model on NumPy arrays outside jit, or turn on jax_enable_x64"
            raise too_fine(f"the model's {name}", remedy)

    def exceeds(self, ratio: float) -> bool:
        """Whether some column has an offset of over `ratio` times its scale."""
        return bool((np.abs(self.offset) > ratio * np.array(self.scale)).any())

    def filled(self, values: Any) -> Any:
        """Values [..., columns] without gaps, if it fills them."""
        if self.fill is None:
            return values
        xp: Any = jnp if isinstance(values, jax.Array) else np
        is_gap = xp.isnan(values)
        for row in self.code_rows:
            is_gap |= values == row
        return xp.where(is_gap, np.array(self.fill), values)

    def to_network(self, values: Any) -> Any:
        """Values [..., columns] in the network's range."""
        self.check_precision(values, "inputs")
        values = self.filled(values)
        return (values - np.array(self.offset)) / np.array(self.scale)

    def to_user(self, values: Any) -> Any:
        """Values [..., columns] in the user's units."""
        values = values * np.array(self.scale) + np.array(self.offset)
        self.check_precision(values, "outputs")
        return values


class Scaling(Settings, tag="scaling"):
    """The maps for a model's inputs and outputs; None leaves that side as it is."""

    inputs: Affine | None = static(default=None)
    outputs: Affine | None = static(default=None)

    @property
    def fill(self) -> tuple[float, ...] | None:
        """What stands for each input where it is missing; None if gaps are refused."""
        return None if self.inputs is None else self.inputs.fill

    def picked(self, inputs: np.ndarray, outputs: np.ndarray) -> "Scaling":
        """The maps for the inputs and outputs with these numbers."""
        return Scaling(
            self.inputs and self.inputs.picked(inputs),
            self.outputs and self.outputs.picked(outputs),
        )

    def encode(self, x: Any) -> Any:
        """Raw inputs as the network takes them."""
        return x if self.inputs is None else self.inputs.to_network(x)

    def decode(self, outputs: Any) -> Any:
        """The network's outputs in the user's units."""
        return outputs if self.outputs is None else self.outputs.to_user(outputs)
