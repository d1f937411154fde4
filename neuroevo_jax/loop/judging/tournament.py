"""Choosing the winner of self-play. A generation's scores only say who beat its few opponents."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.pytree import concatenate, take
from neuroevo_jax.core.selection import finite_or_worst, membership
from neuroevo_jax.core.tiling import lone_genomes, map_each
from neuroevo_jax.loop.stacks import ForEachTask
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Scorer
from neuroevo_jax.problems.keys import Purpose, key_for
from neuroevo_jax.problems.match import Champions, strangers
from neuroevo_jax.results.front import Front
from neuroevo_jax.results.tournament import Tournament

_NUM_LATEST, _NUM_ROUNDS, _STRANGERS_IN_A_ROUND = 16, 4, 176


def _entrants(state: RunState) -> Champions:
    """The hall of fame and the best of the last generation."""
    genomes, fitness = state.population, state.evaluation.fitness
    places = jnp.arange(len(fitness), dtype=jnp.int32)
    if (listed := state.shortlist) is not None:
        genomes, places = listed.genomes, listed.places
        is_repeat = jnp.tril(places == places[:, None], -1).any(axis=1)
        fitness = jnp.where(is_repeat, jnp.nan, listed.fitness)
    scores, best = lax.top_k(finite_or_worst(fitness), min(_NUM_LATEST, len(fitness)))
    latest = Champions(genomes[best], state.generation * jnp.isfinite(scores), places[best])
    return concatenate(state.scored_in.hall, latest)


def _play(scorer: Scorer, state: RunState) -> tuple[Front, Array, Tournament]:
    """One run's front, its winner's place in that, and the games."""
    match: Any = scorer.problem
    entrants = _entrants(state)
    genomes, is_in = entrants.genomes, entrants.generation > 0
    models = Model(genomes, scorer.scaling, scorer.schema)
    keys = jax.random.split(key_for(Purpose.CHOOSING, state.seed, state.generation), _NUM_ROUNDS)

    def one_round(key: Array) -> Array:
        own_key, game_key = jax.random.split(key)
        others = strangers(own_key, genomes, _STRANGERS_IN_A_ROUND * bool(match.num_strangers))
        return match.scores(models, concatenate(genomes, others), game_key)

    scores, size = lax.map(one_round, keys).mean(axis=0), len(genomes)
    scores = scores.at[:, :size].set((scores[:, :size] - scores[:, :size].T) / 2)
    is_played = is_in[:, None] & jnp.pad(is_in, (0, scores.shape[1] - size), constant_values=True)
    # A game that fails is the worst result for both.
    worst = scores.min(where=is_played & jnp.isfinite(scores), initial=0)
    scores = jnp.where(jnp.isfinite(scores), scores, worst)

    def last_fitness(entrant: Champions) -> Array:
        """As `evaluate` gives it with `best_key`."""
        key = key_for(Purpose.PROBLEM, state.seed, entrant.generation)
        return scorer.score(entrant.genomes, key, entrant.generation, state.scored_in).fitness

    with lone_genomes(True):
        fitness = finite_or_worst(map_each(last_fitness, entrants))
    standings = jnp.where(is_in & jnp.isfinite(fitness), scores.mean(1, where=is_played), -jnp.inf)
    by_size = jnp.where(membership(genomes.num_hidden, genomes.max_hidden + 1), standings, -jnp.inf)
    best, highest = by_size.argmax(axis=1), by_size.max(axis=1)
    kept = take(entrants, best)
    fitness = jnp.where(jnp.isfinite(highest), fitness[best], -jnp.inf)
    front = Front(kept.genomes, fitness, kept.generation, kept.index)
    games = Tournament(genomes, entrants.generation, scores[:, :size], standings)
    return front, highest.argmax(), games


class Referee:
    """Holds the tournaments of the runs of one `Match`."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._play = scorer, ForEachTask(_play)

    def __call__(self, state: RunState, width: int) -> tuple[Front, np.ndarray, Tournament]:
        """For a stack of runs."""
        needed: Any = state.replace(algorithm=None, problem=None, test=None, front=None)
        return self._play(self._scorer, lambda runs: take(needed, runs), len(state.seed), width)
