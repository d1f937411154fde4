"""Whether a problem's fitness is fixed, noisy or moving, by its trace and by what it declares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.tracing import reads
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.step import with_floats_of
from neuroevo_jax.problems.base import Problem, Scorer, score
from neuroevo_jax.problems.supervised.rows import ScaledRows


class Nature(NamedTuple):
    """What one genome's fitness may depend on."""

    is_noisy: bool = False  # the key, or plain Python
    moves: bool = False  # the generation, or a state that is not drawn again
    is_unsure: bool = False  # a state that keys went into, and that may be luck or the world

    @property
    def is_fixed(self) -> bool:
        return not any(self)


def _fitness(
    scorer: Scorer, genomes: Genome, key: Array, generation: Array, past_key: Array, is_old: Array
) -> Any:
    """A fitness in a state that has been through the problem's hooks, and is marked by `is_old`."""
    problem, zeros = scorer.problem, jnp.zeros(len(genomes))

    def move_on(state: Any, number: Array) -> tuple[Any, None]:
        moved = problem.observe(problem.advance(state, past_key, number), zeros, number)[0]
        return with_floats_of(state, moved), None

    state = lax.scan(move_on, problem.init(past_key), jnp.arange(2, dtype=jnp.int32))[0]
    state = jax.tree.map(lambda leaf: lax.select(is_old, leaf, leaf), state)
    state = problem.redraw(state, key, generation)
    return state if problem.on_host else score(scorer, genomes, key, generation, state).fitness


def find_nature(scorer: Scorer, genomes: Genome) -> Nature:
    """Only the shapes of the `genomes` count."""
    problem, key = scorer.problem, jax.eval_shape(jax.random.key, 0)
    if type(problem) is ScaledRows:
        return Nature()
    marks = key, jnp.int32(1), key, jnp.bool(True)
    used, calls_python = reads(_fitness, scorer, genomes, *marks)
    reads_key, reads_generation, has_drawn_state, reads_state = used[-len(marks) :]
    is_opaque = (problem.on_host or calls_python) and not problem.stationary
    is_declared = problem.stationary or type(problem).redraw is not Problem.redraw
    return Nature(
        is_noisy=reads_key or is_opaque,
        moves=(reads_generation or reads_state or problem.moving) and not problem.stationary,
        is_unsure=has_drawn_state and not is_declared,
    )
