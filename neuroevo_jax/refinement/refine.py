"""Refining what a run found."""

import warnings
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.multiobjective.tradeoffs import Tradeoffs, pareto_ranks
from neuroevo_jax.core.pytree import take, where
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.evaluation import evaluate
from neuroevo_jax.problems.supervised.rows import has_own_score
from neuroevo_jax.refinement.descent import Budgets, Refinement, check_refinable, refine_population
from neuroevo_jax.results.result import Result
from neuroevo_jax.results.verdict import UNKNOWN, Fresh, Verdict
from neuroevo_jax.results.warning import EvolutionWarning


def _rates(settings: Refinement) -> list[float]:
    """The given rate, and each tenth of the last while that can still move a float32 weight."""
    rates = [float(settings.learning_rate)]
    while settings.optimizer is None and rates[-1] / 10 > np.finfo(np.float32).eps:
        rates.append(rates[-1] / 10)
    return rates


def _refine_model(
    model: Model, problem: Any, settings: Refinement, seed: int
) -> tuple[Model, np.ndarray]:
    """The refined model, and which of its networks [P] have links and yet are unchanged."""
    scorer, key = problem.scorer(model.scaling, model.schema), jax.random.key(seed)
    genome = model.genome.matching(*scorer.problem.arity)
    population = genome if genome.is_population else genome[None]
    size, before = len(population), np.asarray(population.weights)
    is_stuck: Any = np.ones(size, bool)
    decays = np.full(size, settings.weight_decay, np.float32)
    # No one rate suits all networks: a recurrent one's loss can be very steep.
    for rate in _rates(settings):
        budgets = Budgets(np.where(is_stuck, settings.steps, 0).astype(np.int32), decays)
        slower = settings.replace(learning_rate=rate)
        trial = refine_population(slower, population, scorer, key, None, budgets)
        if len(problem.x) > settings.batch_size and not settings.weight_decay:
            # The descent has compared them on one batch, which can favour the worse.
            old, new = (evaluate(model.replace(genome=g), problem) for g in (population, trial))
            trial = trial.with_weights(where(new < old, population.weights, trial.weights))
        population = trial
        is_same = (np.asarray(population.weights) == before) | np.isnan(before)
        is_stuck &= is_same.reshape(size, -1).all(axis=1)
        if is_stuck.any():  # rare, and finding the links takes as long as several steps
            is_stuck &= np.asarray(population.enabled).reshape(size, -1).any(axis=1)
        if not is_stuck.any():
            break
    return model.replace(genome=population if genome.is_population else population[0]), is_stuck


def _warn_of(unchanged: str, settings: Refinement) -> None:
    rates = _rates(settings)
    tried = "with this optimizer"
    if settings.optimizer is None:
        tried = f"at learning_rate={rates[0]:g}" + f" or down to {rates[-1]:g}" * (len(rates) > 1)
    warnings.warn(
        f"refine could not improve {unchanged} {tried}, and left those weights as they were. They "
        "may be at a minimum, or the gradient may vanish or explode, as over a long sequence",
        EvolutionWarning,
        stacklevel=3,
    )


def refine(
    found: Result | Model | Genome,
    problem: Problem,
    steps: int = 1000,
    *,
    test: Problem | None = None,
    seed: int = 0,
    **settings: Any,
) -> Any:
    """Finish the weights by gradient descent. Disabled links stay disabled.

    A network that gets no better is tried again at lower rates. If none helps, it stays as it was,
    with a warning; of a result's networks, the warning is about `best`.

    Args:
        found: A `Result`, whose `front` and `pareto` are refined; or a `Model` or genome,
            alone or a population.
        problem: The `Regression` or `Classification` to descend on.
        steps: Gradient steps.
        test: Rows for a refined result's `test_error`.
        seed: For the batches, where there are more rows than `batch_size`.
        **settings: Those of `Refinement`.

    Returns:
        The same kind as `found`. A result has a new `best`, `front` and errors; its history, last
        population and repertoire remain those of the run.
    """
    check_refinable(problem)
    refinement = Refinement(steps, **settings)
    if isinstance(found, Genome | Model):
        model = found if isinstance(found, Model) else Model(found)
        model, is_stuck = _refine_model(model, problem, refinement, seed)
        if is_stuck.any():
            some = f"{is_stuck.sum():,} of {len(is_stuck):,} networks"
            _warn_of(some if model.genome.is_population else "the network", refinement)
        return model if isinstance(found, Model) else model.genome
    if not isinstance(found, Result):
        raise TypeError(f"refine needs a Result, a Model or a genome, got {type(found).__name__}")

    sizes = np.array(list(found.front_fitness))
    front = found.best.replace(genome=take(found.champions.genomes, sizes))
    front, is_stuck = _refine_model(front, problem, refinement, seed)
    champions = jax.tree.map(np.array, found.champions)
    fitness = np.asarray(evaluate(front, problem))
    champions.genomes.weights[sizes] = front.genome.weights
    champions.fitness[sizes] = np.where(np.isfinite(fitness), fitness, -np.inf)
    is_noisy = found.noisy and has_own_score(problem)  # batches are no part of `evaluate`
    fresh = UNKNOWN if is_noisy else Fresh(float(champions.fitness.max()), 0, 0)
    verdict = Verdict(champions, fresh=fresh, elite_fitness=found.judged.elite_fitness).with_errors(
        found.scaling, found.schema, problem, test
    )
    if verdict.best_hidden in sizes[is_stuck]:
        _warn_of("the best network", refinement)
    tradeoffs = found.tradeoffs and _refine_tradeoffs(found, problem, refinement, seed)
    return found.replace(verdict=verdict, continuation=None, tradeoffs=tradeoffs)


def _refine_tradeoffs(found: Result, problem: Problem, refinement: Refinement, seed: int) -> Any:
    """The non-dominated models, refined, and without those that are then dominated."""
    models, _ = _refine_model(found.pareto, problem, refinement, seed)
    scores, points = evaluate(models, problem, details=True), np.array(found.pareto_objectives)
    new = np.reshape(
        scores.fitness if scores.objectives is None else scores.objectives, (len(points), -1)
    )
    points[:, : new.shape[1]] = new
    points[pareto_ranks(points) > 0] = -np.inf
    return Tradeoffs(models.genome, points, found.pareto_reference)  # type: ignore[arg-type]
