"""The map between a user's units and the range in which networks work."""

from typing import Any

import numpy as np

from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import Settings


class Affine(Settings):
    """`user = offset + scale * network`, for each column.

    The numbers are static Python floats: as arrays, JAX would round a timestamp to float32.
    """

    offset: tuple[float, ...] = static()
    scale: tuple[float, ...] = static()

    @classmethod
    def fit(cls, table: np.ndarray) -> "Affine":
        """The map that standardises each column of `table`. A constant one is only centred."""
        scale = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)
        return cls(tuple(table.mean(axis=0).tolist()), tuple(scale.tolist()))

    def to_network(self, values: Any) -> Any:
        """Values [..., columns] in the network's range."""
        return (values - np.array(self.offset)) / np.array(self.scale)

    def to_user(self, values: Any) -> Any:
        """Values [..., columns] in the user's units."""
        return values * np.array(self.scale) + np.array(self.offset)


class Scaling(Settings):
    """The maps for a model's inputs and outputs; None leaves that side as it is."""

    inputs: Affine | None = static(default=None)
    outputs: Affine | None = static(default=None)

    def encode(self, x: Any) -> Any:
        """Raw inputs as the network takes them."""
        return x if self.inputs is None else self.inputs.to_network(x)

    def decode(self, outputs: Any) -> Any:
        """The network's outputs in the user's units."""
        return outputs if self.outputs is None else self.outputs.to_user(outputs)
