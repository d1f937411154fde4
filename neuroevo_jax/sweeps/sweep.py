"""Many runs: every arm with every seed."""

import contextlib
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from neuroevo_jax.algorithms.defaults import as_saved
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.files.paths import PathLike, as_path, check_writable, claimed
from neuroevo_jax.host.workers import end_workers
from neuroevo_jax.loop import memory, reporting
from neuroevo_jax.loop.experiment import Start, check_seed, make_experiment
from neuroevo_jax.loop.measures import Record
from neuroevo_jax.loop.progress import Limits
from neuroevo_jax.loop.resume.checkpoint import Schedule
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.match import Match
from neuroevo_jax.refinement.descent import Refinement
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.runtime.devices import DeviceGroup, Devices
from neuroevo_jax.runtime.signals import StopRequests, restore_termination
from neuroevo_jax.storage import archive
from neuroevo_jax.sweeps.arms import Arms, name_arms
from neuroevo_jax.sweeps.execution.ledger import Ledger
from neuroevo_jax.sweeps.execution.plan import Plan
from neuroevo_jax.sweeps.execution.scheduler import Scheduler
from neuroevo_jax.sweeps.runs import Status
from neuroevo_jax.sweeps.study import Study

# A sweep keeps its last populations by default if together they are smaller than this.
_MAX_KEPT_BYTES = 2**27
# How often processes hear of each other's progress and signals.
_SLICE_SECONDS = 1.0


def _check_seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if not isinstance(seeds, Iterable):
        return tuple(range(check_count("seeds", seeds)))
    listed = tuple(map(check_seed, seeds))
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be a count, or distinct seeds; got {listed}")
    return listed


def _resume(ledger: Ledger, group: DeviceGroup, stack: contextlib.ExitStack) -> np.ndarray:
    """Claim the checkpoint until `stack` closes, and return the runs that it has not finished."""
    if ledger.path is None:
        return ledger.resume()
    with group.failing_together():
        if group.rank == 0:
            stack.enter_context(claimed(ledger.path))
        pending = ledger.resume()
    group.check_sees_the_same(ledger.path, len(pending))
    with group.failing_together():
        check_writable(ledger.path, ledger.states.new_file())
    with group.failing_together():
        if group.rank == 0:
            ledger.open(has_work=len(pending) > 0)
    return pending


def _work(scheduler: Scheduler, group: DeviceGroup, bar: Any, by_the_clock: bool) -> None:
    """Do the runs, a slice of time at a time, until all have ended or a signal comes."""
    ledger, schedule, elsewhere = scheduler.ledger, Schedule(None), 0
    writes = ledger.path is not None and group.rank == 0

    def show() -> None:
        bar.update(int(scheduler.done.sum()) + elsewhere - bar.n)

    def share_news(is_saved: bool) -> None:
        news, running = zip(*group.exchange(scheduler.news()), strict=True)
        ledger.enter([each for own in news for each in own], np.concatenate(running))
        if writes and is_saved:
            ledger.save()

    with StopRequests(terminate=ledger.path is not None) as stop:
        share_news(is_saved=not scheduler.idle)
        is_last = False
        while not is_last:
            seconds = schedule.due_at - time.monotonic() if group.size == 1 else _SLICE_SECONDS
            scheduler.work(seconds, stop, show)
            own = not scheduler.idle, stop.received, schedule.is_due(0), scheduler.has_saved
            status = np.array(group.exchange((*own, int(scheduler.done.sum()))), np.int64)
            busy, signal, is_due, has_saved = status[:, :-1].max(axis=0).tolist()
            elsewhere, is_last = (
                int(status[:, -1].sum() - status[group.rank, -1]),
                signal or not busy,
            )
            if is_last or (is_due and by_the_clock):
                scheduler.report(is_last)
            share_news(is_saved=not is_last and (is_due or has_saved or ledger.is_behind))
        show()
        if writes:
            ledger.close()
        stop.received = stop.received or signal
        group.gather(0)  # no process may leave, and end the job, while process 0 still writes


def _error_of_all(first: Exception | None, failures: dict[Any, str]) -> Exception:
    """No study is returned, so the error has to name every run's saved work."""
    error = first or ValueError(f"every run failed: {next(iter(failures.values()))}")
    if len(set(failures.values())) > 1:
        for (arm, seed), failure in failures.items():
            error.add_note(f"Arm {arm!r}, seed {seed}: {failure}")
    return error


def sweep(
    arms: Arms,
    problem: Problem,
    generations: int = 100,
    seeds: int | Iterable[int] = 10,
    *,
    test: Problem | None = None,
    target_fitness: float | None = None,
    patience: int | None = None,
    max_seconds: float | None = None,
    start: Start | None = None,
    record: Record = (),
    lineage: bool = False,
    refine: Refinement | int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
    allow_code_change: bool = False,
    devices: Devices = None,
    batch_size: int | None = None,
    keep_populations: bool | None = None,
    progress: bool | None = None,
) -> Study:
    """Run every arm with every seed, on all devices.

    Arms that differ only in rates and other real numbers share one compiled program. A run that
    fails is marked in the study, and the others go on. Ctrl-C returns the study so far.

    Args:
        arms: Algorithms: one, a list, or a dict by name such as `ne.grid` makes.
        problem: As for `run`.
        generations: As for `run`.
        seeds: A count, for the seeds from 0, or the seeds themselves. All arms share them.
        test: As for `run`.
        target_fitness: As for `run`.
        patience: As for `run`.
        max_seconds: The time that each run may evolve for, in all its calls together.
        start: As for `run`.
        record: As for `run`.
        lineage: As for `run`.
        refine: As for `run`.
        checkpoint: As for `run`, but more arms and seeds extend it too. The runs' states go in a
            folder with this name plus ".runs".
        checkpoint_every: As for `run`.
        allow_code_change: As for `run`.
        devices: A count or a list of devices; by default all, on every process.
        batch_size: Runs in flight on each device; by default what its memory and cores allow.
        keep_populations: Whether each result keeps its last population; by default if they come
            to less than 128 MiB in all.
        progress: As for `run`.
    """
    restore_termination()
    named, all_seeds = name_arms(arms), _check_seeds(seeds)
    limits, group = Limits.checked(generations, patience, max_seconds), DeviceGroup.of(devices)
    experiment = make_experiment(
        problem, test, target_fitness, start, record, refine, lineage, checkpoint, allow_code_change
    )
    experiment.check_limits(limits)
    if isinstance(problem, Match) and test is None:
        reporting.warn("the runs of a Match can only be compared with an opponent in test=")
    Schedule.checked(checkpoint, checkpoint_every)
    batch_size = None if batch_size is None else check_count("batch_size", batch_size)
    path = None if checkpoint is None else as_path(checkpoint).absolute()
    if path is not None and path.is_file():
        saved = archive.read(path, field="arms") or {}
        named |= {name: as_saved(arm, saved[name]) for name, arm in named.items() if name in saved}
    plan, population_bytes = Plan(experiment, named, all_seeds, limits), 0
    for arm, number in zip(*np.unique(plan.shapes, return_counts=True), strict=True):
        experiment.starting_genomes(plan.algorithms[arm])
        constants = experiment.constants(plan.algorithms[arm])
        memory.check_fits(constants, group.local[:1])
        population_bytes += memory.Needs.of(constants, group.local[0]).state // 2 * int(number)
    fits = population_bytes * len(all_seeds) < _MAX_KEPT_BYTES
    ledger = Ledger(plan, path, fits if keep_populations is None else keep_populations)
    with contextlib.ExitStack() as stack:
        if experiment.shared.on_host:
            end_workers()  # those that `evaluate` has left
            stack.callback(end_workers)
        pending = _resume(ledger, group, stack)
        own = pending[group.rank :: group.size]
        scheduler = Scheduler(ledger, own, group.local, batch_size, checkpoint_every)
        shown, total = progress if group.rank == 0 else False, len(pending) * limits.generations
        with reporting.progress_bar(shown, total, "gen", "sweep") as bar:
            _work(scheduler, group, bar, by_the_clock=bool(path) and checkpoint_every is None)

    study = ledger.study()
    if failures := study.failures:
        first = next(iter(failures.values()))
        if len(failures) == plan.num_runs:
            raise _error_of_all(scheduler.first_error, failures)
        counted = f"{len(failures)} of {plan.num_runs} runs"
        reporting.warn(f"{counted} failed; see study.failures. {first}")
    if scheduler.num_cut_off:
        reporting.warn(
            f"in {scheduler.num_cut_off} of {plan.num_runs} runs the simulator stalled past "
            "max_seconds and was cut off; their finalists were not scored again"
        )
    if study.interrupted:
        reporting.warn("interrupted; the runs that did not finish are left out of the statistics")
    ledger.saver.warn()
    stacks = study.runs.each_stack(ResultStack.troubles, study.runs.statuses != Status.FAILED)
    each = ((plan.algorithms[numbers[0] // len(all_seeds)], own) for numbers, own in stacks)
    reporting.warn_about(each, target_fitness)
    return study
