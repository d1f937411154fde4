"""Two ways to run the step: compiled whole, or with Python between its parts."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.algorithms.wrappers.ring import dealt_to
from neuroevo_jax.core.live import highest
from neuroevo_jax.core.pytree import num_bytes, take
from neuroevo_jax.core.tiling import spread_over
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Call, shaped
from neuroevo_jax.loop import stacks, step
from neuroevo_jax.loop.placement import SPECS
from neuroevo_jax.loop.step import Constants, RunState
from neuroevo_jax.results.records import Records
from neuroevo_jax.runtime.compiling import Pinned

# Generations in one call at most. The count itself is traced, so it never causes a compile.
MAX_CHUNK = 128
# A call makes fewer generations where their records would be larger than this.
_MAX_RECORD_BYTES = 2**24
_MAX_STACKED_RECORD_BYTES = 2**26
_WHOLE: Any = jax.P()


class Layout(NamedTuple):
    """How a program lies on its devices."""

    stacked: bool = False  # several runs that share their data, along a leading axis
    mesh: Any = None  # one run on several devices
    dealt: bool = False  # whether each of those holds just its own islands, or else all of the run


class Chunk(NamedTuple):
    """What a few generations leave. Their records are in the first rows of `records`."""

    state: RunState
    records: Records | None
    at_target: Any  # whether the last of them had a fitness that high, or solved the task
    seconds: Any = None  # that they took, where runs take turns


def _while_in_a_stack(goes_on: Callable[[Chunk], Array], body: Any, start: Chunk) -> Chunk:
    """`lax.while_loop` under `vmap`, which would copy every run's state in every generation.

    All runs go on until one of those that should has to stop. Only then are the others put back.
    """

    def stretch(before: Chunk) -> Chunk:
        is_due = goes_on(before)
        after = lax.while_loop(lambda chunk: ~highest(is_due & ~goes_on(chunk)), body, before)
        return jax.tree.map(functools.partial(lax.select, is_due), after, before)

    return lax.while_loop(lambda chunk: highest(goes_on(chunk)), stretch, start)


def advance(
    constants: Constants,
    state: RunState,
    num_generations: Array,
    room: int = _MAX_RECORD_BYTES,
    loop: Any = lax.while_loop,
) -> Chunk:
    """Up to `num_generations` steps in one compiled loop, which pauses at the target."""
    one_step, first = jax.jit(lambda state: step.step(constants, state)), state.generation
    shapes = one_step.eval_shape(state)[1]
    num_rows = int(np.clip(room // num_bytes(shapes), 1, MAX_CHUNK))

    def goes_on(chunk: Chunk) -> Array:
        num_done = chunk.state.generation - first
        return (num_done < jnp.minimum(num_generations, num_rows)) & ~chunk.at_target

    def body(chunk: Chunk) -> Chunk:
        row = chunk.state.generation - first
        state, records = one_step(chunk.state)
        table = jax.tree.map(lambda rows, new: rows.at[row].set(new), chunk.records, records)
        return Chunk(state, table, records.reach(constants.target_fitness))

    table = jax.tree.map(lambda s: jnp.zeros((num_rows, *s.shape), s.dtype), shapes)
    return loop(goes_on, body, Chunk(state, table, jnp.zeros((), bool)))


def _timed_advance(
    constants: Constants, state: RunState, num_generations: Array, room: int
) -> Chunk:
    """`advance` for a run whose turn it is. Runs of one stack may differ much in their cost."""
    if (run := choice.runner("read_clock")) is None:
        return advance(constants, state, num_generations, room)

    def after_clock(number: Array) -> Any:
        """The `number` passes through, which fixes when the clock is read."""
        results = shaped(dtype=jnp.int32), shaped(2, dtype=jnp.int32)
        return run(Call("read_clock", None, [number], results, num_in_place=1))

    num_generations, started = after_clock(num_generations)
    chunk = advance(constants, state, num_generations, room)
    seconds, nanoseconds = after_clock(chunk.state.generation)[1] - started
    return chunk._replace(seconds=seconds + 1e-9 * nanoseconds.astype(jnp.float32))


def _on_mesh(function: Callable[..., Any], layout: Layout, in_specs: Any, out_specs: Any) -> Any:
    """`function` of one run, for its devices. The specs say how islands are dealt out."""

    def shared_out(*arguments: Any) -> Any:
        sharing = dealt_to if layout.dealt else spread_over
        with sharing(1 if layout.mesh is None else layout.mesh.size):
            return function(*arguments)

    if layout.mesh is None:
        return shared_out
    into, out = (in_specs, out_specs) if layout.dealt else (_WHOLE, _WHOLE)
    return jax.shard_map(
        shared_out, mesh=layout.mesh, in_specs=into, out_specs=out, check_vma=False
    )


def laid_out_begin(
    constants: Constants, seed: Array, start: Any, is_wanted: Array, *, layout: Layout
) -> RunState:
    """`step.begin` in a layout. A stack's runs share their `start`."""
    if not layout.stacked:
        return _on_mesh(step.begin, layout, _WHOLE, SPECS)(constants, seed, start)

    def begin(own: tuple[Any, Array]) -> RunState:
        return step.begin(constants.replace(algorithm=own[0]), own[1], start)

    return stacks.map_runs(begin, (constants.algorithm, seed), is_wanted)


def laid_out_advance(
    constants: Constants, state: RunState, count: Array, *, layout: Layout
) -> Chunk:
    """`advance` in a layout."""
    if not layout.stacked:
        specs = (_WHOLE, SPECS, _WHOLE), Chunk(SPECS, _WHOLE, _WHOLE)
        return _on_mesh(advance, layout, *specs)(constants, state, count)
    side_by_side = functools.partial(advance, loop=_while_in_a_stack)
    room = _MAX_STACKED_RECORD_BYTES // len(count)

    def for_run(own_state: RunState, own: tuple[Any, Array]) -> tuple[RunState, Chunk]:
        way = _timed_advance if choice.is_on_cpu() else side_by_side
        chunk = way(constants.replace(algorithm=own[0]), own_state, own[1], room)
        return chunk.state, chunk._replace(state=None)  # type: ignore[arg-type]

    state, rest = stacks.update_runs(for_run, state, (constants.algorithm, count), count > 0)
    return rest._replace(state=state)


def _blank_scores(constants: Constants, state: RunState) -> step.Scores:
    test_fitness = constants.test and jnp.zeros((), state.evaluation.fitness.dtype)
    solved = jnp.zeros((), bool) if constants.train.problem.has_goal else None
    return step.Scores(state.evaluation, test_fitness, solved)


def first_records(constants: Constants, state: RunState) -> Records:
    """Records with the shapes that a run's will have, without scoring anything."""
    proposal = step.propose(constants.replace(refinement=None), state)
    return step.update(constants, state, proposal, _blank_scores(constants, state))[1]


class CompiledDriver:
    """Runs many generations in each call of one program."""

    def __init__(self) -> None:
        self.begin, self._advance = Pinned(laid_out_begin), Pinned(laid_out_advance, donate=1)

    def advance(self, constants: Constants, state: RunState, count: Any, layout: Layout) -> Chunk:
        """Up to `count` generations. With 0 it only compiles. It uses `state` up."""
        return self._advance(constants, state, count, layout=layout)


class HostDriver:
    """Runs a generation in each call, and scores it between two compiled programs."""

    def __init__(self) -> None:
        self.begin = Pinned(laid_out_begin)
        self._propose, self._update = Pinned(step.propose), Pinned(step.update)

    def advance(self, constants: Constants, state: RunState, count: Any, layout: Layout) -> Chunk:
        """One generation or, for a `count` of 0, just compiling. A failure leaves `state` whole."""
        proposal = self._propose(constants, state)
        before = state.replace(evaluation=None, tradeoffs=None)
        if not count:
            with contextlib.suppress(Exception):  # it may need more of an evaluation than that
                self._update(constants, before, proposal, _blank_scores(constants, state))
            return Chunk(state, None, np.False_)
        state, records = self._update(
            constants, before, proposal, step.evaluate(constants, proposal)
        )
        records = jax.device_get(records)
        at_target = records.reach(np.asarray(constants.target_fitness))
        return Chunk(state, take(records, None), at_target)
