"""A single run."""

import jax

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.engine import memory, reporting
from neuroevo_jax.engine.batch import Batch, Run, make_result
from neuroevo_jax.engine.plan import Record, Start, check_algorithm, check_seed, make_plan
from neuroevo_jax.engine.result import Result
from neuroevo_jax.engine.signals import StopRequests
from neuroevo_jax.problems.base import Problem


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
    progress: bool | None = None,
) -> Result:
    """Evolve networks on a problem."""
    check_algorithm("algorithm", algorithm)
    plan = make_plan(problem, generations, test, target_fitness, start, record)
    this, device = Run(algorithm, check_seed(seed)), jax.local_devices()[0]
    memory.check_fits(plan.setup(algorithm), device)
    batch = Batch(plan, [this], device)
    batch.advance(0)
    bar = reporting.progress_bar(progress, plan.generations, "gen", type(algorithm).__name__)
    with StopRequests(terminate=False) as stop, bar:
        while not batch.finished:
            batch.advance(batch.chunk_size)
            bar.set_postfix_str(f"best {this.records[-1]['best_fitness'][-1]:.6g}", refresh=False)
            bar.update(this.generation - bar.n)
            if stop.received:
                break
        result = make_result(plan, this, batch.states()[0])
    result.best  # noqa: B018 (raises if no genome was ever finite)
    reporting.warn_about([result])
    if result.stop_reason == "interrupted":
        reporting.warn(f"interrupted after generation {this.generation} of {plan.generations}")
    return result
