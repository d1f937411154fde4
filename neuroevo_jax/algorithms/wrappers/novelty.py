"""Novelty search (Lehman and Stanley, "Abandoning Objectives: Evolution through the Search for
Novelty Alone"), around any algorithm."""

import functools
from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.wrappers.base import Wrapper
from neuroevo_jax.core import selection, sums
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.core.random import jax_keys
from neuroevo_jax.core.settings import choice, count, rate
from neuroevo_jax.core.tiling import in_tiles
from neuroevo_jax.genomes.base import Genome

# Of a larger population, a random sample of this size stands for the neighbours.
MAX_NEIGHBOURS = 2048
_NUM_PROBES = 8


class NoveltyState(Pytree):
    """The archive, padded to `max_behaviour`, in which new entries take the oldest's places."""

    inner: Any
    archive: Array  # infinite where it is empty
    next_slot: Array


def _mean_gaps(points: Array, others: Array, places: Array, number: int) -> Array:
    """Each point's mean distance to its `number` nearest finite `others`, itself left out.

    `places` has each of the others' index among the points.
    """
    columns = list(others.T)

    def on_tile(tile: tuple[Array, Array]) -> Array:
        own, index = tile
        # Term by term, so that no array has an entry for each pair and each number.
        terms = ((mine[:, None] - theirs) ** 2 for mine, theirs in zip(own.T, columns, strict=True))
        squares = functools.reduce(jnp.add, terms)
        counts = (index[:, None] != places) & jnp.isfinite(squares)
        nearest = -lax.top_k(jnp.where(counts, -squares, -jnp.inf), min(number, len(others)))[0]
        return jnp.nan_to_num(sums.masked_mean(jnp.sqrt(nearest), jnp.isfinite(nearest)))

    return in_tiles(on_tile, (points, jnp.arange(len(points))), len(others))


class Novelty(Wrapper, tag="novelty"):
    """`algorithm` breeds from the genomes that behave least like any other, now or before.

    A run's `best` is still the fittest. Around `Pareto`, novelty is one more objective.

    Attributes:
        num_neighbours: A genome's novelty is its mean distance to this many nearest behaviours, in
            the population and the archive.
        fitness_share: The weight of a genome's rank in fitness. Its rank in novelty has the rest.
        archive_size: The number of behaviours that are remembered. The oldest make room.
        num_archived: This many of each generation's most novel behaviours are added to the archive.
        behaviour: With `'given'`, the problem's `Evaluation` has the behaviour. With `'outputs'`,
            it is the network's outputs for eight fixed random inputs.
        max_behaviour: The most numbers in a behaviour.
    """

    _: KW_ONLY
    num_neighbours: int = count(15)
    fitness_share: float = rate(0.0)
    archive_size: int = count(1000, low=0)
    num_archived: int = count(4, low=0)
    behaviour: str = choice("given", ("given", "outputs"))
    max_behaviour: int = count(128)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._refuse_twice("max_behaviour")

    @property
    def ignores_offset(self) -> bool:
        return True

    def for_fixed_fitness(self) -> Algorithm:
        return self  # novelty moves

    def kept(self, state: NoveltyState) -> dict[str, Any]:
        return super().kept(state) | {"novelty_archive": state.archive}

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> NoveltyState:
        archive = jnp.full((self.archive_size, self.max_behaviour), jnp.inf, default_float())
        return NoveltyState(self._first_inner(key, arity, start), archive, jnp.int32(0))

    def _points(self, asked: Genome, evaluation: Evaluation) -> Array:
        """The behaviours [P, B]; infinite for a genome that has failed."""
        points = evaluation.behaviour
        if self.behaviour == "outputs":
            probes = np.random.default_rng(0).standard_normal((_NUM_PROBES, asked.arity[0]), "f4")
            points = asked.map(lambda network, _: network(probes))
        if points is None:
            raise ValueError(
                "Novelty needs a problem that returns ne.Evaluation(fitness, behaviour=...), or "
                'the setting behaviour="outputs"'
            )
        points = points.reshape(len(asked), -1).astype(default_float())
        if not 0 < points.shape[1] <= self.max_behaviour:
            raise ValueError(
                f"a behaviour has {points.shape[1]} numbers, and max_behaviour={self.max_behaviour}"
            )
        is_sound = jnp.isfinite(points).all(axis=1) & jnp.isfinite(evaluation.fitness)
        return jnp.where(is_sound[:, None], points, jnp.inf)

    def novelty(self, key: Array, state: NoveltyState, points: Array) -> Array:
        """Of each behaviour [P, B]; minus infinity if it is not finite."""
        sample = jnp.arange(len(points), dtype=jnp.int32)
        if len(points) > MAX_NEIGHBOURS:
            sample = selection.permutation(key, len(points))[:MAX_NEIGHBOURS]
        others = jnp.concatenate([points[sample], state.archive[:, : points.shape[1]]])
        places = jnp.pad(sample, (0, self.archive_size), constant_values=-1)
        gaps = _mean_gaps(points, others, places, self.num_neighbours)
        return jnp.where(jnp.isfinite(points[:, 0]), gaps, -jnp.inf)

    def _remembering(self, state: NoveltyState, points: Array, novelty: Array) -> NoveltyState:
        if not (number := min(self.num_archived, self.archive_size, len(points))):
            return state
        values, chosen = lax.top_k(novelty, number)
        slots = (state.next_slot + jnp.arange(number)) % self.archive_size
        slots = jnp.where(jnp.isfinite(values), slots, self.archive_size)
        archive = state.archive.at[slots, : points.shape[1]].set(points[chosen], mode="drop")
        next_slot = state.next_slot + jnp.isfinite(values).sum(dtype=jnp.int32)
        return state.replace(archive=archive, next_slot=next_slot % self.archive_size)

    def respond(self, key: Array, state: Any, evaluation: Evaluation) -> tuple[NoveltyState, Info]:
        (sample_key, inner_key), share = jax_keys(key, 2), self.fitness_share
        points = self._points(self.ask(state), evaluation)
        novelty = self.novelty(sample_key, state, points)
        is_sound, ranks = jnp.isfinite(novelty), selection.rank_scores
        merit = (1 - share) * ranks(novelty) + share * ranks(evaluation.fitness)
        objectives = evaluation.objectives
        if objectives is None and self.has_tradeoffs:
            objectives = evaluation.fitness
        if objectives is not None:
            objectives = jnp.column_stack([objectives.reshape(len(points), -1), novelty])
        told = Evaluation(jnp.where(is_sound, merit, -jnp.inf), objectives).simplified()
        inner, info = self.algorithm.tell(inner_key, state.inner, told)
        metrics = info.metrics | {"novelty": sums.masked_mean(novelty, is_sound)}
        state = self._remembering(state.replace(inner=inner), points, novelty)
        return state, info.replace(metrics=metrics)
