"""Species around seeds: the fittest genomes that have no fitter seed within a radius."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import GeneticAlgorithm
from neuroevo_jax.core import selection
from neuroevo_jax.core.pytree import zeros_like_rows
from neuroevo_jax.core.settings import count, number
from neuroevo_jax.genomes.operators import Operators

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


def _slots_in_rounds(operators: Operators, genomes: Any, reach: Array, num_slots: int) -> Array:
    """Each genome's slot, or -1. A round looks for seeds among the first few that have none."""
    size = len(genomes)
    block = min(operators.distances_at_once, size)
    index, in_block = jnp.arange(size, dtype=jnp.int32), jnp.arange(block, dtype=jnp.int32)

    def goes_on(loop: tuple[Array, Array]) -> Array:
        return (loop[0] < num_slots) & (loop[1] < 0).any()

    def found_species(loop: tuple[Array, Array]) -> tuple[Array, Array]:
        num_seeds, slots = loop
        num_waiting = jnp.cumsum(slots < 0, dtype=jnp.int32)
        first = jnp.minimum((num_waiting <= in_block[:, None]).sum(axis=1), size - 1)
        is_near = operators.all_distances(genomes[first], genomes) < reach
        is_near |= index == first[:, None]
        rivals = is_near[:, first] & (in_block[:, None] < in_block)

        def silence_rivals(place: Array, is_seed: Array) -> Array:
            return is_seed & ~(is_seed[place] & rivals[place])

        is_seed = lax.fori_loop(0, block, silence_rivals, in_block < num_waiting[-1])
        new_slots = num_seeds + jnp.cumsum(is_seed, dtype=jnp.int32) - 1
        joined = jnp.where(is_near & is_seed[:, None], new_slots[:, None], num_slots).min(axis=0)
        return new_slots[-1] + 1, jnp.where((slots < 0) & (joined < num_slots), joined, slots)

    return lax.while_loop(goes_on, found_species, (jnp.int32(0), jnp.full(size, -1, jnp.int32)))[1]


class SeededAlgorithm(GeneticAlgorithm):
    """Finds species anew in each generation.

    Attributes:
        radius: Genomes nearer than this to a species' seed are of that species. Distance is 0
            between clones and about 1 between unrelated genomes.
        genomes_per_species: There is room for one species for every so many genomes, up to 256
            species.
    """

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

    def _slots(self, genomes: Any) -> Array:
        reach = jnp.float32(self.reach(genomes))
        if self.operators.distances_at_once > 1:
            return _slots_in_rounds(self.operators, genomes, reach, self.num_slots)
        nobody = zeros_like_rows(genomes, self.num_slots)
        slots, placed = self.operators.assign_species(genomes, nobody, jnp.int32(0), reach)
        return jnp.where(placed, slots, -1)

    def niches(self, key: Array, population: Any, fitness: Array) -> Niches:
        """Best first, each genome joins the first seed within the radius, or becomes one."""
        ranked = selection.best_first(key, fitness)
        slots = self._slots(population[ranked])
        # Those of no species are dropped.
        places = jnp.where(slots < 0, self.num_slots, slots)
        first = jnp.full(self.num_slots, len(slots), jnp.int32)
        first = first.at[places].min(jnp.arange(len(slots), dtype=jnp.int32), mode="drop")
        sizes = jnp.zeros(self.num_slots, jnp.int32).at[places].add(1, mode="drop")
        seeds = ranked[jnp.where(sizes > 0, first, 0)]
        return Niches(ranked, selection.in_own_order(slots, ranked), seeds, sizes)
