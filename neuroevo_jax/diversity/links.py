"""A population's links as sets."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.platform import Form, by_platform
from neuroevo_jax.core.sums import total
from neuroevo_jax.core.tiling import map_tiles
from neuroevo_jax.genomes.base import Genome, matmul
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.model import Model

T = TypeVar("T")


def as_population(population: Genome | Model) -> Genome:
    """The genomes of `population`, which must have a leading axis."""
    genome = population.genome if isinstance(population, Model) else population
    if not isinstance(genome, Genome) or not genome.is_population:
        raise ValueError(f"diversity needs a population of genomes, got {population!r}")
    return genome


def bit_sets(population: Genome) -> Array:
    """Each matrix genome's enabled links, packed 16 to a word: uint16 [P, words]."""

    def pack(tile: Genome) -> Array:
        bits = tile.enabled.reshape(len(tile), -1).astype(jnp.float32)
        bits = jnp.pad(bits, ((0, 0), (0, -bits.shape[1] % 16))).reshape(len(bits), -1, 16)
        # A product with the powers of two is exact, and XLA vectorises it, unlike shifts and a sum.
        return matmul(bits, np.exp2(np.arange(16, dtype=np.float32))).astype(jnp.uint16)

    return map_tiles(pack, population, _tile(population))


def count_bits(words: Array) -> Array:
    """The size of each bit set [..., words]."""
    return lax.population_count(words).sum(axis=-1, dtype=jnp.int32)


def locus_counts(population: Genome) -> Array:
    """For each cell of the flattened matrix, the genomes with that link: float32 [loci]."""
    sets, size = bit_sets(population), min(len(population), _tile(population))
    tiles = jnp.pad(sets, ((0, -len(sets) % size), (0, 0))).reshape(-1, size, sets.shape[1], 1)

    def count(words: Array) -> Array:
        bits = (words >> np.arange(16, dtype=np.uint16) & 1).reshape(size, -1)
        return matmul(jnp.ones(size, jnp.float32), bits.astype(jnp.float32))

    return total(lax.map(count, tiles).T)[: math.prod(population.weights.shape[1:])]


def _tile(population: Genome) -> int:
    """Two million bits: as floats they fit a CPU's cache, and they still fill a card."""
    return max(1, 2**21 // math.prod(population.weights.shape[1:]))


def on_sorted_markings(
    population: GraphGenome, members: Array, function: Callable[[Array], T]
) -> T:
    """`function` of the sorted markings of the enabled links of `members` [P], padded with 0."""
    markings = jnp.where(members[:, None] & population.enabled, population.markings, 0)

    def on_first(width: int) -> T:
        return function(jnp.sort(markings[:, :width].ravel(), stable=False))

    def in_form(form: Form) -> T:
        if form == "gpu":
            return on_first(population.max_links)
        # Sorting is slow on a CPU, and most slots are empty for most of a run.
        short = population.max_links // 5 + 1
        fits = population.num_genes.max() <= short
        return lax.cond(fits, lambda: on_first(short), lambda: on_first(population.max_links))

    return by_platform(in_form)


def starts_of_runs(markings: Array) -> Array:
    """A mask of the first of each distinct link in sorted markings."""
    return (markings != 0) & (markings != jnp.pad(markings[:-1], (1, 0)))
