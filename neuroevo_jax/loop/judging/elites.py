"""Measuring a repertoire's elites again, for a stack of runs whose fitness is not fixed."""

import jax
import numpy as np

from neuroevo_jax.algorithms.repertoire.elites import Elites
from neuroevo_jax.core.pytree import take
from neuroevo_jax.loop.judging.trials import Scene, Trials
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.problems.keys import Purpose


def remeasured(trials: Trials, elites: Elites, state: RunState, width: int) -> np.ndarray:
    """Each cell's mean on fresh keys. A failure counts as the floor, at best."""
    filled, counts = elites.filled, elites.num_filled
    genomes = take(elites.genomes, (np.arange(len(counts))[:, None], filled))
    scene, keys = Scene(state.seed, state.generation, state.scored_in), range(trials.num_sifting)
    scores = trials.scores(
        genomes, counts, state.population, scene, width, Purpose.FRESH, keys
    ).fitness
    is_finite = np.isfinite(scores)
    worst = np.minimum(scores.min(axis=2, where=is_finite, initial=np.inf), elites.floor[:, None])
    means = np.where(is_finite, scores, worst[..., None]).mean(axis=2)
    fresh = np.full_like(elites.fitness, -np.inf)
    run, place = np.nonzero(np.arange(filled.shape[1]) < counts[:, None])
    fresh[run, filled[run, place]] = means[run, place]
    return fresh


def with_best_elite(state: RunState, elites: Elites, fitness: np.ndarray) -> RunState:
    """With the fittest elite in the place of the last generation's worst, as a sure finalist."""
    population, scores = jax.tree.map(np.array, (state.population, state.evaluation.fitness))
    runs = np.flatnonzero(elites.num_filled)
    scores[np.isnan(scores)] = -np.inf
    places = scores[runs].argmin(axis=1)
    best = take(elites.genomes, (runs, fitness[runs].argmax(axis=1)))
    for rows, new in zip(*map(jax.tree.leaves, (population, best)), strict=True):
        rows[runs, places] = new
    scores[runs, places] = np.maximum(scores[runs].max(axis=1), fitness[runs].max(axis=1))
    return state.replace(population=population, evaluation=state.evaluation.replace(fitness=scores))
