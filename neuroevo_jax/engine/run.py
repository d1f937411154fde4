"""A single run."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.files import PathLike
from neuroevo_jax.engine import checkpoint as checkpoints
from neuroevo_jax.engine import memory, reporting
from neuroevo_jax.engine.batch import Batch, Run, make_result
from neuroevo_jax.engine.devices import Devices, Team
from neuroevo_jax.engine.gradients import Refinement
from neuroevo_jax.engine.plan import Record, Start, check_algorithm, check_seed, make_plan
from neuroevo_jax.engine.result import Result
from neuroevo_jax.engine.signals import StopRequests
from neuroevo_jax.problems.base import Problem

# Spreading adds an exchange to every generation, so small runs stay on one device.
_MIN_GENOMES_TO_SPREAD = 16_384


def _evolve(
    batch: Batch, team: Team, path: Path | None, schedule: checkpoints.Schedule, bar: Any
) -> None:
    """Advance `batch` to its end or to a request to stop, saving on the way."""
    (this,) = batch.runs
    with StopRequests(terminate=path is not None) as stop:
        batch.advance(0)
        size = 1
        while not batch.finished:
            batch.advance(schedule.limit(this.generation, size))
            bar.set_postfix_str(f"best {this.records[-1]['best_fitness'][-1]:.6g}", refresh=False)
            bar.update(this.generation - bar.n)
            own = batch.chunk_size, stop.received, schedule.is_due(this.generation)
            size, signal, due = team.gather(np.array(own, np.int32)).max(axis=0).tolist()
            if path and team.rank == 0 and (due or signal or batch.finished):
                checkpoints.snapshot(batch.plan, this, batch.states()[0]).save(path)
            if signal:
                stop.received = signal
                break
        team.gather(0)  # no process may leave, and end the job, while process 0 still writes


def run(
    algorithm: Algorithm,
    problem: Problem,
    generations: int = 100,
    seed: int = 0,
    *,
    test: Problem | None = None,
    target_fitness: float | None = None,
    start: Start | None = None,
    record: Record = (),
    refine: Refinement | int | None = None,
    checkpoint: PathLike | None = None,
    checkpoint_every: int | None = None,
    devices: Devices = None,
    progress: bool | None = None,
) -> Result:
    """Evolve networks on a problem.

    Ctrl-C ends the run after the generations in flight, and returns the result so far with a
    warning. A second Ctrl-C raises at once.

    Args:
        algorithm: Such as `ne.GASP()` or `ne.NEAT()`.
        problem: Such as `ne.Regression(x, y)`.
        generations: How many generations to score at most.
        seed: The same seed gives the same run.
        test: A problem on which each generation's best is scored too. It steers nothing.
        target_fitness: Stop at the first generation with a genome this fit.
        start: A model, a population, a result or a file of one, to use as the first generation.
            Its scaling is kept.
        record: Further history columns: functions of the population's genomes, written in JAX,
            in a list or by name in a dict. Those of `ne.diversity` may be given as text.
        refine: Gradient steps for every genome before it is scored, as a number or a
            `Refinement`. Children inherit the learned weights.
        checkpoint: A file that is saved at intervals, at the end, on Ctrl-C and on SIGTERM. The
            same call goes on from it, and more `generations` extend it.
        checkpoint_every: Generations between saves; by default a save is made every minute.
        devices: A count or a list of devices over which to spread the evaluation. By default all
            from 16,384 genomes on, and otherwise one.
        progress: Whether to show a bar; by default in terminals and notebooks.
    """
    check_algorithm("algorithm", algorithm)
    plan = make_plan(problem, generations, test, target_fitness, start, record, refine)
    this, team = Run(algorithm, check_seed(seed)), Team.of(devices)
    schedule = checkpoints.Schedule.checked(checkpoint, checkpoint_every)
    memory.check_fits(plan.setup(algorithm), team.local[0])

    path = None if checkpoint is None else Path(checkpoint)
    state = checkpoints.restore(path, plan, this) if path else None
    if np.ptp(team.gather(np.int32(this.generation))):
        raise ValueError(f"the processes do not all see the same {path}; use a shared file system")
    if path and team.rank == 0:
        checkpoints.prepare_path(path)

    if state is None or this.remaining(plan):
        spread = devices is not None or algorithm.population_size >= _MIN_GENOMES_TO_SPREAD
        batch = Batch(plan, [this], team.devices if spread else team.local[:1], [state])
        del state
        shown = progress if team.rank == 0 else False
        with reporting.progress_bar(
            shown, plan.generations, "gen", type(algorithm).__name__
        ) as bar:
            bar.update(this.generation)
            _evolve(batch, team, path, schedule, bar)
        (state,) = batch.states()

    result = make_result(plan, this, jax.device_get(state))
    result.best  # noqa: B018 (raises if no genome was ever finite)
    reporting.warn_about([result])
    if result.stop_reason == "interrupted":
        reporting.warn(f"interrupted after generation {this.generation} of {plan.generations}")
    return result
