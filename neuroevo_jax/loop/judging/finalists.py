"""Keeping luck out of a result, where fitness is noisy.

The top score of a generation is partly luck. So finalists are scored again to choose among them,
and the winner once more to say how good it is, each time on keys of their own.
"""

import math
from typing import Any

import numpy as np

from neuroevo_jax.algorithms.multiobjective.tradeoffs import Tradeoffs, pareto_ranks
from neuroevo_jax.core.pytree import take
from neuroevo_jax.loop.judging.trials import Scene, Trials
from neuroevo_jax.loop.pools import MAX_FINALISTS
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.problems.keys import Purpose
from neuroevo_jax.results.front import Front
from neuroevo_jax.results.verdict import Fresh

# A target is reached if the mean on further keys is this many standard errors above it.
_MARGIN = 3
_NUM_CANDIDATES = 8


def _means(scores: np.ndarray) -> np.ndarray:
    """Each row's mean, in which a score that is not finite counts as the worst that is."""
    finite = np.isfinite(scores)
    return np.where(finite, scores, scores[finite].min() if finite.any() else 0).mean(axis=1)


class Finalists:
    """The genomes of a run's last generation that may win, known by their indices here."""

    def __init__(self, trials: Trials, state: RunState) -> None:
        self._trials, self._scene = trials, Scene(state.seed, state.generation, state.scored_in)
        self.genomes, self.fitness = state.population, np.asarray(state.evaluation.fitness)
        self._places, self._company = np.arange(len(self.fitness)), state.population
        if (listed := state.shortlist) is not None:  # a problem is given as many as an island has
            self._places, first = np.unique(listed.places, return_index=True)
            self.genomes, self.fitness = take((listed.genomes, listed.fitness), first)
            self._company = self.genomes[np.arange(listed.island_size) % len(first)]
        ranked = np.argsort(-self.fitness, kind="stable")
        self.ranked = ranked[np.isfinite(self.fitness[ranked])]

    def _scores(self, indices: Any, purpose: Purpose, numbers: range) -> np.ndarray:
        trial, indices = (self._company, self._scene, purpose, numbers), np.asarray(indices)
        if self._trials.is_in_company:  # so that each meets the same others as it did in the run
            return self._trials.scores(self.genomes, *trial).fitness[indices]
        return self._trials.scores(self.genomes[indices], *trial).fitness

    def measure(self, index: int, purpose: Purpose) -> Fresh:
        """One genome on many keys. A failure counts as the worst finite score that is known."""
        (scores,) = self._scores([index], purpose, range(self._trials.num_measuring))
        return Fresh.of(scores, self.fitness[self.ranked[-1]])

    def reaching(self, target: float) -> int | None:
        """The index of a genome that is as fit as `target` beyond doubt, if there is one."""
        candidates = self.ranked[:_NUM_CANDIDATES]
        candidates = candidates[self.fitness[candidates] >= target]
        first_look = self._scores(candidates, Purpose.CHOOSING, range(self._trials.rounds[0]))
        likeliest = int(candidates[_means(first_look).argmax()])
        found = self.measure(likeliest, Purpose.CONFIRMING)
        lowest, rounding = found.mean - _MARGIN * found.standard_error, 1e-6 * abs(target)
        return likeliest if lowest >= target - rounding and not found.num_nonfinite else None

    def race(self) -> np.ndarray:
        """The finalists from the best down."""
        sizes = self.genomes.num_hidden
        first_of_size = np.unique(sizes[self.ranked], return_index=True)[1]
        places = np.union1d(np.arange(min(len(self.ranked), MAX_FINALISTS)), first_of_size)
        racing, beaten, scores = self.ranked[places], self.ranked[:0], np.empty((len(places), 0))
        for num_keys in self._trials.rounds:
            numbers = range(scores.shape[1], scores.shape[1] + num_keys)
            scores = np.hstack([scores, self._scores(racing, Purpose.CHOOSING, numbers)])
            if (scores == self.fitness[racing, None]).all():  # more keys would be wasted
                order = np.lexsort((sizes[racing], -scores[:, 0]))
                return np.concatenate([racing[order], beaten])
            # Of equally good networks, the smallest goes on.
            order = np.lexsort((sizes[racing], -_means(scores)))
            going_on, out = np.split(order, [max(2, math.ceil(len(order) / 4))])
            beaten = np.concatenate([racing[out], beaten])
            racing, scores = racing[going_on], scores[going_on]
        return np.concatenate([racing, beaten])

    def front(self, finalists: np.ndarray) -> Front:
        """The front that holds the first of the `finalists` of each size."""
        sizes, first = np.unique(self.genomes.num_hidden[finalists], return_index=True)
        index = np.zeros(self.genomes.max_hidden + 1, np.int32)
        index[sizes] = finalists[first]
        fitness = np.where(np.isin(np.arange(len(index)), sizes), self.fitness[index], -np.inf)
        generation, places = np.full_like(index, self._scene.generation), self._places[index]
        return Front(self.genomes[index], fitness, generation, places.astype("i4"))  # type: ignore[arg-type]

    def _mean_objectives(self, found: Tradeoffs, slots: Any, purpose: Purpose, count: int) -> Any:
        scored = self._trials.scores(
            found.genomes[slots], self._company, self._scene, purpose, range(count)
        )
        each = scored.fitness[..., None] if scored.objectives is None else scored.objectives
        objectives = np.full_like(found.objectives, -np.inf)
        objectives[slots] = found.objectives[slots]  # a plain problem's sizes stay as they are
        objectives[slots, : each.shape[2]] = np.transpose([_means(part.T) for part in each.T])
        return objectives

    def objectives(self, found: Tradeoffs) -> np.ndarray | None:
        """`found.objectives` without luck: some keys choose who stays, and others measure them."""
        slots = found.best_first()
        first = self._mean_objectives(found, slots, Purpose.CHOOSING, self._trials.rounds[1])
        if (first[slots] == found.objectives[slots]).all():
            return None
        staying = slots[pareto_ranks(first[slots]) == 0]
        return self._mean_objectives(found, staying, Purpose.FRESH, self._trials.num_measuring)
