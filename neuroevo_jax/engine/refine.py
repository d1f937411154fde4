"""Refining what a run found."""

from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.platform import kernel
from neuroevo_jax.core.pytree import take
from neuroevo_jax.engine.gradients import Refinement, refine_population
from neuroevo_jax.engine.plan import check_refinable
from neuroevo_jax.engine.result import Result
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.evaluation import evaluate

_refine = kernel(refine_population)


def _refine_model(model: Model, problem: Problem, settings: Refinement, seed: int) -> Model:
    rows, _ = problem.absorb(model.scaling, model.schema)
    genome = model.genome.matching(*rows.arity)
    population = genome if genome.is_population else genome[None]
    refined = _refine(settings, population, rows, jax.random.key(seed))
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
        found: A `Result`, whose front is refined; or a `Model` or genome, alone or a population.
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
    result = found.replace(champions=champions, continuation=None)
    test_error = None if test is None else test.error(result.best)
    return result.replace(train_error=problem.error(result.best), test_error=test_error)
