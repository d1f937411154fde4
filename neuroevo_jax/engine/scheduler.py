"""Working through a sweep's runs on every device, a slice of time at a time.

Each device has a few lanes. A lane is a thread that takes a batch of runs from the queue and
advances it. Between slices all lanes rest, and the processes trade what they have finished.
"""

import collections
import dataclasses
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import jax

from neuroevo_jax.core.platform import device_form, forced_form
from neuroevo_jax.core.pytree import num_bytes
from neuroevo_jax.engine import checkpoint, memory
from neuroevo_jax.engine.batch import Batch, Run, make_result
from neuroevo_jax.engine.devices import Team
from neuroevo_jax.engine.plan import Plan
from neuroevo_jax.engine.result import Result
from neuroevo_jax.engine.signals import StopRequests

SLICE_SECONDS = 1.0
# Results that wait for the end of a slice may hold whole populations; this many end it early.
_MAX_WAITING_BYTES = 2**28
# More genomes than this at once make no card faster.
_MAX_BATCH_GENOMES = 2**20

Outcome = Result | str  # a result, or why there is none


@dataclasses.dataclass
class Lane:
    """A device, and the batch that one thread has on it."""

    device: Any
    numbers: list[int] = dataclasses.field(default_factory=list)
    batch: Batch | None = None
    schedule: Any = None


def _stack_size(plan: Plan, run: Run, device: Any, wanted: int | None) -> int:
    """How many runs like this one go into one program."""
    if device_form(device) == "cpu":
        return 1  # under vmap a CPU pays for the longest loop in the stack
    fitting = memory.num_fitting(plan.setup(run.algorithm), device)
    return wanted or max(1, min(fitting, _MAX_BATCH_GENOMES // run.algorithm.population_size))


def _make_lanes(plan: Plan, runs: list[Run], devices: list[Any], wanted: int | None) -> list[Lane]:
    """One lane on each card. On a CPU, as many as there are cores and memory for."""
    if device_form(devices[0]) != "cpu":
        return [Lane(device) for device in devices]
    fitting = min(memory.num_fitting(plan.setup(run.algorithm), devices[0]) for run in runs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    number = (
        wanted * len(devices) if wanted else max(1, min(max(cores or 1, len(devices)), fitting))
    )
    return [Lane(devices[index % len(devices)]) for index in range(number)]


class Scheduler:
    """Does this process's share of the runs, given by their numbers."""

    def __init__(
        self,
        plan: Plan,
        runs: dict[int, Run],
        team: Team,
        batch_size: int | None,
        keep_populations: bool,
        path_of: Callable[[int], Path] | None,
        checkpoint_every: int | None,
    ) -> None:
        self.plan, self.runs, self.path_of = plan, runs, path_of
        self.keep_populations, self.checkpoint_every = keep_populations, checkpoint_every
        # These belong to the caller's thread, and the lanes must follow them.
        self._form, self._x64 = forced_form.value, jax.enable_x64.value
        self._lock, self._compile_lock = threading.Lock(), threading.Lock()
        self._compiled: set[Any] = set()
        self._outbox: dict[int, Outcome] = {}
        self._deadline, self._waiting_bytes = 0.0, 0
        self.first_error: Exception | None = None

        groups = collections.defaultdict(list)
        for number, run in runs.items():
            groups[jax.tree.structure(run.algorithm)].append(number)
        self._queue: collections.deque[tuple[list[int], int]] = collections.deque()
        for numbers in groups.values():
            limit = _stack_size(plan, runs[numbers[0]], team.local[0], batch_size)
            # Equal stacks, at least one for each device, so that a group compiles once.
            num_stacks = max(-(-len(numbers) // limit), min(len(numbers), len(team.local)))
            size = -(-len(numbers) // num_stacks)
            self._queue += [(numbers[i : i + size], size) for i in range(0, len(numbers), size)]
        examples = [runs[numbers[0]] for numbers in groups.values()]
        self._lanes = _make_lanes(plan, examples, team.local, batch_size) if runs else []

    @property
    def idle(self) -> bool:
        """Whether nothing is left to do."""
        return not self._queue and not any(lane.batch for lane in self._lanes)

    def _start(self, lane: Lane, numbers: list[int], size: int) -> None:
        lane.numbers = numbers
        runs = [Run(self.runs[number].algorithm, self.runs[number].seed) for number in numbers]
        self.runs.update(zip(numbers, runs, strict=True))
        states = [
            checkpoint.restore(self.path_of(number), self.plan, run) if self.path_of else None
            for number, run in zip(numbers, runs, strict=True)
        ]
        # The last stack of a group is filled up with copies, which are thrown away.
        runs += [dataclasses.replace(runs[0], records=[]) for _ in range(size - len(runs))]
        states += [states[0]] * (size - len(states))
        program = jax.tree.structure(runs[0].algorithm), size, lane.device
        # Lanes that met a new program together would each trace and compile it.
        with threading.Lock() if program in self._compiled else self._compile_lock:
            lane.batch = Batch(self.plan, runs, [lane.device], states)
            if program not in self._compiled:
                lane.batch.advance(0)
                self._compiled.add(program)
        lane.schedule = checkpoint.Schedule(self.checkpoint_every)

    def _report(self, lane: Lane) -> None:
        assert lane.batch is not None
        for number, run, state in zip(
            lane.numbers, lane.batch.runs, lane.batch.states(), strict=False
        ):
            if not run.generation:
                continue
            if self.path_of:
                result = checkpoint.snapshot(self.plan, run, state)
            else:
                result = make_result(self.plan, run, state, self.keep_populations)
            with self._lock:
                self._outbox[number] = result
                self._waiting_bytes += num_bytes(result.genomes)
                if self._waiting_bytes > _MAX_WAITING_BYTES:
                    self._deadline = 0.0

    def _step(self, lane: Lane) -> None:
        assert lane.batch is not None
        batch, schedule = lane.batch, lane.schedule
        if not batch.finished:
            batch.advance(schedule.limit(batch.generation, batch.chunk_size))
        if batch.finished:
            self._report(lane)
            lane.batch = None
        elif self.path_of and schedule.is_due(batch.generation):
            self._report(lane)

    def _fail(self, lane: Lane, error: Exception) -> None:
        lane.batch = None
        with self._lock:
            if len(lane.numbers) > 1:  # alone, only the run that is at fault fails
                self._queue.extendleft(([number], 1) for number in lane.numbers)
            else:
                self._outbox[lane.numbers[0]] = f"{type(error).__name__}: {error}"
                self.first_error = self.first_error or error

    def _work(self, lane: Lane, stop: StopRequests) -> None:
        with forced_form(self._form), jax.enable_x64(self._x64):
            while time.monotonic() < self._deadline and not stop.received:
                try:
                    if lane.batch is None:
                        with self._lock:
                            if not self._queue:
                                return
                            job = self._queue.popleft()
                        self._start(lane, *job)
                    self._step(lane)
                except Exception as error:  # one run's failure must not lose the others
                    self._fail(lane, error)

    def work(self, stop: StopRequests) -> dict[int, Outcome]:
        """Work for one slice of time. Returns the runs that finished, failed or are due a save."""
        self._deadline, self._waiting_bytes = time.monotonic() + SLICE_SECONDS, 0
        with ThreadPoolExecutor(max(1, len(self._lanes))) as pool:
            lanes = [pool.submit(self._work, lane, stop) for lane in self._lanes]
            while wait(lanes, timeout=0.05).not_done:
                pass  # signal handlers run only while this thread is awake
            for lane in lanes:
                lane.result()
        outbox, self._outbox = self._outbox, {}
        return outbox

    def abandon(self) -> dict[int, Outcome]:
        """The runs in flight, as far as they have come."""
        for lane in self._lanes:
            if lane.batch is not None:
                self._report(lane)
        return self._outbox
