"""Runs that advance together: the host's side of the loop."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.algorithms.wrappers.islands import Islands, num_islands
from neuroevo_jax.algorithms.wrappers.ring import Ring, resized
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.tiling import DEVICE_AXIS
from neuroevo_jax.kernels.choice import device_form
from neuroevo_jax.loop import placement, stacks
from neuroevo_jax.loop.drivers import MAX_CHUNK, Layout
from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.step import RunState, with_one_island
from neuroevo_jax.problems.keys import seed_data
from neuroevo_jax.results.result import StopReason

# Long enough to hide a call's cost, short enough for a lively progress bar and a prompt Ctrl-C.
CHUNK_SECONDS = 0.25


class Lineup(NamedTuple):
    """Algorithms of one shape, which of them each run has, and the runs that a program holds."""

    algorithms: Sequence[Algorithm]
    of_run: Any = (0,)
    width: int = 1


class RunBatch:
    """Runs that advance together on one device, or one run on a mesh of devices.

    On the host, a state always has a leading axis of runs.
    """

    def __init__(
        self,
        experiment: Experiment,
        lineup: Lineup,
        runs: Progress,
        devices: Sequence[Any],
        saved: RunState | None = None,
    ) -> None:
        """Put `runs` on the devices, from their `saved` states or from the start, and compile."""
        first, self.width = lineup.algorithms[0], lineup.width
        self.experiment, self.runs, self.chunk_size = experiment, runs, 1
        self._driver, self.judge = experiment.programs(first)
        mesh = jax.sharding.Mesh(np.array(devices), DEVICE_AXIS) if len(devices) > 1 else None
        self._num_islands = num_islands(first)
        is_dealt = mesh is not None and isinstance(first, Islands)
        self._layout = Layout(self.width > 1, mesh, is_dealt)
        self._takes_turns = self.width > 1 and device_form(devices[0]) == "cpu"
        place = devices[0] if mesh is None else jax.NamedSharding(mesh, jax.P())

        each = [take(experiment.constants(arm).algorithm, None) for arm in lineup.algorithms]
        algorithms = self._for_program(take(stacks.joined(each), np.asarray(lineup.of_run)))
        self._constants = jax.device_put(experiment.shared.replace(algorithm=algorithms), place)
        if saved is None:
            start = jax.device_get(experiment.starting_genomes(first))
            seeds = self._for_program(seed_data(runs.seeds))
            is_wanted = self._counts(np.ones(len(runs))) > 0
            self._state = self._driver.begin(
                self._constants, seeds, start, is_wanted, layout=self._layout
            )
        elif is_dealt:
            self._state = placement.to_devices(self._for_program(saved), self._num_islands, mesh)
        else:
            self._state = jax.device_put(jax.device_get(self._for_program(saved)), place)

        def own_shape(leaf: Any) -> Any:
            return jax.ShapeDtypeStruct(leaf.shape[self._layout.stacked :], leaf.dtype)

        shapes = jax.tree.map(own_shape, self._state)
        if is_dealt:  # as it would be on one device
            held = len(devices) * Ring(self._num_islands, len(devices)).num_own
            shapes = placement.with_dealt(shapes, lambda a: resized(a, self._num_islands, held))
        self._nature = self.judge.meet(with_one_island(self._constants, shapes).population)
        if self._nature.is_fixed:
            self._constants = self._constants.replace(is_fixed=jax.device_put(np.True_, place))
        self._last_tick = 0.0
        if not runs.finished:
            self.advance(0)

    def _for_program(self, tree: Any) -> Any:
        if self.width == len(self.runs) > 1:
            return tree
        return take(tree, stacks.padded(len(self.runs), self.width) if self.width > 1 else 0)

    def _counts(self, counts: np.ndarray) -> Any:
        """As the program takes them. Copies that fill a stack up do nothing."""
        counts = np.concatenate([counts, np.zeros(self.width - len(counts))]).astype(np.int32)
        return counts if self.width > 1 else counts[0]

    def _on_host(self, tree: Any) -> Any:
        return take(jax.device_get(tree), slice(len(self.runs)) if self.width > 1 else None)

    def advance(self, num_generations: int, until: float = math.inf) -> None:
        """Evolve for up to that many generations, and not past the generation `until`.

        Where runs take turns, that is the number for all of them together.
        """
        runs = self.runs
        counts = np.minimum(runs.allowed, until - runs.generations).clip(0, MAX_CHUNK)
        taken_before = counts.cumsum() - counts if self._takes_turns else 0
        counts = np.minimum(counts, num_generations - taken_before).clip(0)
        started = time.perf_counter()
        chunk = self._driver.advance(
            self._constants, self._state, self._counts(counts), self._layout
        )
        self._state = chunk.state
        chunk = self._on_host(chunk._replace(state=chunk.state.generation))
        seconds, num_done = time.perf_counter() - started, chunk.state - runs.generations
        if num_done.any():
            runs.add(chunk.records, num_done, self._nature.is_noisy)
            shares = num_done if chunk.seconds is None else chunk.seconds
            runs.seconds += seconds * shares / shares.sum()
            self._check_targets(chunk.at_target)
        # The time since the last call is charged to the runs that took part in this one.
        before, self._last_tick = self._last_tick, time.perf_counter()
        runs.clock += (self._last_tick - before) * (counts > 0)
        if num_done.any():
            done, most = (
                (num_done.sum(), math.inf) if self._takes_turns else (num_done.max(), MAX_CHUNK)
            )
            wanted = min(CHUNK_SECONDS, runs.seconds_left) / seconds * done
            self.chunk_size = int(np.clip(wanted, 1, most))

    def _check_targets(self, at_target: np.ndarray) -> None:
        if not at_target.any():
            return
        runs, nature, solved = self.runs, self._nature, self.runs.records.solved
        is_solved = np.zeros_like(at_target)
        if solved is not None:
            is_solved = at_target & solved[np.arange(len(runs)), runs.generations - 1]
        is_reached = at_target & ~is_solved & (not nature.is_unsure)
        if nature.is_noisy and is_reached.any():
            state = take(self.state(for_breeding=False), is_reached)
            target = float(self.experiment.shared.target_fitness)
            is_reached[is_reached.copy()] = self.judge.confirms(state, target, self.width)
        runs.stop(StopReason.TARGET, is_solved | is_reached)

    def state(self, for_breeding: bool = True, with_population: bool = True) -> RunState:
        """The runs' states on the host, which noise needs the populations of.

        Of islands, it has this process's.
        """
        if self._layout.dealt:
            return take(placement.to_host(self._state, self._num_islands, self._layout.mesh), None)
        is_kept = bool(self.judge.algorithm.kept(self._state.algorithm))
        state = self._state if for_breeding or is_kept else self._state.replace(algorithm=None)
        if not (with_population or self._nature.is_noisy or is_kept):
            state = state.replace(population=None, evaluation=None, shortlist=None)
        return self._on_host(state)
