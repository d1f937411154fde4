"""A population's links as sets."""

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.model import Model


def as_population(population: Genome | Model) -> Genome:
    """The genomes of `population`, which must have a leading axis."""
    genome = population.genome if isinstance(population, Model) else population
    if not isinstance(genome, Genome) or not genome.is_population:
        raise ValueError(f"diversity needs a population of genomes, got {population!r}")
    return genome


def bit_sets(population: Genome) -> Array:
    """Each matrix genome's enabled links, packed 32 to a word: uint32 [P, words]."""
    bits = population.enabled.reshape(len(population), -1)
    bits = jnp.pad(bits, ((0, 0), (0, -bits.shape[1] % 32))).reshape(len(population), -1, 32)
    return (bits.astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32)).sum(-1, dtype=jnp.uint32)


def sorted_markings(population: GraphGenome, members: Array) -> Array:
    """The markings [P * L] of the enabled links of `members` [P], sorted, with 0 for the rest."""
    markings = jnp.where(members[:, None] & population.enabled, population.markings, 0)
    return jnp.sort(markings.ravel(), stable=False)


def starts_of_runs(markings: Array) -> Array:
    """A mask of the first of each distinct link in `sorted_markings`."""
    return (markings != 0) & (markings != jnp.pad(markings[:-1], (1, 0)))
