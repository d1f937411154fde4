"""One generation, and the compiled loop around it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core import sums
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.selection import finite_or_worst
from neuroevo_jax.diversity import set_union
from neuroevo_jax.engine.front import Front, empty_front, update_front
from neuroevo_jax.engine.gradients import Refinement, refine_population
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.genomes.scaling import Scaling
from neuroevo_jax.problems.base import KeyScope, Problem, genome_keys
from neuroevo_jax.problems.evaluation import score
from neuroevo_jax.problems.rows import ScaledRows

# Generations in one call at most. The count itself is traced, so it never causes a compile.
MAX_CHUNK = 128

Records = dict[str, Any]


class Setup(Pytree):
    """Everything that stays the same through a run."""

    algorithm: Algorithm
    problem: Problem
    test: Problem | None
    target_fitness: Array
    refinement: Refinement | None
    scaling: Scaling = static()
    record: tuple[tuple[str, Callable[..., Array]], ...] = static()


class RunState(Pytree):
    """Everything that changes through a run."""

    seed: Any  # uint32 [2], the data of the run's key
    generation: Any
    reached_target: Any
    algorithm: Any
    problem: Any
    population: Genome  # the last that was scored
    fitness: Array
    front: Front


def seed_data(seed: int) -> Any:
    """The data of `jax.random.key(seed)`, with all 64 bits."""
    return np.array(divmod(seed, 2**32), np.uint32)


def generation_keys(seed: Array, generation: Array | int) -> Array:
    """Two keys, for the problem and for the algorithm. Generation 0 starts both."""
    run_key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    return jax.random.split(jax.random.fold_in(run_key, generation))


def problem_key(scope: KeyScope, seed: Array, generation: Array | int) -> Array:
    """The key with which a problem scores a generation."""
    return generation_keys(seed, 0 if scope == "run" else generation)[0]


def begin(setup: Setup, seed: Array, start: Genome | None) -> RunState:
    """The state before the first generation."""
    key, algorithm_key = generation_keys(seed, 0)
    state = setup.algorithm.first_state(algorithm_key, setup.problem.arity, start)
    population = setup.algorithm.ask(state)
    return RunState(
        seed=seed,
        generation=jnp.zeros((), jnp.int32),
        reached_target=jnp.zeros((), bool),
        algorithm=state,
        problem=setup.problem.init(key),
        population=population,
        fitness=jnp.zeros(len(population), jnp.float32),
        front=empty_front(population),
    )


def _measure(setup: Setup, population: Genome, fitness: Array, champion: Genome) -> Records:
    finite = jnp.isfinite(fitness)
    records = {
        "best_fitness": jnp.where(finite.any(), finite_or_worst(fitness).max(), jnp.nan),
        "mean_fitness": sums.masked_mean(fitness, finite),
        "diversity": set_union(population),
        "best_hidden": champion.num_hidden,
        "mean_hidden": sums.mean(population.num_hidden),
        "mean_links": sums.mean(population.num_links),
        "num_nonfinite": (~finite).sum(dtype=jnp.int32),
    }
    recorded = {name: jnp.asarray(measure(population)) for name, measure in setup.record}
    return records | {"recorded": recorded}


@jax.jit
def step(setup: Setup, state: RunState) -> tuple[RunState, Records]:
    """Score a generation, take its measures, and breed the next."""
    generation, algorithm, problem = state.generation + 1, setup.algorithm, setup.problem
    key = problem_key(problem.key_scope, state.seed, generation)
    problem_state = problem.advance(state.problem, key, generation)
    population = algorithm.ask(state.algorithm)
    if setup.refinement is not None:
        assert isinstance(problem, ScaledRows)
        population = refine_population(setup.refinement, population, problem, key)
    fitness = score(Model(population, setup.scaling), problem, key, generation, problem_state)

    index = finite_or_worst(fitness).argmax()
    champion = population[index]
    records = _measure(setup, population, fitness, champion)
    if setup.test is not None:
        own_key, model = (
            genome_keys(setup.test.key_scope, key, index),
            Model(champion, setup.scaling),
        )
        test_fitness = score(model, setup.test, own_key, generation, problem_state)
        records["test_fitness"] = jnp.where(jnp.isfinite(fitness[index]), test_fitness, jnp.nan)

    problem_state, records["observed"] = problem.observe(problem_state, fitness, generation)

    tell_key = generation_keys(state.seed, generation)[1]
    algorithm_state, info = algorithm.tell(tell_key, state.algorithm, fitness, population)
    records |= {"species_ids": info.species_ids, "species_sizes": info.species_sizes}
    return RunState(
        seed=state.seed,
        generation=generation,
        reached_target=records["best_fitness"] >= setup.target_fitness,
        algorithm=algorithm_state,
        problem=problem_state,
        population=population,
        fitness=fitness,
        front=update_front(state.front, population, fitness, generation, problem.stationary),
    ), records | {"overflows": info.overflows}


def advance(setup: Setup, state: RunState, num_generations: Array) -> tuple[RunState, Records]:
    """Up to `num_generations` steps, with their records in the first rows of [MAX_CHUNK, ...]."""
    first = state.generation
    shapes = step.eval_shape(setup, state)[1]
    table = jax.tree.map(lambda s: jnp.zeros((MAX_CHUNK, *s.shape), s.dtype), shapes)

    def goes_on(carry: tuple[RunState, Records]) -> Array:
        return (carry[0].generation - first < num_generations) & ~carry[0].reached_target

    def body(carry: tuple[RunState, Records]) -> tuple[RunState, Records]:
        row = carry[0].generation - first
        state, records = step(setup, carry[0])
        return state, jax.tree.map(
            lambda column, value: column.at[row].set(value), carry[1], records
        )

    return lax.while_loop(goes_on, body, (state, table))
