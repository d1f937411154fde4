"""A single run."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.algorithms.defaults import as_saved
from neuroevo_jax.algorithms.wrappers.islands import Islands, num_islands
from neuroevo_jax.files.paths import PathLike, as_path, check_writable, claimed
from neuroevo_jax.host.workers import end_workers
from neuroevo_jax.loop import memory, placement, reporting
from neuroevo_jax.loop.experiment import (
    Experiment,
    Start,
    check_algorithm,
    check_seed,
    make_experiment,
)
from neuroevo_jax.loop.measures import Record
from neuroevo_jax.loop.outcome import Outcome
from neuroevo_jax.loop.progress import Limits, Progress
from neuroevo_jax.loop.resume import checkpoint as checkpoints
from neuroevo_jax.loop.resume.code_check import CodeCheck
from neuroevo_jax.loop.run_batch import Lineup, RunBatch
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.refinement.descent import Refinement
from neuroevo_jax.results import parts
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.runtime.devices import DeviceGroup, Devices
from neuroevo_jax.runtime.signals import Interrupted, StopRequests, restore_termination
from neuroevo_jax.storage import archive

Callback = Callable[[Result], Any]

# Spreading adds an exchange to every generation, so small runs stay on one device.
_MIN_GENOMES_TO_SPREAD = 16_384
# Not a second Ctrl-C, which may come while a generation is half recorded.
_FAILURES = Exception, SystemExit


def _devices_to_use(
    experiment: Experiment, algorithm: Algorithm, group: DeviceGroup, were_given: bool
) -> Sequence[Any]:
    if experiment.shared.on_host:
        return group.local[:1]
    if isinstance(algorithm, Islands):  # but every process must take part
        return group.devices if group.size > 1 else group.devices[: algorithm.num_islands]
    is_large = algorithm.population_size >= _MIN_GENOMES_TO_SPREAD
    return group.devices if were_given or is_large else group.local[:1]


class _Runner:
    """Takes one run from its checkpoint, or its start, to its end."""

    def __init__(
        self,
        experiment: Experiment,
        algorithm: Algorithm,
        this: Progress,
        group: DeviceGroup,
        were_given: bool,
        path: Path | None,
    ) -> None:
        self.experiment, self.this, self.group, self.path = experiment, this, group, path
        self.algorithm, self.saver = algorithm, checkpoints.Saver()
        self.devices = _devices_to_use(experiment, algorithm, group, were_given)
        processes = {device.process_index for device in self.devices}
        self._in_parts = isinstance(algorithm, Islands) and len(processes) > 1
        self._writes = path is not None and (self._in_parts or group.rank == 0)
        self._judge = experiment.programs(algorithm).judge
        self._code = functools.cache(lambda: CodeCheck(experiment, algorithm))

    def resume(self, stack: contextlib.ExitStack) -> RunState | None:
        """Claim the checkpoint until `stack` closes, and return the state in it."""
        if self.path is None:
            return None
        with self.group.failing_together():
            if self.group.rank == 0:
                stack.enter_context(claimed(self.path))
            if self._in_parts:
                check_writable(self.path, parts.folder_of(self.path) / "part.npz")
            own = placement.needed_islands(num_islands(self.algorithm), self.devices)
            state = checkpoints.restore(
                self.path, self.experiment, self.algorithm, self.this, self._code, own
            )
            self._code()  # now, before anything that it reads can change
        self.group.check_sees_the_same(self.path, self.this.generation)
        self.this.clock[:] = 0  # each call has its own `max_seconds`
        return state

    def outcome(self, state: RunState) -> Outcome:
        """The run so far."""
        return Outcome.of(self.experiment, self._judge, self.this, state)

    def _save(self, batch: RunBatch, is_final: bool = False) -> ResultStack:
        outcome = self.outcome(batch.state())
        judged = outcome.judged(is_final)
        if self.path and self._writes:
            whole = checkpoints.of_run(outcome, judged, self.algorithm, self._code())
            if self._in_parts:
                held = placement.held_islands(num_islands(self.algorithm), self.devices)
                self.saver.save_in_parts(whole, self.path, self.group, held)
            else:
                self.saver.save_whole(whole, self.path)
        # A checkpoint can still choose its winner. A run that broke off has only its top score.
        return judged.replace(verdict=judged.verdict.replace(is_chosen=True))

    def _save_at_the_end(self, batch: RunBatch) -> ResultStack:
        if not self.this.was_cut_off:
            with contextlib.suppress(Interrupted), self.this.in_time():
                return self._save(batch, is_final=True)
        return self._save(batch)

    def _wants_to_stop(self, batch: RunBatch, callback: Callback | None) -> bool:
        if callback is None:
            return False
        outcome = self.outcome(batch.state(for_breeding=False))
        return bool(callback(outcome.result_when_asked(self.algorithm)))

    def evolve(
        self, batch: RunBatch, schedule: checkpoints.Schedule, callback: Callback | None, bar: Any
    ) -> ResultStack:
        """Advance `batch` to its end or to a request to stop, saving on the way."""
        this, size = self.this, 1
        with StopRequests(terminate=self.path is not None) as stop:
            while not this.finished:
                asked = False
                try:
                    with self._saving_on(_FAILURES, batch), this.in_time(evolving=True):
                        batch.advance(1 if callback else size, schedule.next_save(this.generation))
                    with self._saving_on(BaseException, batch), this.in_time():
                        asked = not this.was_cut_off and self._wants_to_stop(batch, callback)
                except Interrupted:
                    if not this.generation:
                        raise
                bar.set_postfix_str(f"best {this.records.best_fitness[0, -1]:.6g}", refresh=False)
                bar.update(this.generation - bar.n)
                is_due = self.path is not None and schedule.is_due(this.generation)
                own = batch.chunk_size, stop.received, is_due, asked, this.seconds_left <= 0
                agreed = self.group.gather(np.array(own, np.int32)).max(axis=0).tolist()
                size, signal, is_due, asked, is_late = agreed
                if not this.finished and (asked or is_late):
                    this.stop(StopReason.CALLBACK if asked else StopReason.MAX_SECONDS)
                if signal:
                    stop.received = signal
                    break
                if is_due and not this.finished and self._writes:
                    self._save(batch)
            with self._saving_on(BaseException, batch):
                result = self._save_at_the_end(batch)
            self.group.gather(0)  # no process may leave, and end the job, while process 0 writes
        return result

    @contextlib.contextmanager
    def _saving_on(self, errors: Any, batch: RunBatch) -> Iterator[None]:
        """An error in the user's Python leaves the run whole, so it can still be saved."""
        try:
            yield
        except errors as error:
            if self.this.generation and not isinstance(error, Interrupted):
                with contextlib.suppress(Exception):  # the first error is the one to show
                    self._rescue(batch, error)
            raise

    def _rescue(self, batch: RunBatch, error: BaseException) -> None:
        """Hand the run so far over with the error, and a simulator's in a file too."""
        if self.path is None and self.experiment.shared.on_host and isinstance(error, Exception):
            self.path = checkpoints.rescue_path()
        # The other processes may not have met this error, and would never save their parts.
        self._writes = self.group.rank == 0 and not self._in_parts
        result = self._save(batch).result(0, self.algorithm)
        is_saved = not (self.saver.failure or self._in_parts)
        checkpoints.hand_over(error, result, self.path if is_saved else None)


def run(
    algorithm: Algorithm,
    problem: Problem,
    generations: int = 100,
    seed: int = 0,
    *,
    test: Problem | None = None,
    target_fitness: float | None = None,
    patience: int | None = None,
    max_seconds: float | None = None,
    callback: Callback | None = None,
    start: Start | None = None,
    record: Record = (),
    lineage: bool = False,
    refine: Refinement | int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
    allow_code_change: bool = False,
    devices: Devices = None,
    progress: bool | None = None,
) -> Result:
    """Evolve networks on a problem.

    Ctrl-C ends the run, and returns the result so far with a
    warning. A second Ctrl-C raises at once.

    Args:
        algorithm: Such as `ne.GASP()` or `ne.NEAT()`.
        problem: Such as `ne.Regression(x, y)`.
        generations: How many generations to score at most.
        seed: The same seed gives the same run.
        test: A problem on which each generation's best is scored too, with keys and a state of
            its own. It steers nothing.
        target_fitness: Stop at the first generation with a genome this fit. Where fitness depends
            on the key, further keys must confirm it.
        patience: Stop after this many generations without a new highest fitness.
        max_seconds: Stop once this call has evolved for so long. Compiling does not count.
            A simulator in plain Python that stalls past it is cut off.
        callback: Called with the `Result` so far after each generation; a true value stops the run.
        start: A model, a population, a result or a file of one, to use as the first generation.
            Its scaling is kept.
        record: Further history columns: functions `fn(genomes)` or `fn(genomes, fitness)`, written
            in JAX, in a list or by name in a dict. Those of `ne.diversity` may be given as text.
        lineage: Whether to keep every genome's parents, for `result.lineage`.
        refine: Gradient steps for every genome before it is scored, as a number or a
            `Refinement`. Children inherit the learned weights.
        checkpoint: A file that is saved at intervals, at the end, on Ctrl-C and on SIGTERM. The
            same call goes on from it, and more `generations` extend it.
        checkpoint_every: Generations between saves; by default a save is made every minute.
        allow_code_change: Go on from the checkpoint although your code has changed since.
        devices: A count or a list of devices over which to spread the evaluation, or to deal
            out `Islands`. By default all for those and from 16,384 genomes on, and otherwise one.
        progress: Whether to show a bar; by default in terminals and notebooks.
    """
    restore_termination()
    check_algorithm("algorithm", algorithm)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function of the result so far, got {callback!r}")
    this = Progress([check_seed(seed)], Limits.checked(generations, patience, max_seconds))
    experiment = make_experiment(
        problem, test, target_fitness, start, record, refine, lineage, checkpoint, allow_code_change
    )
    experiment.check_limits(this.limits)
    group, schedule = (
        DeviceGroup.of(devices),
        checkpoints.Schedule.checked(checkpoint, checkpoint_every),
    )
    path = None if checkpoint is None else as_path(checkpoint).absolute()
    if path is not None and path.is_file():
        algorithm = as_saved(algorithm, archive.read(path, field="algorithm"))
    runner = _Runner(experiment, algorithm, this, group, devices is not None, path)
    memory.check_fits(experiment.constants(algorithm), runner.devices)

    with contextlib.ExitStack() as stack:
        stack.enter_context(jax.default_device(group.local[0]))
        if experiment.shared.on_host:
            end_workers()  # those that `evaluate` has left
            stack.callback(end_workers)
        state = runner.resume(stack)
        if state is not None and this.finished:
            judged = runner.outcome(state).judged(is_final=True)
        else:
            shown = progress if group.rank == 0 else False
            bar = reporting.progress_bar(
                shown, this.limits.generations, "gen", type(algorithm).__name__
            )
            stack.enter_context(bar).update(this.generation)
            batch = RunBatch(experiment, Lineup([algorithm]), this, runner.devices, state)
            del state
            judged = runner.evolve(batch, schedule, callback, bar)

    result = judged.result(0, algorithm)
    result.best  # noqa: B018 (raises if no genome was ever finite)
    runner.saver.warn()
    reporting.warn_about([(algorithm, judged)], target_fitness)
    if this.was_cut_off:
        reporting.warn(
            f"the simulator stalled past max_seconds and was cut off; the result is that of "
            f"generation {this.generation}, whose finalists were not scored again"
        )
    if result.stop_reason == StopReason.INTERRUPTED:
        reporting.warn(f"interrupted after generation {this.generation} of {generations}")
    return result
