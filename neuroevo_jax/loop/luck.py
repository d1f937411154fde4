"""Finding what in a problem is luck, so that it can be drawn again."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import Pytree, is_key, key_data, static
from neuroevo_jax.core.tracing import dependencies
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.step import RunState, with_floats_of
from neuroevo_jax.problems.base import Problem, Scorer, score
from neuroevo_jax.problems.rows import ScaledRows
from neuroevo_jax.runtime.compiling import kernel

# What is drawn again within so many generations is luck. What lasts longer can be adapted to.
_MAX_LIFE = 4
_NUM_WATCHED = 32  # generations
# They are watched from each of these on, since a problem may begin to draw only later.
_FIRST_WATCHED = np.int32(2), np.int32(2**20)


class Luck(Pytree):
    """What is luck in each leaf of a problem's state.

    Attributes:
        is_stream: Whether it is a key of its own, which keeps moving on.
        drawn: None, or a mask of its entries that are drawn anew by `advance` or are a stream.
        life: The generations in which all of those are drawn.
    """

    is_stream: tuple[bool, ...] = static(default=())
    drawn: tuple[Any, ...] = ()
    life: int = static(default=1)

    @property
    def is_in_state(self) -> bool:
        """Whether any of the state is luck."""
        return any(mask is not None for mask in self.drawn)

    def including(self, leaf: int, mask: Any) -> "Luck":
        """With these entries of a leaf as well, which may last a few generations."""
        drawn = *self.drawn[:leaf], mask, *self.drawn[leaf + 1 :]
        return self.replace(drawn=drawn, life=_MAX_LIFE)


def _new_stream(key: Array, old: Array) -> Array:
    words = jax.random.bits(key, key_data(old).shape, jnp.uint32)
    return jax.random.wrap_key_data(words, impl=jax.random.key_impl(old)) if is_key(old) else words


def state_for(scorer: Scorer, luck: Luck, key: Array, generation: Array, state: Any) -> Any:
    """The problem's state, with its luck drawn from this key."""
    if not luck.is_in_state:
        return state
    leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, state))
    for age in reversed(range(luck.life)):
        own_key = jax.random.fold_in(key, 2**31 + age) if age else key
        seeded = [
            _new_stream(jax.random.fold_in(own_key, number), leaf) if is_stream else leaf
            for number, (leaf, is_stream) in enumerate(zip(leaves, luck.is_stream, strict=True))
        ]
        again = scorer.problem.advance(
            jax.tree.unflatten(structure, seeded), own_key, generation - age
        )
        leaves = [
            old if mask is None else jnp.where(mask, new, old)
            for old, new, mask in zip(leaves, jax.tree.leaves(again), luck.drawn, strict=True)
        ]
    return jax.tree.unflatten(structure, leaves)


def _may_be_key(leaf: Any) -> bool:
    return is_key(leaf) or (leaf.dtype, leaf.shape) == (np.uint32, (2,))


def _move_on(problem: Problem, state: Any, key: Array, generation: Array, fitness: Array) -> Any:
    moved = problem.advance(state, jax.random.fold_in(key, generation), generation)
    return with_floats_of(state, problem.observe(moved, fitness, generation)[0])


def _watched(start: Array) -> Array:
    return start + jnp.arange(_NUM_WATCHED, dtype=jnp.int32)


@kernel
def _streams(scorer: Scorer, fitness: Array, start: Array) -> list[Array]:
    """Whether each leaf of the state keeps getting unrelated bits, like a split key."""
    problem, key = scorer.problem, jax.random.key(0)

    def is_renewed(old: Array, new: Array) -> Array:
        if not _may_be_key(old):
            return jnp.array(False)
        old, new = key_data(old), key_data(new)
        return (jnp.minimum(new - old, old - new) > 2**16).any()  # a counter moves less

    def watch(state: Any, generation: Array) -> tuple[Any, Any]:
        moved = _move_on(problem, state, key, generation, fitness)
        return moved, list(map(is_renewed, jax.tree.leaves(state), jax.tree.leaves(moved)))

    renewals = jax.lax.scan(watch, problem.init(key), _watched(start))[1]
    return [each.sum() * _MAX_LIFE >= _NUM_WATCHED for each in renewals]


@kernel
def _forgetful(scorer: Scorer, fitness: Array, suspect: Luck, start: Array, *, leaf: int) -> Array:
    """A mask of the entries of a leaf that vary from run to run, but not with their own past."""
    problem, (*run_keys, key) = scorer.problem, jax.random.split(jax.random.key(0), 3)

    def watch(runs: list[Any], generation: Array) -> tuple[list[Any], tuple[Array, Array]]:
        runs = [
            _move_on(problem, state, run_key, generation, fitness)
            for state, run_key in zip(runs, run_keys, strict=True)
        ]
        leaves, structure = jax.tree.flatten(runs[0])
        pasts = [jax.tree.leaves(state)[leaf] for state in runs]
        states = (
            jax.tree.unflatten(structure, [*leaves[:leaf], past, *leaves[leaf + 1 :]])
            for past in pasts
        )
        first, second = (
            jax.tree.leaves(state_for(scorer, suspect, key, generation, state))[leaf]
            for state in states
        )
        return runs, (pasts[0] != pasts[1], first == second)

    varies, forgets = jax.lax.scan(watch, list(map(problem.init, run_keys)), _watched(start))[1]
    return (varies.sum(axis=0) > _MAX_LIFE) & forgets.all(axis=0)


def _with_heirs(luck: Luck, reads: np.ndarray) -> Luck:
    """With the leaves that are handed luck a few generations later, as a prefetched batch is."""
    reaches = reads
    for _ in range(len(reads).bit_length()):
        reaches = reaches | (reaches @ reaches)
    for _ in range(_MAX_LIFE - 1):
        is_drawn = np.array([mask is not None for mask in luck.drawn], bool)
        is_heir = reads[:, is_drawn].any(axis=1) & ~is_drawn & ~reaches.diagonal()
        for leaf in np.flatnonzero(is_heir).tolist():
            luck = luck.including(leaf, np.True_)
    return luck


def find_luck(scorer: Scorer, state: RunState) -> tuple[Luck, bool]:
    """Which leaves of the problem's state are luck, and whether fitness reads the key.

    What follows from keys and not from its own past, such as a batch of rows, is luck.
    What wanders is the world as it is.
    """
    problem, generation = scorer.problem, state.generation
    if type(problem) is ScaledRows:
        return Luck(), False
    key = jax.eval_shape(jax.random.key, 0)

    def advance(own: Any, key: Array, scorer: Scorer, generation: Array) -> Any:
        return scorer.problem.advance(own, key, generation)

    leaves, arguments = jax.tree.leaves(state.scored_in), (state.scored_in, key, scorer, generation)
    is_stream, zeros = np.zeros(len(leaves), bool), np.zeros(state.evaluation.fitness.shape, "f4")
    if any(map(_may_be_key, leaves)):
        is_stream = np.any([_streams(scorer, zeros, start) for start in _FIRST_WATCHED], axis=0)
    reads = dependencies(advance, *arguments)
    reads_keys = reads[:, : len(leaves)][:, is_stream].any(axis=1)
    reads_keys |= reads[:, len(leaves)] & (problem.key_scope != "run")
    is_drawn = is_stream | (reads_keys & ~reads.diagonal())
    luck = Luck(tuple(is_stream.tolist()), tuple(np.True_ if it else None for it in is_drawn))
    # The trace cannot tell an entry that is overwritten from one that is carried on.
    for leaf in np.flatnonzero(reads_keys & ~is_drawn).tolist():
        suspect = luck.including(leaf, np.True_)
        masks = [_forgetful(scorer, zeros, suspect, start, leaf=leaf) for start in _FIRST_WATCHED]
        luck = luck.including(leaf, np.any(masks, axis=0)) if np.any(masks) else luck
    luck = _with_heirs(luck, reads[:, : len(leaves)])
    if problem.on_host:
        return luck, not problem.stationary

    def fitness(key: Array, scorer: Scorer, genomes: Genome, generation: Array, own: Any) -> Array:
        own = state_for(scorer, luck, key, generation, own)
        return score(scorer, genomes, key, generation, own).fitness

    reads = dependencies(fitness, key, scorer, state.population, generation, state.scored_in)
    return luck, bool(reads[0, 0])
