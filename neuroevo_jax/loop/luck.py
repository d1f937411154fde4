"""Finding what in a problem is luck, so that it can be drawn again."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_key
from neuroevo_jax.core.tracing import dependencies, passes_on
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.problems.base import Scorer, score
from neuroevo_jax.problems.rows import ScaledRows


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

    def move_on(own: Any, key: Array, scorer: Scorer, generation: Array, fitness: Array) -> Any:
        return scorer.problem.observe(advance(own, key, scorer, generation), fitness, generation)[0]

    leaves, arguments = jax.tree.leaves(state.scored_in), (state.scored_in, key, scorer, generation)
    is_stream = np.array(
        [is_key(a) or (a.dtype, a.shape) == (np.uint32, (2,)) for a in leaves], bool
    )
    if is_stream.any():
        is_stream &= ~passes_on(move_on, *arguments, state.evaluation.fitness)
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
