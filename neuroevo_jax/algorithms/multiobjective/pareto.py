"""Several objectives at once, around any algorithm."""

import math
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.multiobjective import dominance
from neuroevo_jax.algorithms.multiobjective.tradeoffs import Tradeoffs
from neuroevo_jax.algorithms.wrappers.base import Wrapper
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree, concatenate, where
from neuroevo_jax.core.selection import descending_order
from neuroevo_jax.core.settings import check_number, choice, count, setting
from neuroevo_jax.genomes.base import Genome


def _check_reference(name: str, value: Any) -> tuple[float, ...] | None:
    if value is not None and np.ndim(value) != 1:
        raise ValueError(f"{name} must be a number for each objective, or None; got {value!r}")
    return None if value is None else tuple(check_number(name, each) for each in value)


class ParetoState(Pytree):
    """The survivors so far, the best first. Objectives are padded to `max_objectives`."""

    inner: Any
    survivors: Genome
    objectives: Array
    reference: Array  # NaN until a generation has had a finite score


class Pareto(Wrapper, tag="pareto"):
    """NSGA-II's selection: of the children and the last survivors, the best half survives.

    They are ranked by front and then by crowding, and `algorithm` breeds from those ranks. The
    objectives are the `Evaluation`'s or, if it has none, the fitness and minus the network's size.

    Attributes:
        size: What a plain problem's second objective counts: `'links'` or `'hidden'` nodes.
        reference: The point from which the hypervolume is measured. Give one to compare runs. By
            default it comes from the first generation.
        rescore: Whether the survivors are scored again beside the children. By default they are,
            unless a run's fitness is fixed and it keeps no lineage.
        max_front: The most models in `result.pareto`. The most crowded are left out.
        max_objectives: The most objectives that a problem may give.
    """

    _: KW_ONLY
    size: str = choice("links", ("links", "hidden"))
    reference: Any = setting(None, _check_reference, is_static=True)
    rescore: bool | None = choice(None, (None, False, True))
    max_front: int = count(256, high=4096)
    max_objectives: int = count(8, low=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_twice("max_objectives")

    @property
    def ignores_offset(self) -> bool:
        return False

    @property
    def has_tradeoffs(self) -> bool:
        return True

    @property
    def _rescores(self) -> bool:
        """No behaviour is kept, so an algorithm that reads it needs the survivors' anew."""
        return self.rescore is not False or hasattr(self.algorithm, "max_behaviour")

    def for_fixed_fitness(self) -> Algorithm:
        return self.replace(rescore=bool(self.rescore))

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> ParetoState:
        inner = self._first_inner(key, arity, start)
        first = self.algorithm.ask(inner)
        unknown = jnp.full((len(first), self.max_objectives), -jnp.inf, default_float())
        return ParetoState(inner, first, unknown, jnp.full_like(unknown[0], jnp.nan))

    def ask(self, state: ParetoState) -> Genome:
        children = super().ask(state)
        return concatenate(children, state.survivors) if self._rescores else children

    def with_population(self, state: ParetoState, population: Any) -> ParetoState:
        if not self._rescores:
            return super().with_population(state, population)
        size = len(state.survivors)
        return super().with_population(
            state.replace(survivors=population[size:]), population[:size]
        )

    def _points(self, asked: Genome, evaluation: Evaluation) -> Array:
        fitness = evaluation.fitness
        if evaluation.objectives is None:
            sizes = asked.links().sizes() if self.size == "links" else asked.num_hidden
            return dominance.sound(jnp.stack([fitness, (-sizes).astype(fitness.dtype)], axis=1))
        points = evaluation.objectives.reshape(len(fitness), -1)
        if not 0 < points.shape[1] <= self.max_objectives:
            raise ValueError(
                f"there are {points.shape[1]} objectives, and max_objectives={self.max_objectives}"
            )
        return dominance.sound(jnp.where(jnp.isfinite(fitness)[:, None], points, jnp.nan))

    def _reference(self, state: ParetoState, points: Array, is_plain: bool) -> Array:
        (_, width), genomes = points.shape, state.survivors
        if self.reference is not None:
            if len(self.reference) != width:
                raise ValueError(f"reference must have {width} numbers, got {self.reference}")
            return jnp.asarray(self.reference, points.dtype)

        def first() -> Array:
            is_finite, fitness = jnp.isfinite(points), points[:, 0]
            found = jnp.where(is_finite, points, jnp.inf).min(axis=0)
            if is_plain:
                median = fitness[descending_order(fitness)[is_finite[:, 0].sum() // 2]]
                links = math.prod(genomes.weights.shape[1:])
                capacity = links if self.size == "links" else genomes.max_hidden
                found = jnp.array([median, -1 - capacity], points.dtype)
            return jnp.where(is_finite.any(), found, jnp.nan)

        known = state.reference[:width].astype(points.dtype)
        return lax.cond(jnp.isnan(known[0]), first, lambda: known)

    def respond(self, key: Array, state: Any, evaluation: Evaluation) -> tuple[ParetoState, Info]:
        points, size = self._points(self.ask(state), evaluation), len(state.survivors)
        width = points.shape[1]
        reference = self._reference(state, points, evaluation.objectives is None)
        if not self._rescores:
            points = jnp.concatenate([points, state.objectives[:, :width]])
        order, num_leading = dominance.best_first(points)
        kept, points = order[:size], points[order[:size]]
        children = self.algorithm.ask(state.inner)
        survivors = where(kept < size, children[kept % size], state.survivors[kept % size])

        standing = jnp.where(jnp.isfinite(points[:, 0]), 1 - jnp.arange(size) / size, -jnp.inf)
        behaviour = evaluation.behaviour if self._rescores else None
        told = Evaluation(standing, None, None if behaviour is None else behaviour[kept])
        inner, info = self.algorithm.tell(key, state.inner, told.simplified(), survivors)

        parents = None
        if self._rescores and info.parents is not None:
            bred = jnp.where(info.parents < 0, -1, kept[info.parents])
            parents = jnp.concatenate([bred, jnp.stack([kept, kept], axis=1)])
        leading = slice(self.max_front)
        found = Tradeoffs.of_leading(survivors[leading], points[leading], num_leading, reference)
        return ParetoState(
            inner,
            survivors,
            state.objectives.at[:, :width].set(points),
            state.reference.at[:width].set(reference),
        ), info.replace(parents=parents, tradeoffs=found)
