"""The plain forward pass of graph genomes whose nodes have aggregations or time constants."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import live
from neuroevo_jax.genomes.activations import function_of
from neuroevo_jax.genomes.graph.forward import GraphNetwork, activate, choices_in
from neuroevo_jax.genomes.network import Network


def aggregate(kind: str, weights: Array, values: Array) -> Array:
    """Of `weights` [N] times `values` [N, R]. With no link it is 0, or 1 for a product."""
    is_link = (weights != 0)[:, None]
    terms = weights[:, None] * jnp.where(is_link, values, 0)
    if kind == "product":
        return jnp.where(is_link, terms, 1).prod(axis=0)
    if kind in ("max", "min"):
        sign = 1 if kind == "max" else -1
        highest = jnp.where(is_link, sign * terms, -jnp.inf).max(axis=0)
        return jnp.where(is_link.any(), sign * highest, 0)
    return terms.sum(axis=0) / (is_link.sum().clip(1).astype(terms.dtype) if kind == "mean" else 1)


class VariedNetwork(GraphNetwork):
    """Each node in turn overwrites its row in one table of all values."""

    def _total(self, kind: str, node: Array | int, values: Array) -> Array:
        weights, bias = self.matrix[node], self.genome.num_inputs
        return weights[bias] + aggregate(kind, weights.at[bias].set(0), values)

    def _through(self, block: slice, values: Array) -> Array:
        """The new values of a block of hidden nodes."""
        genome, first = self.genome, self.genome.first_hidden

        def compute(table: Array, node: tuple[Array, Array]) -> tuple[Array, Array]:
            (number, choice), total = node, jnp.zeros_like(table[0])
            own = 0 if genome.aggregations is None else genome.aggregations[number]
            for place, kind in enumerate(genome.kinds):
                is_own = jnp.clip(own, 0, len(genome.kinds) - 1) == place
                # Each gets values of its own, so that another's overflow cannot reach the gradient.
                found = self._total(kind, number, jnp.where(is_own, table, 0))
                total = jnp.where(is_own, found, total)
            value = activate(genome.choices, choice, total)
            if genome.time_constants is not None:
                time = genome.time_constants[number]
                rate = 1 / jnp.where((time > 1) & (choice >= 0), time, 1).astype(value.dtype)
                value = rate * value + jnp.where(rate < 1, (1 - rate) * table[first + number], 0)
            return table.at[first + number].set(value), value

        nodes = jnp.arange(block.start, block.stop), choices_in(genome, block)
        return lax.scan(compute, values, nodes)[1]

    def propagate(self, x: Array, state: Array) -> tuple[Array, Array]:
        genome, values = self.genome, jnp.concatenate([x, state])
        for block in self._blocks():
            new = live.if_live(
                genome.num_hidden, block, functools.partial(self._through, block, values)
            )
            values = lax.dynamic_update_slice_in_dim(
                values, new, genome.first_hidden + block.start, 0
            )
        outputs = jnp.arange(genome.max_hidden, len(self.matrix))
        totals = lax.map(lambda node: self._total("sum", node, values), outputs)
        hidden = values[genome.first_hidden : genome.first_output]
        return hidden, function_of(genome.output_activation)(totals)

    def steps(self, state: Array, x: Array) -> tuple[Array, Array]:
        return Network.steps(self, state, x)
