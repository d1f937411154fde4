"""What the genetic algorithms share. They run on whatever genomes their operators make."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.core import selection, sums
from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.core.random import split, uniforms
from neuroevo_jax.core.settings import number, part, rate
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.matrix.operators import MatrixOperators
from neuroevo_jax.genomes.operators import Operators


class PopulationState(Pytree):
    """The genomes to score next."""

    population: Any


def unchanged(indices: Array) -> Array:
    """The parents [P, 2] of genomes that live on as they are."""
    return jnp.stack([indices, indices], axis=1)


class GeneticAlgorithm(Algorithm):
    """Breeds pairs of parents with its `operators`, whose settings it takes as its own.

    Attributes:
        operators: How genomes are made, crossed and mutated. The algorithm takes their settings as
            its own.
        crossover_rate: The share of pairs of parents that are crossed. Matrix genomes swap half
            their columns.
    """

    _: KW_ONLY
    operators: Operators = part(Operators, MatrixOperators())
    crossover_rate: float = rate(0.9)

    @property
    def ignores_offset(self) -> bool:
        return True

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> Any:
        return PopulationState(start or self.operators.first(key, self.population_size, arity))

    def adopt(self, genomes: Any) -> Genome:
        return self.operators.adopt(genomes)

    @property
    def shapes(self) -> Any:
        """The `Shapes` that matrix genomes are sorted into, or None. `shapes.listed()` has them."""
        return self.operators.shapes(self.population_size)

    def census(self, population: Any, info: Info | None = None) -> Info:
        """`info` with the genomes of each shape as a species, if their type has few shapes.

        With one hidden layer, `population` may be just its `num_hidden`.
        """
        info, shapes = info or Info(), self.shapes
        if shapes is None:
            return info
        if len(shapes.num_bins) == 1:
            first = shapes.widths.start
            species, info = (
                getattr(population, "num_hidden", population) - first,
                info.replace(by_width=True),
            )
        else:
            first, species = 1, shapes.species(population)
            info = info.replace(
                metrics=info.metrics | {"mean_layers": sums.mean(population.num_layers)}
            )
        return info.replace(
            species_ids=first + jnp.arange(shapes.num_species, dtype=jnp.int32),
            species_sizes=selection.species_sizes(species, shapes.num_species),
        )

    def mates(self, key: Array, parents: Array, layout: selection.Blocks) -> Array:
        """For each of `parents`, its neighbour in a pair that crosses, or else itself."""
        partner = selection.partners(layout)
        first_of_pair = jnp.minimum(partner, jnp.arange(len(parents)))
        crosses = uniforms(key, len(parents))[first_of_pair] < self.crossover_rate
        return jnp.where(crosses, parents[partner], parents)

    def children_of_pairs(self, key: Array, population: Any, parents: Array) -> tuple[Any, Info]:
        """Cross neighbours in the indices `parents`, and mutate. The `Info` has their parents."""
        mate_key, breed_key = split(key)
        mates = self.mates(mate_key, parents, selection.one_block(len(parents)))
        everyone = jnp.ones(len(parents), bool)
        children, overflows = self.operators.breed(breed_key, population, parents, mates, everyone)
        return children, Info(overflows=overflows, parents=jnp.stack([parents, mates], axis=1))

    def breed_pairs(self, key: Array, population: Any, parents: Array) -> Any:
        """Just the children of `children_of_pairs`."""
        return self.children_of_pairs(key, population, parents)[0]


class RankedAlgorithm(GeneticAlgorithm):
    """Adds the kill step of Foo, Goh and Li, and their selection on ranks.

    Attributes:
        kill_rate: This share of the worst genomes become copies of the best. It is at most 0.5, and
            the count is rounded at random.
        selection_pressure: How many children the best genome has on average, from 1 to 2.
    """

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

    def one_pool(self, key: Array, state: Any, fitness: Array) -> tuple[PopulationState, Info]:
        """Kill, select, cross and mutate without species."""
        kill_key, sample_key, breed_key = split(key, 3)
        pool = selection.one_block(self.population_size)
        parents = self.sample(sample_key, self.survivors(kill_key, fitness), pool, pool)
        children, info = self.children_of_pairs(breed_key, state.population, parents)
        return PopulationState(children), self.census(state.population, info)
