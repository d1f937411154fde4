"""Crowding: children replace the genomes that they resemble, so that niches persist."""

import abc
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import (
    GeneticAlgorithm,
    PopulationState,
    RankedAlgorithm,
    unchanged,
)
from neuroevo_jax.core import selection
from neuroevo_jax.core.pytree import concatenate, where
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import count, number, rate


class Crowding(RankedAlgorithm, tag="crowding"):
    """De Jong's crowding: each child replaces the most similar of a few random genomes.

    Attributes:
        crowding_factor: How many genomes a child is compared with.
        generation_gap: Children in a generation, as a share of the population. Of those that pick
            the same genome, one replaces it.
    """

    _: KW_ONLY
    crowding_factor: int = count(3, high=1024)
    generation_gap: float = rate(0.5)

    def next_state(
        self, key: Array, state: PopulationState, fitness: Array
    ) -> tuple[PopulationState, Info]:
        breed_key, gap_key, crowd_key = split(key, 3)
        population, size = state.population, self.population_size
        bred, info = self.one_pool(breed_key, state, fitness)
        crowds = below(uniforms(crowd_key, self.crowding_factor, size), size)
        distance = self.operators.distance
        gaps = lax.map(lambda crowd: distance(bred.population, population[crowd]), crowds)
        victims = crowds[gaps.argmin(axis=0), jnp.arange(size)]
        born = jnp.where(uniforms(gap_key, size) < self.generation_gap, jnp.arange(size), -1)
        successor = jnp.full(size, -1, born.dtype).at[victims].max(born)
        members = where(successor >= 0, bred.population[successor], population)
        parents = where(
            successor >= 0, jnp.asarray(info.parents)[successor], unchanged(jnp.arange(size))
        )
        return PopulationState(members), info.replace(parents=parents)


class _FamilyCrowding(GeneticAlgorithm, abc.ABC):
    """Random pairs breed, and each child contests the place of the parent that it resembles.

    `ask` gives 2P genomes, the parents and then their rivals, so that no fitness is kept.
    """

    @abc.abstractmethod
    def child_wins(self, key: Array, fitness: Array) -> Array:
        """A mask [P] from `fitness` [2, P], for parents and children."""

    def families(self, key: Array, population: Any, members: Array) -> tuple[PopulationState, Info]:
        """The `members` of `population` in random order, followed by the rival of each."""
        order_key, breed_key = split(key)
        members = members[selection.permutation(order_key, len(members))]
        parents, distance = population[members], self.operators.distance
        children, info = self.children_of_pairs(breed_key, population, members)
        partner = selection.partners(selection.one_block(len(members)))
        saving = distance(parents, children) - distance(parents, children[partner])
        rivals = jnp.where(saving + saving[partner] > 0, partner, jnp.arange(len(members)))
        descent = concatenate(unchanged(members), jnp.asarray(info.parents)[rivals])
        return PopulationState(concatenate(parents, children[rivals])), info.replace(
            parents=descent
        )

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> PopulationState:
        first_key, family_key = split(key)
        population = super().first_state(first_key, arity, start).population
        return self.families(family_key, population, jnp.arange(self.population_size))[0]

    def next_state(
        self, key: Array, state: PopulationState, fitness: Array
    ) -> tuple[PopulationState, Info]:
        contest_key, family_key = split(key)
        size = self.population_size
        winners = jnp.arange(size) + size * self.child_wins(contest_key, fitness.reshape(2, size))
        families, info = self.families(family_key, state.population, winners)
        return families, self.census(state.population[:size], info)


class DeterministicCrowding(_FamilyCrowding, tag="deterministic-crowding"):
    """Mahfoud's crowding: a child replaces the parent it resembles if it is at least as fit.

    A generation scores 2P genomes.
    """

    def child_wins(self, key: Array, fitness: Array) -> Array:
        return fitness[1] >= fitness[0]


class ProbabilisticCrowding(_FamilyCrowding, tag="probabilistic-crowding"):
    """Mengshoel and Goldberg's crowding: child and parent win in proportion to their ranks.

    Attributes:
        rank_power: Parent and child win in proportion to their ranks to this power. With 1 a small
            loss of rank goes almost unpunished; a large power is deterministic crowding.
    """

    _: KW_ONLY
    rank_power: float = number(4.0, 0.01, 1000.0)

    def child_wins(self, key: Array, fitness: Array) -> Array:
        parent, child = selection.rank_scores(fitness.ravel()).reshape(fitness.shape)
        odds_against = jnp.where(parent > 0, (parent / child) ** self.rank_power, 0)
        return uniforms(key, len(child)) < 1 / (1 + odds_against)
