"""Keeping luck out of a result, where fitness depends on the key.

The top score of a generation is partly luck. So finalists are scored again to choose among them,
and the winner once more to say how good it is, each time on keys of their own.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import take, where
from neuroevo_jax.core.tiling import lone_genomes, map_each
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.luck import Luck, find_luck, state_for
from neuroevo_jax.loop.pools import MAX_FINALISTS
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.problems.base import Scorer, score
from neuroevo_jax.problems.keys import Purpose, genome_keys, key_for
from neuroevo_jax.results.front import Front
from neuroevo_jax.results.verdict import Fresh, Verdict
from neuroevo_jax.runtime.compiling import Pinned, kernel

# A target is reached if the mean on further keys is this many standard errors above it.
_MARGIN = 3
_NUM_CANDIDATES = 8
_PAIRS_AT_ONCE = 64


class _NumKeys(NamedTuple):
    rounds: tuple[int, ...]  # a quarter of the finalists go on to the next
    measuring: int


_ALONE = _NumKeys((4, 12, 48), 64)
# Where genomes can only be scored together, each key costs a whole generation.
_TOGETHER = _NumKeys((4, 4, 8), 16)
# Plain Python pays in full for each score.
_APART = _NumKeys((2, 6, 24), 32)


def _key(scorer: Scorer, seed: Array, generation: Array, purpose: Any, number: Any) -> Array:
    """The key with this number for a purpose. For the problem's purpose, the run's own."""
    in_the_run = key_for(Purpose.PROBLEM, seed, generation, scorer.problem.key_scope)
    further = jax.random.fold_in(key_for(purpose, seed, generation), number)
    return jax.lax.select(jnp.asarray(purpose == Purpose.PROBLEM), in_the_run, further)


def _score_pairs(
    scorer: Scorer, scene: tuple[Any, ...], purpose: Array, pairs: Any, luck: Luck
) -> Array:
    """The fitness of lone genomes, each given with its place in the population and a key number."""
    seed, generation, state = scene

    def fitness(pair: tuple[Genome, Array, Array]) -> Array:
        genome, index, number = pair
        key = _key(scorer, seed, generation, purpose, number)
        # On further keys all finalists meet the same luck, so that it does not decide between them.
        place = jnp.where(purpose == Purpose.PROBLEM, index, 0)
        own_key = genome_keys(scorer.problem.key_scope, key, place)
        own_state = state_for(scorer, luck, key, generation, state)
        if luck.is_in_state:
            own_state = where(purpose == Purpose.PROBLEM, state, own_state)
        return scorer.score(genome, own_key, generation, own_state).fitness

    with lone_genomes(True):
        return map_each(fitness, pairs)


_compiled_key = kernel(_key)


@kernel
def _lone_keys(scorer: Scorer, seed: Any, generation: Any, purpose: Any, numbers: Any) -> Array:
    keys = jax.vmap(lambda number: _key(scorer, seed, generation, purpose, number))(numbers)
    return jax.vmap(lambda key: genome_keys(scorer.problem.key_scope, key, 0))(keys)


def _means(scores: np.ndarray) -> np.ndarray:
    """Each row's mean, in which a score that is not finite counts as the worst that is."""
    finite = np.isfinite(scores)
    return np.where(finite, scores, scores[finite].min() if finite.any() else 0).mean(axis=1)


def _agree(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.isclose(scores, others, rtol=1e-4, atol=1e-6 * np.abs(others).max())


def _contenders(state: RunState) -> tuple[RunState, np.ndarray]:
    """`state` with the genomes that may win as its population, and their places in the whole."""
    if (listed := state.shortlist) is None:
        return state, np.arange(len(state.population))
    places, first = np.unique(listed.places, return_index=True)
    evaluation = Evaluation(listed.fitness[first])
    return state.replace(population=take(listed.genomes, first), evaluation=evaluation), places


class _Trial:
    """Scoring genomes of a run's last generation again.

    `scores(indices, purpose, numbers)` is the fitness [genomes, keys] on the keys with `numbers`.
    """

    def __init__(self, scorer: Scorer, score_pairs: Pinned, luck: Luck, state: RunState) -> None:
        state, self._places = _contenders(state)
        self.scorer, self._score_pairs, self.state = scorer, score_pairs, state
        self._luck, self.fitness = luck, np.asarray(state.evaluation.fitness)
        ranked = np.argsort(-self.fitness, kind="stable")
        self.ranked = ranked[np.isfinite(self.fitness[ranked])]
        if scorer.problem.scores_apart and not luck.is_in_state:
            self.scores, self.num_keys = self._apart, _APART
        elif not scorer.problem.on_host and self._scores_the_same_alone():
            self.scores, self.num_keys = self._alone, _ALONE
        else:
            self.scores, self.num_keys = self._together, _TOGETHER

    def _scores_the_same_alone(self) -> bool:
        """Not so where genomes play each other, for one."""
        if self.scorer.problem.is_solitary:  # chaos would fail the test below, by rounding alone
            return True
        sample = self.ranked[:_PAIRS_AT_ONCE]
        try:
            alone = self._alone(sample, Purpose.PROBLEM, range(1))[:, 0]
        except (TypeError, ValueError, IndexError):  # it needs a population of this size
            return False
        return bool(_agree(alone, self.fitness[sample]).mean() > 0.9)

    def _alone(self, indices: np.ndarray, purpose: Purpose, numbers: range) -> np.ndarray:
        state, size = self.state, len(indices) * len(numbers)
        scene = state.seed, state.generation, state.scored_in
        pairs = np.stack(np.meshgrid(indices, numbers, indexing="ij")).reshape(2, size)
        parts = []
        for start in range(0, size, _PAIRS_AT_ONCE):
            index, number = pairs[:, np.minimum(start + np.arange(_PAIRS_AT_ONCE), size - 1)]
            chosen = (
                take(state.population, index),
                self._places[index].astype("i4"),
                number.astype("i4"),
            )
            parts.append(
                self._score_pairs(self.scorer, scene, np.int32(purpose), chosen, self._luck)
            )
        return np.concatenate(parts, dtype=np.float64)[:size].reshape(len(indices), -1)

    def _whole_generation(self, purpose: Purpose, number: int) -> np.ndarray:
        state, scorer = self.state, self.scorer
        key = _compiled_key(scorer, state.seed, state.generation, np.int32(purpose), number)
        own_state = state_for(scorer, self._luck, key, state.generation, state.scored_in)
        groups, total = [state.population], len(state.population)
        if state.shortlist is not None:  # a problem is always given as many as an island has
            size = state.shortlist.island_size
            groups = [state.population[np.r_[i : i + size] % total] for i in range(0, total, size)]
        scores = [score(scorer, each, key, state.generation, own_state).fitness for each in groups]
        return np.concatenate(scores, dtype=np.float64)[:total]

    def _together(self, indices: np.ndarray, purpose: Purpose, numbers: range) -> np.ndarray:
        return np.column_stack([self._whole_generation(purpose, n)[indices] for n in numbers])

    def _apart(self, indices: np.ndarray, purpose: Purpose, numbers: range) -> np.ndarray:
        state, scorer = self.state, self.scorer
        keys = _lone_keys(
            scorer, state.seed, state.generation, np.int32(purpose), np.array(numbers)
        )
        index, number = np.repeat(indices, len(keys)), np.tile(np.arange(len(keys)), len(indices))
        evaluation = scorer.with_keys(
            take(state.population, index), keys[number], state.generation, state.scored_in
        )
        return np.asarray(evaluation.fitness, np.float64).reshape(len(indices), -1)

    def measure(self, index: int, purpose: Purpose) -> np.ndarray:
        """One genome's fitness on many keys."""
        return self.scores(np.array([index]), purpose, range(self.num_keys.measuring))[0]

    def mean_and_error(self, scores: np.ndarray) -> Fresh:
        """Of one genome's scores. A failure counts as the worst finite one here or in the run."""
        finite = np.isfinite(scores)
        counted = np.where(
            finite, scores, scores[finite].min(initial=self.fitness[self.ranked[-1]])
        )
        error = counted.std(ddof=1) / math.sqrt(len(counted))
        return Fresh(float(counted.mean()), float(error), int((~finite).sum()))

    def reaching(self, target: float) -> int | None:
        """The index of a genome that is as fit as `target` beyond doubt, if there is one."""
        candidates = self.ranked[:_NUM_CANDIDATES]
        candidates = candidates[self.fitness[candidates] >= target]
        first_look = self.scores(candidates, Purpose.CHOOSING, range(self.num_keys.rounds[0]))
        likeliest = int(candidates[_means(first_look).argmax()])
        found = self.mean_and_error(self.measure(likeliest, Purpose.CONFIRMING))
        lowest = found.mean - _MARGIN * found.standard_error
        rounding = 1e-6 * abs(target)
        return likeliest if lowest >= target - rounding and not found.num_nonfinite else None

    def race(self) -> tuple[np.ndarray, bool]:
        """The finalists from the best down, and whether the key made any difference to them."""
        first_of_size = np.unique(self.state.population.num_hidden[self.ranked], return_index=True)
        places = np.union1d(np.arange(min(len(self.ranked), MAX_FINALISTS)), first_of_size[1])
        racing, beaten = self.ranked[places], self.ranked[:0]
        scores, varied = np.empty((len(racing), 0)), False
        for num_keys in self.num_keys.rounds:
            numbers = range(scores.shape[1], scores.shape[1] + num_keys)
            scores = np.hstack([scores, self.scores(racing, Purpose.CHOOSING, numbers)])
            same = (scores == scores[:, :1]).all() and _agree(
                scores[:, 0], self.fitness[racing]
            ).all()
            varied = varied or not same
            if not varied and self.scorer.problem.on_host:
                return racing, False
            # Of equally good networks, the smallest goes on.
            order = np.lexsort((self.state.population.num_hidden[racing], -_means(scores)))
            going_on, out = np.split(order, [max(2, math.ceil(len(order) / 4))])
            beaten = np.concatenate([racing[out], beaten])
            racing, scores = racing[going_on], scores[going_on]
        return np.concatenate([racing, beaten]), varied

    def front(self, finalists: np.ndarray) -> Front:
        """The front that holds the first of the `finalists` of each size."""
        population = self.state.population
        sizes, first = np.unique(population.num_hidden[finalists], return_index=True)
        index = np.zeros(population.max_hidden + 1, np.int32)
        index[sizes] = finalists[first]
        fitness = np.where(np.isin(np.arange(len(index)), sizes), self.fitness[index], -np.inf)
        generation = np.full_like(index, self.state.generation)
        places = self._places[index].astype(np.int32)
        return Front(take(population, index), fitness, generation, places)  # type: ignore[arg-type]


class Judge:
    """Chooses the winners of runs that share a problem and a shape of population."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._score_pairs = scorer, Pinned(_score_pairs)
        self._uses_key: bool | None = None
        self._luck = Luck()

    def uses_key(self, state: RunState) -> bool:
        """Whether a genome's fitness may depend on the key. Only the state's shapes count."""
        if self._uses_key is None:
            self._luck, self._uses_key = find_luck(self._scorer, state)
        return self._uses_key

    def confirms(self, state: RunState, target: float) -> bool:
        """Whether the last generation, whose top score was that high, has reached `target`."""
        return (
            _Trial(self._scorer, self._score_pairs, self._luck, state).reaching(target) is not None
        )

    def as_scored(self, state: RunState) -> Verdict:
        """The verdict without scoring anything again. With noise it has no fresh fitness."""
        verdict = Verdict(jax.tree.map(np.copy, state.front))
        if (
            self.uses_key(state)
            and np.isfinite((state.shortlist or state.evaluation).fitness).any()
        ):
            return verdict.replace(winner=verdict.best_hidden, fresh=Fresh(math.nan, math.nan, 0))
        return _without_noise(verdict)

    def verdict(self, state: RunState, reached: float | None, solved: bool) -> Verdict:
        """The front and its winner. The run may have `reached` a target, or `solved` its task."""
        if (as_scored := self.as_scored(state)).winner is None:
            return as_scored
        trial = _Trial(self._scorer, self._score_pairs, self._luck, state)
        finalists, varied = trial.race()
        if reached is not None and (confirmed := trial.reaching(reached)) is not None:
            finalists = np.r_[confirmed, finalists]
        if solved:
            finalists = np.r_[trial.ranked[0], finalists]
        scores = trial.measure(finalists[0], Purpose.FRESH)
        if not varied and (scores == scores[0]).all():
            return _without_noise(as_scored)
        winner = int(trial.state.population.num_hidden[finalists[0]])
        return Verdict(trial.front(finalists), winner, trial.mean_and_error(scores))


def _without_noise(verdict: Verdict) -> Verdict:
    return verdict.replace(winner=None, fresh=Fresh(float(verdict.front.fitness.max()), 0.0, 0))
