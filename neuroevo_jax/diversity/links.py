"""A population's links as sets."""

from collections.abc import Callable
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.platform import Form, by_platform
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
    bits = population.enabled.reshape(len(population), -1).astype(jnp.float32)
    bits = jnp.pad(bits, ((0, 0), (0, -bits.shape[1] % 16))).reshape(len(bits), -1, 16)
    # A product with the powers of two is exact, and XLA vectorises it, unlike shifts and a sum.
    words = matmul(bits, np.exp2(np.arange(16, dtype=np.float32)))
    return words.astype(jnp.uint16)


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
