"""The other measures of Foo, Goh and Li's section II, all from how many genomes have each link.

A matrix genome's loci are the cells of its padded matrix. A graph genome's are the markings of
the links that are enabled somewhere in the population.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.platform import kernel
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.core.sums import mean, total
from neuroevo_jax.diversity.links import (
    as_population,
    bit_sets,
    count_bits,
    locus_counts,
    on_sorted_markings,
    starts_of_runs,
)
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.model import Model


def _over_loci(population: Genome, term: Callable[[Array], Array]) -> Array:
    """The sum over the loci of `term(count)`, which must be 0 for a count of 0."""
    if not isinstance(population, GraphGenome):
        return total(term(locus_counts(population)))

    def add_up(markings: Array) -> Array:
        place = jnp.arange(len(markings), dtype=jnp.int32)
        start = lax.cummax(jnp.where(starts_of_runs(markings), place, 0))
        is_last = starts_of_runs(markings[::-1])[::-1]
        return total(term(jnp.where(is_last, place - start + 1, 0).astype(jnp.float32)))

    return on_sorted_markings(population, jnp.ones(len(population), bool), add_up)


def _num_present(population: Genome) -> Array:
    return _over_loci(population, lambda count: count > 0)


@kernel
def hamming(population: Genome | Model) -> Array:
    """Eq. 1: the links that differ between two genomes, summed over all pairs. float32 []."""
    genomes = as_population(population)
    return _over_loci(genomes, lambda count: count * (len(genomes) - count))


@kernel
def entropy(population: Genome | Model) -> Array:
    """Eqs. 3-4: each locus' binary entropy in bits, averaged over the loci. float32 []."""
    genomes = as_population(population)

    def bits(count: Array) -> Array:
        shares = jnp.stack([count, len(genomes) - count]) / len(genomes)
        varies = (count > 0) & (count < len(genomes))
        return jnp.where(varies, jax.scipy.special.entr(shares).sum(axis=0) / np.log(2), 0)

    if isinstance(genomes, GraphGenome):
        return _over_loci(genomes, bits) / jnp.maximum(_num_present(genomes), 1)
    return mean(bits(locus_counts(genomes)))


@kernel
def _neighbourhood(genomes: Genome, pivot: Genome) -> Array:
    if not isinstance(genomes, GraphGenome):
        counts = locus_counts(genomes)
        return total(jnp.where(pivot.enabled.ravel(), len(genomes) - counts, counts)) / len(genomes)
    assert isinstance(pivot, GraphGenome)

    def differences(markings: Array) -> Array:
        first, end = (
            jnp.searchsorted(markings, pivot.markings, side) for side in ("left", "right")
        )
        counts = jnp.where(pivot.enabled, end - first, 0)
        lacking = total(jnp.where(pivot.enabled, len(genomes) - counts, 0))
        return lacking + (total(genomes.num_links) - total(counts))

    return on_sorted_markings(genomes, jnp.ones(len(genomes), bool), differences) / len(genomes)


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
    genomes = as_population(population)
    if isinstance(genomes, GraphGenome):
        raise ValueError("centre_of_mass needs matrix genomes: markings have no order")
    counts = locus_counts(genomes).reshape(genomes.weights.shape[1:]).T.ravel()
    masses = counts, count_bits(bit_sets(genomes)).astype(jnp.float32)
    return jnp.stack(
        [total(m * jnp.arange(1, len(m) + 1, dtype="float32")) / total(m) for m in masses]
    )


@kernel
def linguistic_complexity(population: Genome | Model) -> Array:
    """Eq. 12: the distinct links, over the most that genomes of these sizes could hold. float32 [].

    That most is the total number of links, or a matrix's number of cells if that is smaller.
    """
    genomes = as_population(population)
    most = _over_loci(genomes, lambda count: count)
    if not isinstance(genomes, GraphGenome):
        most = jnp.minimum(most, genomes.weights[0].size)
    return _num_present(genomes) / jnp.maximum(most, 1)
