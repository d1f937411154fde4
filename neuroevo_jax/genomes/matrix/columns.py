"""The matrix genome's arrays, as its kernels read them."""

from typing import Any

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.genomes.activations import for_kernels
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.calls import Packet, Shape


class Columns(Genome):
    """The data of a `MatrixGenome`: a column for each hidden node."""

    weights: Array
    num_hidden: Array
    num_outputs: int | None = static(default=None)
    activation: Any = static(default="sigmoid")

    @property
    def arity(self) -> tuple[int, int]:
        num_outputs = self.num_outputs or 1
        return self.weights.shape[-2] - 1 - num_outputs, num_outputs

    @property
    def max_hidden(self) -> int:
        return self.weights.shape[-1]

    @property
    def live(self) -> Array:
        """A mask [..., 1, H] of the columns that are not padding."""
        return jnp.arange(self.max_hidden) < self.num_hidden[..., None, None]

    @property
    def source_rows(self) -> np.ndarray:
        """A mask [rows, 1] of the links from inputs."""
        return np.arange(self.weights.shape[-2])[:, None] < self.arity[0]

    @property
    def enabled(self) -> Array:
        # Flat, so that its users' kernels fill whole vectors and need not divide by H.
        flat = self.weights.reshape(*self.num_hidden.shape, -1)
        column = np.arange(flat.shape[-1], dtype=np.int32) % self.max_hidden
        return ((flat != 0) & (self.num_hidden[..., None] > column)).reshape(self.weights.shape)

    @property
    def network_shape(self) -> Shape:
        (num_inputs, num_outputs), (_, programs) = self.arity, for_kernels(self.activation)
        max_links = self.max_hidden * (num_inputs + num_outputs)
        return Shape(num_inputs, self.max_hidden, num_outputs, max_links, programs)

    def packet(self) -> Packet:
        """See `Matrices` in genomes.h."""
        chex.assert_shape([self.weights, self.num_hidden], [(len(self), None, None), (len(self),)])
        arrays = jnp.asarray(self.weights, jnp.float32), jnp.asarray(self.num_hidden, jnp.int32)
        return Packet("matrix", self.network_shape, arrays, (1, *for_kernels(self.activation)[0]))

    def layers(self) -> tuple[Array, Array]:
        """Weights into the hidden nodes [..., I + 1, H] and out of them [..., O, H], unpadded."""
        weights = jnp.where(self.live, self.weights, 0)
        split = self.arity[0] + 1
        return weights[..., :split, :], weights[..., split:, :]
