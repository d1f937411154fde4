"""Diversity as the size of the union of link sets (Foo, Goh and Li, Eq. 17)."""

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.selection import membership
from neuroevo_jax.core.settings import check_number
from neuroevo_jax.core.sums import total
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.links import ABSENT
from neuroevo_jax.models.model import Model
from neuroevo_jax.runtime.compiling import kernel


def as_population(population: Genome | Model) -> Genome:
    """The genomes of `population`, which must have a leading axis."""
    genome = population.genome if isinstance(population, Model) else population
    if not isinstance(genome, Genome) or not genome.is_population:
        raise ValueError(f"diversity needs a population of genomes, got {population!r}")
    return genome


def from_counts(union: Array, links: Array, size: Array | int) -> Array:
    """D of `size` genomes, from their distinct links and all of them. With none they are clones."""
    return jnp.where(links == 0, 1, union * (size / links))


def diversity_and_links(population: Genome, members: Array) -> tuple[Array, Array]:
    """D of the genomes in the mask `members` [P], and their mean number of links."""
    union, links = population.links().count(members)
    size = members.sum(dtype=jnp.int32)
    return jnp.where(size == 0, jnp.nan, from_counts(union, links, size)), links / size


@kernel
def set_union(population: Genome | Model) -> Array:
    """D(P): the number of distinct links in the population over the mean number in a genome.

    A float32 scalar from 1, for clones, to P, for genomes that share no link.
    """
    genomes = as_population(population)
    return diversity_and_links(genomes, jnp.ones(len(genomes), bool))[0]


def set_union_by_species(
    population: Genome | Model, species: Array | None = None, num_species: int | None = None
) -> Array:
    """`set_union` inside each species: float32 [num_species], NaN where one has no member.

    Args:
        population: P genomes.
        species: Each genome's species [P], from 0. By default its number of hidden nodes, so that
            entry h is for GASP's species with h nodes.
        num_species: The length of the result; needed with `species`.
    """
    genomes = as_population(population)
    if species is None:
        species, num_species = genomes.num_hidden, genomes.max_hidden + 1
    if num_species is None or jnp.shape(species) != (len(genomes),):
        raise ValueError(f"species must have shape ({len(genomes)},), and comes with num_species")
    members = membership(jnp.asarray(species), num_species)
    return lax.map(lambda mask: diversity_and_links(genomes, mask)[0], members)


@kernel
def _weighted_set_union(genomes: Genome, resolution: Array) -> Array:
    levels = jnp.clip(jnp.floor(genomes.weights / resolution), -(2.0**30), 2.0**30)
    levels = jnp.where(genomes.linked, levels.astype(jnp.int32), ABSENT)
    union = genomes.links().count_distinct(levels.reshape(len(genomes), -1))
    return from_counts(union, total(genomes.num_links), len(genomes))


def weighted_set_union(population: Genome | Model, resolution: float = 0.25) -> Array:
    """`set_union` that also sees weights, as the paper proposes. float32 [].

    Two genomes share a link only if `floor(weight / resolution)` is the same too. This sorts all
    the weights, and so costs more than a generation.
    """
    resolution = check_number("resolution", resolution, 1e-30)
    return _weighted_set_union(as_population(population), resolution)
