"""GASP, from Foo, Goh and Li, "Speciation and Diversity Balance for Genetic Algorithms and
Application to Structural Neural Network Learning"."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms import offspring
from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.genetic import RankedAlgorithm
from neuroevo_jax.algorithms.matrix import MatrixAlgorithm, MatrixState
from neuroevo_jax.core import selection
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import count, rate


class GASP(MatrixAlgorithm, RankedAlgorithm, tag="gasp"):
    """A genetic algorithm on `MatrixGenome`s whose species are their shapes.

    The defaults are those of Foo, Goh and Li.

    Attributes:
        interspecies_rate: The share of children whose second parent is of another species.
        window: If given, a species is sized by its best mean fitness in this many generations, as
            in DynNEAT, and keeps at least two genomes. It is at most 64.
    """

    _: KW_ONLY
    interspecies_rate: float = rate(0.01)
    window: int | None = count(None, high=offspring.MAX_WINDOW, traced=True)

    @property
    def ignores_offset(self) -> bool:
        return self.window is None

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> MatrixState:
        num_species = self.shapes.num_species
        history = None if self.window is None else offspring.empty_history(num_species)
        return super().first_state(key, arity, start).replace(history=history)

    def next_state(
        self, key: Array, state: MatrixState, fitness: Array
    ) -> tuple[MatrixState, Info]:
        kill_key, sample_key, mate_key, mutation_key, size_key, cross_key = split(key, 6)
        population = state.population
        ranked, old = self.speciate(population, self.survivors(kill_key, fitness))
        new, history = self.resize(size_key, state, fitness, old)
        parents = self.sample(sample_key, ranked, old, new)
        mates = self.mates_or_strangers(mate_key, parents, new)
        children = self.operators.join_halves(cross_key, population, parents, mates)
        children, _ = self.operators.mutate(mutation_key, children, jnp.ones(len(parents), bool))
        info = Info(parents=jnp.stack([parents, mates], axis=1))
        return MatrixState(children, history), self.census(population, info)

    def speciate(self, population: Any, ranked: Array) -> tuple[Array, selection.Blocks]:
        """The indices `ranked` in a block for each shape, and that layout."""
        shapes = self.shapes
        return selection.group(ranked, shapes.species(population)[ranked], shapes.num_species)

    def resize(
        self, key: Array, state: MatrixState, fitness: Array, old: selection.Blocks
    ) -> tuple[selection.Blocks, Array | None]:
        """The children's layout and the species' history. Only a window changes their sizes."""
        if state.history is None or self.window is None:
            return old, None
        species = self.shapes.species(state.population)
        history = offspring.remember(state.history, fitness, species, self.window)
        alive, size = old.sizes > 0, len(fitness)
        share = offspring.shares(jnp.where(alive, history, -jnp.inf), raw=False)
        sizes = offspring.apportion(key, share, alive, size, 2, at_random=True)
        return selection.blocks(sizes, size), history

    def mates_or_strangers(self, key: Array, parents: Array, layout: selection.Blocks) -> Array:
        """Each parent's mate: its neighbour or itself or, now and then, one of another species."""
        mate_key, stranger_key = split(key)
        chance, pick = uniforms(stranger_key, 2, len(parents))
        own_size, own_start = layout.sizes[layout.species], layout.starts[layout.species]
        num_strangers = len(parents) - own_size
        stranger = below(pick, num_strangers)
        stranger = jnp.where(stranger < own_start, stranger, stranger + own_size)
        abroad = (chance < self.interspecies_rate) & (num_strangers > 0)
        return jnp.where(abroad, parents[stranger], self.mates(mate_key, parents, layout))
