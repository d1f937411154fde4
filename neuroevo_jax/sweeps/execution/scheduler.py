"""Working through a sweep's runs on every device, a slice of time at a time.

Each device has a few lanes. A lane is a thread that takes a stack of runs from the queue and
advances it. Between slices all lanes rest, and the processes trade what they have finished.
"""

import collections
import contextlib
import dataclasses
import math
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.words import own_notes
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop.outcome import Outcome
from neuroevo_jax.loop.resume.checkpoint import Schedule
from neuroevo_jax.loop.run_batch import RunBatch
from neuroevo_jax.runtime.signals import Interrupted, StopRequests
from neuroevo_jax.sweeps.execution import stacking
from neuroevo_jax.sweeps.execution.ledger import Ledger, News
from neuroevo_jax.sweeps.execution.stacking import Job


@dataclasses.dataclass
class _Stack:
    """The runs that a lane is at."""

    numbers: np.ndarray
    batch: RunBatch
    schedule: Schedule
    file: Path
    is_reported: np.ndarray  # for good


@dataclasses.dataclass
class _Lane:
    device: Any
    job: Job | None = None
    stack: _Stack | None = None

    @property
    def unfinished(self) -> np.ndarray:
        """The numbers of its runs that the study has no final result of."""
        assert self.job is not None
        return self.job.numbers[~self.stack.is_reported] if self.stack else self.job.numbers


class Scheduler:
    """Does this process's share of the runs, given by their numbers.

    Attributes:
        done: Each run's generations, and all of them once it has ended.
        has_saved: Whether `checkpoint_every` has made a stack save in the last slice.
    """

    def __init__(
        self,
        ledger: Ledger,
        numbers: np.ndarray,
        devices: list[Any],
        batch_size: int | None,
        checkpoint_every: int | None,
    ) -> None:
        self.ledger, self._plan, self._every = ledger, ledger.plan, checkpoint_every
        self._on_host = ledger.plan.experiment.shared.on_host
        # These belong to the caller's thread, and the lanes must follow them.
        self._form, self._x64 = forced_form.value, jax.enable_x64.value
        self._lock, self._deadline, self._news = threading.Lock(), 0.0, list[News]()
        self._chunk_sizes: dict[Any, int] = {}
        self.done = np.zeros(ledger.plan.num_runs)
        self.has_saved, self.num_cut_off = False, 0
        self.first_error: Exception | None = None
        lanes, files = (
            stacking.lanes(self._plan, devices, batch_size),
            ledger.states.file_numbers(numbers),
        )
        self._lanes = list(map(_Lane, lanes))
        self._queue = collections.deque(
            stacking.jobs(self._plan, numbers, files, lanes, batch_size)
        )

    @property
    def idle(self) -> bool:
        """Whether nothing is left to do."""
        return not self._queue and not any(lane.job for lane in self._lanes)

    def _start(self, job: Job, device: Any) -> _Stack:
        plan, runs = self._plan, self._plan.progress(job.numbers)
        saved = self.ledger.restore(job.numbers, runs)
        batch = RunBatch(plan.experiment, plan.lineup(*job), runs, [device], saved)
        file, is_reported = self.ledger.states.new_file(), np.zeros(len(runs), bool)
        if runs.limits.max_seconds == math.inf:  # as the last stack found, which saves calls
            batch.chunk_size = self._chunk_sizes.get(self._kind(job), 1)
        return _Stack(job.numbers, batch, Schedule(self._every), file, is_reported)

    def _kind(self, job: Job) -> Any:
        return self._plan.shapes[job.numbers[0] // len(self._plan.seeds)], job.width

    def _outcome(self, batch: RunBatch) -> Outcome:
        saves = self.ledger.path is not None or self._on_host
        state = batch.state(for_breeding=saves, with_population=saves or self.ledger.keep)
        return Outcome.of(batch.experiment, batch.judge, batch.runs, state, batch.width)

    def _report(self, stack: _Stack, cut_short: bool = False) -> None:
        """Save the runs' states, and give the study their results."""
        runs, ledger, has_begun = stack.batch.runs, self.ledger, stack.batch.runs.generations > 0
        if not has_begun.any():
            return
        outcome = self._outcome(stack.batch)
        if ledger.path:
            ledger.save_states(stack.file, stack.numbers[has_begun], outcome.of_runs(has_begun))

        def tell(which: np.ndarray, is_final: bool) -> None:
            if (which := which & ~stack.is_reported).any():
                news = ledger.news(
                    stack.numbers[which], outcome.of_runs(which), is_final, runs.was_cut_off
                )
                stack.is_reported |= which & is_final
                with self._lock:
                    self._news.append(news)

        if not (cut_short or runs.was_cut_off):
            with runs.in_time():
                tell(runs.allowed == 0, is_final=True)
        tell(has_begun, is_final=False)

    def _step(self, lane: _Lane) -> None:
        assert lane.stack is not None and lane.job is not None
        stack, batch, runs = lane.stack, lane.stack.batch, lane.stack.batch.runs
        if not runs.finished:
            with runs.in_time(evolving=True):
                batch.advance(batch.chunk_size, stack.schedule.next_save(runs.generation))
            self._chunk_sizes[self._kind(lane.job)] = batch.chunk_size
        runs.check_clock()
        self.done[stack.numbers] = np.where(runs.allowed, runs.generations, runs.limits.generations)
        is_due = self._every is not None and (
            runs.finished or stack.schedule.is_due(runs.generation)
        )
        if runs.finished or is_due:
            self._report(stack)
        if runs.finished:
            self.num_cut_off += runs.was_cut_off
            lane.job = lane.stack = None
        if is_due:  # the study's file is to follow as soon as it may
            self.has_saved, self._deadline = True, min(self._deadline, self.ledger.rests_until)

    def _save_what_is_left(self, stack: _Stack, error: Exception) -> None:
        if self.ledger.path:
            self._report(stack, cut_short=True)
        elif self._on_host and stack.batch.runs.generation:
            self.ledger.rescue(stack.numbers[0], self._outcome(stack.batch), error)

    def _fail(self, lane: _Lane, error: Exception) -> None:
        assert lane.job is not None
        job, stack, numbers = lane.job, lane.stack, lane.unfinished
        lane.job = lane.stack = None
        if stack is not None:
            with contextlib.suppress(Exception):  # the first error is the one to show
                self._save_what_is_left(stack, error)
        with self._lock:
            if job.width > 1:  # alone, only the run that is at fault fails
                self._queue.extendleft(Job(alone, 1) for alone in numbers[::-1, None])
                return
            what, notes = f"{type(error).__name__}: {error}", " ".join(own_notes(error))
            self._news.append((int(job.numbers[0]), f"{what}. {notes}" if notes else what))
            if self._on_host and self.first_error is None:
                traceback.print_exception(error)  # now, as the other runs may last hours
            self.first_error = self.first_error or error

    @contextlib.contextmanager
    def _in(self, lane: _Lane) -> Iterator[None]:
        """For work on a lane's stack. One run's failure must not lose the others."""
        with forced_form(self._form), jax.enable_x64(self._x64), jax.default_device(lane.device):
            try:
                yield
            except Interrupted:
                pass
            except Exception as error:
                self._fail(lane, error)
            except SystemExit:
                if self.ledger.path and lane.stack is not None:
                    self._report(lane.stack, cut_short=True)
                raise

    def _job_of(self, lane: _Lane) -> Job | None:
        with self._lock:
            if lane.job is None and self._queue:
                lane.job = self._queue.popleft()
        return lane.job

    def _work(self, lane: _Lane, stop: StopRequests, show: Callable[[], Any] = int) -> None:
        while time.monotonic() < self._deadline and not stop.received:
            with self._in(lane):
                if (job := self._job_of(lane)) is None:
                    return
                lane.stack = lane.stack or self._start(job, lane.device)
                self._step(lane)
            show()

    def work(self, seconds: float, stop: StopRequests, show: Callable[[], Any]) -> None:
        """Work for a slice of time, and call `show` now and then."""
        self._deadline, self.has_saved = time.monotonic() + seconds, False
        if self._on_host:  # in the caller's thread, which signals reach
            self._work(self._lanes[0], stop, show)
            return
        with ThreadPoolExecutor(len(self._lanes)) as pool:
            lanes = [pool.submit(self._work, lane, stop) for lane in self._lanes]
            try:
                while wait(lanes, timeout=0.05).not_done:
                    show()  # and signal handlers run only while this thread is awake
            finally:
                self._deadline = 0
            for lane in lanes:
                lane.result()

    def report(self, is_last: bool) -> None:
        """Report the runs in flight, as far as they have come."""
        for lane in self._lanes:
            with self._in(lane):
                if lane.stack is not None:
                    self._report(lane.stack, cut_short=is_last and self._on_host)
        if is_last:
            self._lanes = []

    def news(self) -> tuple[list[News], np.ndarray]:
        """What has been reported since the last time, and the numbers of the runs in flight."""
        news, self._news = self._news, []
        held = [lane.unfinished for lane in self._lanes if self._job_of(lane)]
        return news, np.concatenate([np.zeros(0, int), *held])
