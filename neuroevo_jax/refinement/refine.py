"""Refining what a run found."""

from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.tradeoffs import Tradeoffs, pareto_ranks
from neuroevo_jax.core.pytree import take
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.evaluation import evaluate
from neuroevo_jax.refinement.descent import Refinement, check_refinable, refine_population
from neuroevo_jax.results.result import Result
from neuroevo_jax.results.verdict import Fresh, Verdict


def _refine_model(model: Model, problem: Problem, settings: Refinement, seed: int) -> Model:
    scorer = problem.scorer(model.scaling, model.schema)
    genome = model.genome.matching(*scorer.problem.arity)
    population = genome if genome.is_population else genome[None]
    refined = refine_population(settings, population, scorer, jax.random.key(seed))
    return model.replace(genome=refined if genome.is_population else refined[0])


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

    Args:
        found: A `Result`, whose `front` and `pareto` are refined; or a `Model` or genome,
            alone or a population.
        problem: The `Regression` or `Classification` to descend on.
        steps: Gradient steps.
        test: Rows for a refined result's `test_error`.
        seed: For the batches, where there are more rows than `batch_size`.
        **settings: Those of `Refinement`.

    Returns:
        The same kind as `found`. A result has a new `best`, `front` and errors; its history and
        last population remain those of the run.
    """
    check_refinable(problem)
    refinement = Refinement(steps, **settings)
    if isinstance(found, Genome):
        return _refine_model(Model(found), problem, refinement, seed).genome
    if isinstance(found, Model):
        return _refine_model(found, problem, refinement, seed)
    if not isinstance(found, Result):
        raise TypeError(f"refine needs a Result, a Model or a genome, got {type(found).__name__}")

    sizes = np.array(list(found.front_fitness))
    front = found.best.replace(genome=take(found.champions.genomes, sizes))
    front = _refine_model(front, problem, refinement, seed)
    champions = jax.tree.map(np.array, found.champions)
    fitness = np.asarray(evaluate(front, problem))
    champions.genomes.weights[sizes] = front.genome.weights
    champions.fitness[sizes] = np.where(np.isfinite(fitness), fitness, -np.inf)
    fresh = Fresh(np.nan, np.nan, 0) if found.noisy else Fresh(float(champions.fitness.max()), 0, 0)
    verdict = Verdict(champions, fresh=fresh).with_errors(
        found.scaling, found.schema, problem, test
    )
    tradeoffs = found.tradeoffs and _refine_tradeoffs(found, problem, refinement, seed)
    return found.replace(verdict=verdict, continuation=None, tradeoffs=tradeoffs)


def _refine_tradeoffs(found: Result, problem: Problem, refinement: Refinement, seed: int) -> Any:
    """The non-dominated models, refined, and without those that are then dominated."""
    models = _refine_model(found.pareto, problem, refinement, seed)
    scores, points = evaluate(models, problem, details=True), np.array(found.pareto_objectives)
    new = np.reshape(
        scores.fitness if scores.objectives is None else scores.objectives, (len(points), -1)
    )
    points[:, : new.shape[1]] = new
    points[pareto_ranks(points) > 0] = -np.inf
    return Tradeoffs(models.genome, points, found.pareto_reference)  # type: ignore[arg-type]
