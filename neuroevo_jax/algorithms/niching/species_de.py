"""Species-based differential evolution (Li, "Efficient Differential Evolution using Speciation for
Multimodal Function Optimization")."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import PopulationState, unchanged
from neuroevo_jax.algorithms.niching.seeded import Niches, SeededAlgorithm
from neuroevo_jax.core import selection
from neuroevo_jax.core.pytree import concatenate, where
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import count, number


class SpeciesDE(SeededAlgorithm, tag="species-de"):
    """Differential evolution inside each of several species of equal size.

    A species keeps its best members and is topped up near its seed. A slot without a species is
    filled with new random genomes. `ask` gives 2P genomes, the members and then their trials, so
    that no fitness is kept.

    Attributes:
        genomes_per_species: The size of a species, unless that would make more than 256.
        crossover_rate: Each member competes with a mutated child, its trial. This share of the
            trials, and of the genomes that top a species up, also add a difference.
        difference_scale: The multiple of the difference between two members that a trial adds.
    """

    _: KW_ONLY
    genomes_per_species: int = count(10)
    difference_scale: float = number(0.5)

    @property
    def _layout(self) -> selection.Blocks:
        sizes = np.bincount(np.arange(self.population_size) % self.num_slots)
        return selection.blocks(jnp.asarray(sizes, jnp.int32), self.population_size)

    def _with_trials(self, key: Array, members: Any) -> tuple[PopulationState, Array, Any]:
        """`members` and then a trial for each, the member that it starts from, and overflows."""
        (pick_key, mutation_key), layout = split(key), self._layout
        chance, base, first, gap = uniforms(pick_key, 4, len(members))
        start, size = layout.starts[layout.species], layout.sizes[layout.species]
        base = start + below(base, layout.offsets)  # a fitter member, if there is one
        plus = below(first, size)
        minus = (plus + 1 + below(gap, size - 1)) % size
        trials, overflows = self.operators.mutate(mutation_key, members[base], chance >= 0)
        scale = (chance < self.crossover_rate) * self.difference_scale
        trials = self.operators.add_difference(trials, members, start + plus, start + minus, scale)
        return PopulationState(concatenate(members, trials)), base, overflows

    def _regrouped(self, key: Array, population: Any, niches: Niches) -> tuple[Any, Array]:
        """The members, a species after another, and the index of each; -1 for a new genome."""
        (pick_key, first_key), layout, total = split(key), self._layout, len(population)
        slots = niches.slots[niches.ranked] % (self.num_slots + 1)  # those of none come last
        grouped, old = selection.group(niches.ranked, slots, self.num_slots + 1)
        is_member = layout.offsets < niches.sizes[layout.species]
        origins = grouped[old.starts[layout.species] + jnp.where(is_member, layout.offsets, 0)]
        # Two genomes are about 1 apart, so this share of their difference stays within the radius.
        chance, share, *picks = uniforms(pick_key, 4, total)
        scale = (~is_member & (chance < self.crossover_rate)) * share * self.radius / 2
        plus, minus = (below(pick, total) for pick in picks)
        members = self.operators.add_difference(population[origins], population, plus, minus, scale)
        is_new = niches.sizes[layout.species] == 0
        new = self.operators.first(first_key, total, population.arity)
        # A warm start may have given the population another activation.
        new = jax.tree.unflatten(jax.tree.structure(members), jax.tree.leaves(new))
        return where(is_new, new, members), jnp.where(is_new, -1, origins)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> PopulationState:
        first_key, trial_key = split(key)
        population = super().first_state(first_key, arity, start).population
        return self._with_trials(trial_key, population)[0]

    def next_state(
        self, key: Array, state: PopulationState, fitness: Array
    ) -> tuple[PopulationState, Info]:
        (niche_key, group_key, trial_key), size = split(key, 3), self.population_size
        winners = jnp.arange(size) + size * (fitness[size:] >= fitness[:size])
        population = state.population[winners]
        niches = self.niches(niche_key, population, fitness[winners])
        members, origins = self._regrouped(group_key, population, niches)
        following, bases, overflows = self._with_trials(trial_key, members)
        origins = jnp.where(origins < 0, -1, winners[origins])
        info = Info(overflows=overflows, parents=unchanged(concatenate(origins, origins[bases])))
        return following, niches.counted(self.census(state.population[:size], info))
