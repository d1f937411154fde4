"""The map between a user's units and the range in which networks work."""

from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.precision import LARGE, too_fine
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import Settings


class Affine(Settings, tag="affine"):
    """`user = offset + scale * network`, for each column.

    The numbers are static Python floats: as arrays, JAX would round a timestamp to float32.
    """

    offset: tuple[float, ...] = static()
    scale: tuple[float, ...] = static()

    @classmethod
    def fit(cls, table: np.ndarray) -> "Affine":
        """The map that standardises each column of `table`. A constant one is only centred."""
        table = table.reshape(-1, table.shape[-1])
        scale = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)
        return cls(tuple(table.mean(axis=0).tolist()), tuple(scale.tolist()))

    def check_precision(self, values: Any, name: str) -> None:
        """Refuse JAX's float32 for values in the user's units, where that is too coarse."""
        if isinstance(values, jax.Array) and values.dtype != np.float64 and self.exceeds(LARGE):
            remedy = "call the model on NumPy arrays outside jit, or turn on jax_enable_x64"
            raise too_fine(f"the model's {name}", remedy)

    def exceeds(self, ratio: float) -> bool:
        """Whether some column has an offset of over `ratio` times its scale."""
        return bool((np.abs(self.offset) > ratio * np.array(self.scale)).any())

    def to_network(self, values: Any) -> Any:
        """Values [..., columns] in the network's range."""
        self.check_precision(values, "inputs")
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

    def encode(self, x: Any) -> Any:
        """Raw inputs as the network takes them."""
        return x if self.inputs is None else self.inputs.to_network(x)

    def decode(self, outputs: Any) -> Any:
        """The network's outputs in the user's units."""
        return outputs if self.outputs is None else self.outputs.to_user(outputs)
