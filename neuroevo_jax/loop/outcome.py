"""What runs have come to: their results, from their progress and their states."""

from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.judging.judge import Judge
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.supervised.rows import winners_errors
from neuroevo_jax.results.continuation import Continuation
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.results.stack import ResultStack, verdict_of
from neuroevo_jax.results.verdict import Verdict, winners
from neuroevo_jax.storage.leaves import leaves_by_path


class Outcome(NamedTuple):
    """Some runs at one moment. Their `results` have no verdict yet."""

    experiment: Experiment
    judge: Judge
    width: int  # of the programs that they ran in
    results: ResultStack
    state: RunState

    @classmethod
    def of(
        cls,
        experiment: Experiment,
        judge: Judge,
        runs: Progress,
        state: RunState,
        width: int = 1,
    ) -> "Outcome":
        """Of `runs` so far."""
        problem = experiment.problem
        has_population = state.population is not None and state.population.num_hidden.size
        results = ResultStack(
            seed=runs.seeds,
            stationary=np.full(len(runs), problem.stationary),
            stop_reason=runs.stop_reasons,
            seconds=runs.seconds.copy(),
            num_evaluations=runs.generations * state.num_genomes,
            generations=runs.generations.copy(),
            clock=runs.clock.copy(),
            limits=runs.limits.for_runs(len(runs)),
            records=runs.records,
            verdict=None,  # type: ignore[arg-type]
            key_scope=problem.key_scope,
            scaling=experiment.scaling,
            schema=experiment.schema,
            genomes=state.population if has_population else None,
            evaluation=state.evaluation if has_population else None,
            tradeoffs=state.tradeoffs,
            is_noisy=judge.nature.is_noisy,
            kept=None if state.algorithm is None else judge.algorithm.kept(state.algorithm) or None,
        )
        if judge.nature.is_fixed and not problem.stationary:
            # A release that did not know that this fitness is fixed may have lost the best.
            seen = results.records.best_fitness.max(
                axis=1, where=results.was_scored, initial=-np.inf
            )
            results = results.replace(stationary=~(state.front.fitness.max(axis=1) < seen))
        return cls(experiment, judge, width, results, state)

    def of_runs(self, which: np.ndarray) -> "Outcome":
        """Just the runs in a mask."""
        if which.all():
            return self
        return self._replace(results=take(self.results, which), state=take(self.state, which))

    def _with_scene(self, verdict: Verdict) -> Verdict:
        scored_in, problem = leaves_by_path(self.state.scored_in), self.experiment.problem
        return verdict.replace(problem_state=scored_in, replayable=problem.replayable)

    def _errors(self, verdict: Verdict, name: str, problem: Problem | None) -> dict[str, Any]:
        if problem is None:
            return {}
        experiment, (sizes, has_winner) = self.experiment, winners(verdict)
        best = take(verdict.front.genomes, (np.arange(len(sizes)), sizes))
        models = Model(best, experiment.scaling, experiment.schema)
        errors = winners_errors(problem, models, has_winner, self.width)
        return {f"{name}_error": errors, f"{name}_metric": problem.metric}

    def judged(self, is_final: bool) -> ResultStack:
        """The results. Only if they are final are the finalists of a noisy problem scored again."""
        results, experiment = self.results, self.experiment
        if is_final:
            solved = results.records.solved
            solved = np.zeros(len(results.seed), bool) if solved is None else results.last(solved)
            at_target = (results.stop_reason == StopReason.TARGET) & ~solved
            reached = np.where(at_target, float(experiment.shared.target_fitness), np.nan)
            verdict = self.judge.verdict(self.state, reached, solved, self.width)
        else:
            verdict = self.judge.as_scored(self.state)
        errors = self._errors(verdict, "train", experiment.problem)
        errors |= self._errors(verdict, "test", experiment.test)
        return results.replace(verdict=self._with_scene(verdict).replace(**errors))

    def result_when_asked(self, algorithm: Algorithm) -> Result:
        """One run's result, which is judged only if someone reads its winner."""
        return self.results.result(0, algorithm, lambda: verdict_of(self.judged(True).verdict, 0))

    def to_go_on(self, judged: ResultStack | None = None) -> ResultStack:
        """The results, as `judged` or else as scored, with the states from which they go on."""
        state = self.state
        continuation = Continuation(
            settings={},
            algorithm_state=leaves_by_path(state.algorithm),
            problem_state=leaves_by_path(state.problem),
            front=state.front,
            clock=self.results.clock,
            test_state=leaves_by_path(state.test),
            shortlist=leaves_by_path(state.shortlist),
        )
        judged = judged or self.results.replace(
            verdict=self._with_scene(self.judge.as_scored(state))
        )
        return judged.replace(continuation=continuation)
