"""Measuring one algorithm at one population size."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax import datasets
from neuroevo_jax.algorithms import GASP, NEAT
from neuroevo_jax.bench import timing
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


def measure(
    name: str, population_size: int, num_rows: int, generations: int, repeats: int, stages: bool
) -> dict[str, Any] | None:
    """The figures for the first generations of a run; None if the population does not fit."""
    algorithm: Any = {"GASP": GASP, "NEAT": NEAT}[name](population_size=population_size)
    train, _ = datasets.simulated_building()
    rows = np.arange(num_rows) % len(train.x)
    problem = Regression(train.x[rows], train.y[rows], scale=False)
    experiment, device = make_experiment(problem), jax.local_devices()[0]
    # Timing the stages keeps a population for each of them.
    needed = (1 + stages / 2) * memory.run_bytes(experiment.constants(algorithm), device)
    if needed > available_bytes(device):
        return None

    readiness, times = [], []
    for _ in range(repeats):
        batch = None  # or two populations would count towards the peak
        run = Progress([0], Limits(generations))
        ready, batch = _generations(experiment, algorithm, run, device)
        readiness.append(ready)
        times.append(run.seconds.item() / generations)
    generation = timing.Timing.of(times)
    figures = {
        "algorithm": name,
        "population_size": population_size,
        "rows": num_rows,
        "genomes_per_second": population_size / generation.median,
        "generation_seconds": generation._asdict(),
        "compile_seconds": readiness[0] - min(readiness[1:]),
        "peak_bytes": timing.peak_bytes(),
    }
    for size in ("mean_hidden", "mean_links"):
        figures[size] = float(getattr(run.records, size).mean())
    if not stages:
        return figures

    assert batch is not None
    state = jax.device_put(take(batch.state().algorithm, 0))
    del batch
    calls = stage_calls(algorithm, state, jax.device_put(experiment.shared.train.problem))
    times_by_stage = timing.time_side_by_side(calls, repeats, settle=False)
    population = state.population
    # A live column is computed whole, disabled links and all.
    per_row = (
        population.num_hidden * population.weights.shape[1]
        if name == "GASP"
        else population.num_links
    )
    live = num_rows * np.sum(np.asarray(per_row), dtype=np.float64)
    return figures | {
        "stage_seconds": {stage: seconds._asdict() for stage, seconds in times_by_stage.items()},
        "live_multiply_adds_per_second": live / times_by_stage["evaluation"].median,
    }
