"""Crossing and mutating the genes of a population of graph genomes.

Each function takes a seed [P, 2] for each genome, so that tiles change nothing.
"""

import chex
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.random import gene_bits, normal, redraw, unit
from neuroevo_jax.core.tiling import in_tiles
from neuroevo_jax.genomes.graph.genes import Genes
from neuroevo_jax.genomes.graph.markings import look_up

Rate = Array | float


def _limited(old: Array, changed: Array, limit: Rate) -> Array:
    """A weight that gradient descent took past the limit is not pulled back to it."""
    bound = jnp.maximum(jnp.float32(limit), jnp.abs(old))
    return jnp.clip(changed, -bound, bound)


def cross(seeds: Array, fitter: Genes, other: Genes, disabled_rate: Rate) -> Genes:
    """Children with the structure of `fitter`, and each shared gene's weight from either parent.

    A shared gene that just one parent has disabled is disabled with probability `disabled_rate`.
    """
    chex.assert_trees_all_equal_shapes(fitter, other)
    chex.assert_shape(seeds, (len(fitter), 2))
    slots = jnp.broadcast_to(jnp.arange(other.max_links, dtype=jnp.int32), other.weights.shape)
    match = look_up(fitter.markings, other, slots, -1)
    shared = fitter.present & (match >= 0)
    weights = jnp.take_along_axis(other.weights, match, axis=1, mode="clip")
    active = jnp.take_along_axis(other.active, match, axis=1, mode="clip")
    bits = gene_bits(seeds, fitter.max_links)
    disputed = shared & (active != fitter.active)
    return fitter.replace(
        weights=jnp.where(shared & (bits & 1 == 1), weights, fitter.weights),
        active=jnp.where(disputed, unit(bits) >= disabled_rate, fitter.active),
    )


def add_difference(
    children: Genes, population: Genes, plus: Array, minus: Array, scale: Array, limit: Rate
) -> Array:
    """The children's weights after `Operators.add_difference`, with genes matched by marking."""

    def on_tile(tile: tuple[Genes, Array, Array, Array]) -> Array:
        own, *donors, scale = tile
        added, taken = (
            look_up(own.markings, donor, donor.weights, jnp.inf)
            for donor in (population[index] for index in donors)
        )
        moves = own.present & (added < jnp.inf) & (taken < jnp.inf) & (scale[:, None] != 0)
        steps = scale[:, None] * jnp.where(moves, added - taken, 0)
        return _limited(own.weights, own.weights + steps, limit)

    items = children, plus, minus, scale.astype(jnp.float32)
    return in_tiles(on_tile, items, 4 * children.max_links)


def mutate_weights(
    seeds: Array,
    population: Genes,
    gene_rate: Array,
    step: Array,
    redraw_rate: Rate,
    deviation: Rate,
    limit: Rate,
) -> Genes:
    """Change each weight with probability `gene_rate` [P].

    A weight that changes gets N(0, step²) added, with step [P], or with probability `redraw_rate`
    is drawn anew from N(0, deviation²).
    """
    weights = population.weights
    bits = gene_bits(seeds, population.max_links)
    chance, noise, gene_rate = unit(bits), normal(unit(redraw(bits))), gene_rate[:, None]
    moved = weights + step[:, None] * noise
    changed = jnp.where(chance < gene_rate * redraw_rate, deviation * noise, moved)
    chosen = population.present & (chance < gene_rate)
    return population.replace(weights=jnp.where(chosen, _limited(weights, changed, limit), weights))


def toggle_links(seeds: Array, population: Genes, enable_rate: Array, disable_rate: Array) -> Genes:
    """Enable and disable each gene at the genome's rates, [P] each."""
    rate = jnp.where(population.active, disable_rate[:, None], enable_rate[:, None])
    toggled = population.present & (unit(gene_bits(seeds, population.max_links)) < rate)
    return population.replace(active=population.active ^ toggled)
