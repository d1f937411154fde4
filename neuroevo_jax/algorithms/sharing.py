"""Fitness sharing (Goldberg and Richardson, "Genetic Algorithms with Sharing for Multimodal
Function Optimization")."""

from dataclasses import KW_ONLY

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import PopulationState, RankedAlgorithm
from neuroevo_jax.core.platform import Form, by_platform
from neuroevo_jax.core.selection import rank_scores
from neuroevo_jax.core.settings import count, number
from neuroevo_jax.core.tiling import map_tiles, tile_size
from neuroevo_jax.genomes.base import Genome


class FitnessSharing(RankedAlgorithm, tag="fitness-sharing"):
    """`SGA`, with each genome's rank divided by how crowded its niche is.

    Every genome is compared with every other, so time is quadratic and `population_size` is at
    most 65,536. It takes SGA's settings, and:

    Attributes:
        radius: Genomes nearer than this share a niche, the more the nearer they are. Distance is
            0 for clones and about 1 for unrelated genomes.
    """

    _: KW_ONLY
    population_size: int = count(100, low=2, high=2**16)
    radius: float = number(0.5, 0.01, 2.0)

    def niche_counts(self, population: Genome) -> Array:
        """Each genome's sum [P] of `1 - distance / radius` over its neighbours and itself."""

        def on_tile(tile: Genome) -> Array:
            radius = self.radius * self.operators.distance_scale
            gaps = self.operators.all_distances(tile, population)
            return jnp.maximum(1 - gaps / radius, 0).sum(axis=1)

        def size(form: Form) -> int:
            return max(128, tile_size(form, len(population)))

        return jnp.maximum(by_platform(lambda form: map_tiles(on_tile, population, size(form))), 1)

    def next_state(
        self, key: Array, state: PopulationState, fitness: Array
    ) -> tuple[PopulationState, Info]:
        return self.one_pool(key, state, rank_scores(fitness) / self.niche_counts(state.population))
