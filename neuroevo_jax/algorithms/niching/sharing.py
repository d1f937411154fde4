"""Fitness sharing (Goldberg and Richardson, "Genetic Algorithms with Sharing for Multimodal
Function Optimization") and its dynamic form (Della Cioppa, De Stefano and Marcelli, "Where Are the
Niches? Dynamic Fitness Sharing")."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import PopulationState, RankedAlgorithm, unchanged
from neuroevo_jax.algorithms.niching.seeded import SeededAlgorithm
from neuroevo_jax.core.pytree import where
from neuroevo_jax.core.random import split
from neuroevo_jax.core.selection import rank_scores
from neuroevo_jax.core.settings import count, number
from neuroevo_jax.core.tiling import in_tiles
from neuroevo_jax.genomes.base import Genome


class FitnessSharing(RankedAlgorithm, tag="fitness-sharing"):
    """`SGA`, with each genome's rank divided by how crowded its niche is.

    Every genome is compared with every other, so time is quadratic and `population_size` is at
    most 65,536.

    Attributes:
        radius: Genomes nearer than this share a niche, the more the nearer they are. Distance is
            0 for clones and about 1 for unrelated genomes.
    """

    _: KW_ONLY
    population_size: int = count(100, low=2, high=2**16)
    radius: float = number(0.5, 0.01, 2.0)

    def niche_counts(self, population: Genome, species: Array | None = None) -> Array:
        """Each genome's sum [P] of `1 - distance / radius` over its neighbours and itself.

        With `species` [P], only those of its own count.
        """

        def on_tile(tile: tuple[Genome, Any]) -> Array:
            (genomes, own), radius = (
                tile,
                self.radius * self.operators.distance_scale(population.arity),
            )
            shares = jnp.maximum(1 - self.operators.all_distances(genomes, population) / radius, 0)
            return (shares if own is None else shares * (own[:, None] == species)).sum(axis=1)

        counts = in_tiles(on_tile, (population, species), len(population), min_tile=128)
        return jnp.maximum(counts, 1)

    def next_state(
        self, key: Array, state: PopulationState, fitness: Array
    ) -> tuple[PopulationState, Info]:
        return self.one_pool(key, state, rank_scores(fitness) / self.niche_counts(state.population))


class DynamicSharing(FitnessSharing, SeededAlgorithm, tag="dynamic-sharing"):
    """`FitnessSharing` inside species that are found in each generation, whose best are copied."""

    def next_state(
        self, key: Array, state: PopulationState, fitness: Array
    ) -> tuple[PopulationState, Info]:
        (niche_key, breed_key), population = split(key), state.population
        niches = self.niches(niche_key, population, fitness)
        shared = rank_scores(fitness) / self.niche_counts(population, niches.slots)
        bred, info = self.one_pool(breed_key, state, shared)
        spare = 0, self.population_size - self.num_slots
        seeds = jnp.pad(niches.seeds, spare)
        is_copy = jnp.pad((niches.sizes > 0) & (fitness[niches.seeds] > -jnp.inf), spare)
        children = where(is_copy, population[seeds], bred.population)
        parents = where(is_copy, unchanged(seeds), jnp.asarray(info.parents))
        return PopulationState(children), niches.counted(info.replace(parents=parents))
