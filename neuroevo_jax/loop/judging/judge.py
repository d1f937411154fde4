"""Choosing a run's winner, and saying how good it is."""

import functools

import jax
import numpy as np

from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop.judging.finalists import Finalists
from neuroevo_jax.loop.judging.nature import Nature, find_nature
from neuroevo_jax.loop.judging.trials import Scene, Trials
from neuroevo_jax.loop.step import Constants, RunState
from neuroevo_jax.problems.keys import Purpose
from neuroevo_jax.problems.supervised.rows import ScaledRows
from neuroevo_jax.results.verdict import UNKNOWN, Fresh, Verdict


def _has_repeated_itself(verdict: Verdict) -> bool:
    """Whether the top score won, and came again on every fresh key. Python shows no more."""
    fresh, top = verdict.fresh or UNKNOWN, int(verdict.front.fitness.argmax())
    is_same = (fresh.mean, fresh.standard_error) == (verdict.front.fitness[top], 0)
    return is_same and verdict.winner == top and verdict.objectives is None


class Judge:
    """For the runs that share their problems and a shape of population."""

    nature: Nature
    _trials: Trials

    def __init__(self, shared: Constants) -> None:
        self._train, self._test = shared.train, shared.test
        self._genomes: Genome | None = None

    def meet(self, genomes: Genome) -> Nature:
        """Learn what fitness depends on, for as many genomes as a problem is given at once."""
        if self._genomes is None:
            with forced_form("cpu"):  # in whose trace it shows what each result reads
                self.nature = find_nature(self._train, genomes)
            self._trials, self._genomes = Trials(self._train, self.nature), genomes
        return self.nature

    def confirms(self, state: RunState, target: float) -> bool:
        """Whether the last generation, whose top score was that high, has reached `target`."""
        return Finalists(self._trials, state).reaching(target) is not None

    def as_scored(self, state: RunState) -> Verdict:
        """The verdict without scoring anything again. With noise it chooses no winner."""
        verdict = self._by_its_own_scores(state)
        has_finalists = np.isfinite((state.shortlist or state.evaluation).fitness).any()
        if self.nature.is_noisy and has_finalists:
            return verdict.replace(winner=verdict.best_hidden, fresh=UNKNOWN, is_chosen=False)
        return verdict

    def _by_its_own_scores(self, state: RunState) -> Verdict:
        front, nature = jax.tree.map(np.copy, state.front), self.nature
        fresh = UNKNOWN if nature.is_unsure else Fresh(float(front.fitness.max()), 0.0, 0)
        return Verdict(front, fresh=fresh, moves=nature.moves, is_unsure=nature.is_unsure)

    def verdict(self, state: RunState, reached: float | None, solved: bool) -> Verdict:
        """The front and its winner. The run may have `reached` a target, or `solved` its task."""
        verdict, finalists = self._by_its_own_scores(state), Finalists(self._trials, state)
        if self.nature.is_noisy and len(finalists.ranked):
            order = finalists.race()
            if reached is not None and (confirmed := finalists.reaching(reached)) is not None:
                order = np.r_[confirmed, order]
            order = np.r_[finalists.ranked[:1] if solved else order[:0], order]
            verdict = verdict.replace(
                front=finalists.front(order),
                winner=int(finalists.genomes.num_hidden[order[0]]),
                fresh=UNKNOWN if verdict.is_unsure else finalists.measure(order[0], Purpose.FRESH),
                objectives=state.tradeoffs and finalists.objectives(state.tradeoffs),
            )
            if self._train.problem.on_host and _has_repeated_itself(verdict):
                verdict = verdict.replace(winner=None)
        return verdict.replace(tested=self._tested(verdict, state))

    @functools.cached_property
    def _testing(self) -> tuple[Trials, Nature]:
        assert self._test is not None and self._genomes is not None
        lone = jax.eval_shape(lambda genomes: genomes[:1], self._genomes)
        with forced_form("cpu"):
            nature = find_nature(self._test, lone)
        return Trials(self._test, nature, is_test=True), nature

    def _tested(self, verdict: Verdict, state: RunState) -> Fresh | None:
        """The winner on the test problem. Rows have their error in float64 instead."""
        has_winner = np.isfinite(verdict.front.fitness[verdict.best_hidden])
        if self._test is None or type(self._test.problem) is ScaledRows or not has_winner:
            return None
        (trials, nature), best = self._testing, verdict.front.genomes[[verdict.best_hidden]]
        numbers = range(trials.num_measuring if nature.is_noisy else 1)
        scene = Scene(state.seed, state.generation, state.test)
        found = Fresh.of(trials.scores(best, best, scene, Purpose.TESTING, numbers).fitness[0])
        return found.replace(standard_error=np.nan) if nature.is_unsure else found
