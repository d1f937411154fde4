"""The graph genome's plain forward pass, on a dense matrix of its nodes."""

import functools

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import live
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes.activations import Choice, function_of, is_bounded
from neuroevo_jax.genomes.graph.genes import Genes
from neuroevo_jax.genomes.network import Network, check_inputs
from neuroevo_jax.kernels.derivatives import with_derivatives_of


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


def choices_in(genome: Genes, block: slice) -> Array:
    """Each node's place among the activations, or -1 in an empty slot."""
    last, own = len(genome.choices) - 1, genome.activations
    is_live = jnp.arange(block.start, block.stop) < genome.num_hidden
    return jnp.where(is_live, 0 if own is None else own[block].clip(0, last), -1)


def activate(choices: tuple[Choice, ...], choice: Array, total: Array) -> Array:
    value = jnp.zeros_like(total)
    for number, function in enumerate(map(function_of, choices)):
        # Each gets a total of its own, so that another's NaN cannot reach the gradient.
        value = jnp.where(choice == number, function(jnp.where(choice == number, total, 0)), value)
    return value


def _in_order(choices: tuple[Choice, ...], own: Array, lateral: Array, totals: Array) -> Array:
    """A block's values [B, R], from its nodes' choices, links [B, B] and totals so far."""

    def compute(table: Array, node: tuple[Array, Array, Array]) -> tuple[Array, None]:
        number, choice, weights = node
        # Or XLA would work the value out again for each node that it feeds.
        sent = value = lax.optimization_barrier(activate(choices, choice, table[number]))
        if _may_overflow(choices):
            sent = jnp.where(jnp.isfinite(value) | (weights != 0), value, 0)
        return jnp.where(numbers[:, None] == number, value, table + weights * sent), None

    numbers = jnp.arange(len(own))
    return lax.scan(compute, totals, (numbers, own, lateral.T[:, :, None]))[0]


class GraphNetwork(Network):
    """Every live node in turn. It is the definition, and what gradients and float64 go through."""

    matrix: Array

    def _blocks(self) -> list[slice]:
        return list(live.blocks(self.genome.max_hidden))

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros((*batch_shape, self.genome.state_size), jnp.float32)

    def propagate(self, x: Array, state: Array) -> tuple[Array, Array]:
        """The hidden nodes [H, R] and outputs [O, R], for x [I + 1, R] and a state [H + O, R]."""
        genome, choices = self.genome, self.genome.choices
        capacity = len(self.matrix) - genome.num_outputs
        first, hidden = genome.first_hidden, list[Array]()

        def weights(targets: slice, sources: slice) -> Array:
            return self.matrix[targets, first + sources.start : first + sources.stop]

        def given(targets: slice) -> Array:
            """What comes from the inputs, and from the step before."""
            totals = matmul(self.matrix[targets, :first], x)
            if not genome.recurrent:
                return totals
            later = slice(targets.start, len(state))
            backwards = weights(targets, later)
            backwards = backwards if targets.start == capacity else jnp.triu(backwards)
            return totals + _totals(choices, backwards, state[later])

        def compute(block: slice) -> tuple[Array, Array]:
            """A block's values, and what it gives the outputs."""
            totals = given(block)
            if hidden:
                earlier = weights(block, slice(0, block.start))
                totals += _totals(choices, earlier, jnp.concatenate(hidden))
            lateral = jnp.tril(weights(block, block), -1)
            values = _in_order(choices, choices_in(genome, block), lateral, totals)
            return values, _totals(choices, weights(slice(capacity, None), block), values)

        totals = given(slice(capacity, None))
        for block in self._blocks():
            values, share = live.if_live(
                genome.num_hidden, block, functools.partial(compute, block)
            )
            hidden, totals = [*hidden, values], totals + share
        return jnp.concatenate([state[:0], *hidden]), function_of(genome.output_activation)(totals)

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

    def steps(self, state: Array, x: Array) -> tuple[Array, Array]:
        """A gradient would keep every slot at every step, so it drops the empty ones first.

        Values do not, because their rounding would then depend on the other genomes of a tile.
        """
        if not self.genome.recurrent or len(self._blocks()) < 2:
            return super().steps(state, x)
        return with_derivatives_of(_narrowed_steps, Network.steps)(self, state, x)


class _NarrowedNetwork(GraphNetwork):
    """With a matrix and a state of the first few hidden slots, which are one block."""

    def _blocks(self) -> list[slice]:
        return [slice(0, len(self.matrix) - self.genome.num_outputs)]


def _narrowed_steps(network: GraphNetwork, state: Array, x: Array) -> tuple[Array, Array]:
    genome = network.genome

    def on_slots(width: int) -> tuple[Array, Array]:
        def cut(values: Array, start: int = 0) -> Array:
            kept = values[..., : start + width], values[..., start + genome.max_hidden :]
            return jnp.concatenate(kept, axis=-1)

        narrowed = _NarrowedNetwork(genome, cut(cut(network.matrix, genome.first_hidden).T).T)
        last, outputs = narrowed.steps(cut(state), x)
        empty = jnp.zeros_like(state[..., width : genome.max_hidden])
        return jnp.concatenate([last[..., :width], empty, last[..., width:]], axis=-1), outputs

    return live.on_live_slots(genome.num_hidden, genome.max_hidden, on_slots)
