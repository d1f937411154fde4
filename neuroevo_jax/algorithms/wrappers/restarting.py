"""Beginning again where a search has settled short of its goal."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.wrappers.base import Wrapper
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree

# A rise counts as progress if it is this share of all that the attempt has gained.
_PROGRESS = 0.2


class Attempt(Pytree):
    """The search since it last began."""

    inner: Any
    number: Array  # of earlier attempts
    num_species: Array  # the ids that those have used
    highest_id: Array
    first: Array  # the highest fitness at its start
    mark: Array  # and at its last progress
    num_idle: Array


def _attempt(inner: Any, number: Any, num_species: Any) -> Attempt:
    number, num_species = jnp.int32(number), jnp.int32(num_species)
    unknown = jnp.full((), -jnp.inf, default_float())
    return Attempt(inner, number, num_species, num_species, unknown, unknown, jnp.int32(0))


class Restarting(Wrapper):
    """`algorithm`, from new genomes after `restart_after` generations without progress.

    Each attempt is given a quarter more, so that a slow task is not cut short for good.
    """

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> Attempt:
        return _attempt(self.algorithm.first_state(key, arity, start), 0, 0)

    def respond(self, key: Array, state: Attempt, evaluation: Evaluation) -> tuple[Attempt, Info]:
        inner, info = self.algorithm.tell(key, state.inner, evaluation.simplified())
        if info.species_ids is not None and not info.by_width:
            ids = jnp.where(info.species_ids > 0, info.species_ids + state.num_species, 0)
            info = info.replace(species_ids=ids)
            state = state.replace(highest_id=jnp.maximum(state.highest_id, ids.max()))
        state = _with_best(state.replace(inner=inner), evaluation.fitness.max())
        gives_up = 4 * state.num_idle >= self.algorithm.restart_after * (4 + state.number)

        def anew() -> Attempt:
            first = self.algorithm.first_state(key, self.ask(state).arity, None)
            return _attempt(first, state.number + 1, state.highest_id)

        parents = None if info.parents is None else jnp.where(gives_up, -1, info.parents)
        info = info.replace(parents=parents, metrics=info.metrics | {"restarts": state.number})
        return lax.cond(gives_up, anew, lambda: state), info


def _with_best(state: Attempt, best: Array) -> Attempt:
    is_first = jnp.isneginf(state.first)
    progresses = is_first | (best - state.mark > _PROGRESS * (best - state.first).clip(0))
    return state.replace(
        first=jnp.where(is_first, best, state.first),
        mark=jnp.where(progresses, best, state.mark),
        num_idle=jnp.where(progresses, 0, state.num_idle + 1),
    )
