"""Keeping luck out of results, where fitness is noisy.

The top score of a generation is partly luck. So finalists are scored again to choose among them,
and the winner once more to say how good it is, each time on keys of their own. Every array has a
leading axis of runs, and a run that is to be left out has a count of zero.
"""

import functools
from typing import Any

import numpy as np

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


def _picked(tree: Any, indices: np.ndarray) -> Any:
    """Each run's own entries."""
    return take(tree, (np.arange(len(indices))[:, None], indices))


def _leading(counts: np.ndarray, length: int) -> np.ndarray:
    return np.arange(length) < counts[:, None]


def _means(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Over the keys. A score that is not finite counts as the worst in its run that is."""
    is_used = _leading(counts, scores.shape[1]).reshape(*scores.shape[:2], *[1] * (scores.ndim - 2))
    is_finite = np.isfinite(scores) & is_used
    worst = scores.min(axis=(1, 2), where=is_finite, initial=np.inf, keepdims=True)
    means = np.where(is_finite, scores, np.nan_to_num(worst, posinf=0)).mean(axis=2)
    return np.where(is_used[:, :, 0], means, -np.inf)


def _is_dominated(points: Any) -> np.ndarray:
    """Of each run's points [K, objectives], one point of all runs at a time."""
    each = (points[:, [place]] for place in range(points.shape[1]))
    return np.hstack([((points >= p).all(2) & (points > p).any(2)).any(1)[:, None] for p in each])


class Finalists:
    """The genomes of each run's last generation that may win, known by their indices here."""

    def __init__(self, trials: Trials, state: RunState, width: int) -> None:
        self._trials, self._state = trials, state
        self.genomes, fitness, company = (
            state.population,
            state.evaluation.fitness,
            state.population,
        )
        self._places = np.broadcast_to(np.arange(fitness.shape[1]), fitness.shape)
        if (listed := state.shortlist) is not None:
            listed = _picked(listed, np.argsort(listed.places, kind="stable"))
            self.genomes, self._places = listed.genomes, listed.places
            is_repeat = np.diff(listed.places, prepend=-1) == 0
            fitness = np.where(is_repeat, np.nan, listed.fitness)
            # A problem is given as many as an island has.
            company = take(self.genomes, np.s_[:, np.arange(listed.island_size) % fitness.shape[1]])
        scene = Scene(state.seed, state.generation, state.scored_in)
        self._score = functools.partial(trials.scores, company=company, scene=scene, width=width)
        self.fitness = np.where(np.isfinite(fitness), fitness, -np.inf)
        self.ranked = np.argsort(-self.fitness, kind="stable")
        self.num_finite = np.isfinite(fitness).sum(axis=1)

    def _scores(self, indices: Any, counts: Any, purpose: Purpose, numbers: range) -> np.ndarray:
        if not counts.any():
            return np.full((*indices.shape, len(numbers)), np.nan)
        trial: Any = {"purpose": purpose, "numbers": numbers}
        if self._trials.is_in_company:  # so that each meets the same others as it did in the run
            everyone = (counts > 0) * self.fitness.shape[1]
            return _picked(self._score(self.genomes, everyone, **trial).fitness, indices)
        return self._score(_picked(self.genomes, indices), counts, **trial).fitness

    def measure(self, index: np.ndarray, is_wanted: np.ndarray, purpose: Purpose) -> Fresh:
        """A genome on many keys. A failure counts as the worst finite score that is known."""
        numbers = range(self._trials.num_measuring)
        scores = self._scores(index[:, None], is_wanted * 1, purpose, numbers)[:, 0]
        worst = self.fitness.min(axis=1, where=self.fitness > -np.inf, initial=np.inf)
        return Fresh.of(scores, is_wanted, worst)

    def reaching(self, targets: np.ndarray) -> np.ndarray:
        """The index of a genome that is as fit as the run's target beyond doubt, or -1."""
        candidates = self.ranked[:, :_NUM_CANDIDATES]
        fitness = _picked(self.fitness, candidates)
        counts = (fitness >= targets[:, None].astype(fitness.dtype)).sum(axis=1)
        first_look = self._scores(
            candidates, counts, Purpose.CHOOSING, range(self._trials.rounds[0])
        )
        likeliest = _picked(candidates, _means(first_look, counts).argmax(axis=1)[:, None])[:, 0]
        found = self.measure(likeliest, counts > 0, Purpose.CONFIRMING)
        lowest, rounding = found.mean - _MARGIN * found.standard_error, 1e-6 * abs(targets)
        return np.where((lowest >= targets - rounding) & (found.num_nonfinite == 0), likeliest, -1)

    def _first_of_each_size(self, order: np.ndarray) -> np.ndarray:
        """Where in `order` each number of hidden nodes first comes, or else its length."""
        first = np.full(self._state.front.fitness.shape, length := order.shape[1])
        places = np.where(order >= 0, np.arange(length), length)
        sizes = _picked(self.genomes.num_hidden, order)
        np.minimum.at(first, (np.arange(len(order))[:, None], sizes), places)
        return first

    def race(self) -> np.ndarray:
        """The finalists from the best down, and -1 after the last."""
        is_finite = _leading(self.num_finite, length := self.ranked.shape[1])
        enters = np.tile(np.arange(length + 1) < MAX_FINALISTS, (len(is_finite), 1))
        np.put_along_axis(enters, self._first_of_each_size(self.ranked), True, axis=1)
        counts = (enters := enters[:, :-1] & is_finite).sum(axis=1)
        entrants = np.argsort(~enters, kind="stable")[:, : max(1, counts.max())]
        order = _picked(np.where(enters, self.ranked, -1), entrants)
        scores = np.empty((*order.shape, 0))
        for num_keys in self._trials.rounds:
            racing = order[:, : max(1, counts.max())]
            is_racing = _leading(counts, racing.shape[1])
            numbers = range(scores.shape[2], scores.shape[2] + num_keys)
            new = self._scores(racing, counts, Purpose.CHOOSING, numbers)
            scores = np.concatenate([scores[:, : racing.shape[1]], new], axis=2)
            if self._trials.is_exact:  # these take the place of the run's estimates
                exact = np.where(np.isfinite(new[..., 0]), new[..., 0], -np.inf)
                self.fitness[is_racing.nonzero()[0], racing[is_racing]] = exact[is_racing]
            sizes, fitness = _picked((self.genomes.num_hidden, self.fitness), racing)
            # More keys would be wasted on scores that repeat.
            is_settled = (scores == fitness[..., None]).all(axis=(1, 2), where=is_racing[..., None])
            # Of equally good networks, the smallest goes on. The beaten keep their places.
            ranking = np.lexsort((sizes * is_racing, -_means(scores, counts)))
            racing[:], scores = _picked((racing, scores), ranking)
            counts = np.minimum(counts, np.maximum(2, -(-counts // 4))) * ~is_settled
        return order

    def front(self, finalists: np.ndarray) -> Front:
        """The front that holds the first of the `finalists` of each size."""
        first = self._first_of_each_size(finalists)
        index = _picked(np.pad(finalists, ((0, 0), (0, 1)), constant_values=-1), first)
        genomes, fitness, places = _picked((self.genomes, self.fitness, self._places), index)
        generation = np.broadcast_to(self._state.generation[:, None], index.shape)
        fitness = np.where(index >= 0, fitness, -np.inf)
        return Front(genomes, fitness, generation.astype("i4"), places.astype("i4"))

    def _mean_objectives(self, is_used: np.ndarray, purpose: Purpose, count: int) -> np.ndarray:
        found: Any = self._state.tradeoffs
        objectives = np.where(is_used[..., None], found.objectives, -np.inf)
        if not (counts := is_used.sum(axis=1)).any():
            return objectives
        slots = np.argsort(-objectives[..., 0], kind="stable")[:, : counts.max()]
        scored = self._score(
            _picked(found.genomes, slots), counts, purpose=purpose, numbers=range(count)
        )
        each = scored.fitness[..., None] if scored.objectives is None else scored.objectives
        # A plain problem's sizes stay as they are.
        objectives[np.arange(len(slots))[:, None], slots, : each.shape[3]] = _means(each, counts)
        return objectives

    def objectives(self) -> np.ndarray:
        """The tradeoffs' objectives without luck, or NaN for a run where they hold none.

        Some keys choose who stays, and others measure them.
        """
        own = self._state.tradeoffs.objectives  # type: ignore[union-attr]
        is_used = np.isfinite(own[..., 0]) & (self.num_finite > 0)[:, None]
        first = self._mean_objectives(is_used, Purpose.CHOOSING, self._trials.num_sifting)
        has_luck = (first != own).any(axis=(1, 2), where=is_used[..., None])
        stays = is_used & ~_is_dominated(first) & has_luck[:, None]
        measured = self._mean_objectives(stays, Purpose.FRESH, self._trials.num_measuring)
        return np.where(has_luck[:, None, None], measured, np.nan)
