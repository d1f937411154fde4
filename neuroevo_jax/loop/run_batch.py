"""Runs that advance together: the host's side of the loop."""

import enum
import functools
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.algorithms.wrappers.islands import Islands, num_islands
from neuroevo_jax.algorithms.wrappers.ring import Ring, resized
from neuroevo_jax.core.pytree import is_key, take
from neuroevo_jax.core.tiling import DEVICE_AXIS
from neuroevo_jax.loop import placement
from neuroevo_jax.loop.drivers import MAX_CHUNK, Layout
from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.step import RunState, with_one_island
from neuroevo_jax.problems.keys import seed_data
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.results.verdict import Verdict
from neuroevo_jax.storage.leaves import leaves_by_path

# Long enough to hide a call's cost, short enough for a lively progress bar and a prompt Ctrl-C.
CHUNK_SECONDS = 0.25


class RunBatch:
    """Runs that advance together on one device, or one run on a mesh of devices."""

    def __init__(
        self,
        experiment: Experiment,
        runs: list[Progress],
        devices: Sequence[Any],
        states: list[RunState | None],
    ) -> None:
        """Put `runs` on the devices, from their `states` or from the start, and compile."""
        self.experiment, self.runs, self.chunk_size = experiment, runs, 1
        self._driver, self._judge = experiment.programs(runs[0].algorithm)
        mesh = jax.sharding.Mesh(np.array(devices), DEVICE_AXIS) if len(devices) > 1 else None
        self._num_islands = num_islands(runs[0].algorithm)
        is_dealt = mesh is not None and isinstance(runs[0].algorithm, Islands)
        self._layout = Layout(len(runs) > 1, mesh, is_dealt)
        place = devices[0] if mesh is None else jax.NamedSharding(mesh, jax.P())

        algorithms = self._stack([experiment.constants(run.algorithm).algorithm for run in runs])
        self._constants = jax.device_put(experiment.shared.replace(algorithm=algorithms), place)
        if any(state is None for state in states):
            seeds = self._stack([seed_data(run.seed) for run in runs])
            start = jax.device_get(experiment.starting_genomes(runs[0].algorithm))
            starts = self._stack([start] * len(runs))
            self._state = self._driver.begin(self._constants, seeds, starts, layout=self._layout)
        if is_dealt and states[0] is not None:
            self._state = placement.to_devices(states[0], self._num_islands, mesh)
        elif any(state is not None for state in states):
            if any(state is None for state in states):
                states = [old or new for old, new in zip(states, self.states(), strict=True)]
            self._state = jax.device_put(jax.device_get(self._stack(states)), place)

        def own_shape(leaf: Any) -> Any:
            return jax.ShapeDtypeStruct(leaf.shape[self._layout.stacked :], leaf.dtype)

        shapes = jax.tree.map(own_shape, self._state)
        if is_dealt:  # as it would be on one device
            held = len(devices) * Ring(self._num_islands, len(devices)).num_own
            shapes = placement.with_dealt(shapes, lambda a: resized(a, self._num_islands, held))
        self._nature = self._judge.meet(with_one_island(self._constants, shapes).population)
        if self._nature.is_fixed:
            self._constants = self._constants.replace(is_fixed=jax.device_put(np.True_, place))
        self._last_tick = 0.0
        self.advance(0)

    def _stack(self, trees: list[Any]) -> Any:
        def stack(*parts: Any) -> Any:
            return jnp.stack(parts) if is_key(parts[0]) else np.stack(parts)

        return jax.tree.map(stack, *trees) if self._layout.stacked else trees[0]

    def _unstack(self, tree: Any) -> list[Any]:
        tree = jax.device_get(tree)
        return [take(tree, i) for i in range(len(self.runs))] if self._layout.stacked else [tree]

    @property
    def finished(self) -> bool:
        """Whether every run has ended."""
        return all(run.finished for run in self.runs)

    @property
    def generation(self) -> int:
        """The generation of the run that is furthest behind among those that go on."""
        return min((run.generation for run in self.runs if not run.finished), default=0)

    def advance(self, num_generations: int) -> None:
        """Evolve for up to that many generations."""
        counts = [np.int32(min(num_generations, run.allowed)) for run in self.runs]
        started = time.perf_counter()
        self._state, records, at_target = self._driver.advance(
            self._constants, self._state, self._stack(counts), self._layout
        )
        outcomes = self._unstack((self._state.generation, at_target, records))
        seconds, most_done = time.perf_counter() - started, 0
        for run, (generation, _, rows) in zip(self.runs, outcomes, strict=True):
            if num_done := int(generation) - run.generation:
                run.add(take(rows, slice(num_done)), self._nature.is_noisy)
                run.seconds += seconds / len(self.runs)
                most_done = max(most_done, num_done)
        self._check_targets([at_target for _, at_target, _ in outcomes])
        self._tick(counts)
        if most_done:
            time_left = min((r.seconds_left for r in self.runs if not r.finished), default=0)
            wanted = min(CHUNK_SECONDS, time_left) / seconds * most_done
            self.chunk_size = int(np.clip(wanted, 1, MAX_CHUNK))

    def _tick(self, counts: list[Any]) -> None:
        """Charge the time since the last call to the runs that took part in this one."""
        before, self._last_tick = self._last_tick, time.perf_counter()
        for run, count in zip(self.runs, counts, strict=True):
            run.clock += self._last_tick - before if count else 0

    def _check_targets(self, at_target: list[Any]) -> None:
        target = float(self.experiment.shared.target_fitness)
        nature, states = self._nature, functools.cache(self.states)
        for number in np.flatnonzero(at_target):
            run = self.runs[number]
            if run.chunks[-1].end_solved or (
                not nature.is_unsure
                and (not nature.is_noisy or self._judge.confirms(states()[number], target))
            ):
                run.stopped_by = StopReason.TARGET

    def states(self) -> list[RunState]:
        """Each run's state, on the host. Of islands, it has this process's."""
        if self._layout.dealt:
            return [placement.to_host(self._state, self._num_islands, self._layout.mesh)]
        return self._unstack(self._state)


class Judging(enum.Enum):
    """When the finalists of a noisy problem are scored again."""

    NOW = enum.auto()
    WHEN_ASKED = enum.auto()
    NEVER = enum.auto()


def make_result(
    experiment: Experiment, run: Progress, state: RunState, judging: Judging = Judging.NOW
) -> Result:
    """The result of `run` so far."""
    problem, judge = experiment.problem, experiment.programs(run.algorithm).judge
    solved = run.chunks[-1].end_solved
    at_target = run.stop_reason == StopReason.TARGET and not solved
    reached = float(experiment.shared.target_fitness) if at_target else None
    # As in a checkpoint from a release that did not know that this fitness is fixed.
    has_lost_its_best = state.front.fitness.max() < run.records.best_fitness.max()

    def verdict() -> Verdict:
        found = (
            judge.as_scored(state)
            if judging is Judging.NEVER
            else judge.verdict(state, reached, solved)
        )
        found = found.replace(
            problem_state=leaves_by_path(state.scored_in), replayable=problem.replayable
        )
        return found.with_errors(experiment.scaling, experiment.schema, problem, experiment.test)

    return Result(
        algorithm=run.algorithm,
        seed=run.seed,
        stationary=problem.stationary or (judge.nature.is_fixed and not has_lost_its_best),
        stop_reason=run.stop_reason,
        seconds=run.seconds,
        num_evaluations=run.generation * int(state.num_genomes),
        records=run.records,
        verdict=verdict if judging is Judging.WHEN_ASKED else verdict(),
        key_scope=problem.key_scope,
        scaling=experiment.scaling,
        schema=experiment.schema,
        genomes=state.population if len(state.population) else None,
        evaluation=state.evaluation if len(state.population) else None,
        tradeoffs=state.tradeoffs,
    )
