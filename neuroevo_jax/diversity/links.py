"""A population's links as sets."""

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.genomes.base import Genome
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
