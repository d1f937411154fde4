"""The evaluator, for use on its own."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.platform import kernel
from neuroevo_jax.core.pytree import take
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.problems.base import Problem, genome_keys


def check_problem(name: str, problem: Any) -> None:
    """Refuse anything that is not a problem."""
    if not isinstance(problem, Problem):
        raise TypeError(
            f"{name} must be a problem such as ne.Regression(x, y) or ne.Objective(fn, ...), "
            f"got {problem if isinstance(problem, type) else type(problem).__name__}"
        )


def score(model: Model, problem: Problem, key: Array, generation: Array, state: Any) -> Array:
    """Fitness [P] of a population from its generation's key, or [] of one model from its own."""
    if model.genome.is_population:
        keys = genome_keys(problem.key_scope, key, jnp.arange(len(model)))
        return problem.score(model, keys, generation, state).astype(jnp.float32)
    keys = key[None] if problem.key_scope == "genome" else key
    return problem.score(take(model, None), keys, generation, state)[0].astype(jnp.float32)


@kernel
def _evaluate(model: Model, problem: Problem, key: Array | None, generation: Array) -> Array:
    key = jax.random.key(0) if key is None else key
    state = problem.init(key)
    if state is not None:
        state = jax.lax.fori_loop(1, generation + 1, lambda g, s: problem.advance(s, key, g), state)
    return score(model, problem, key, generation, state)


def evaluate(
    population: Genome | Model,
    problem: Problem,
    key: Array | None = None,
    generation: Array | int = 1,
) -> Array:
    """The fitness of every genome: float32 [P], or [] for a single one. Works under `jit`.

    Args:
        population: A `Model`, whose own scaling is applied, or bare genomes, taken literally.
        problem: What to measure.
        key: The randomness of a noisy problem; `jax.random.key(0)` if None.
        generation: The generation, counted from 1, for a problem that moves.
    """
    check_problem("problem", problem)
    model = population if isinstance(population, Model) else Model(population)
    problem, scaling = problem.absorb(model.scaling, model.schema)
    model = Model(model.genome.matching(*problem.arity), scaling)
    return _evaluate(model, problem, key, jnp.asarray(generation, jnp.int32))
