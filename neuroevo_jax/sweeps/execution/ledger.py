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
from neuroevo_jax.sweeps.runs import Runs
from neuroevo_jax.sweeps.study import Study, united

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
        self._columns: tuple[str, ...] = ()
        self._rest_until = 0.0

    def resume(self) -> np.ndarray:
        """Check every file before any is written. Returns the numbers of the runs still to do."""
        if self.path is None or not self.path.exists():
            return np.arange(self.plan.num_runs)
        saved = resuming.read_study(self.path)
        self._runs, has_ended = resuming.resume(self.path, self.plan, saved, self.states)
        self._left_out = resuming.left_out(self.plan, saved)
        if not self.keep:
            slim = (stack.just(_without_population) for stack in self._runs.stacks)
            self._runs = self._runs.replace(stacks=tuple(slim))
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

    def news(self, numbers: np.ndarray, outcome: Outcome, is_final: bool) -> News:
        """These runs' results for the study."""
        stack = outcome.judged(is_final)
        return numbers, Packed.of(stack if self.keep else _without_population(stack))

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

    def study(self) -> Study:
        """This call's study so far."""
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

    def save(self, is_last: bool = False) -> None:
        """Write the study so far to the checkpoint, with the runs that this call leaves out."""
        assert self.path is not None
        if (started := time.monotonic()) < self._rest_until and not is_last:
            return
        study, runs = self.study(), self._runs
        # The file keeps what a run had reached before it failed.
        study = study.replace(runs=runs.with_cells(runs.of("stack") >= 0, error=-1))
        self.saver.save(
            study if self._left_out is None else united(self._left_out, study), self.path
        )
        # A study so large that writing it takes over a second gets a tenth of the time at most.
        ended = time.monotonic()
        self._rest_until = ended + 10 * (ended - started - 1)


def _without_population(stack: ResultStack) -> ResultStack:
    return stack.replace(genomes=None, evaluation=None)
