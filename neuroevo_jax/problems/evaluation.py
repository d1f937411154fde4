"""The evaluator, for use on its own."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree, is_traced
from neuroevo_jax.core.tracing import shapes_of
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem, Scorer
from neuroevo_jax.problems.supervised.scaled import ScaledRows
from neuroevo_jax.runtime.compiling import kernel
from neuroevo_jax.runtime.user_function import traced_apart
from neuroevo_jax.storage.leaves import Leaves, fill


class KeyAndState(Pytree):
    """A key, with the state that a problem had when it scored with it."""

    key: Array
    state: Leaves


def check_problem(name: str, problem: Any) -> None:
    """Refuse anything that is not a problem."""
    if not isinstance(problem, Problem):
        raise TypeError(
            f"{name} must be a problem such as ne.Regression(x, y) or ne.Objective(fn, ...), "
            f"got {problem if isinstance(problem, type) else type(problem).__name__}; plain Python "
            "goes in ne.PythonObjective, and an environment in ne.problems.Gymnasium or Control"
        )


def with_loss_apart(scorer: Scorer) -> Scorer:
    """A scorer whose user's loss is traced once, for programs that take no derivative of it."""
    if type(rows := scorer.problem) is not ScaledRows:
        return scorer
    loss = traced_apart(rows.loss)
    return scorer if loss is rows.loss else scorer.replace(problem=rows.replace(loss=loss))


def replay_state(scorer: Scorer, genomes: Genome | None, key: Array, generation: Any) -> Any:
    """The state that `advance` reaches by `generation` from the first, all with one key."""
    state, problem = scorer.first_state(key, genomes), scorer.problem
    if state is None:
        return None
    return jax.lax.fori_loop(1, generation + 1, lambda g, s: problem.advance(s, key, g), state)


def _first_state(scorer: Scorer, genomes: Genome) -> Any:
    return scorer.first_state(jax.random.key(0), genomes)


def restore_state(scorer: Scorer, genomes: Genome, leaves: Leaves) -> Any:
    """A problem's state from its saved arrays, for scoring genomes like these."""
    return fill(shapes_of(_first_state, scorer, genomes), leaves, "the problem's state")


def _evaluate(scorer: Scorer, genomes: Genome, key: Any, generation: Any, state: Any) -> Evaluation:
    key = jax.random.key(0) if key is None else key
    state = replay_state(scorer, genomes, key, generation) if state is None else state
    return scorer.score(genomes, key, generation, state)


_compiled = kernel(_evaluate)


def evaluate(
    population: Genome | Model,
    problem: Problem,
    key: Array | KeyAndState | None = None,
    generation: Array | int = 1,
    *,
    details: bool = False,
) -> Any:
    """The fitness of every genome: [P], or [] for a single one. Works under `jit` and `grad`.

    Args:
        population: A `Model`, whose own scaling is applied, or bare genomes, taken literally.
        problem: What to measure.
        key: The randomness of a noisy problem; `jax.random.key(0)` if None. A result's `best_key`
            also brings back the state of a problem that has one.
        generation: The generation, counted from 1, for a problem that moves.
        details: Whether to return the whole `Evaluation`.
    """
    check_problem("problem", problem)
    model = population if isinstance(population, Model) else Model(population)
    scorer, state = with_loss_apart(problem.scorer(model.scaling, model.schema)), None
    if isinstance(key, KeyAndState):
        try:
            state = restore_state(scorer, model.genome, key.state)
        except ValueError as error:
            raise ValueError(f"this key is another problem's: {error}; pass key.key") from None
        key = key.key
    genomes = model.genome.matching(*scorer.problem.arity)
    number = jnp.asarray(generation, jnp.int32) if is_traced(generation) else np.int32(generation)
    if problem.on_host and is_traced((genomes, key, number)):
        raise TypeError(f"{type(problem).__name__} runs plain Python: call it outside jit and grad")
    evaluation = (_evaluate if problem.on_host else _compiled)(scorer, genomes, key, number, state)
    return evaluation if details else evaluation.fitness
