"""Species around seeds: the fittest genomes that have no fitter seed within a radius."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import GeneticAlgorithm
from neuroevo_jax.core import selection
from neuroevo_jax.core.pytree import zeros_like_rows
from neuroevo_jax.core.settings import count, number

# Each species costs a pass over the population.
MAX_SPECIES = 256


class Niches(NamedTuple):
    """A population in up to S species, which lie in the first slots, the fittest first."""

    ranked: Array  # [P], the indices from the best down
    slots: Array  # [P], each genome's; -1 if it is near none of the S seeds
    seeds: Array  # [S], indices; the best genome's in an empty slot
    sizes: Array  # [S]

    def counted(self, info: Info) -> Info:
        """`info` with the number of species. They have no lasting ids."""
        return info.replace(metrics=info.metrics | {"num_niches": (self.sizes > 0).sum()})


class SeededAlgorithm(GeneticAlgorithm):
    """Finds species anew in each generation."""

    _: KW_ONLY
    radius: float = number(0.5, 0.01, 2.0)
    genomes_per_species: int = count(5)

    @property
    def num_slots(self) -> int:
        """S, the most species."""
        return min(max(1, self.population_size // self.genomes_per_species), MAX_SPECIES)

    def reach(self, population: Any) -> Any:
        """The radius in the operators' own units."""
        return self.radius * self.operators.distance_scale(population.arity)

    def niches(self, key: Array, population: Any, fitness: Array) -> Niches:
        """Best first, each genome joins the first seed within the radius, or becomes one."""
        ranked, nobody = (
            selection.best_first(key, fitness),
            zeros_like_rows(population, self.num_slots),
        )
        slots, placed = self.operators.assign_species(
            population[ranked], nobody, jnp.int32(0), jnp.float32(self.reach(population))
        )
        slots = jnp.where(placed, slots, -1)
        seeds = ranked[selection.membership(slots, self.num_slots).argmax(axis=1)]
        own = selection.in_own_order(slots, ranked)
        return Niches(ranked, own, seeds, selection.species_sizes(slots, self.num_slots))
