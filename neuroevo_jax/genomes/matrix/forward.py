"""The matrix genome's plain forward pass."""

import functools

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core import live
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes.activations import Choice, function_of
from neuroevo_jax.genomes.network import Network, check_inputs


def activated(activation: Choice, sums: Array, is_live: Array) -> Array:
    """Nodes' values [..., H, R]. A user's function may not be finite in the padding."""
    return jnp.where(is_live[..., None], function_of(activation)(sums), 0)


class MatrixNetwork(Network):
    """A matrix genome with its padding cleared."""

    incoming: Array  # [I + 1, H]
    outgoing: Array  # [O, H]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x, genome = jnp.asarray(x), self.genome
        check_inputs(x, len(self.incoming) - 1)
        columns = x.reshape(-1, x.shape[-1]).T

        def through(block: slice) -> Array:
            incoming = self.incoming[:, block].T
            sums = matmul(incoming[:, :-1], columns) + incoming[:, -1:]
            values = activated(genome.activation, sums, genome.live[0, block])
            return matmul(self.outgoing[:, block], values)

        outputs = jnp.zeros((len(self.outgoing), columns.shape[1]), self.outgoing.dtype)
        for block in live.blocks(genome.max_hidden):
            outputs += live.if_live(genome.num_hidden, block, functools.partial(through, block))
        return state, outputs.T.reshape(*x.shape[:-1], len(outputs))
