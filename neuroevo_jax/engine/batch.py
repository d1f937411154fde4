"""Runs in flight: the host's side of the compiled loop."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.platform import COMPILER_OPTIONS, Form, device_form, forced_form
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.tiling import DEVICE_AXIS, spread_over
from neuroevo_jax.engine import step
from neuroevo_jax.engine.plan import Plan
from neuroevo_jax.engine.result import Result
from neuroevo_jax.engine.step import MAX_CHUNK, Records, RunState, Setup

# Long enough to hide a call's cost, short enough for a lively progress bar and a prompt Ctrl-C.
CHUNK_SECONDS = 0.25


@functools.cache
def _program(function: Callable[..., Any], stacked: bool, form: Form, mesh: Any) -> Any:
    """`begin` or `advance`, compiled for one run or for a stack of runs that share their data."""

    def for_run(*arguments: Any) -> Any:
        # The device is known here, so the other form need not even be traced.
        with forced_form(form), spread_over(1 if mesh is None else mesh.size):
            return function(*arguments)

    def for_stack(setup: Setup, *arguments: Any) -> Any:
        return jax.vmap(lambda own, *rest: for_run(setup.replace(algorithm=own), *rest))(
            setup.algorithm, *arguments
        )

    program: Any = for_stack if stacked else for_run
    if mesh is not None:
        whole = jax.P()
        program = jax.shard_map(
            program, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False
        )
    return jax.jit(
        program,
        donate_argnums=1 if function is step.advance else (),
        compiler_options=COMPILER_OPTIONS,
        keep_unused=True,  # the settings decide the device even where `begin` reads none
    )


@dataclasses.dataclass
class Run:
    """One run's progress."""

    algorithm: Algorithm
    seed: int
    generation: int = 0
    reached_target: bool = False
    seconds: float = 0.0
    records: list[Records] = dataclasses.field(default_factory=list)

    def remaining(self, plan: Plan) -> int:
        """The number of generations still to go."""
        return 0 if self.reached_target else plan.generations - self.generation


class Batch:
    """Runs that advance together on one device, or one run on a mesh of devices."""

    def __init__(
        self, plan: Plan, runs: list[Run], devices: Sequence[Any], states: list[RunState | None]
    ) -> None:
        """Put `runs` on the devices, from their `states` or, where that is None, from the start."""
        self.plan, self.runs, self.chunk_size = plan, runs, 1
        self._stacked = len(runs) > 1
        mesh = jax.sharding.Mesh(np.array(devices), DEVICE_AXIS) if len(devices) > 1 else None
        place = devices[0] if mesh is None else jax.NamedSharding(mesh, jax.P())
        variant = self._stacked, device_form(devices[0]), mesh
        self._advance = _program(step.advance, *variant)

        algorithms = [plan.setup(run.algorithm).algorithm for run in runs]
        self._setup = jax.device_put(plan.shared.replace(algorithm=self._stack(algorithms)), place)
        if any(state is None for state in states):
            seeds = self._stack([step.seed_data(run.seed) for run in runs])
            start = self._stack(
                [jax.device_get(plan.starting_genomes(runs[0].algorithm))] * len(runs)
            )
            self._state = _program(step.begin, *variant)(self._setup, seeds, start)
        if any(state is not None for state in states):
            if any(state is None for state in states):
                states = [old or new for old, new in zip(states, self.states(), strict=True)]
            self._state = jax.device_put(jax.device_get(self._stack(states)), place)

    def _stack(self, trees: list[Any]) -> Any:
        return jax.tree.map(lambda *parts: np.stack(parts), *trees) if self._stacked else trees[0]

    def _unstack(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        return [take(tree, i) for i in range(len(self.runs))] if self._stacked else [tree]

    @property
    def finished(self) -> bool:
        """Whether every run has reached its last generation or its target."""
        return not any(run.remaining(self.plan) for run in self.runs)

    @property
    def generation(self) -> int:
        """The generation of the run that is furthest behind among those that go on."""
        return min((run.generation for run in self.runs if run.remaining(self.plan)), default=0)

    def advance(self, num_generations: int) -> None:
        """Evolve for up to that many generations. With 0, only compile."""
        counts = [np.int32(min(num_generations, run.remaining(self.plan))) for run in self.runs]
        started = time.perf_counter()
        self._state, table = self._advance(self._setup, self._state, self._stack(counts))
        outcomes = self._unstack((self._state.generation, self._state.reached_target, table))
        seconds = time.perf_counter() - started
        for run, (generation, reached_target, rows) in zip(self.runs, outcomes, strict=True):
            if num_done := int(generation) - run.generation:
                run.records.append(jax.tree.map(np.copy, take(rows, slice(num_done))))
                run.generation, run.reached_target = int(generation), bool(reached_target)
                run.seconds += seconds / len(self.runs)
        if max(counts):
            self.chunk_size = int(np.clip(CHUNK_SECONDS / seconds * max(counts), 1, MAX_CHUNK))

    def states(self) -> list[RunState]:
        """Each run's state, on the host."""
        return self._unstack(self._state)


def make_result(plan: Plan, run: Run, state: RunState, keep_population: bool = True) -> Result:
    """The result of `run` so far."""
    run.records[:] = [jax.tree.map(lambda *parts: np.concatenate(parts), *run.records)]
    stop_reason = "interrupted" if run.remaining(plan) else "generations"
    result = Result(
        algorithm=run.algorithm,
        seed=run.seed,
        stationary=plan.problem.stationary,
        stop_reason="target" if run.reached_target else stop_reason,
        seconds=run.seconds,
        num_evaluations=run.generation * len(state.fitness),
        records=run.records[0],
        champions=jax.tree.map(np.copy, state.front),
        key_scope=plan.problem.key_scope,
        scaling=plan.scaling,
        schema=plan.schema,
        genomes=state.population if keep_population else None,
        fitness=state.fitness if keep_population else None,
    )
    if not np.isfinite(result.best_fitness):
        return result
    test_error = None if plan.test is None else plan.test.error(result.best)
    return result.replace(train_error=plan.problem.error(result.best), test_error=test_error)
