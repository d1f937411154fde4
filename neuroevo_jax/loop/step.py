"""One generation in three parts: propose, evaluate and update. A driver puts them together."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.multiobjective.tradeoffs import Tradeoffs
from neuroevo_jax.algorithms.wrappers.islands import Islands
from neuroevo_jax.algorithms.wrappers.ring import resized
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree, static, where
from neuroevo_jax.core.selection import finite_or_worst
from neuroevo_jax.core.tracing import holds_user_code, shapes_of
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.recycling import tidy_genomes
from neuroevo_jax.loop import measures
from neuroevo_jax.loop.pools import IslandPool, OnePool, Shortlist
from neuroevo_jax.problems.base import Problem, Scorer, score
from neuroevo_jax.problems.keys import Purpose, genome_keys, key_for
from neuroevo_jax.refinement.descent import Refinement, refine_population
from neuroevo_jax.results.front import Front, empty_front, replaced
from neuroevo_jax.results.records import Records


class Constants(Pytree):
    """Everything that stays the same through a run."""

    algorithm: Algorithm
    train: Scorer
    test: Scorer | None
    target_fitness: Any
    refinement: Refinement | None
    record: measures.Measures = static()
    lineage: bool = static()
    is_fixed: Any = False  # the fitness, so that the best of the whole run is kept

    @property
    def on_host(self) -> bool:
        """Whether Python must be called in every generation."""
        return any(scorer.problem.on_host for scorer in (self.train, self.test) if scorer)

    @property
    def pool(self) -> OnePool:
        """How a generation lies on the devices."""
        algorithm = self.algorithm
        return IslandPool(algorithm.ring) if isinstance(algorithm, Islands) else OnePool()

    def recycling(self) -> Any:
        """A context in which genomes may be written over others, unless a user's code made them."""
        return tidy_genomes(not holds_user_code(jax.tree.structure(self.algorithm)))


class RunState(Pytree):
    """Everything that changes through a run."""

    seed: Any  # uint32 [2], the data of the run's key
    generation: Any  # the last that was scored
    algorithm: Any
    problem: Any
    test: Any
    front: Front
    # The last generation, and the problem's state when it was scored.
    population: Genome
    evaluation: Evaluation
    scored_in: Any
    num_genomes: Any  # in a generation, on all devices
    tradeoffs: Tradeoffs | None = None
    shortlist: Shortlist | None = None


class Proposal(Pytree):
    """A generation that waits for its scores, with the key and the state of each problem."""

    generation: Array
    population: Genome
    key: Array
    state: Any
    test_key: Any
    test_state: Any


class Scores(Pytree):
    """The population's evaluation, and what is known of its best."""

    evaluation: Evaluation
    test_fitness: Any  # None without a test problem
    solved: Any  # None without a goal


def first_algorithm_state(constants: Constants, key: Array, start: Genome | None) -> Any:
    """`Algorithm.init` for the problem at hand."""
    given: dict[str, Any] = {} if start is None else {"start": start}
    return constants.algorithm.init(key, *constants.train.problem.arity, **given)


def _score(constants: Constants, population: Genome, *scene: Any) -> Evaluation:
    return constants.pool.score(constants.train, population, *scene)


def _for_keeping(constants: Constants, values: Any) -> Any:
    """Islands exchange all their genomes only for a problem that keeps some."""
    return constants.pool.whole(values) if constants.train.problem.keeps_genomes else values


def begin(constants: Constants, seed: Array, start: Genome | None) -> RunState:
    """The state before the first generation."""
    algorithm_state = first_algorithm_state(constants, key_for(Purpose.ALGORITHM, seed, 0), start)
    population, key = constants.algorithm.ask(algorithm_state), key_for(Purpose.PROBLEM, seed, 0)
    state = constants.train.first_state(key, _for_keeping(constants, population))
    generation = jnp.zeros((), jnp.int32)
    evaluation = Evaluation(jnp.zeros(len(population), default_float()))
    tradeoffs = None
    if not constants.on_host:  # a compiled loop must know what its problem will return
        shapes = shapes_of(_score, constants, population, key, generation, state)
        evaluation = shapes.map(jnp.zeros_like)
    if not constants.on_host and constants.algorithm.has_tradeoffs:
        _, info = shapes_of(tell, constants, key, algorithm_state, population, evaluation)
        tradeoffs = jax.tree.map(jnp.zeros_like, info.tradeoffs)
    return RunState(
        seed=seed,
        generation=generation,
        algorithm=algorithm_state,
        problem=state,
        test=constants.test and constants.test.problem.init(key_for(Purpose.TEST, seed, 0)),
        front=empty_front(population),
        population=population,
        evaluation=evaluation,
        scored_in=state,
        num_genomes=jnp.int32(constants.pool.count(population)),
        tradeoffs=tradeoffs,
        shortlist=constants.pool.shortlist(constants.train, population, evaluation.fitness),
    )


def propose(constants: Constants, state: RunState) -> Proposal:
    """Move the problems on, and ask for the genomes."""
    generation = state.generation + 1

    def move_on(scorer: Scorer | None, purpose: Purpose, own_state: Any) -> tuple[Any, Any]:
        if scorer is None:
            return None, None
        key = key_for(purpose, state.seed, generation, scorer.problem.key_scope)
        return key, scorer.problem.advance(own_state, key, generation)

    key, problem_state = move_on(constants.train, Purpose.PROBLEM, state.problem)
    population = constants.algorithm.ask(state.algorithm)
    if (settings := constants.refinement) is not None:
        population = constants.pool.each(
            lambda genomes: refine_population(settings, genomes, constants.train, key), population
        )
    test = move_on(constants.test, Purpose.TEST, state.test)
    return Proposal(generation, population, key, problem_state, *test)


def evaluate(constants: Constants, proposal: Proposal) -> Scores:
    """Score the genomes, and test the best. This part may call plain Python."""
    generation, population = proposal.generation, proposal.population
    evaluation = _score(constants, population, proposal.key, generation, proposal.state)
    if constants.test is None and not constants.train.problem.has_goal:
        return Scores(evaluation, None, None)
    index, solved = constants.pool.fittest(evaluation.fitness), None
    best, fitness = constants.pool.fetched((population, evaluation.fitness), index)
    if constants.train.problem.has_goal:
        solved = constants.train.solved(best, fitness)
    if (test := constants.test) is None:
        return Scores(evaluation, None, solved)
    key = genome_keys(test.problem.key_scope, proposal.test_key, index)
    tested = score(test, best, key, generation, proposal.test_state).fitness
    tested = jnp.where(jnp.isfinite(fitness), tested, jnp.nan)
    return Scores(evaluation, tested, solved)


def tell(
    constants: Constants, key: Array, state: Any, population: Genome, evaluation: Evaluation
) -> tuple[Any, Info]:
    """`Algorithm.tell`, given no more than there is to tell."""
    changed = {} if constants.refinement is None else {"population": population}
    ranked_last = evaluation.replace(fitness=finite_or_worst(evaluation.fitness)).simplified()
    outcome = constants.algorithm.knowing(constants.is_fixed).tell(
        key, state, ranked_last, **changed
    )
    if not (isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], Info)):
        raise TypeError(f"{type(constants.algorithm).__name__} must return (state, ne.Info(...))")
    return outcome


def with_floats_of(old: Any, new: Any) -> Any:
    """`new` with the float types of `old`, which float64 fitness may have widened."""

    def cast(before: Any, after: Any) -> Any:
        dtypes = jnp.result_type(before), jnp.result_type(after)
        are_floats = all(jnp.issubdtype(dtype, jnp.floating) for dtype in dtypes)
        return jnp.asarray(after, dtypes[0]) if are_floats and dtypes[0] != dtypes[1] else after

    return jax.tree.map(cast, old, new)


def _next_front(constants: Constants, front: Front, proposal: Proposal, scores: Scores) -> Front:
    pool, population = constants.pool, proposal.population
    best, index = pool.best_of_each_size(population, scores.evaluation.fitness)
    go = replaced(front, best, constants.is_fixed, scores.solved)
    genomes = pool.refilled(front.genomes, population, jnp.where(go & (best > -jnp.inf), index, -1))
    new = best, jnp.full_like(index, proposal.generation), index
    return Front(genomes, *where(go, new, (front.fitness, front.generation, front.index)))


def update(
    constants: Constants, state: RunState, proposal: Proposal, scores: Scores
) -> tuple[RunState, Records]:
    """Show the scores to the problems, the algorithm, the front and the measures."""
    generation, population, evaluation = proposal.generation, proposal.population, scores.evaluation
    problem, test_state = constants.train.problem, proposal.test_state
    pool, fitness = constants.pool, evaluation.fitness
    # Islands exchange every genome's fitness only for a problem that reads it.
    seen = fitness if type(problem).observe is Problem.observe else pool.whole(fitness)
    problem_state, observed = problem.observe(proposal.state, seen, generation)
    genomes, their_fitness = _for_keeping(constants, (population, fitness))
    problem_state = constants.train.remember(
        problem_state, genomes, their_fitness, proposal.key, generation
    )
    if constants.test is not None:
        tested = scores.test_fitness[None]
        test_state, _ = constants.test.problem.observe(test_state, tested, generation)
    key = key_for(Purpose.ALGORITHM, state.seed, generation)
    with constants.recycling():
        algorithm_state, info = tell(constants, key, state.algorithm, population, evaluation)
        front = _next_front(constants, state.front, proposal, scores)
    ancestry = measures.ancestry(population, evaluation, info) if constants.lineage else None
    figures: dict[str, Any] = pool.figures(population, fitness)
    records = Records(
        **figures,
        **measures.reported(info),
        observed={name: jnp.asarray(value) for name, value in observed.items()},
        recorded=pool.record(constants.record, population, evaluation),
        test_fitness=scores.test_fitness,
        solved=scores.solved,
        ancestry=ancestry and pool.whole(ancestry),
    )
    return state.replace(
        generation=generation,
        algorithm=with_floats_of(state.algorithm, algorithm_state),
        problem=with_floats_of(state.problem, problem_state),
        test=with_floats_of(state.test, test_state),
        front=front,
        population=population,
        evaluation=evaluation,
        scored_in=with_floats_of(state.scored_in, proposal.state),
        tradeoffs=info.tradeoffs,
        shortlist=pool.shortlist(constants.train, population, fitness),
    ), records


def step(constants: Constants, state: RunState) -> tuple[RunState, Records]:
    """A whole generation."""
    proposal = propose(constants, state)
    with constants.recycling():
        # From here on all read this copy, so that the algorithm can write over its own.
        proposal = proposal.replace(population=state.population.refilled(proposal.population))
    return update(constants, state, proposal, evaluate(constants, proposal))


def with_one_island(constants: Constants, shapes: RunState) -> RunState:
    """The `shapes` of a whole state, with as many genomes as a problem is given at once."""
    if constants.on_host or not isinstance(constants.algorithm, Islands):
        return shapes
    return shapes.replace(population=resized(shapes.population, 1, constants.algorithm.num_islands))
