"""Choosing each run's winner, and saying how good it is. States and verdicts are of stacks."""

import functools

import jax
import numpy as np

from neuroevo_jax.core.pytree import take
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop.judging.elites import remeasured, with_best_elite
from neuroevo_jax.loop.judging.finalists import Finalists
from neuroevo_jax.loop.judging.nature import Nature, find_nature
from neuroevo_jax.loop.judging.tournament import Referee
from neuroevo_jax.loop.judging.trials import Scene, Trials
from neuroevo_jax.loop.step import Constants, RunState
from neuroevo_jax.problems.base import Scorer
from neuroevo_jax.problems.keys import Purpose
from neuroevo_jax.problems.match import Match
from neuroevo_jax.problems.supervised.scaled import ScaledRows
from neuroevo_jax.results.front import Front
from neuroevo_jax.results.verdict import Fresh, Verdict, winners


def _has_repeated_itself(verdict: Verdict, fresh: Fresh) -> np.ndarray:
    """Whether the top score won, and came again on every fresh key. Python shows no more."""
    fitness, objectives = verdict.front.fitness, verdict.objectives
    is_same = (fresh.mean == fitness.max(axis=1)) & (fresh.standard_error == 0)
    is_same &= objectives is None or np.isnan(objectives).all(axis=(1, 2))
    return is_same & (verdict.winner == fitness.argmax(axis=1))


def _emptied(front: Front) -> Front:
    """With zeros for the sizes that have no champion, so that they take no room in a study."""
    rest = jax.tree.map(np.array, front.replace(fitness=None))
    for array in jax.tree.leaves(rest):
        array[front.fitness == -np.inf] = 0
    return rest.replace(fitness=np.array(front.fitness))


class Judge:
    """For the runs that share their problems and a shape of population."""

    nature: Nature
    _trials: Trials

    def __init__(self, shared: Constants, exact: Scorer | None) -> None:
        self._train, self._test, self._exact = shared.train, shared.test, exact
        self.algorithm = shared.algorithm
        self._referee = isinstance(shared.train.problem, Match) and Referee(shared.train)
        self._genomes: Genome | None = None

    def meet(self, genomes: Genome) -> Nature:
        """Learn what fitness depends on, for as many genomes as a problem is given at once."""
        if self._genomes is None:
            with forced_form("cpu"):  # in whose trace it shows what each result reads
                self.nature = find_nature(self._train, genomes)
            nature = Nature() if self._exact else self.nature
            self._trials, self._genomes = (
                Trials(self._exact or self._train, nature, is_alone=bool(self._exact)),
                genomes,
            )
        return self.nature

    def confirms(self, state: RunState, target: float, width: int) -> np.ndarray:
        """Whether each last generation, whose top score was that high, has reached `target`."""
        targets = np.full(len(state.generation), target)
        return Finalists(self._trials, state, width).reaching(targets) >= 0

    def as_scored(self, state: RunState) -> Verdict:
        """The verdict without scoring anything again. With noise it chooses no winner."""
        nature = self.nature
        front = state.front if nature.is_fixed else _emptied(state.front)
        is_known = np.full(len(front.fitness), not (nature.is_unsure or nature.is_noisy))
        top, zeros = np.float64(front.fitness.max(axis=1, keepdims=True)), is_known * 0
        fresh = Fresh.of(top, is_known).replace(num_nonfinite=zeros)
        verdict = Verdict(front, fresh=fresh, moves=nature.moves, is_unsure=nature.is_unsure)
        if not nature.is_noisy:
            return verdict
        has_finalists = np.isfinite((state.shortlist or state.evaluation).fitness).any(axis=1)
        winner = np.where(has_finalists, front.fitness.argmax(axis=1), -1)
        return verdict.replace(winner=winner, is_chosen=False)

    def verdict(
        self, state: RunState, reached: np.ndarray, solved: np.ndarray, width: int
    ) -> Verdict:
        """A run may have `solved` its task. `reached` has the target that it stopped at, or NaN."""
        verdict = self.as_scored(state).replace(is_chosen=True)
        elites = state.algorithm and self.algorithm.kept(state.algorithm).get("elites")
        if elites and not self.nature.is_fixed and elites.num_filled.any():
            verdict = verdict.replace(elite_fitness=remeasured(self._trials, elites, state, width))
            state = with_best_elite(state, elites, verdict.elite_fitness) if self._exact else state
        if self._referee:
            front, winner, games = self._referee(state, width)
            verdict = verdict.replace(front=_emptied(front), winner=winner, tournament=games)
        elif self.nature.is_noisy:
            finalists = Finalists(self._trials, state, width)
            has_any, runs = finalists.num_finite > 0, np.arange(len(solved))
            solver = np.where(solved, finalists.ranked[:, 0], -1)
            # Scored exactly, the winner of the race is as good as any that reached the target.
            confirmed = finalists.reaching(np.where(bool(self._exact), np.nan, reached))
            order = np.column_stack([solver, confirmed, finalists.race()])
            first, front = (
                order[runs, (order >= 0).argmax(axis=1)],
                _emptied(finalists.front(order)),
            )
            for new, old in zip(*map(jax.tree.leaves, (front, verdict.front)), strict=True):
                new[~has_any] = old[~has_any]
            fresh = finalists.measure(first, has_any & (not verdict.is_unsure), Purpose.FRESH)
            verdict = verdict.replace(
                front=front,
                winner=np.where(has_any, finalists.genomes.num_hidden[runs, first], -1),
                fresh=fresh,
                objectives=state.tradeoffs and finalists.objectives(),
            )
            if self._train.problem.on_host:
                winner = np.where(_has_repeated_itself(verdict, fresh), -1, verdict.winner)
                verdict = verdict.replace(winner=winner)
        return verdict.replace(tested=self._tested(verdict, state, width))

    @functools.cached_property
    def _testing(self) -> tuple[Trials, Nature]:
        assert self._test is not None and self._genomes is not None
        lone = jax.eval_shape(lambda genomes: genomes[:1], self._genomes)
        with forced_form("cpu"):
            nature = find_nature(self._test, lone)
        return Trials(self._test, nature, is_alone=True), nature

    @property
    def tests_winners(self) -> bool:
        """Whether there is a test problem that is not rows, which have an error in float64."""
        return self._test is not None and type(self._test.problem) is not ScaledRows

    def _tested(self, verdict: Verdict, state: RunState, width: int) -> Fresh | None:
        sizes, has_winner = winners(verdict)
        if not (self.tests_winners and has_winner.any()):
            return None
        best = take(verdict.front.genomes, (np.arange(len(sizes))[:, None], sizes[:, None]))
        (trials, nature), scene = self._testing, Scene(state.seed, state.generation, state.test)
        numbers = range(trials.num_measuring)
        scores = trials.scores(best, has_winner * 1, best, scene, width, Purpose.TESTING, numbers)
        found = Fresh.of(scores.fitness[:, 0], has_winner)
        return found.replace(standard_error=found.mean * np.nan) if nature.is_unsure else found
