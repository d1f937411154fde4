"""Finding what in a problem is luck, so that it can be drawn again."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_key
from neuroevo_jax.core.tracing import dependencies
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.step import RunState, with_floats_of
from neuroevo_jax.problems.base import Scorer, score
from neuroevo_jax.problems.rows import ScaledRows
from neuroevo_jax.runtime.compiling import kernel

_NUM_WATCHED = 16  # generations


class Luck(NamedTuple):
    """For each leaf of a problem's state, whether it is luck in either of two ways."""

    is_stream: tuple[bool, ...] = ()  # a key of its own, which moves on in each generation
    is_drawn: tuple[bool, ...] = ()  # drawn anew by `advance`, or a stream


def state_for(scorer: Scorer, luck: Luck, key: Array, generation: Array, state: Any) -> Any:
    """The problem's state, with its luck drawn from this key."""
    if not any(luck.is_drawn):
        return state
    leaves, structure = jax.tree.flatten(state)

    def stream(number: int, old: Array) -> Array:
        words = jax.random.key_data(old) if is_key(old) else old
        words = jax.random.bits(jax.random.fold_in(key, number), words.shape, jnp.uint32)
        return (
            jax.random.wrap_key_data(words, impl=jax.random.key_impl(old)) if is_key(old) else words
        )

    seeded = [stream(n, leaf) if luck.is_stream[n] else leaf for n, leaf in enumerate(leaves)]
    again = jax.tree.leaves(
        scorer.problem.advance(jax.tree.unflatten(structure, seeded), key, generation)
    )
    return jax.tree.unflatten(
        structure,
        [pair[is_drawn] for *pair, is_drawn in zip(leaves, again, luck.is_drawn, strict=True)],
    )


def _may_be_key(leaf: Any) -> bool:
    return is_key(leaf) or (leaf.dtype, leaf.shape) == (np.uint32, (2,))


@kernel
def _streams(scorer: Scorer, fitness: Array) -> list[Array]:
    """Whether each leaf of the state gets unrelated bits in every generation, like a split key."""
    problem, key = scorer.problem, jax.random.key(0)

    def is_renewed(old: Array, new: Array) -> Array:
        if not _may_be_key(old):
            return jnp.array(False)
        old, new = (jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in (old, new))
        return (jnp.minimum(new - old, old - new) > 2**16).any()  # a counter moves less

    def move_on(state: Any, generation: Array) -> tuple[Any, Any]:
        moved = problem.advance(state, jax.random.fold_in(key, generation), generation)
        moved = problem.observe(moved, fitness, generation)[0]
        renewed = list(map(is_renewed, jax.tree.leaves(state), jax.tree.leaves(moved)))
        return with_floats_of(state, moved), renewed

    generations = 2 + jnp.arange(_NUM_WATCHED, dtype=jnp.int32)
    return [each.all() for each in jax.lax.scan(move_on, problem.init(key), generations)[1]]


def find_luck(scorer: Scorer, state: RunState) -> tuple[Luck, bool]:
    """Which leaves of the problem's state are luck, and whether fitness reads the key.

    A leaf that follows from keys and not from its own past, such as a batch of rows, is luck.
    One that wanders is the world as it is.
    """
    problem, generation = scorer.problem, state.generation
    if type(problem) is ScaledRows:
        return Luck(), False
    key = jax.eval_shape(jax.random.key, 0)

    def advance(own: Any, key: Array, scorer: Scorer, generation: Array) -> Any:
        return scorer.problem.advance(own, key, generation)

    leaves, arguments = jax.tree.leaves(state.scored_in), (state.scored_in, key, scorer, generation)
    is_stream = np.zeros(len(leaves), bool)
    if any(map(_may_be_key, leaves)):
        is_stream = np.array(_streams(scorer, np.zeros(state.evaluation.fitness.shape, "f4")))
    reads = dependencies(advance, *arguments)
    reads_keys = reads[:, : len(leaves)][:, is_stream].any(axis=1)
    reads_keys |= reads[:, len(leaves)] & (problem.key_scope != "run")
    is_drawn = is_stream | (reads_keys & ~reads.diagonal())
    luck = Luck(tuple(is_stream.tolist()), tuple(is_drawn.tolist()))
    if problem.on_host:
        return luck, not problem.stationary

    def fitness(key: Array, scorer: Scorer, genomes: Genome, generation: Array, own: Any) -> Array:
        own = state_for(scorer, luck, key, generation, own)
        return score(scorer, genomes, key, generation, own).fitness

    reads = dependencies(fitness, key, scorer, state.population, generation, state.scored_in)
    return luck, bool(reads[0, 0])
