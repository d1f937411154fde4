"""A sweep's record of its runs, and its checkpoint."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo_jax.loop import stacks
from neuroevo_jax.loop.outcome import Outcome
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.resume import checkpoint as checkpoints
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.storage.packing import Packed
from neuroevo_jax.sweeps.execution import resuming
from neuroevo_jax.sweeps.execution.plan import Plan
from neuroevo_jax.sweeps.execution.states import Listing, States
from neuroevo_jax.sweeps.parts import united
from neuroevo_jax.sweeps.runs import Runs
from neuroevo_jax.sweeps.study import Study

# Writing the study's file may take so many seconds, and this share of the sweep's time.
_FREE_SECONDS, _SHARE_OF_WRITING = 2, 0.1
# Some runs' numbers with their packed results, or one run's number with its error in words.
News = tuple[Any, Packed | str]


class Ledger:
    """What has become of each run so far, and the files that say so.

    The checkpoint itself is a `Study` of all that any call has run. `States` has the rest.
    """

    def __init__(self, plan: Plan, path: Path | None, keep: bool) -> None:
        self.plan, self.path, self.keep, self.saver = plan, path, keep, checkpoints.Saver()
        self.states = States(path or Path(), plan.num_runs, self.saver)
        self._runs = Runs.planned(len(plan.arms), len(plan.seeds))
        self._left_out: Study | None = None
        self._old_generations = np.zeros(plan.num_runs, int)
        self._columns: tuple[str, ...] = ()
        self._began, self._seconds_writing, self.is_behind = time.monotonic(), 0.0, False

    def resume(self) -> np.ndarray:
        """Check every file before any is written. Returns the numbers of the runs still to do."""
        if self.path is None or not self.path.exists():
            return np.arange(self.plan.num_runs)
        saved = resuming.read_study(self.path)
        self._runs, has_ended = resuming.resume(self.path, self.plan, saved, self.states, self.keep)
        self._left_out = resuming.left_out(self.plan, saved)
        self._old_generations = self._runs.of("generations")
        return np.flatnonzero(~has_ended)

    def open(self, has_work: bool) -> None:
        """Begin the checkpoint, in the one process that writes it."""
        self._columns = self.plan.columns() if has_work else ()
        self.states.open(is_new=self._left_out is None)

    def close(self) -> None:
        """End it."""
        self.save(is_last=True)
        if self._left_out is not None:  # or no run was saved before this call
            self.states.prune(self._left_out)

    def restore(self, numbers: np.ndarray, runs: Progress) -> RunState | None:
        """Bring `runs` up to their saved states and return those; None if they have none."""
        if self.states.file_numbers(numbers[:1]) < 0:
            return None
        assert self.path is not None
        experiment, algorithm = self.plan.experiment, self.plan.lineup(numbers[:1], 1).algorithms[0]
        code, states, first = self.plan.code(algorithm), [], 0
        nature = experiment.programs(algorithm).judge.meet(code.as_scored.population)
        for saved in self.states.each_stack(numbers):
            states.append(checkpoints.saved_state(self.path, experiment, saved, code.template))
            runs.resume(saved, nature.is_noisy, first)
            first += len(saved.seed)
        runs.check_clock()
        return stacks.joined(states)

    def save_states(self, file: Path, numbers: np.ndarray, outcome: Outcome) -> None:
        """Write what these runs go on from."""
        (arms, of_run), stack = self.plan.arms_of(numbers), outcome.to_go_on()
        listing = Listing.of(self.plan.origin(arms, with_code=True), of_run, stack)
        self.states.save(file, numbers, listing, stack)

    def news(
        self, numbers: np.ndarray, outcome: Outcome, is_final: bool, was_cut_off: bool
    ) -> News:
        """These runs' results for the study."""
        stack = outcome.judged(is_final)
        stack = _as_chosen(stack) if was_cut_off else stack
        return numbers, Packed.of(stack if self.keep else stack.without_population())

    def rescue(self, number: int, outcome: Outcome, error: Exception) -> None:
        """Hand a failed run over with its error, and in a file that `run` goes on from."""
        algorithm, path = (
            self.plan.algorithms[number // len(self.plan.seeds)],
            checkpoints.rescue_path(),
        )
        judged = outcome.judged(is_final=False)
        whole = checkpoints.of_run(outcome, judged, algorithm, self.plan.code(algorithm))
        is_saved = self.saver.save(whole, path)
        checkpoints.hand_over(error, judged.result(0, algorithm), path if is_saved else None)

    def enter(self, news: list[News], running: np.ndarray) -> None:
        """Take the latest results and errors, and the numbers of the runs that are in flight."""
        runs = self._runs.with_cells(slice(None), is_running=False)
        for numbers, what in news:
            is_error = isinstance(what, str)
            runs = runs.with_error(numbers, what) if is_error else runs.with_results(numbers, what)  # type: ignore[arg-type]
        self._runs = runs.with_cells(running, is_running=True).tidied()

    def _study(self) -> Study:
        plan, experiment = self.plan, self.plan.experiment
        origin = plan.origin(range(len(plan.arms)), with_code=self.path is not None)
        if experiment.shared.on_host:  # plain Python may count its calls
            origin = origin.merged(origin.replace(sources=plan.fingerprints()))
        has_goal = experiment.problem.has_goal
        return Study(
            plan.arms,
            plan.seeds,
            origin,
            self._runs,
            experiment.target_fitness,
            has_goal,
            self._columns,
        )

    def study(self) -> Study:
        """This call's study. As from `run`, a noisy run that broke off has its top scorer."""
        each = (stack.just(_as_chosen) for stack in self._runs.stacks)
        each = each if self.keep else (stack.just(ResultStack.without_population) for stack in each)
        return self._study().replace(runs=self._runs.replace(stacks=tuple(each)))

    @property
    def rests_until(self) -> float:
        """The time before which `save` writes nothing."""
        return self._began + (self._seconds_writing - _FREE_SECONDS) / _SHARE_OF_WRITING

    def save(self, is_last: bool = False) -> None:
        """Write the study so far to the checkpoint, with the runs that this call leaves out."""
        assert self.path is not None
        self.is_behind = (started := time.monotonic()) < self.rests_until and not is_last
        if self.is_behind:
            return
        # An error that comes before any new result must not hide an earlier call's.
        old = self._old_generations
        runs = self._runs.with_cells((old > 0) & (old == self._runs.of("generations")), error=-1)
        study = self._study().replace(runs=runs)
        self.saver.save(united(self._left_out, study) if self._left_out else study, self.path)
        self._seconds_writing += time.monotonic() - started


def _as_chosen(stack: ResultStack) -> ResultStack:
    return stack.replace(verdict=stack.verdict.replace(is_chosen=True))
