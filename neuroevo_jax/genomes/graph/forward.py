"""The graph genome's forward pass: for one network, and in tiles for a population."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import sums
from neuroevo_jax.core.platform import Form
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.core.tiling import map_population, mean_row_loss, tile_rows, tile_size
from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.genomes.base import Loss
from neuroevo_jax.genomes.graph.genes import Genes
from neuroevo_jax.genomes.network import Network, check_inputs

_LINKS_AT_ONCE = 4


def _compute_hidden(activation: str, first: int, matrix: Array, values: Array, depth: Any) -> Array:
    """`values` [N, R] with the rows from `first` on computed by the first `depth` of `matrix`."""

    def compute(node: Array, values: Array) -> Array:
        value = ACTIVATIONS[activation](matmul(matrix[node], values))
        return lax.dynamic_update_index_in_dim(values, value, first + node, 0)

    return lax.fori_loop(0, depth, compute, values) if len(matrix) else values


# A loop of traced length has no gradient, so derivatives go through every slot.
_compute_live = jax.custom_jvp(_compute_hidden, nondiff_argnums=(0, 1))


@_compute_live.defjvp
def _through_every_slot(activation: str, first: int, primals: Any, tangents: Any) -> Any:
    every_slot = functools.partial(_compute_hidden, activation, first, depth=len(primals[0]))
    return jax.jvp(every_slot, primals[:2], tangents[:2])


class GraphNetwork(Network):
    """A graph genome as a dense matrix. This form batches well and can be differentiated."""

    matrix: Array  # [H + O, N], target by source
    depth: Array | None  # the hidden slots to compute; None for all

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        size = len(self.matrix) if self.genome.recurrent else 0
        return jnp.zeros((*batch_shape, size), jnp.float32)

    def propagate(self, values: Array) -> Array:
        """Compute the hidden and output rows of values [N, R] in place."""
        genome = self.genome
        hidden = genome.hidden_activation, genome.first_hidden, self.matrix[: genome.max_hidden]
        if self.depth is None:
            values = _compute_hidden(*hidden, values, genome.max_hidden)
        else:
            values = _compute_live(*hidden, values, self.depth)
        totals = matmul(self.matrix[genome.max_hidden :], values)
        return values.at[genome.first_output :].set(ACTIVATIONS[genome.output_activation](totals))

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        genome, x = self.genome, jnp.asarray(x)
        check_inputs(x, genome.num_inputs)
        batch_shape = x.shape[:-1]
        memory = jnp.zeros((*batch_shape, len(self.matrix)), jnp.float32)
        memory = memory + state if genome.recurrent else memory
        values = jnp.concatenate([x, jnp.ones((*batch_shape, 1), jnp.float32), memory], axis=-1)
        values = self.propagate(values.reshape(-1, values.shape[-1]).T).T.reshape(values.shape)
        hidden, outputs = jnp.split(values, [genome.first_hidden, genome.first_output], axis=-1)[1:]
        if genome.recurrent:
            # A linear output that feeds itself would otherwise grow without bound.
            state = jnp.concatenate([hidden, jnp.clip(outputs, -1, 1)], axis=-1)
        return state, outputs


def prepare(genome: Genes, depth: Array | None = None) -> GraphNetwork:
    """One genome's dense matrix."""
    num_nodes = genome.first_output + genome.num_outputs
    size = (num_nodes - genome.first_hidden) * num_nodes
    places = (genome.targets - genome.first_hidden) * num_nodes + genome.sources
    places = jnp.where(genome.enabled, places, size + jnp.arange(genome.max_links))
    matrix = jnp.zeros(size, jnp.float32)
    matrix = matrix.at[places].add(genome.weights, mode="drop", unique_indices=True)
    return GraphNetwork(genome, matrix.reshape(-1, num_nodes), depth)


def sequence_loss(network: Network, x: Array, y: Array, loss: Loss) -> Array:
    """One recurrent network's mean loss, with the rows of x [R, I] as its time steps."""

    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        state, outputs = network.step(state, row[0])
        return state, loss(outputs, row[1])

    return sums.mean(lax.scan(step, network.initial_state(), (x, y))[1])


def _dense(tile: Genes, x: Array) -> Array:
    """The GPU form: every slot of every genome, a node at a time. [I + 1, R] -> [O, T, R]."""
    values = jnp.pad(x, ((0, tile.max_hidden + tile.num_outputs), (0, 0)))

    def outputs(genome: Genes) -> Array:
        return prepare(genome).propagate(values)[tile.first_output :]

    return jax.vmap(outputs, out_axes=1)(tile)


class _Walk(NamedTuple):
    """Where a walk along one genome's genes stands."""

    gene: Array  # the next to read
    node: Array  # the slot that the last links led into
    total: Array  # [R], that node's sum so far, or its value once the sum is complete
    values: Array  # [N, R]

    def stored(self) -> Array:
        return lax.dynamic_update_index_in_dim(self.values, self.total, self.node, 0)


def _at(array: Array, *index: Array | int) -> Array:
    return array.at[index].get(wrap_negative_indices=False)


def _along_genes(tile: Genes, x: Array) -> Array:
    """The CPU form: walk each genome's genes in their order. [I + 1, R] -> [O, T, R]."""
    edges, bias = ((0, 0), (0, _LINKS_AT_ONCE)), tile.num_inputs
    targets = jnp.pad(jnp.where(tile.present, tile.targets, 0), edges)
    sources = jnp.pad(tile.sources, edges)
    weights = jnp.pad(jnp.where(tile.enabled, tile.weights, 0), edges)

    def add_links(member: Array, walk: _Walk) -> _Walk:
        """Add up the next few links, as far as they lead into one node."""
        # Stored a step late, because XLA will not fuse reads of `values` with a write to it.
        values, node = walk.stored(), _at(targets, member, walk.gene)
        total, num_added = jnp.where(node == walk.node, walk.total, 0), jnp.int32(0)
        for ahead in range(_LINKS_AT_ONCE):
            gene = walk.gene + ahead
            same_node = _at(targets, member, gene) == node
            weight = jnp.where(same_node, _at(weights, member, gene), 0)
            # A link that does not count reads the bias: another row may be stale and not finite.
            source = jnp.where(weight != 0, _at(sources, member, gene), bias)
            total, num_added = total + weight * _at(values, source), num_added + same_node
        is_complete = _at(targets, member, walk.gene + _LINKS_AT_ONCE) != node
        is_hidden = node < tile.first_output
        activated = ACTIVATIONS[tile.hidden_activation](total)
        total = jnp.where(is_complete & is_hidden, activated, total)
        return _Walk(walk.gene + num_added, node, total, values)

    def walk_genome(values: Array, member: Array) -> tuple[Array, Array]:
        values = lax.while_loop(
            lambda walk: _at(targets, member, walk.gene) > 0,
            functools.partial(add_links, member),
            _Walk(jnp.int32(0), jnp.int32(bias), x[bias], values),
        ).stored()
        return values, values[tile.first_output :]

    values = jnp.pad(x, ((0, tile.max_hidden + tile.num_outputs), (0, 0)))
    totals = lax.scan(walk_genome, values, jnp.arange(len(tile), dtype=jnp.int32))[1]
    return ACTIVATIONS[tile.output_activation](totals.transpose(1, 0, 2))


def _can_be_walked(tile: Genes) -> Array:
    """Whether all genes are valid and sorted, and one leads into every node, as NEAT leaves them.

    Otherwise the walk would read rows that still hold the last genome's values.
    """
    step = tile.targets - jnp.pad(tile.targets[:, :-1], ((0, 0), (1, 0)))
    in_order = ~tile.present | ((step >= 0) & tile.may_link(tile.sources, tile.targets))
    num_reached = (tile.present & (step > 0)).sum(axis=1)
    return in_order.all() & (num_reached == tile.num_hidden + tile.num_outputs).all()


def _walk_or_dense(tile: Genes, x: Array) -> Array:
    def one_at_a_time(tile: Genes, x: Array) -> Array:
        return lax.map(lambda genome: _dense(genome[None], x)[:, 0], tile).transpose(1, 0, 2)

    return lax.cond(_can_be_walked(tile), _along_genes, one_at_a_time, tile, x)


def mean_loss(form: Form, population: Genes, x: Array, y: Array, loss: Loss) -> Array:
    """Each feed-forward genome's mean loss [P] over x [R, I] and y [R, Y]."""
    rows = tile_rows(x, y)
    num_nodes = population.first_output + population.num_outputs
    if form == "cpu":
        forward, values = _walk_or_dense, rows[0].shape[-1] * population.num_outputs
    else:
        forward, values = _dense, num_nodes * max(rows[0].shape[-1], num_nodes)

    def on_tile(tile: Genes) -> Array:
        return mean_row_loss(form, functools.partial(forward, tile), loss, rows)

    return map_population(on_tile, population, tile_size(form, values))
