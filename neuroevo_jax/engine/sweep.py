"""Many runs: every arm with every seed."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from neuroevo_jax.core import files
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.engine import checkpoint as checkpoints
from neuroevo_jax.engine import memory, reporting
from neuroevo_jax.engine.arms import Arms, name_arms
from neuroevo_jax.engine.batch import Run
from neuroevo_jax.engine.devices import Devices, Team
from neuroevo_jax.engine.fingerprint import describe
from neuroevo_jax.engine.gradients import Refinement
from neuroevo_jax.engine.ledger import Ledger
from neuroevo_jax.engine.plan import Record, Start, check_seed, make_plan
from neuroevo_jax.engine.scheduler import Scheduler
from neuroevo_jax.engine.signals import StopRequests
from neuroevo_jax.engine.study import NOT_STARTED, Study
from neuroevo_jax.problems.base import Problem

# A sweep keeps its last populations by default if together they are smaller than this.
_MAX_KEPT_BYTES = 2**27


def _check_seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if not isinstance(seeds, Iterable):
        return tuple(range(check_count("seeds", seeds)))
    listed = tuple(map(check_seed, seeds))
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be a count, or distinct seeds; got {listed}")
    return listed


def sweep(
    arms: Arms,
    problem: Problem,
    generations: int = 100,
    seeds: int | Iterable[int] = 10,
    *,
    test: Problem | None = None,
    target_fitness: float | None = None,
    start: Start | None = None,
    record: Record = (),
    refine: Refinement | int | None = None,
    checkpoint: files.PathLike | None = None,
    checkpoint_every: int | None = None,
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
        start: As for `run`.
        record: As for `run`.
        refine: As for `run`.
        checkpoint: As for `run`. The runs' states go in a folder with this name plus ".runs".
        checkpoint_every: As for `run`.
        devices: A count or a list of devices; by default all, on every process.
        batch_size: Runs in flight on each device; by default what its memory and cores allow.
        keep_populations: Whether each result keeps its last population; by default if they come
            to less than 128 MiB in all.
        progress: As for `run`.
    """
    named, all_seeds = name_arms(arms), _check_seeds(seeds)
    plan = make_plan(problem, generations, test, target_fitness, start, record, refine)
    team = Team.of(devices)
    checkpoints.Schedule.checked(checkpoint, checkpoint_every)
    batch_size = None if batch_size is None else check_count("batch_size", batch_size)
    population_bytes = 0
    for algorithm in named.values():
        plan.starting_genomes(algorithm)
        memory.check_fits(plan.setup(algorithm), team.local[0])
        population_bytes += memory.state_bytes(plan.setup(algorithm)) // 2 * len(all_seeds)
    keep = population_bytes < _MAX_KEPT_BYTES if keep_populations is None else keep_populations

    runs = dict(enumerate(itertools.starmap(Run, itertools.product(named.values(), all_seeds))))
    settings = (
        describe("arms", list(named)) | describe("arms", named) | describe("seeds", all_seeds)
    )
    empty = Study(named, all_seeds, settings | plan.description, (NOT_STARTED,) * len(runs))
    ledger = Ledger(empty, None if checkpoint is None else Path(checkpoint), team.rank == 0, keep)
    pending = ledger.resume(plan, runs)
    if np.ptp(team.gather(np.int32(len(pending)))):
        raise ValueError(f"the processes do not all see {checkpoint}; use a shared file system")
    if ledger.path and ledger.writes:
        checkpoints.prepare_path(ledger.path)
        checkpoints.prepare_path(ledger.run_path(0), every_file=True)
        ledger.study()

    own = dict(list(pending.items())[team.rank :: team.size])
    path_of = ledger.run_path if ledger.path else None
    scheduler = Scheduler(plan, own, team, batch_size, keep, path_of, checkpoint_every)
    total = len(pending) * plan.generations
    bar = reporting.progress_bar(progress if team.rank == 0 else False, total, "gen", "sweep")
    with StopRequests(terminate=checkpoint is not None) as stop, bar:
        busy, signal = True, 0
        while busy and not signal:
            for outcomes in team.exchange(scheduler.work(stop)):
                ledger.enter(outcomes)
            done = sum(plan.generations - run.remaining(plan) for run in scheduler.runs.values())
            status = team.gather(np.array([not scheduler.idle, stop.received, done], np.int32))
            busy, signal = status[:, :2].max(axis=0).tolist()
            bar.update(int(status[:, 2].sum()) - bar.n)
        for outcomes in team.exchange(scheduler.abandon()):
            ledger.enter(outcomes)
        study = ledger.study()
        stop.received = stop.received or signal
        team.gather(0)  # no process may leave, and end the job, while process 0 still writes

    results = [result for name in named for result in study[name] if result is not None]
    if failures := study.failures:
        first = next(iter(failures.values()))
        if len(failures) == len(runs):
            raise scheduler.first_error or ValueError(f"every run failed: {first}")
        reporting.warn(f"{len(failures)} of {len(runs)} runs failed; see study.failures. {first}")
    if study.interrupted:
        reporting.warn("interrupted; the runs that did not finish are left out of the statistics")
    reporting.warn_about(results)
    return study
