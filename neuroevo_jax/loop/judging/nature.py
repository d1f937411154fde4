"""Whether a problem's fitness is fixed, noisy or moving, by its trace and by what it declares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.tracing import reads
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.step import with_floats_of
from neuroevo_jax.problems.base import Problem, Scorer, score
from neuroevo_jax.problems.match import Match
from neuroevo_jax.problems.supervised.scaled import ScaledRows


class Nature(NamedTuple):
    """What one genome's fitness may depend on."""

    is_noisy: bool = False  # the key, or plain Python
    moves: bool = False  # the generation, or a state that is not drawn again
    is_unsure: bool = False  # random numbers that no key draws again, and may be luck or the world
    calls_python: bool = False  # from inside a trace

    @property
    def is_fixed(self) -> bool:
        return not (self.is_noisy or self.moves or self.is_unsure)


_KEY, _GENERATION, _PAST_KEY, _STATE = range(-4, 0)  # the last arguments of `_fitness`


def _fitness(
    scorer: Scorer, genomes: Genome, key: Array, generation: Array, past_key: Array, is_old: Array
) -> Any:
    """A fitness in a state that has been through the problem's hooks, and is marked by `is_old`."""
    problem, zeros = scorer.problem, jnp.zeros(len(genomes))

    def move_on(state: Any, number: Array) -> tuple[Any, None]:
        moved = problem.observe(problem.advance(state, past_key, number), zeros, number)[0]
        return with_floats_of(state, scorer.remember(moved, genomes, zeros, past_key, number)), None

    def marked(state: Any) -> Any:
        return jax.tree.map(lambda leaf: lax.select(is_old, leaf, leaf), state)

    first = marked(scorer.first_state(past_key, genomes))
    state = lax.scan(move_on, first, generation + jnp.int32([0, 1]))[0]
    state = problem.redraw(marked(state), key, generation)
    if problem.on_host:
        return state
    return score(scorer, genomes, key, generation, state).replace(behaviour=None)


def find_nature(scorer: Scorer, genomes: Genome) -> Nature:
    """Only the shapes of the `genomes` count."""
    problem, key = scorer.problem, jax.eval_shape(jax.random.key, 0)
    if type(problem) is ScaledRows:
        return Nature()
    if isinstance(problem, Match):  # whose opponents are luck
        return Nature(is_noisy=True)
    read, draws, calls_python = reads(
        _fitness, scorer, genomes, key, jnp.int32(1), key, jnp.bool(True)
    )
    draws_in_time = any(_KEY not in each and each & {_GENERATION, _STATE} for each in draws)
    may_hold_luck = _PAST_KEY in read or draws_in_time or (calls_python and _STATE in read)
    is_declared = problem.stationary or type(problem).redraw is not Problem.redraw
    return Nature(
        is_noisy=_KEY in read or ((problem.on_host or calls_python) and not problem.stationary),
        moves=bool(read & {_GENERATION, _STATE} or problem.moving) and not problem.stationary,
        is_unsure=may_hold_luck and not is_declared,
        calls_python=calls_python,
    )
