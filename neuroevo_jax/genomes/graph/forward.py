"""The graph genome's forward pass: for one network, and in tiles for a population."""

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import sums
from neuroevo_jax.core.platform import Form
from neuroevo_jax.core.tiling import map_population, mean_row_loss, tile_rows, tile_size
from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.genomes.base import Loss, Network, check_inputs, matmul

if TYPE_CHECKING:
    from neuroevo_jax.genomes.graph.genome import GraphGenome

_LINKS_AT_ONCE = 4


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

        def compute(node: Array, values: Array) -> Array:
            value = ACTIVATIONS[genome.hidden_activation](matmul(self.matrix[node], values))
            return lax.dynamic_update_index_in_dim(values, value, genome.first_hidden + node, 0)

        depth = genome.max_hidden if self.depth is None else self.depth
        values = lax.fori_loop(0, depth, compute, values)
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


def prepare(genome: "GraphGenome", depth: Any = None) -> GraphNetwork:
    """One genome's dense matrix."""
    num_nodes = genome.first_output + genome.num_outputs
    size = (num_nodes - genome.first_hidden) * num_nodes
    places = (genome.targets - genome.first_hidden) * num_nodes + genome.sources
    places = jnp.where(genome.enabled, places, size + jnp.arange(genome.max_links))
    matrix = jnp.zeros(size, jnp.float32)
    matrix = matrix.at[places].set(genome.weights, mode="drop", unique_indices=True)
    return GraphNetwork(
        genome, matrix.reshape(-1, num_nodes), None if isinstance(depth, int) else depth
    )


def sequence_loss(network: Network, x: Array, y: Array, loss: Loss) -> Array:
    """One recurrent network's mean loss, with the rows of x [R, I] as its time steps."""

    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        state, outputs = network.step(state, row[0])
        return state, loss(outputs, row[1])

    return sums.mean(lax.scan(step, network.initial_state(), (x, y))[1])


def _dense(tile: "GraphGenome", x: Array) -> Array:
    """The GPU form: every slot of every genome, a node at a time. [I + 1, R] -> [O, T, R]."""
    values = jnp.pad(x, ((0, tile.max_hidden + tile.num_outputs), (0, 0)))

    def outputs(genome: "GraphGenome") -> Array:
        return prepare(genome).propagate(values)[tile.first_output :]

    return jax.vmap(outputs, out_axes=1)(tile)


def _sparse(tile: "GraphGenome", x: Array) -> Array:
    """The CPU form: walk each genome's genes in their order. [I + 1, R] -> [O, T, R]."""
    edges, bias = ((0, 0), (0, _LINKS_AT_ONCE)), tile.num_inputs
    targets = jnp.pad(jnp.where(tile.present, tile.targets, 0), edges)
    sources = jnp.pad(tile.sources, edges)
    weights = jnp.pad(jnp.where(tile.enabled, tile.weights, 0), edges)

    def at(array: Array, *index: Array | int) -> Array:
        return array.at[index].get(wrap_negative_indices=False)

    def add_links(member: Array, gene: Array, node: Array, total: Array, values: Array) -> Any:
        """Store the last step's total, then add up the next few links into one node."""
        # Stored a step late, because XLA will not fuse reads of `values` with a write to it.
        values = lax.dynamic_update_index_in_dim(values, total, node, 0)
        last, node = node, at(targets, member, gene)
        total, following = jnp.where(last == node, total, 0), gene
        for link in range(_LINKS_AT_ONCE):
            mine = at(targets, member, gene + link) == node
            weight = jnp.where(mine, at(weights, member, gene + link), 0)
            # A link that does not count reads the bias: another row may be stale and not finite.
            source = jnp.where(weight != 0, at(sources, member, gene + link), bias)
            total, following = total + weight * at(values, source), following + mine
        complete = (at(targets, member, gene + _LINKS_AT_ONCE) != node) & (node < tile.first_output)
        total = jnp.where(complete, ACTIVATIONS[tile.hidden_activation](total), total)
        return following, node, total, values

    def walk(values: Array, member: Array) -> tuple[Array, Array]:
        # Every node has a gene that leads into it, so no row keeps the last genome's values.
        _, node, total, values = lax.while_loop(
            lambda loop: at(targets, member, loop[0]) > 0,
            lambda loop: add_links(member, *loop),
            (jnp.int32(0), jnp.int32(bias), x[bias], values),
        )
        values = lax.dynamic_update_index_in_dim(values, total, node, 0)
        return values, values[tile.first_output :]

    values = jnp.pad(x, ((0, tile.max_hidden + tile.num_outputs), (0, 0)))
    totals = lax.scan(walk, values, jnp.arange(len(tile), dtype=jnp.int32))[1]
    return ACTIVATIONS[tile.output_activation](totals.transpose(1, 0, 2))


def mean_loss(form: Form, population: "GraphGenome", x: Array, y: Array, loss: Loss) -> Array:
    """Each feed-forward genome's mean loss [P] over x [R, I] and y [R, Y]."""
    rows = tile_rows(x, y)
    num_nodes = population.first_output + population.num_outputs
    if form == "cpu":
        forward, values = _sparse, rows[0].shape[-1] * population.num_outputs
    else:
        forward, values = _dense, num_nodes * max(rows[0].shape[-1], num_nodes)

    def on_tile(tile: "GraphGenome") -> Array:
        return mean_row_loss(form, functools.partial(forward, tile), loss, rows)

    return map_population(on_tile, population, tile_size(form, values))
