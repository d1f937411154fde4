"""The graph genome's plain forward pass, on a dense matrix of its nodes."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.loops import fold_live
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes.activations import Choice, function_of, is_bounded
from neuroevo_jax.genomes.graph.genes import Genes
from neuroevo_jax.genomes.network import Network, check_inputs


def dense_matrix(genome: Genes) -> Array:
    """One genome's weights [H + O, N], target by source."""
    num_nodes = genome.first_output + genome.num_outputs
    size = (num_nodes - genome.first_hidden) * num_nodes
    places = (genome.targets - genome.first_hidden) * num_nodes + genome.sources
    counts = genome.enabled & genome.may_link(genome.sources, genome.targets)
    places = jnp.where(counts, places, size + jnp.arange(genome.max_links))
    matrix = jnp.zeros(size, jnp.float32)
    return (
        matrix.at[places]
        .add(genome.weights, mode="drop", unique_indices=True)
        .reshape(-1, num_nodes)
    )


def _may_overflow(choices: tuple[Choice, ...]) -> bool:
    """If so, a node that is not finite must not spoil, as zero times it, those that it skips."""
    return not all(map(is_bounded, choices))


def _totals(choices: tuple[Choice, ...], weights: Array, values: Array) -> Array:
    """The product of `weights` [..., N] and `values` [N, R], over the links that exist."""
    if not _may_overflow(choices):
        return matmul(weights, values)
    finite = jnp.isfinite(values)
    spoilt = matmul((weights != 0).astype(jnp.float32), (~finite).astype(jnp.float32)) > 0
    return jnp.where(spoilt, jnp.nan, matmul(weights, jnp.where(finite, values, 0)))


class _Node(NamedTuple):
    number: Array
    choice: Array  # its place among the activations, or -1 in an empty slot
    from_inputs: Array  # [I + 1]
    from_state: Any  # [H + O], or None
    to_later: Array  # [H + O]


def _activate(choices: tuple[Choice, ...], choice: Array, total: Array) -> Array:
    value = jnp.zeros_like(total)
    for number, function in enumerate(map(function_of, choices)):
        # Each gets a total of its own, so that another's NaN cannot reach the gradient.
        value = jnp.where(choice == number, function(jnp.where(choice == number, total, 0)), value)
    return value


def _given(choices: tuple[Choice, ...], from_inputs: Array, from_state: Any, sources: Any) -> Array:
    """The part of a total that comes from the inputs and from the step before."""
    x, state = sources
    total = matmul(from_inputs, x)
    return total if state is None else total + _totals(choices, from_state, state)


def _compute(choices: tuple[Choice, ...], table: Array, node: _Node, sources: Any) -> Array:
    """`table` [H + O, R] has the values of earlier nodes, and later ones' totals so far."""
    total = table[node.number] + _given(choices, node.from_inputs, node.from_state, sources)
    # Or XLA would work the value out again for each node that it feeds.
    value = lax.optimization_barrier(_activate(choices, node.choice, total))
    weights, sent = node.to_later[:, None], value
    if _may_overflow(choices):
        sent = jnp.where(jnp.isfinite(value) | (weights != 0), value, 0)
    return jnp.where(jnp.arange(len(table))[:, None] == node.number, value, table + weights * sent)


class GraphNetwork(Network):
    """Every live node in turn. It is the definition, and what gradients and float64 go through."""

    matrix: Array

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros((*batch_shape, self.genome.state_size), jnp.float32)

    def propagate(self, x: Array, state: Array) -> tuple[Array, Array]:
        """The hidden nodes [H, R] and outputs [O, R], for x [I + 1, R] and a state [H + O, R]."""
        genome, capacity, choices = self.genome, self.genome.max_hidden, self.genome.choices
        from_inputs, from_nodes = jnp.split(self.matrix, [genome.first_hidden], axis=1)
        slots = jnp.arange(len(from_nodes))
        is_forwards = (slots < slots[:, None]) & (slots < capacity)
        from_state = jnp.where(is_forwards, 0, from_nodes)
        own = 0 if genome.activations is None else genome.activations.clip(0, len(choices) - 1)
        nodes = _Node(
            number=slots[:capacity],
            choice=jnp.where(slots[:capacity] < genome.num_hidden, own, -1),
            from_inputs=from_inputs[:capacity],
            from_state=from_state[:capacity] if genome.recurrent else None,
            to_later=jnp.where(is_forwards, from_nodes, 0).T[:capacity],
        )
        sources = x, state if genome.recurrent else None
        start = jnp.zeros(state.shape, jnp.result_type(x, state))
        compute = functools.partial(_compute, choices)
        table = fold_live(compute, start, nodes, sources, genome.num_hidden)
        given = _given(choices, from_inputs[capacity:], from_state[capacity:], sources)
        return table[:capacity], function_of(genome.output_activation)(table[capacity:] + given)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        genome, x = self.genome, jnp.asarray(x)
        check_inputs(x, genome.num_inputs)
        batch_shape = x.shape[:-1]
        memory = jnp.zeros((*batch_shape, len(self.matrix)), jnp.float32)
        memory = memory + state if genome.recurrent else memory
        x = jnp.concatenate([x, jnp.ones((*batch_shape, 1), jnp.float32)], axis=-1)
        parts = self.propagate(*(part.reshape(-1, part.shape[-1]).T for part in (x, memory)))
        hidden, outputs = (part.T.reshape(*batch_shape, len(part)) for part in parts)
        if genome.recurrent:
            # A linear output that feeds itself would otherwise grow without bound.
            state = jnp.concatenate([hidden, jnp.clip(outputs, -1, 1)], axis=-1)
        return state, outputs
