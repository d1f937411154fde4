"""The ask-and-tell interface that every algorithm has."""

import dataclasses
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from jax import Array

from neuroevo_jax.algorithms.last_state import LastState
from neuroevo_jax.algorithms.multiobjective.tradeoffs import Tradeoffs
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.selection import finite_or_worst
from neuroevo_jax.core.settings import (
    Settings,
    check_count,
    count,
    no_such_setting,
    settings_in_use,
)
from neuroevo_jax.core.tracing import is_ours
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.operators import check_alike
from neuroevo_jax.models.model import Model
from neuroevo_jax.runtime.compiling import kernel


class Info(Pytree):
    """What `tell` reports on the generation that it was told about. Every part is optional.

    Attributes:
        species_ids: int32 [S], the lasting id of the species in each slot.
        species_sizes: int32 [S], its members; 0 for an empty slot.
        overflows: For each capacity, by the name of its setting, how often it was reached.
        parents: int32 [P, 2]. For each genome that `ask` gives next, the indices of its parent and
            its mate among those that were told about. They are equal if it has one parent.
        metrics: Further columns for the history, by name.
        by_width: Whether each species' id is its members' number of hidden nodes.
        tradeoffs: With several objectives, the non-dominated genomes.
    """

    species_ids: Array | None = None
    species_sizes: Array | None = None
    overflows: dict[str, Array] = dataclasses.field(default_factory=dict)
    parents: Array | None = None
    metrics: dict[str, Array] = dataclasses.field(default_factory=dict)
    by_width: bool = static(default=False)
    tradeoffs: Tradeoffs | None = None


class Algorithm(Settings):
    """Settings, with pure `init`, `ask` and `tell` that work under `jit`, `scan` and `vmap`.

    Runs call only those three. A subclass gets them checked and compiled by writing `first_state`
    and `next_state`. Its state is any pytree; `ask` gives the state's `population`.

    Attributes:
        population_size: The number of genomes in a generation.
    """

    _: KW_ONLY
    population_size: int = count(100, low=2)

    def in_use(self, name: str) -> Any:
        """A setting's value or, if it is None and follows `population_size`, what that gives."""
        settings = settings_in_use(self)
        if name not in settings:
            raise ValueError(no_such_setting(type(self), name, settings))
        return settings[name].value

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> Any:
        """The state with random genomes or, if `start` is not None, with that population."""
        raise NotImplementedError(f"{type(self).__name__} must define first_state")

    def next_state(self, key: Array, state: Any, fitness: Array) -> tuple[Any, Info]:
        """Breed. In `fitness`, everything that was not finite is minus infinity."""
        raise NotImplementedError(f"{type(self).__name__} must define next_state")

    def respond(self, key: Array, state: Any, evaluation: Evaluation) -> tuple[Any, Info]:
        """Write this in place of `next_state` to read objectives or behaviour too."""
        return self.next_state(key, state, evaluation.fitness)

    def adopt(self, genomes: Any) -> Genome:
        """A population from elsewhere with this algorithm's capacities, or an error."""
        raise ValueError(f"{type(self).__name__} cannot start from given genomes")

    def with_population(self, state: Any, population: Any) -> Any:
        """The state with changed genomes in place of those that `ask` gave."""
        if not (isinstance(state, Pytree) and "population" in vars(state)):
            raise ValueError(f"{type(self).__name__} cannot take changed genomes back")
        return state.replace(population=population)

    @property
    def ignores_offset(self) -> bool:
        """Whether a number added to one generation's fitness changes nothing."""
        return False

    def for_goal(self) -> "Algorithm":
        """What a run uses on a problem that has dead ends, and whose best is never lost."""
        return self

    def for_fixed_fitness(self) -> "Algorithm":
        """What a run uses where a genome that is scored again would gain nothing."""
        return self

    def knowing(self, is_fixed: Array) -> "Algorithm":
        """What a run tells, once the trace has shown whether fitness is fixed."""
        return self

    def kept(self, state: Any) -> dict[str, Any]:
        """The parts of the last state that a result keeps, by name. It may have further axes."""
        return {} if is_ours(type(self)) else {"state": LastState.of(state)}

    @property
    def is_outermost(self) -> bool:
        """Whether no other algorithm can stand around this one."""
        return False

    @property
    def has_tradeoffs(self) -> bool:
        """Whether `tell` reports `Info.tradeoffs`."""
        return False

    def init(
        self, key: Array, num_inputs: int, num_outputs: int, start: Genome | Model | None = None
    ) -> Any:
        """The state before the first generation.

        `start` is one genome or up to `population_size` of them, repeated to fill the population.
        """
        arity = check_count("num_inputs", num_inputs), check_count("num_outputs", num_outputs)
        return _first_state(self, key, self.starting_genomes(start, arity), arity=arity)

    def starting_genomes(self, start: Genome | Model | None, arity: tuple[int, int]) -> Any:
        """`start` as a full population for this algorithm."""
        if start is None:
            return None
        genomes = self._adopted(start, arity, self.population_size)
        return genomes[np.arange(self.population_size) % len(genomes)]

    def _adopted(self, start: Genome | Model, arity: tuple[int, int], room: int) -> Genome:
        genomes = (start if isinstance(start, Model) else Model(start)).genome.matching(*arity)
        genomes = genomes if genomes.is_population else genomes[None]
        if len(genomes) > room:
            raise ValueError(
                f"start has {len(genomes)} genomes but population_size is {self.population_size}; "
                f"raise it, or pass start[:{room}]"
            )
        return self.adopt(genomes)

    def ask(self, state: Any) -> Genome:
        """The genomes to score. There may be more than `population_size` of them."""
        return state.population

    def tell(
        self, key: Array, state: Any, fitness: Any, population: Genome | None = None
    ) -> tuple[Any, Info]:
        """The next state, from the `fitness` [P] or the `Evaluation` of the genomes of `ask`.

        `population` hands back those genomes changed, for example by gradient descent.
        """
        asked, may_shift = self.ask(state), self.ignores_offset and is_ours(type(self))
        evaluation = Evaluation.of(fitness).checked(len(asked), may_shift)
        if population is not None:
            check_alike("population", population, asked)
            state = self.with_population(state, population.matching(*asked.arity))
        return _next_state(self, key, state, evaluation)


@kernel
def _first_state(algorithm: Algorithm, key: Array, start: Any, *, arity: tuple[int, int]) -> Any:
    return algorithm.first_state(key, arity, start)


@kernel
def _next_state(
    algorithm: Algorithm, key: Array, state: Any, evaluation: Evaluation
) -> tuple[Any, Info]:
    ranked_last = evaluation.replace(fitness=finite_or_worst(evaluation.fitness))
    return algorithm.respond(key, state, ranked_last)
