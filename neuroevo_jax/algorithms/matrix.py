"""What the algorithms on the matrix genome share."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.core import selection
from neuroevo_jax.core.pytree import Pytree, is_traced
from neuroevo_jax.core.random import split, uniforms
from neuroevo_jax.core.settings import check_count, count, number, rate
from neuroevo_jax.genomes.matrix import variation
from neuroevo_jax.genomes.matrix.genome import MatrixGenome


class MatrixState(Pytree):
    """The genomes to score next and, for a windowed GASP, its species' mean fitness so far."""

    population: MatrixGenome
    history: Array | None = None


class MatrixAlgorithm(Algorithm):
    """The settings and operators of Foo, Goh and Li; the defaults are the paper's."""

    _: KW_ONLY
    min_hidden: int = count(1)
    max_hidden: int = count(14)
    initial_link_rate: float = rate(0.5)
    crossover_rate: float = rate(0.9)
    mutation_rate: float = rate(0.015)
    enable_rate: float = rate(0.01)
    disable_rate: float = rate(0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("min_hidden (at most max_hidden)", self.min_hidden, 1, self.max_hidden)

    @property
    def num_widths(self) -> int:
        """The number of possible hidden counts."""
        return self.max_hidden - self.min_hidden + 1

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> Any:
        widths = self.min_hidden, self.max_hidden
        return MatrixState(
            start
            or variation.random_population(
                key, self.population_size, arity, *widths, self.initial_link_rate
            )
        )

    def adopt(self, genomes: Any) -> MatrixGenome:
        if not isinstance(genomes, MatrixGenome):
            raise ValueError(f"{type(self).__name__} cannot start from a {type(genomes).__name__}")
        if not is_traced(genomes.num_hidden):
            low, high = np.min(genomes.num_hidden), np.max(genomes.num_hidden)
            if low < self.min_hidden or high > self.max_hidden:
                raise ValueError(
                    f"start has {low} to {high} hidden nodes, outside min_hidden="
                    f"{self.min_hidden} and max_hidden={self.max_hidden}"
                )
        weights = jnp.where(genomes.live, genomes.weights, 0)[..., : self.max_hidden]
        padding = ((0, 0), (0, 0), (0, self.max_hidden - weights.shape[-1]))
        return genomes.replace(weights=jnp.pad(weights, padding))

    def census(self, num_hidden: Array) -> Info:
        """Report how many genomes have each hidden count. The count is the species' id."""
        ids = jnp.arange(self.min_hidden, self.max_hidden + 1, dtype=jnp.int32)
        return Info(ids, selection.species_sizes(num_hidden - self.min_hidden, len(ids)), {})

    def mutate(self, key: Array, children: MatrixGenome) -> MatrixGenome:
        """Both mutations, at this algorithm's rates."""
        rates = self.mutation_rate, self.enable_rate, self.disable_rate
        return variation.mutate(key, children, *rates)

    def mates(self, key: Array, parents: Array, layout: selection.Blocks) -> Array:
        """For each of `parents`, its neighbour in a pair that crosses, or else itself."""
        partner = selection.partners(layout)
        first_of_pair = jnp.minimum(partner, jnp.arange(len(parents)))
        crosses = uniforms(key, len(parents))[first_of_pair] < self.crossover_rate
        return jnp.where(crosses, parents[partner], parents)

    def breed_pairs(self, key: Array, population: MatrixGenome, parents: Array) -> MatrixGenome:
        """Cross neighbours in `parents` at half the narrower one's width, and mutate.

        Child i has the first columns of parent i, and the rest and the width of its mate.
        """
        mate_key, mutation_key = split(key)
        mates = self.mates(mate_key, parents, selection.one_block(len(parents)))
        cut = jnp.minimum(population.num_hidden[parents], population.num_hidden[mates]) // 2
        return self.mutate(mutation_key, variation.splice(population, parents, mates, cut, cut))


class RankedAlgorithm(MatrixAlgorithm):
    """Adds the paper's kill step and its selection on ranks."""

    _: KW_ONLY
    kill_rate: float = number(0.05, 0.0, 0.5)
    selection_pressure: float = number(1.5, 1.0, 2.0)

    def survivors(self, key: Array, fitness: Array) -> Array:
        """Indices from the best down, after the worst have become copies of the best."""
        tie_key, kill_key = split(key)
        return selection.kill(kill_key, selection.best_first(tie_key, fitness), self.kill_rate)

    def sample(
        self, key: Array, ranked: Array, old: selection.Blocks, new: selection.Blocks
    ) -> Array:
        """A parent for each position of `new`, from that species in `ranked`, in random order."""
        wheel_key, shuffle_key = split(key)
        drawn = selection.universal_sample(wheel_key, old, new, self.selection_pressure)
        return ranked[drawn[selection.shuffle_within(shuffle_key, new)]]

    def one_pool(self, key: Array, state: MatrixState, fitness: Array) -> tuple[MatrixState, Info]:
        """Kill, select, cross and mutate without species."""
        kill_key, sample_key, breed_key = split(key, 3)
        pool = selection.one_block(self.population_size)
        parents = self.sample(sample_key, self.survivors(kill_key, fitness), pool, pool)
        children = self.breed_pairs(breed_key, state.population, parents)
        return MatrixState(children), self.census(state.population.num_hidden)
