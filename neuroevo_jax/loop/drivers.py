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
from neuroevo_jax.loop import step
from neuroevo_jax.loop.placement import SPECS
from neuroevo_jax.loop.step import Constants, RunState
from neuroevo_jax.results.records import Records
from neuroevo_jax.runtime.compiling import Pinned

# Generations in one call at most. The count itself is traced, so it never causes a compile.
MAX_CHUNK = 128
# A call makes fewer generations where their records would be larger than this.
_MAX_RECORD_BYTES = 2**24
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


def _while_in_a_stack(goes_on: Callable[[Chunk], Array], body: Any, start: Chunk) -> Chunk:
    """`lax.while_loop` under `vmap`, which would copy every run's state in every generation.

    All runs go on until one of those that should has to stop. Only then are the others put back.
    """

    def stretch(before: Chunk) -> Chunk:
        is_due = goes_on(before)
        after = lax.while_loop(lambda chunk: ~highest(is_due & ~goes_on(chunk)), body, before)
        return jax.tree.map(functools.partial(lax.select, is_due), after, before)

    return lax.while_loop(lambda chunk: highest(goes_on(chunk)), stretch, start)


def advance(constants: Constants, state: RunState, num_generations: Array, loop: Any) -> Chunk:
    """Up to `num_generations` steps in one compiled loop, which pauses at the target."""
    one_step, first = jax.jit(lambda state: step.step(constants, state)), state.generation
    shapes = one_step.eval_shape(state)[1]
    num_rows = int(np.clip(_MAX_RECORD_BYTES // num_bytes(shapes), 1, MAX_CHUNK))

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


def _laid_out(function: Callable[..., Any], in_specs: Any, out_specs: Any) -> Callable[..., Any]:
    """`function(constants, ...)` of one run, as a program for a `Layout`.

    The specs say how islands are dealt out.
    """

    @functools.wraps(function)
    def program(*arguments: Any, layout: Layout, **options: Any) -> Any:
        def for_run(*arguments: Any) -> Any:
            sharing = dealt_to if layout.dealt else spread_over
            with sharing(1 if layout.mesh is None else layout.mesh.size):
                return function(*arguments, **options)

        def for_stack(shared: Constants, *arguments: Any) -> Any:
            each = jax.vmap(lambda own, *rest: for_run(shared.replace(algorithm=own), *rest))
            return each(shared.algorithm, *arguments)

        whole: Any = for_stack if layout.stacked else for_run
        if layout.mesh is not None:
            into, out = (in_specs, out_specs) if layout.dealt else (_WHOLE, _WHOLE)
            whole = jax.shard_map(
                whole, mesh=layout.mesh, in_specs=into, out_specs=out, check_vma=False
            )
        return whole(*arguments)

    return program


laid_out_begin = _laid_out(step.begin, _WHOLE, SPECS)
laid_out_advance = _laid_out(advance, (_WHOLE, SPECS, _WHOLE), Chunk(SPECS, _WHOLE, _WHOLE))


class CompiledDriver:
    """Runs many generations in each call of one program."""

    def __init__(self) -> None:
        self.begin, self._advance = Pinned(laid_out_begin), Pinned(laid_out_advance, donate=1)

    def advance(self, constants: Constants, state: RunState, count: Any, layout: Layout) -> Chunk:
        """Up to `count` generations. With 0 it only compiles. It uses `state` up."""
        loop = _while_in_a_stack if layout.stacked else lax.while_loop
        return self._advance(constants, state, count, layout=layout, loop=loop)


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
            test_fitness = constants.test and jnp.zeros((), state.evaluation.fitness.dtype)
            solved = jnp.zeros((), bool) if constants.train.problem.has_goal else None
            with contextlib.suppress(Exception):  # it may need more of an evaluation than that
                scores = step.Scores(state.evaluation, test_fitness, solved)
                self._update(constants, before, proposal, scores)
            return Chunk(state, None, False)
        state, records = self._update(
            constants, before, proposal, step.evaluate(constants, proposal)
        )
        records = jax.device_get(records)
        at_target = records.reach(np.asarray(constants.target_fitness))
        return Chunk(state, take(records, None), at_target)
