"""Historical markings without a global table, and genomes compared by them.

A link's marking is a hash of its nodes' ids, and a new node's id is a hash of the marking of the
link that it splits. So one innovation has one marking in every genome, generation and device.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.live import highest
from neuroevo_jax.core.random import mix, redraw
from neuroevo_jax.genomes.graph.genes import Genes

_GENES_AT_ONCE = 32
# Up to here, comparing all pairs of genes in vector registers beats searching.
_MAX_COMPARED_GENES = 512


def _hash_pair(first: Array, second: Array) -> Array:
    bits = mix(redraw(first.astype(jnp.uint32)) ^ second.astype(jnp.uint32))
    return lax.bitcast_convert_type(bits, jnp.int32)


def link_marking(source_id: Array, target_id: Array) -> Array:
    """The marking of a link. It is never 0, which is padding."""
    marking = _hash_pair(source_id, target_id)
    return jnp.where(marking == 0, 1, marking)


def split_id(marking: Array, salt: Array) -> Array:
    """The id of a node that splits a link: negative, unlike those of the inputs and outputs."""
    return _hash_pair(marking, ~salt) | jnp.int32(-(2**31))


def node_ids(genome: Genes) -> Array:
    """The id [N] in each node slot of one genome."""
    fixed = jnp.arange(genome.first_hidden + genome.num_outputs, dtype=jnp.int32)
    cut = genome.first_hidden
    return jnp.concatenate([fixed[:cut], genome.hidden_ids, fixed[cut:]])


def look_up(markings: Array, other: Genes, values: Array, missing: Any) -> Array:
    """For each of `markings` [P, L], the entry of `values` at that gene of `other`, or `missing`.

    `other` and `values` have a leading axis of P or of 1. Padding gets a value that means nothing.
    """
    known = jnp.where(other.present, other.markings, 0)
    if other.max_links > _MAX_COMPARED_GENES:
        known, values = lax.sort((known, values), num_keys=1)
        search = jnp.vectorize(jnp.searchsorted, signature="(n),(m)->(m)")
        place = jnp.minimum(search(known, markings), other.max_links - 1)
        found = jnp.take_along_axis(known, place, axis=1) == markings
        return jnp.where(found, jnp.take_along_axis(values, place, axis=1), missing)

    size = min(_GENES_AT_ONCE, other.max_links)

    def compare(block: Array, result: Array) -> Array:
        # The last block overlaps the one before, which finds the same entries again.
        keys, entries = (
            lax.dynamic_slice_in_dim(a, block * size, size, 1) for a in (known, values)
        )
        for gene in range(size):
            result = jnp.where(markings == keys[:, gene, None], entries[:, gene, None], result)
        return result

    num_blocks = -(-highest(other.num_genes) // size)
    return lax.fori_loop(0, num_blocks, compare, jnp.full(markings.shape, missing, values.dtype))


def _shared(population: Genes, other: Genes) -> tuple[Array, Array]:
    """For each genome, the number of genes that `other` has too, and the sum of their gaps."""
    width = population.max_links
    block = width if other.max_links > _MAX_COMPARED_GENES else min(width, 2 * _GENES_AT_ONCE)

    def add_block(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        start = jnp.minimum(index * block, width - block)
        markings, weights = (
            lax.dynamic_slice_in_dim(genes, start, block, axis=1)
            for genes in (population.markings, population.weights)
        )
        slot = start + jnp.arange(block)
        theirs = look_up(markings, other, other.weights, jnp.inf)
        shared = (
            (theirs < jnp.inf) & (slot >= index * block) & (slot < population.num_genes[:, None])
        )
        return sums[0] + shared, sums[1] + jnp.where(shared, jnp.abs(weights - theirs), 0)

    num_blocks = -(-highest(population.num_genes) // block)
    zeros = jnp.zeros((len(population), block), jnp.float32)
    num_shared, gaps = lax.fori_loop(0, num_blocks, add_block, (zeros, zeros))
    return num_shared.sum(axis=1), gaps.sum(axis=1)


def distance(population: Genes, other: Genes, weight_coefficient: Array | float) -> Array:
    """The compatibility distance [P] of each genome from `other`, with a leading axis of P or 1.

    It is the number of genes that only one of the two has, plus `weight_coefficient` times the
    mean difference in weight of those that both have.
    """
    num_shared, difference = _shared(population, other)
    unmatched = population.num_genes + other.num_genes - 2 * num_shared
    return unmatched + weight_coefficient * difference / jnp.maximum(num_shared, 1)
