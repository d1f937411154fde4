"""The other measures of Foo, Goh and Li's section II, all from how many genomes have each link.

A matrix genome's loci are the cells of its padded matrix. A graph genome's are the markings of
the links that are enabled somewhere in the population.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.core.sums import total
from neuroevo_jax.diversity.union import as_population
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.runtime.compiling import kernel


@kernel
def hamming(population: Genome | Model) -> Array:
    """Eq. 1: the links that differ between two genomes, summed over all pairs. float32 []."""
    genomes = as_population(population)
    return genomes.links().sum_over_loci(lambda count: count * (len(genomes) - count))


@kernel
def entropy(population: Genome | Model) -> Array:
    """Eqs. 3-4: each locus' binary entropy in bits, averaged over the loci. float32 []."""
    genomes = as_population(population)

    def bits(count: Array) -> Array:
        shares = jnp.stack([count, len(genomes) - count]) / len(genomes)
        varies = (count > 0) & (count < len(genomes))
        return jnp.where(varies, jax.scipy.special.entr(shares).sum(axis=0) / np.log(2), 0)

    links = genomes.links()
    return links.sum_over_loci(bits) / jnp.maximum(links.num_loci(), 1)


@kernel
def _neighbourhood(genomes: Genome, pivot: Genome) -> Array:
    return genomes.links().differences_from(pivot.links().population) / len(genomes)


def neighbourhood(population: Genome | Model, pivot: int | Array | Genome | Model = 0) -> Array:
    """Eqs. 5-6: the mean Hamming distance of the genomes from a pivot. float32 [].

    `pivot` is a genome or the index of one. A pivot in the population counts itself too.
    """
    genomes = as_population(population)
    if isinstance(pivot, Genome | Model):
        own = (pivot if isinstance(pivot, Model) else Model(pivot)).single("the pivot")
        if type(own) is not type(genomes) or own.weights.shape != genomes.weights.shape[1:]:
            raise ValueError(f"the pivot must be shaped like the population's genomes, got {own!r}")
        return _neighbourhood(genomes, own)
    if not is_traced(pivot):
        pivot = check_count("pivot", pivot, -len(genomes), len(genomes) - 1)
    return _neighbourhood(genomes, genomes[pivot])


@kernel
def centre_of_mass(population: Genome | Model) -> Array:
    """Eqs. 7-8: the mean locus number and the mean genome number of all links. float32 [2].

    Both count from 1, and loci run down one column after another. The second depends on the
    population's order. Graph genomes have none, since markings have no order.
    """
    masses = as_population(population).links().masses()
    return jnp.stack(
        [total(m * jnp.arange(1, len(m) + 1, dtype="float32")) / total(m) for m in masses]
    )


@kernel
def linguistic_complexity(population: Genome | Model) -> Array:
    """Eq. 12: the distinct links, over the most that genomes of these sizes could hold. float32 [].

    That most is the total number of links, or a matrix's number of cells if that is smaller.
    """
    links = as_population(population).links()
    return links.sum_over_loci(lambda count: count > 0) / jnp.maximum(links.most_distinct(), 1)
