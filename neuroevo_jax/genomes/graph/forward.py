"""The graph genome's forward pass in XLA, on a dense matrix of its nodes."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import sums
from neuroevo_jax.core.platform import Form, highest, is_native
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.core.tiling import (
    map_population,
    map_tiles,
    mean_row_loss,
    on_narrowest,
    tile_rows,
    tile_size,
)
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.activations import function_of, is_bounded
from neuroevo_jax.genomes.graph.genes import Genes
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.network import Network, check_inputs

# A tile is computed on the fewest of these hidden slots that hold its largest genome.
_WIDTHS = (2, 8, 12, 16, 64)
# XLA fuses a chain of so many nodes into one kernel, and gives up on longer ones.
_BLOCK = 8
_MAX_UNROLLED = 16
_MAX_UNROLLED_INPUTS = 32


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


def _may_overflow(genome: Genes) -> bool:
    """If so, a node that is not finite must not spoil, as zero times it, those that it skips."""
    return not all(map(is_bounded, genome.choices))


def _totals(genome: Genes, weights: Array, values: Array) -> Array:
    """The product of `weights` [..., N] and `values` [N, R], over the links that exist."""
    if not _may_overflow(genome):
        return matmul(weights, values)
    finite = jnp.isfinite(values)
    spoilt = matmul((weights != 0).astype(jnp.float32), (~finite).astype(jnp.float32)) > 0
    return jnp.where(spoilt, jnp.nan, matmul(weights, jnp.where(finite, values, 0)))


class GraphNetwork(Network):
    """Every slot in turn. It is the definition, and what gradients and float64 go through."""

    matrix: Array

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros((*batch_shape, self.genome.state_size), jnp.float32)

    def propagate(self, x: Array, state: Array) -> tuple[Array, Array]:
        """The hidden nodes [H, R] and outputs [O, R], for x [I + 1, R] and a state [H + O, R]."""
        genome = self.genome

        def compute(node: Array, values: Array) -> Array:
            value = genome.activate(node, _totals(genome, self.matrix[node], values))
            return lax.dynamic_update_index_in_dim(values, value, genome.first_hidden + node, 0)

        values = lax.fori_loop(0, genome.max_hidden, compute, jnp.concatenate([x, state]))
        totals = _totals(genome, self.matrix[genome.max_hidden :], values)
        hidden = values[genome.first_hidden : genome.first_output]
        return hidden, function_of(genome.output_activation)(totals)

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
            hidden = jnp.where(jnp.arange(genome.max_hidden) < genome.num_hidden, hidden, 0)
            # A linear output that feeds itself would otherwise grow without bound.
            state = jnp.concatenate([hidden, jnp.clip(outputs, -1, 1)], axis=-1)
        return state, outputs


def _add_products(genome: Genes, total: Array, weights: Array, values: list[Array]) -> Array:
    """`total` plus `weights[..., k]` times each `values[k]`, as multiply-adds that XLA can fuse."""
    for weight, value in zip(jnp.unstack(weights, axis=-1), values, strict=False):
        weight = weight[..., None]
        if _may_overflow(genome):
            value = jnp.where(jnp.isfinite(value) | (weight != 0), value, 0)
        total = total + weight * value
    return total


def _in_order(genome: Genes, first: Any, totals: Array, lateral: Array) -> list[Array]:
    """A few nodes from `first` on, from their `totals` [W, R] so far and their links [W, W]."""
    values: list[Array] = []
    for total, weights in zip(jnp.unstack(totals), jnp.unstack(lateral), strict=True):
        if len(values) == _BLOCK:
            values = lax.optimization_barrier(values)
        total = _add_products(genome, total, weights[: len(values)], values)
        values.append(genome.activate(first + len(values), total))
    return values


def _in_blocks(genome: Genes, totals: Array, lateral: Array, depth: Array) -> tuple[Array, Array]:
    """The values [W, R] of the first `depth` nodes, and the outputs' totals, a block at a time."""
    width = lateral.shape[1]
    spare = max(0, -width % _BLOCK - (len(totals) - width))  # rows for the last block to reach into
    lateral = jnp.pad(lateral, ((0, spare), (0, -width % _BLOCK)))

    def compute(block: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        first, (hidden, totals) = block * _BLOCK, carry
        columns = lax.dynamic_slice_in_dim(lateral, first, _BLOCK, axis=1)
        own = (lax.dynamic_slice_in_dim(part, first, _BLOCK) for part in (totals, columns))
        values = lax.optimization_barrier(jnp.stack(_in_order(genome, first, *own)))
        hidden = lax.dynamic_update_slice_in_dim(hidden, values, first, 0)
        return hidden, _add_products(genome, totals, columns, list(jnp.unstack(values)))

    hidden = jnp.zeros((lateral.shape[1], totals.shape[1]), totals.dtype)
    start = hidden, jnp.pad(totals, ((0, spare), (0, 0)))
    hidden, padded = lax.fori_loop(0, -(-depth // _BLOCK), compute, start)
    return hidden[:width], padded[width : len(totals)]


def _widths(capacity: int) -> tuple[int, ...]:
    return *(width for width in _WIDTHS if width < capacity), capacity


def _fuses_inputs(form: Form, genome: Genes, width: int) -> bool:
    """Whether multiply-adds, which need no scratch memory, take the place of a matrix product."""
    is_small = width + genome.num_outputs <= 2 * _BLOCK
    return form == "gpu" and is_small and genome.first_hidden <= _MAX_UNROLLED_INPUTS


class LiveNetwork(GraphNetwork):
    """Only as many slots as `depth` needs, which is a bound on `num_hidden` for a whole tile."""

    depth: Array
    form: Form = static()

    def on_slots(self, width: int, x: Array, state: Array | None) -> tuple[Any, Array]:
        """Like `propagate`, on the first `width` hidden slots. They are kept only with a state."""
        genome = self.genome
        rows = jnp.concatenate([self.matrix[:width], self.matrix[genome.max_hidden :]])
        lateral = rows[:, genome.first_hidden : genome.first_hidden + width]
        incoming = rows[:, : genome.first_hidden]
        if _fuses_inputs(self.form, genome, width):
            totals = _add_products(genome, jnp.zeros((), x.dtype), incoming, list(jnp.unstack(x)))
        else:
            totals = matmul(incoming, x)
        if state is not None:
            backwards = jnp.concatenate([jnp.triu(lateral), rows[:, genome.first_output :]], axis=1)
            remembered = jnp.concatenate([state[:width], state[genome.max_hidden :]])
            totals = totals + _totals(genome, backwards, remembered)
        if width <= _MAX_UNROLLED:
            values = _in_order(genome, 0, totals[:width], lateral[:width])
            hidden, totals = (
                jnp.stack(values) if values else totals[:0],
                _add_products(genome, totals[width:], lateral[width:], values),
            )
        else:
            hidden, totals = _in_blocks(genome, totals, lateral, self.depth)
        kept = None if state is None else jnp.pad(hidden, ((0, genome.max_hidden - width), (0, 0)))
        return kept, function_of(genome.output_activation)(totals)

    def propagate(self, x: Array, state: Array) -> tuple[Array, Array]:
        capacity, memory = self.genome.max_hidden, state if self.genome.recurrent else None
        hidden, outputs = on_narrowest(self.on_slots, _widths(capacity), self.depth, x, memory)
        return state[:capacity] if hidden is None else hidden, outputs


def sequence_loss(network: Network, x: Array, y: Array, loss: Loss) -> Array:
    """One recurrent network's mean loss, with the rows of x [R, I] as its time steps."""

    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        state, outputs = network.step(state, row[0])
        return state, loss(outputs, row[1])

    return sums.mean(lax.scan(step, network.initial_state(), (x, y))[1])


def mean_loss(form: Form, population: Genes, x: Array, y: Array, loss: Loss) -> Array:
    """Each feed-forward genome's mean loss [P] over x [R, I] and y [R, Y]."""
    if is_native(form) and population.is_built_in:
        return native.mean_loss(population, x, y, loss)
    rows = tile_rows(x, y)

    def on_slots(tile: Genes) -> Array:
        matrices, depth = jax.vmap(dense_matrix)(tile), highest(tile.num_hidden)

        def forward(x: Array) -> Array:
            def outputs(genome: Genes, matrix: Array) -> Array:
                network = LiveNetwork(genome, matrix, depth, form)
                return network.on_slots(tile.max_hidden, x, None)[1]

            return jax.vmap(outputs, out_axes=1)(tile, matrices)

        return mean_row_loss(form, forward, loss, rows)

    def on_width(width: int, group: Genes) -> Array:
        num_computed = width + group.num_outputs
        values = num_computed * max(rows[0].shape[-1], group.first_hidden + num_computed)
        return map_tiles(on_slots, group.narrowed(width), tile_size(form, values))

    def on_group(group: Genes) -> Array:
        return on_narrowest(on_width, _widths(group.max_hidden), highest(group.num_hidden), group)

    # Groups of like width, each of which is cut into the tiles that its width allows.
    size = min(tile_size(form, 4 * population.max_links), max(1024, len(population) // 16))
    return map_population(on_group, population, size, population.narrow_first())
