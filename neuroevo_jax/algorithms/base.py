"""The ask-and-tell interface that every algorithm has."""

import abc
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.platform import kernel
from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.core.selection import finite_or_worst
from neuroevo_jax.core.settings import Settings, check_count, count
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.model import Model


class Info(Pytree):
    """What `tell` reports on the generation that it was told about.

    Attributes:
        species_ids: int32 [S], the lasting id of the species in each slot.
        species_sizes: int32 [S], its members; 0 for an empty slot.
        overflows: For each capacity, by the name of its setting, how often it was reached.
    """

    species_ids: Array
    species_sizes: Array
    overflows: dict[str, Array]


class Algorithm(Settings, abc.ABC):
    """Settings, with pure `init`, `ask` and `tell` that work under `jit`, `scan` and `vmap`.

    A subclass writes `first_state`, `next_state` and `adopt`. Its state is a pytree whose field
    `population` holds the genomes to score next.
    """

    _: KW_ONLY
    population_size: int = count(100, low=2)

    @abc.abstractmethod
    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> Any:
        """The state with random genomes or, if `start` is not None, with that population."""

    @abc.abstractmethod
    def next_state(self, key: Array, state: Any, fitness: Array) -> tuple[Any, Info]:
        """Breed. In `fitness`, everything that was not finite is minus infinity."""

    @abc.abstractmethod
    def adopt(self, genomes: Any) -> Genome:
        """A population from elsewhere with this algorithm's capacities, or an error."""

    def init(
        self, key: Array, num_inputs: int, num_outputs: int, start: Genome | Model | None = None
    ) -> Any:
        """The state before the first generation.

        `start` is one genome or up to `population_size` of them, repeated to fill the population.
        """
        arity = check_count("num_inputs", num_inputs), check_count("num_outputs", num_outputs)
        return _first_state(self, key, arity, self.starting_genomes(start, arity))

    def starting_genomes(self, start: Genome | Model | None, arity: tuple[int, int]) -> Any:
        """`start` as a full population for this algorithm."""
        if start is None:
            return None
        genomes = (start if isinstance(start, Model) else Model(start)).genome.matching(*arity)
        genomes = genomes if genomes.is_population else genomes[None]
        if len(genomes) > self.population_size:
            raise ValueError(
                f"start has {len(genomes)} genomes but population_size is {self.population_size}; "
                f"raise it, or pass start[:{self.population_size}]"
            )
        return self.adopt(genomes)[jnp.arange(self.population_size) % len(genomes)]

    def ask(self, state: Any) -> Genome:
        """The genomes to score. There may be more than `population_size` of them."""
        return state.population

    def tell(
        self, key: Array, state: Any, fitness: Any, population: Genome | None = None
    ) -> tuple[Any, Info]:
        """The next state, from the `fitness` [P] of the genomes that `ask` gave.

        `population` hands back those genomes changed, for example by gradient descent.
        """
        fitness, asked = jnp.asarray(fitness, jnp.float32), self.ask(state)
        if fitness.shape != (len(asked),):
            raise ValueError(f"fitness must have shape ({len(asked)},), got {fitness.shape}")
        if population is not None:
            if type(population) is not type(asked) or (
                population.weights.shape != asked.weights.shape
            ):
                raise ValueError(f"population must be shaped like {asked!r}, got {population!r}")
            state = state.replace(population=population.matching(*asked.arity))
        return _next_state(self, key, state, fitness)


def _start(algorithm: Algorithm, key: Array, arity: tuple[int, int], start: Any) -> Any:
    return algorithm.first_state(key, arity, start)


_first_state = kernel(_start, static_argnums=2)


@kernel
def _next_state(algorithm: Algorithm, key: Array, state: Any, fitness: Array) -> tuple[Any, Info]:
    return algorithm.next_state(key, state, finite_or_worst(fitness))
