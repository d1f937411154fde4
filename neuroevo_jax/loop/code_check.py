"""Telling whether a checkpoint was made by the user's code as it is now.

Traces are compared where they can be: under the same versions. Elsewhere, and for code that no
trace sees into, the saved genomes are scored again.
"""

import functools
import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.tracing import holds_user_code, live_digest, shapes_of
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.choice import cpu_build, forced_form
from neuroevo_jax.loop import step
from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.flight import Flight
from neuroevo_jax.loop.progress import Limits, Progress
from neuroevo_jax.problems.base import Problem, Scorer, score
from neuroevo_jax.problems.evaluation import evaluate, restore_state
from neuroevo_jax.problems.keys import Purpose, key_for, seed_data
from neuroevo_jax.refinement.descent import refine_population
from neuroevo_jax.results.continuation import CodeDigests
from neuroevo_jax.results.result import Result

_NUM_REPLAYED = 5


@functools.cache
def _library() -> str:
    """A hash of our own source, which is part of every trace."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def _environment() -> str:
    settings = [
        jax.config.values[f"jax_{name}"] for name in ("enable_x64", "threefry_partitionable")
    ]
    versions = f"JAX {jax.__version__}, NumPy {np.__version__}, library {_library()}"
    return f"{versions}, {settings}, native kernels {cpu_build() is not None}"


def _problem_code(scorer: Scorer, population: Genome, key: Any, generation: Any) -> Any:
    state = scorer.problem.advance(scorer.problem.init(key), key, generation)
    evaluation = score(scorer, population, key, generation, state)
    solved = scorer.problem.has_goal and scorer.solved(population[0], evaluation.fitness[0])
    return evaluation, solved, scorer.problem.observe(state, evaluation.fitness, generation)


def _algorithm_code(constants: step.Constants, key: Any, evaluation: Any) -> Any:
    state = step.first_algorithm_state(constants, key, None)
    population = constants.algorithm.ask(state)
    return population, step.tell(constants, key, state, population, evaluation)


def _recording_code(constants: step.Constants, population: Genome, evaluation: Any) -> Any:
    return constants.pool.record(constants.record, population, evaluation)


def _holds_user_code(tree: Any) -> bool:
    return holds_user_code(jax.tree.structure(tree))


def _is_own_randomness(old: np.ndarray, new: np.ndarray, again: Any) -> bool:
    """Whether two scorings now differ about as much as one of them does from the `old`."""
    with np.errstate(invalid="ignore"):
        gaps = np.abs([new - old, new - again], dtype=np.float64)
    change, luck = np.where(np.isfinite(gaps), gaps, 0).mean(axis=1)
    return not np.array_equal(new, again, equal_nan=True) and bool(change <= 10 * luck)


class CodeCheck:
    """The user's code in one algorithm's runs of an experiment."""

    def __init__(self, experiment: Experiment, algorithm: Algorithm) -> None:
        self._experiment, self._algorithm = experiment, algorithm
        constants = experiment.constants(algorithm)
        start = experiment.starting_genomes(algorithm)
        with forced_form("cpu"):  # whatever the device, so that a checkpoint can move to another
            self.template: step.RunState = shapes_of(step.begin, constants, seed_data(0), start)
            self.as_scored = step.with_one_island(constants, self.template)
            probes = self._probes(constants) if _holds_user_code(constants) else {}
            digests = {name: live_digest(*probe) for name, probe in probes.items()}
        self.digests = CodeDigests(_environment(), {n: found.text for n, found in digests.items()})
        self._is_opaque = constants.on_host or any(found.callbacks for found in digests.values())

    def _probes(self, constants: step.Constants) -> dict[str, tuple[Any, ...]]:
        """For each argument with user code, a function that runs all of it, and its arguments."""
        population, evaluation = self.as_scored.population, self.template.evaluation
        key, generation = jax.eval_shape(jax.random.key, 0), self.template.generation
        probes: dict[str, tuple[Any, ...]] = {}
        for name, scorer in (("problem", constants.train), ("test", constants.test)):
            if scorer and not scorer.problem.on_host and _holds_user_code((scorer, population)):
                probes[name] = _problem_code, scorer, population, key, generation
        if _holds_user_code(constants.algorithm):
            probes["algorithm"] = _algorithm_code, constants, key, evaluation
        if _holds_user_code(refinement := constants.refinement):
            probes["refine"] = refine_population, refinement, population, constants.train, key
        if _holds_user_code(
            constants.replace(algorithm=None, train=None, test=None, refinement=None)
        ):
            probes["record"] = _recording_code, constants, self.template.population, evaluation
        return probes

    def difference(self, saved: Result, then: CodeDigests | None, new_settings: bool) -> str | None:
        """How the code that made `saved` differs, in words; None if it does not.

        `new_settings` tells that a class has gained a setting since, which changes its trace.
        """
        now = self.digests.digests
        if then is not None and then.environment == self.digests.environment:
            changed = [
                name for name in now | then.digests if now.get(name) != then.digests.get(name)
            ]
            if changed and not (new_settings and self._starts_alike(saved)):
                return f"the code in {' and '.join(changed)}, or a value that it reads, has changed"
            if not changed and not self._is_opaque:
                return None
        elif not (now or self._is_opaque or (then and then.digests)):
            return None
        is_alike = then is not None and then.environment == self.digests.environment
        return self._scores_differently(saved, is_alike)

    def _starts_alike(self, saved: Result) -> bool:
        """Whether the first generations, run again, have the saved records."""
        run = Progress(
            self._algorithm, saved.seed, Limits(min(saved.num_generations, _NUM_REPLAYED))
        )
        flight = Flight(self._experiment, [run], jax.local_devices()[:1], [None])
        while not flight.finished:
            flight.advance(_NUM_REPLAYED)
        old, new = take(saved.records, slice(run.generation)), run.records
        if len({jax.tree.structure(old), jax.tree.structure(new)}) > 1:
            return False
        pairs = zip(jax.tree.leaves(old), jax.tree.leaves(new), strict=True)
        return all(np.allclose(a, b, rtol=1e-6, atol=0, equal_nan=True) for a, b in pairs)

    def _score_again(self, saved: Result) -> np.ndarray | None:
        """The saved population's fitness now, or that of the winner. None if it cannot be had."""
        scorer, problem = self._experiment.shared.train, self._experiment.problem
        leaves, generation = saved.judged.problem_state, np.int32(saved.num_generations)
        if leaves is None and self.template.problem is not None:
            # Format version 1 kept just the state that `observe` left.
            if saved.continuation is None or type(problem).observe is not Problem.observe:
                return None
            leaves = saved.continuation.problem_state
        if saved.genomes is None:
            return np.array([evaluate(saved.best, problem, saved.best_key, saved.best_generation)])
        key = key_for(Purpose.PROBLEM, seed_data(saved.seed), generation, problem.key_scope)
        state = restore_state(scorer, leaves or {})
        genomes = saved.genomes[: len(self.as_scored.population)]
        return np.asarray(score(scorer, genomes, key, generation, state).fitness)

    def _scores_differently(self, saved: Result, in_same_environment: bool) -> str | None:
        old = np.array([saved.best_fitness]) if saved.genomes is None else saved.fitness
        old = old[: len(self.as_scored.population)]
        if not np.isfinite(old).any() or (new := self._score_again(saved)) is None:
            return None
        # Measured against the spread, since an edit may be small beside a constant in the fitness.
        spread = np.ptp(np.quantile(old[np.isfinite(old)].astype(np.float64), [0.1, 0.9]))
        same = np.isclose(new, old, rtol=2e-6, atol=1e-4 * spread, equal_nan=True)
        # Other versions round differently, which derails chaotic episodes, so the majority decides.
        if same.mean() >= (1 if in_same_environment else 0.5):
            return None
        if self._is_opaque and _is_own_randomness(old, new, self._score_again(saved)):
            return None
        first = same.argmin()
        return (
            f"the code in problem gives a saved genome the fitness {new[first]:.8g}, "
            f"and gave it {old[first]:.8g}"
        )
