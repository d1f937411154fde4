"""Working through a sweep's runs on every device, a slice of time at a time.

Each device has a few lanes. A lane is a thread that takes a stack of runs from the queue and
advances it. Between slices all lanes rest, and the processes trade what they have finished.
"""

import collections
import contextlib
import dataclasses
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import jax

from neuroevo_jax.core.words import own_notes
from neuroevo_jax.kernels.choice import device_form, forced_form
from neuroevo_jax.loop import memory
from neuroevo_jax.loop.experiment import Experiment, shape_of
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.resume.checkpoint import Schedule
from neuroevo_jax.loop.run_batch import RunBatch
from neuroevo_jax.runtime.limits import num_cores
from neuroevo_jax.runtime.signals import Interrupted, StopRequests
from neuroevo_jax.sweeps.ledger import Ledger
from neuroevo_jax.sweeps.study import NoResult, Outcome

SLICE_SECONDS = 1.0
# More genomes than this at once make no card faster.
_MAX_STACKED_GENOMES = 2**20


@dataclasses.dataclass
class Lane:
    """A device, and the runs that one thread has on it."""

    device: Any
    numbers: list[int] = dataclasses.field(default_factory=list)
    batch: RunBatch | None = None
    schedule: Any = None


def _stack_size(experiment: Experiment, run: Progress, device: Any, wanted: int | None) -> int:
    """How many runs like this one go into one program."""
    if device_form(device) == "cpu" or experiment.shared.on_host:
        return 1  # under vmap a CPU pays for the longest loop in the stack
    fitting = memory.num_fitting(experiment.constants(run.algorithm), device)
    return wanted or max(1, min(fitting, _MAX_STACKED_GENOMES // run.algorithm.population_size))


def _make_lanes(
    experiment: Experiment, runs: list[Progress], devices: list[Any], wanted: int | None
) -> list[Lane]:
    """One lane on each card. On a CPU, as many as there are cores and memory for."""
    if experiment.shared.on_host:
        return [Lane(devices[0])]  # users' Python need not be safe for threads
    if device_form(devices[0]) != "cpu":
        return [Lane(device) for device in devices]
    fitting = min(memory.num_fitting(experiment.constants(r.algorithm), devices[0]) for r in runs)
    number = (
        wanted * len(devices) if wanted else max(1, min(max(num_cores(), len(devices)), fitting))
    )
    return [Lane(devices[index % len(devices)]) for index in range(number)]


class Scheduler:
    """Does this process's share of the runs, given by their numbers."""

    def __init__(
        self,
        ledger: Ledger,
        runs: dict[int, Progress],
        devices: list[Any],
        batch_size: int | None,
        checkpoint_every: int | None,
    ) -> None:
        self.ledger, self.runs, self.checkpoint_every = ledger, runs, checkpoint_every
        # These belong to the caller's thread, and the lanes must follow them.
        self._form, self._x64 = forced_form.value, jax.enable_x64.value
        self._lock, self._deadline = threading.Lock(), 0.0
        self._outbox: dict[int, Outcome] = {}
        self.first_error: Exception | None = None

        groups = collections.defaultdict(list)
        for number, run in runs.items():
            groups[shape_of(run.algorithm)].append(number)
        self._queue: collections.deque[tuple[list[int], int]] = collections.deque()
        for numbers in groups.values():
            limit = _stack_size(ledger.experiment, runs[numbers[0]], devices[0], batch_size)
            # Equal stacks, at least one for each device, so that a group compiles once.
            num_stacks = max(-(-len(numbers) // limit), min(len(numbers), len(devices)))
            size = -(-len(numbers) // num_stacks)
            self._queue += [(numbers[i : i + size], size) for i in range(0, len(numbers), size)]
        examples = [runs[numbers[0]] for numbers in groups.values()]
        self._lanes = _make_lanes(ledger.experiment, examples, devices, batch_size) if runs else []

    @property
    def idle(self) -> bool:
        """Whether nothing is left to do."""
        return not self._queue and not any(lane.batch for lane in self._lanes)

    def _start(self, lane: Lane, numbers: list[int], size: int) -> None:
        lane.numbers, planned = numbers, [self.runs[number] for number in numbers]
        runs = [Progress(run.algorithm, run.seed, run.limits) for run in planned]
        self.runs.update(zip(numbers, runs, strict=True))
        states = [self.ledger.restore(*pair) for pair in zip(numbers, runs, strict=True)]
        # The last stack of a group is filled up with copies, which are thrown away.
        first = runs[0]
        for _ in range(size - len(runs)):
            runs.append(dataclasses.replace(first, chunks=[], highest=dict(first.highest)))
            states.append(states[0])
        lane.batch = RunBatch(self.ledger.experiment, runs, [lane.device], states)
        lane.schedule = Schedule(self.checkpoint_every)

    def _report(self, lane: Lane, cut_short: bool = False) -> None:
        assert lane.batch is not None
        held = zip(lane.numbers, lane.batch.runs, lane.batch.states(), strict=False)
        for number, run, state in held:
            if run.generation:
                result = None
                if run.finished and not cut_short and not run.was_cut_off:
                    with run.in_time():
                        result = self.ledger.report(number, run, state, True)
                if result is None:
                    result = self.ledger.report(number, run, state, False)
                with self._lock:
                    self._outbox[number] = result

    def _step(self, lane: Lane) -> None:
        assert lane.batch is not None
        batch, schedule = lane.batch, lane.schedule
        if not batch.finished:
            with batch.runs[0].in_time(evolving=True):  # a simulator's batch has just one run
                batch.advance(schedule.limit(batch.generation, batch.chunk_size))
        for run in batch.runs:
            run.check_clock()
        if batch.finished:
            self._report(lane)
            lane.batch = None
        elif self.ledger.path and schedule.is_due(batch.generation):
            self._report(lane)

    def _save_what_is_left(self, lane: Lane, error: Exception) -> None:
        if (batch := lane.batch) is None:
            return
        if self.ledger.path:
            self._report(lane, cut_short=True)
        elif self.ledger.experiment.shared.on_host and batch.generation:
            self.ledger.rescue(lane.numbers[0], batch.runs[0], batch.states()[0], error)

    def _fail(self, lane: Lane, error: Exception) -> None:
        with contextlib.suppress(Exception):  # the first error is the one to show
            self._save_what_is_left(lane, error)
        lane.batch = None
        with self._lock:
            if len(lane.numbers) > 1:  # alone, only the run that is at fault fails
                self._queue.extendleft(([number], 1) for number in lane.numbers)
            else:
                what = f"{type(error).__name__}: {error}"
                notes = " ".join(own_notes(error))
                self._outbox[lane.numbers[0]] = NoResult(f"{what}. {notes}" if notes else what)
                if self.ledger.experiment.shared.on_host and self.first_error is None:
                    traceback.print_exception(error)  # now, as the other runs may last hours
                self.first_error = self.first_error or error

    def _work(self, lane: Lane, stop: StopRequests) -> None:
        with forced_form(self._form), jax.enable_x64(self._x64), jax.default_device(lane.device):
            while time.monotonic() < self._deadline and not stop.received:
                try:
                    if lane.batch is None:
                        with self._lock:
                            if not self._queue:
                                return
                            job = self._queue.popleft()
                        self._start(lane, *job)
                    self._step(lane)
                except Interrupted:
                    return
                except Exception as error:  # one run's failure must not lose the others
                    self._fail(lane, error)
                except SystemExit:
                    if self.ledger.path and lane.batch is not None:
                        self._report(lane, cut_short=True)
                    raise

    def _work_in_threads(self, stop: StopRequests) -> None:
        with ThreadPoolExecutor(max(1, len(self._lanes))) as pool:
            lanes = [pool.submit(self._work, lane, stop) for lane in self._lanes]
            while wait(lanes, timeout=0.05).not_done:
                pass  # signal handlers run only while this thread is awake
            for lane in lanes:
                lane.result()

    def work(self, stop: StopRequests) -> dict[int, Outcome]:
        """Work for one slice of time. Returns the runs that finished, failed or are due a save."""
        self._deadline = time.monotonic() + SLICE_SECONDS
        if self.ledger.experiment.shared.on_host:
            for lane in self._lanes:  # in the caller's thread, which signals reach
                self._work(lane, stop)
        else:
            self._work_in_threads(stop)
        outbox, self._outbox = self._outbox, {}
        return outbox

    def abandon(self) -> dict[int, Outcome]:
        """The runs in flight, as far as they have come."""
        for lane in self._lanes:
            if lane.batch is not None:
                self._report(lane, cut_short=self.ledger.experiment.shared.on_host)
        return self._outbox
