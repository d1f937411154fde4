"""GASP, from Foo, Goh and Li, "Speciation and Diversity Balance for Genetic Algorithms and
Application to Structural Neural Network Learning"."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms import shares
from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.matrix import MatrixState, RankedAlgorithm
from neuroevo_jax.core import selection
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import count, rate
from neuroevo_jax.genomes.matrix import variation
from neuroevo_jax.genomes.matrix.genome import MatrixGenome


class GASP(RankedAlgorithm):
    """A genetic algorithm on `MatrixGenome`s whose species are the hidden counts.

    Attributes:
        population_size: Genomes in a generation.
        min_hidden: The fewest hidden nodes.
        max_hidden: The most hidden nodes, and the matrix's width.
        initial_link_rate: The share of input links that the first generation has enabled.
        crossover_rate: The share of pairs in a species that swap half their columns.
        mutation_rate: The chance that an enabled weight is redrawn from [-1, 1].
        enable_rate: The chance that a disabled link of a live node is enabled.
        disable_rate: The chance that an enabled input link is disabled.
        kill_rate: The share of the worst genomes that become copies of the best.
        selection_pressure: How many children a species' best has, on average.
        interspecies_rate: The share of children whose second parent is of another species.
        window: If given, species are sized by their best mean fitness in this many generations,
            as in DynNEAT, and keep at least a pair.
    """

    _: KW_ONLY
    interspecies_rate: float = rate(0.01)
    window: int | None = count(None, high=shares.MAX_WINDOW, traced=True)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> MatrixState:
        history = None if self.window is None else shares.empty_history(self.num_widths)
        return super().first_state(key, arity, start).replace(history=history)

    def next_state(
        self, key: Array, state: MatrixState, fitness: Array
    ) -> tuple[MatrixState, Info]:
        kill_key, sample_key, cross_key, mutation_key, size_key = split(key, 5)
        population, history = state.population, state.history
        species = population.num_hidden - self.min_hidden
        ranked = self.survivors(kill_key, fitness)
        ranked, old = selection.group(ranked, species[ranked], self.num_widths)
        new, alive = old, old.sizes > 0
        if history is not None and self.window is not None:
            history = shares.remember(history, fitness, species, self.window)
            share = shares.shares(jnp.where(alive, history, -jnp.inf), raw=False)
            sizes = shares.apportion(size_key, share, alive, len(ranked), 2, at_random=True)
            new = selection.blocks(sizes, len(ranked))
        parents = self.sample(sample_key, ranked, old, new)
        children = self.mutate(mutation_key, self.cross(cross_key, population, parents, new))
        return MatrixState(children, history), self.census(population.num_hidden)

    def cross(
        self, key: Array, population: MatrixGenome, parents: Array, layout: selection.Blocks
    ) -> MatrixGenome:
        """Both crossovers: the left half of each parent, then the right half of its mate."""
        mate_key, stranger_key = split(key)
        chance, pick = uniforms(stranger_key, 2, len(parents))
        own_size, own_start = layout.sizes[layout.species], layout.starts[layout.species]
        num_strangers = len(parents) - own_size
        stranger = below(pick, num_strangers)
        stranger = jnp.where(stranger < own_start, stranger, stranger + own_size)
        abroad = (chance < self.interspecies_rate) & (num_strangers > 0)
        mates = jnp.where(abroad, parents[stranger], self.mates(mate_key, parents, layout))
        half = population.num_hidden // 2
        return variation.splice(population, parents, mates, half[parents], half[mates])
