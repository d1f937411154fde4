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

Places = tuple[Array, Array]  # each place's genome, and whether a seed may still take it


class ConservedState(PopulationState):
    """P children and then S slots for the last generation's seeds, of which some are in use."""

    num_seeds: Array


class SpeciesConservation(SeededAlgorithm, RankedAlgorithm, tag="species-conservation"):
    """`SGA`, in which each species' seed lives on unless the children near it are all as fit.

    `ask` gives the children and then the seeds, so that no fitness is kept.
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
        children, index = genomes[worst_first], jnp.arange(size, dtype=jnp.int32)
        block = min(self.operators.distances_at_once, self.num_slots)

        def conserve(seed: Array, is_near: Array, carry: Places) -> Places:
            members, is_free = carry
            # Children that are near come before those that are only free.
            place = jnp.where(is_free, jnp.where(is_near, index, size + index), 2 * size).min()
            none_is_near, place = place >= size, place % size
            wins = none_is_near | (fitness[seed] > fitness[members[place]])
            winner = jnp.where(wins & (fitness[seed] > -jnp.inf), seed, members[place])
            return members.at[place].set(winner), is_free.at[place].set(False)

        def conserve_block(number: Array, carry: Places) -> Places:
            seeds = jnp.minimum(size + number * block + index[:block], len(genomes) - 1)
            is_near = self.operators.all_distances(genomes[seeds], children) < self.reach(genomes)
            num_seeds = jnp.minimum(block, state.num_seeds - number * block)
            return lax.fori_loop(
                jnp.int32(0), num_seeds, lambda i, own: conserve(seeds[i], is_near[i], own), carry
            )

        start = worst_first, jnp.ones(size, bool)
        return lax.fori_loop(jnp.int32(0), -(-state.num_seeds // block), conserve_block, start)[0]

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
