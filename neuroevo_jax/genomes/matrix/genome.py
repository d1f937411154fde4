"""The matrix genome."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.activations import check_activation
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.matrix import forward
from neuroevo_jax.genomes.matrix.columns import Columns
from neuroevo_jax.genomes.network import Network, WeightTable, Wiring


class MatrixGenome(Columns, tag="matrix-genome"):
    """A network with one hidden layer and linear outputs, or a population of them.

    Attributes:
        weights: float32 [..., I + 1 + O, max_hidden]. Rows are the inputs, the bias and the
            outputs; columns are hidden nodes. Zero is a disabled link.
        num_hidden: int32 [...]. Columns from this one on are padding, and are ignored.
        num_outputs: How many rows are outputs. If None, the problem decides; without one, 1.
        activation: The hidden nodes': a name such as "tanh", or a function.
    """

    def __post_init__(self) -> None:
        weights, num_hidden = jnp.asarray(self.weights, jnp.float32), jnp.asarray(self.num_hidden)
        if weights.ndim not in (2, 3) or num_hidden.shape != weights.shape[:-2]:
            raise ValueError(
                "weights must be [P, inputs + 1 + outputs, max_hidden] and num_hidden [P], "
                f"both with or without P; got {weights.shape} and {num_hidden.shape}"
            )
        if weights.shape[-2] < 3 or weights.size == 0:
            raise ValueError(f"weights need 3 rows, a column and a genome; got {weights.shape}")
        if self.num_outputs is not None:
            check_count("num_outputs", self.num_outputs, 1, weights.shape[-2] - 2)
        if not is_traced(num_hidden):
            widths = np.asarray(num_hidden)
            if (
                bad := widths[(widths < 0) | (widths > weights.shape[-1]) | (widths % 1 != 0)]
            ).size:
                raise ValueError(
                    f"num_hidden must be whole numbers from 0 to {weights.shape[-1]}, got {bad[0]}"
                )
        self._normalise(weights=weights, num_hidden=num_hidden.astype(jnp.int32))
        self._normalise(activation=check_activation("activation", self.activation))

    def matching(self, num_inputs: int, num_outputs: int) -> Self:
        if self.num_outputs is None and self.weights.shape[-2] == num_inputs + 1 + num_outputs:
            return self.replace(num_outputs=num_outputs)
        return super().matching(num_inputs, num_outputs)

    def network(self) -> Network:
        return forward.MatrixNetwork(self, *self.layers())

    @property
    def has_native_network(self) -> bool:
        return self.has_network_of(MatrixGenome)

    def has_native_gradient(self, x: Array, y: Array, loss: Loss) -> bool:
        return native.has_gradient(self, x, y, loss)

    def tidied(self) -> Self:
        return self.replace(weights=jnp.where(self.live, self.weights, 0))

    def without(self, links: Any) -> Self:
        """Nodes that are left without a link to an output go too, but one always stays."""
        weights = jnp.where(links | ~self.live, 0, self.weights)
        used = weights[..., self.arity[0] + 1 :, :].any(axis=-2, keepdims=True)
        order = jnp.argsort(~used, axis=-1, stable=True)
        weights = jnp.take_along_axis(jnp.where(used, weights, 0), order, axis=-1)
        return self.replace(weights=weights, num_hidden=jnp.maximum(used.sum(axis=(-2, -1)), 1))

    def wiring(self) -> Wiring:
        (num_inputs, num_outputs), width = self.arity, int(self.num_hidden)
        first, last = num_inputs + 1, num_inputs + 1 + width
        live = np.asarray(self.weights)[:, :width]
        weights = np.zeros((last + num_outputs, last + num_outputs))
        weights[first:last, :first] = live[:first].T
        weights[last:, first:last] = live[first:]
        return Wiring(weights, self.activation, "identity")

    def weight_table(self, inputs: list[str], outputs: list[str]) -> WeightTable:
        """The matrix as it is stored, without its padding."""
        hidden = self.wiring().hidden_names(self.arity)
        weights, rows = np.asarray(self.weights)[:, : len(hidden)], [*inputs, "bias", *outputs]
        return WeightTable(weights, rows, hidden, "input, bias or output", "hidden node")
