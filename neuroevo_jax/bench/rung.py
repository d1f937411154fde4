"""Measuring one algorithm at one population size, in a single run or in a sweep."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax import datasets
from neuroevo_jax.algorithms import GASP, NEAT
from neuroevo_jax.bench import timing
from neuroevo_jax.bench.ladder import Case, Work
from neuroevo_jax.bench.stages import stage_calls
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.sums import matmul
from neuroevo_jax.loop import memory
from neuroevo_jax.loop.experiment import Experiment, make_experiment
from neuroevo_jax.loop.progress import Limits, Progress
from neuroevo_jax.loop.run_batch import Lineup, RunBatch
from neuroevo_jax.problems import Regression
from neuroevo_jax.runtime.compiling import kernel
from neuroevo_jax.runtime.limits import available_bytes
from neuroevo_jax.sweeps.sweep import sweep

_ALGORITHMS = {"GASP": GASP, "NEAT": NEAT}


def matrix_product_rate() -> dict[str, Any]:
    """The machine, with its multiply-adds a second in a large, exact float32 matrix product."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    square, product = jnp.full((size, size), 0.5, jnp.float32), kernel(lambda a, b: matmul(a, b))
    seconds = timing.time_side_by_side({"product": lambda: product(square, square)}, 5)["product"]
    return timing.machine() | {"multiply_adds_per_second": size**3 / seconds.median}


def _generations(
    experiment: Experiment, algorithm: Any, run: Progress, device: Any
) -> tuple[float, RunBatch]:
    """Do a fresh run. Returns the seconds that it took to get ready."""
    started = time.perf_counter()
    batch = RunBatch(experiment, Lineup([algorithm]), run, [device])
    ready = time.perf_counter() - started
    while not run.finished:
        batch.advance(run.limits.generations)
    return ready, batch


def _simulated(num_rows: int) -> Regression:
    train, _ = datasets.simulated_building()
    rows = np.arange(num_rows) % len(train.x)
    return Regression(train.x[rows], train.y[rows], scale=False)


def _figures(algorithm: Any, num_runs: int, work: Work, seconds: list[float], history: Any) -> Case:
    """What single runs and sweeps have in common. `seconds` are for all generations of all runs."""
    generation = timing.Timing.of(np.divide(seconds, work.generations))
    speed = num_runs * algorithm.population_size / generation.median
    sizes = {name: float(getattr(history, name).mean()) for name in ("mean_hidden", "mean_links")}
    return {
        "algorithm": type(algorithm).__name__,
        "population_size": algorithm.population_size,
        "runs": num_runs,
        "rows": work.rows,
        "genomes_per_second": speed,
        "generation_seconds": generation._asdict(),
        "peak_bytes": timing.peak_bytes(),
        # Padding and disabled links are no work that a user asked for.
        "live_multiply_adds_per_second": speed * work.rows * sizes["mean_links"],
        **sizes,
    }


def measure(name: str, population_size: int, work: Work, stages: bool) -> Case | None:
    """The figures for the generations of one run; None if the population does not fit."""
    algorithm: Any = _ALGORITHMS[name](population_size=population_size)
    experiment, device = make_experiment(_simulated(work.rows)), jax.local_devices()[0]
    # Timing the stages keeps a population for each of them.
    needed = (1 + stages / 2) * memory.run_bytes(experiment.constants(algorithm), device)
    if needed > available_bytes(device):
        return None

    readiness, times = [], []
    for _ in range(work.repeats):
        batch = None  # or two populations would count towards the peak
        run = Progress([0], Limits(work.generations))
        ready, batch = _generations(experiment, algorithm, run, device)
        readiness.append(ready)
        times.append(run.seconds.item())
    figures = _figures(algorithm, 1, work, times, run.records)
    figures |= {"is_sweep": False, "compile_seconds": readiness[0] - min(readiness[1:])}
    if not stages:
        return figures

    assert batch is not None
    state = jax.device_put(take(batch.state().algorithm, 0))
    del batch
    calls = stage_calls(algorithm, state, jax.device_put(experiment.shared.train.problem))
    times_by_stage = timing.time_side_by_side(calls, work.repeats, settle=False)
    by_stage = {stage: seconds._asdict() for stage, seconds in times_by_stage.items()}
    return figures | {"stage_seconds": by_stage}


def measure_sweep(name: str, population_size: int, num_runs: int, work: Work) -> Case:
    """The figures for whole calls of `sweep` on one device, up to the finished table."""
    algorithm, problem = _ALGORITHMS[name](population_size=population_size), _simulated(work.rows)
    options: dict[str, Any] = {"devices": jax.local_devices()[:1], "progress": False}
    times = []
    for _ in range(1 + work.repeats):
        started = time.perf_counter()
        study = sweep(algorithm, problem, work.generations, num_runs, **options)
        study.summary()
        times.append(time.perf_counter() - started)
    first, *later = times
    figures = _figures(algorithm, num_runs, work, later, study.histories)
    return figures | {"is_sweep": True, "compile_seconds": max(first - np.median(later), 0.0)}
