"""The matrix genome's plain forward pass."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.loops import fold_live
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes.activations import Choice, function_of
from neuroevo_jax.genomes.network import Network, check_inputs

# The live columns are computed in blocks: of so many, or of more where there would be many blocks.
_MIN_BLOCK, _MAX_BLOCKS = 4, 16


def activated(activation: Choice, sums: Array, is_live: Array) -> Array:
    """Nodes' values [..., H, R]. A user's function may not be finite in the padding."""
    return jnp.where(is_live[..., None], function_of(activation)(sums), 0)


def _add_block(activation: Choice, outputs: Array, block: Any, x: Array) -> Array:
    incoming, outgoing, is_live = block
    sums = matmul(incoming[:, :-1], x) + incoming[:, -1:]
    return outputs + matmul(outgoing.T, activated(activation, sums, is_live))


class MatrixNetwork(Network):
    """A matrix genome with its padding cleared."""

    incoming: Array  # [I + 1, H]
    outgoing: Array  # [O, H]

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        x, genome, (num_outputs, capacity) = jnp.asarray(x), self.genome, self.outgoing.shape
        check_inputs(x, len(self.incoming) - 1)
        size = max(min(_MIN_BLOCK, capacity), -(-capacity // _MAX_BLOCKS))

        def in_blocks(rows: Array) -> Array:
            return jnp.pad(rows, ((0, 0), (0, -capacity % size))).T.reshape(-1, size, len(rows))

        blocks = in_blocks(self.incoming), in_blocks(self.outgoing), in_blocks(genome.live)[..., 0]
        columns = x.reshape(-1, x.shape[-1]).T
        start = jnp.zeros((num_outputs, columns.shape[1]), jnp.result_type(x, self.outgoing))
        add = functools.partial(_add_block, genome.activation)
        outputs = fold_live(add, start, blocks, columns, -(-genome.num_hidden // size))
        return state, outputs.T.reshape(*x.shape[:-1], num_outputs)
