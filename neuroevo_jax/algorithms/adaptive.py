"""GASP's matrix and species, with a search that is tuned for solving problems."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms import defaults, differences
from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.matrix import MatrixAlgorithm, MatrixState
from neuroevo_jax.algorithms.wrappers.restarting import Restarting
from neuroevo_jax.core import selection
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import choice, count, number, part, rate
from neuroevo_jax.genomes.matrix.adaptive import AdaptiveOperators
from neuroevo_jax.genomes.matrix.operators import MatrixOperators


class AdaptiveGASP(MatrixAlgorithm, tag="adaptive-gasp"):
    """Evolves up to `max_layers` hidden layers, with steps that follow the population's spread.

    The best few of all widths breed. A child is its parent plus the difference of two other good
    genomes and a few Gaussian steps, and may gain or lose a node. The best of each width lives on.

    Attributes:
        survival_rate: This top share of the population breeds.
        crossover_rate: The share of children that draw on other genomes than their parent.
        difference_rate: The share of those children that take a difference step. The others swap
            columns with a second parent.
        difference_scale: A difference step adds this multiple of one donor's weights minus those of
            a worse donor.
        donor_rate: Donors are drawn from this top share of the population.
        donor_age: The donor that is subtracted comes from this many generations before, on average.
        num_elites: This many of the best genomes are copied unchanged.
        keep_species: Whether the best genome of each width is copied too. Copies take at most half
            the population.
        restart_after: On a problem with dead ends, such as the maze, the search begins again after
            this many generations without progress. `None` turns that off.
    """

    _: KW_ONLY
    population_size: int = count(150, low=2)
    operators: MatrixOperators = part(MatrixOperators, AdaptiveOperators())
    survival_rate: float | None = defaults.top_share(0.08, growth=0.5)
    crossover_rate: float = rate(0.92)
    difference_rate: float = rate(1.0)
    difference_scale: float = number(0.65)
    donor_rate: float | None = defaults.top_share(0.1, growth=0.5)
    donor_age: int | None = defaults.donor_age(most=2)
    num_elites: int = count(1, low=0, traced=True)
    keep_species: bool = choice(True)
    restart_after: int | None = count(10, optional=True, traced=True)

    def for_goal(self) -> Algorithm:
        return self if self.restart_after is None else Restarting(self)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> MatrixState:
        state = super().first_state(key, arity, start)
        return state.replace(donors=differences.first_donors(self, state.population))

    def next_state(
        self, key: Array, state: MatrixState, fitness: Array
    ) -> tuple[MatrixState, Info]:
        tie_key, parent_key, donor_key, breed_key, earlier_key = split(key, 5)
        population, size = state.population, self.population_size
        ranked = selection.best_first(tie_key, fitness)
        elites, is_elite = self.elites(population, ranked)

        chance, kind, *picks = uniforms(parent_key, 4, size)
        num_fit = selection.top_count(self.in_use("survival_rate"), size)
        parents, mates = (ranked[below(pick, num_fit)] for pick in picks)
        parents = jnp.where(is_elite, elites, parents)
        recombines = ~is_elite & (chance < self.crossover_rate)
        differs = recombines & (kind < self.difference_rate)
        mates = jnp.where(recombines & ~differs, mates, parents)

        children, _ = self.operators.breed(breed_key, population, parents, mates, ~is_elite)
        steps = differences.draw(
            donor_key, ranked, self.in_use("donor_rate"), differs * self.difference_scale
        )
        donors, steps, earlier = differences.with_donors(
            earlier_key, self, population, steps, state.donors
        )
        children = self.operators.add_difference(children, donors, *steps)
        info = Info(parents=jnp.stack([parents, mates], axis=1))
        return MatrixState(children, donors=earlier), self.census(population, info)

    def elites(self, population: Any, ranked: Array) -> tuple[Array, Array]:
        """Indices [P] that begin with the genomes to copy unchanged, and a mask of those.

        They take at most half of a small population, so that it still moves.
        """
        place = jnp.arange(len(ranked))
        is_kept = place < self.num_elites
        if self.keep_species:
            species = self.shapes.species(population)[ranked]
            leaders = selection.membership(species, self.shapes.num_species).argmax(axis=1)
            is_kept |= place == leaders[species]
        num_kept = jnp.minimum(is_kept.sum(), len(ranked) // 2)
        return ranked[selection.stable_order(~is_kept)], place < num_kept
