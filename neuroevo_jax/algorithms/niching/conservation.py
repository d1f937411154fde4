"""Species conservation (Li, Balazs, Parks and Clarkson, "A Species Conserving Genetic Algorithm for
Multimodal Function Optimization")."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import PopulationState, RankedAlgorithm, unchanged
from neuroevo_jax.algorithms.niching.seeded import SeededAlgorithm
from neuroevo_jax.core.pytree import concatenate
from neuroevo_jax.core.random import split


class ConservedState(PopulationState):
    """P children and then S slots for the last generation's seeds, of which some are in use."""

    num_seeds: Array


class SpeciesConservation(SeededAlgorithm, RankedAlgorithm, tag="species-conservation"):
    """`SGA`, in which each species' seed lives on unless the children near it are all as fit.

    `ask` gives the children and then the seeds, so that no fitness is kept. It takes SGA's
    settings, and:

    Attributes:
        radius: Genomes nearer than this to a seed are of its species. Distance is 0 for clones and
            about 1 for unrelated genomes.
        genomes_per_species: There is room for a seed for every so many genomes, up to 256.
    """

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> ConservedState:
        population = super().first_state(key, arity, start).population
        return ConservedState(concatenate(population, population[: self.num_slots]), jnp.int32(0))

    def members(self, state: ConservedState, fitness: Array) -> Array:
        """The indices [P] of the children, with seeds in the places that they win.

        Each seed replaces the worst child within the radius if it is fitter or, if none is so
        near, the worst child of all.
        """
        size, genomes = self.population_size, state.population
        worst_first = jnp.argsort(fitness[:size], stable=True).astype(jnp.int32)
        children = genomes[worst_first]

        def conserve(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            (members, is_free), seed = carry, size + slot
            distances = self.operators.distance_from(children, genomes[seed])
            is_near = is_free & (distances < self.reach(genomes))
            place = jnp.where(is_near.any(), is_near, is_free).argmax()
            wins = ~is_near.any() | (fitness[seed] > fitness[members[place]])
            winner = jnp.where(wins & (fitness[seed] > -jnp.inf), seed, members[place])
            return members.at[place].set(winner), is_free.at[place].set(False)

        start = worst_first, jnp.ones(size, bool)
        return lax.fori_loop(jnp.int32(0), state.num_seeds, conserve, start)[0]

    def next_state(
        self, key: Array, state: ConservedState, fitness: Array
    ) -> tuple[ConservedState, Info]:
        niche_key, breed_key = split(key)
        members = self.members(state, fitness)
        population, own_fitness = state.population[members], fitness[members]
        niches = self.niches(niche_key, population, own_fitness)
        bred, info = self.one_pool(breed_key, PopulationState(population), own_fitness)
        parents = members[concatenate(info.parents, unchanged(niches.seeds))]
        following = concatenate(bred.population, population[niches.seeds])
        num_seeds = (niches.sizes > 0).sum(dtype=jnp.int32)
        return ConservedState(following, num_seeds), niches.counted(info.replace(parents=parents))
