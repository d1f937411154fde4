"""Telling whether a checkpoint was made by the user's code as it is now.

The same trace proves it, and so do the same source and values. Where neither can be compared, the
saved run must come out as it did.
"""

import functools
import hashlib
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.sources import fingerprint
from neuroevo_jax.core.tracing import holds_user_code, live_digest, shapes_of
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.choice import cpu_build, forced_form
from neuroevo_jax.loop import step
from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.progress import Limits, Progress
from neuroevo_jax.loop.run_batch import Lineup, RunBatch
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Scorer, score
from neuroevo_jax.problems.evaluation import evaluate, restore_state
from neuroevo_jax.problems.keys import Purpose, key_for, seed_data
from neuroevo_jax.refinement.descent import refine_population
from neuroevo_jax.results.continuation import CodeDigests
from neuroevo_jax.results.history import table
from neuroevo_jax.results.result import Result

_NUM_REPLAYED = 5


@functools.cache
def _library() -> str:
    """A hash of our own source, which is part of every trace."""
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def _environment() -> str:
    settings = [
        jax.config.values[f"jax_{name}"] for name in ("enable_x64", "threefry_partitionable")
    ]
    versions = f"JAX {jax.__version__}, NumPy {np.__version__}, library {_library()}"
    return f"{versions}, {settings}, native kernels {cpu_build() is not None}"


def _problem_code(scorer: Scorer, population: Genome, key: Any, generation: Any) -> Any:
    state = scorer.problem.advance(scorer.first_state(key, population), key, generation)
    evaluation = score(scorer, population, key, generation, state)
    solved = scorer.problem.has_goal and scorer.solved(population[0], evaluation.fitness[0])
    state, observed = scorer.problem.observe(state, evaluation.fitness, generation)
    return (
        evaluation,
        solved,
        scorer.remember(state, population, evaluation.fitness, key, generation),
        observed,
    )


def _algorithm_code(constants: step.Constants, key: Any, evaluation: Any) -> Any:
    state = step.first_algorithm_state(constants, key, None)
    population = constants.algorithm.ask(state)
    return population, step.tell(constants, key, state, population, evaluation)


def _recording_code(constants: step.Constants, population: Genome, evaluation: Any) -> Any:
    return constants.pool.record(constants.record, population, evaluation)


def _holds_user_code(tree: Any) -> bool:
    return holds_user_code(jax.tree.structure(tree))


def _agree(new: Any, old: Any) -> bool:
    """To rounding. An edit may be small beside a constant in the fitness, so the spread counts."""
    finite = np.asarray(old, np.float64)[np.isfinite(old)]
    spread = np.ptp(np.quantile(finite, [0.1, 0.9])) if finite.size else 0
    return np.allclose(new, old, rtol=2e-6, atol=1e-4 * spread, equal_nan=True)


class CodeCheck:
    """The user's code in one algorithm's runs of an experiment, by the argument that holds it."""

    def __init__(self, experiment: Experiment, algorithm: Algorithm) -> None:
        self._experiment, self._algorithm = experiment, algorithm
        constants, start = experiment.constants(algorithm), experiment.starting_genomes(algorithm)
        with forced_form("cpu"):  # whatever the device, so that a checkpoint can move to another
            self.template: step.RunState = shapes_of(step.begin, constants, seed_data(0), start)
            self.as_scored = step.with_one_island(constants, self.template)
            parts = self._parts(constants)
            traces = {name: live_digest(*probe) for name, (_, probe) in parts.items() if probe}
        self._traces = {name: found.text for name, found in traces.items() if not found.callbacks}
        self._sources = {name: fingerprint(value) for name, (value, _) in parts.items()}
        self._at_start = dict(self._sources)
        self._python = {name: parts[name][0] for name in parts.keys() - self._traces.keys()}

    @property
    def digests(self) -> CodeDigests:
        """For a save. Plain Python may count its calls, so it is known as it began and as it is."""
        sources = self._sources | {
            name: f"{self._sources[name]} {fingerprint(code)}"
            for name, code in self._python.items()
        }
        return CodeDigests(_environment(), self._traces, sources, sys.implementation.cache_tag)

    def _parts(self, constants: step.Constants) -> dict[str, tuple[Any, Any]]:
        """Each argument with user code, and a function with its arguments that traces all of it."""
        genomes, evaluation = self.as_scored.population, self.template.evaluation
        key, generation = jax.eval_shape(jax.random.key, 0), self.template.generation
        parts: dict[str, tuple[Any, Any]] = {}
        for name, scorer in (("problem", constants.train), ("test", constants.test)):
            if scorer and (scorer.problem.on_host or _holds_user_code((scorer, genomes))):
                probe = _problem_code, scorer, genomes, key, generation
                parts[name] = (scorer.problem, type(genomes)), not scorer.problem.on_host and probe
        if _holds_user_code(constants.algorithm):
            parts["algorithm"] = self._algorithm, (_algorithm_code, constants, key, evaluation)
        if _holds_user_code(settings := constants.refinement):
            parts["refine"] = settings, (refine_population, settings, genomes, constants.train, key)
        the_rest = constants.replace(algorithm=None, train=None, test=None, refinement=None)
        if _holds_user_code(the_rest):
            recording = _recording_code, constants, self.template.population, evaluation
            parts["record"] = constants.record, recording
        return parts

    def difference(
        self, saved: Result, then: CodeDigests | None, new_settings: bool, is_own: bool = True
    ) -> str | None:
        """How the code that made `saved` differs, in words; None if it does not.

        `new_settings` tells that a class has gained a setting since, which changes its code. Unless
        the run `is_own`, it is another algorithm's, whose code is not compared.
        """
        if self._experiment.allow_code_change:
            return None
        then = then or CodeDigests("", {})
        old = (then.sources or {}) if then.python == sys.implementation.cache_tag else {}
        for name, source in (dict.fromkeys(then.digests) | self._at_start).items():
            is_traced, is_unedited = name in self._traces, source in old.get(name, "").split()
            if is_unedited:  # a new process begins as the first one did
                self._sources[name] = old[name].split()[0]
            is_same = is_traced and self._traces[name] == then.digests.get(name)
            if is_same or (name == "algorithm" and not is_own):
                continue
            # A problem may read a file too, which only its scores show.
            if is_unedited and (name != "problem" or then.environment != _environment()):
                continue
            is_edited = is_traced and name in old and not (is_unedited or new_settings)
            if is_edited or not self._comes_out_alike(saved, name, is_unedited):
                return f"the code in {name}, or a value that it reads, has changed"
        return None

    def _comes_out_alike(self, saved: Result, name: str, is_unedited: bool) -> bool:
        scores = self._score_again(saved) if name == "problem" else None
        if scores is not None and not _agree(*scores):
            # Unedited code that has randomness of its own differs from itself too.
            return is_unedited and not _agree(scores[0], self._score_again(saved)[0])
        is_all = scores is not None and (is_unedited or self.template.problem is None)
        return is_all or self._starts_alike(saved)

    def _starts_alike(self, saved: Result) -> bool:
        """Whether the first generations, run again, have the saved history."""
        run = Progress([saved.seed], Limits(min(saved.num_generations, _NUM_REPLAYED)))
        batch = RunBatch(self._experiment, Lineup([saved.algorithm]), run, jax.local_devices()[:1])
        while not run.finished:
            batch.advance(_NUM_REPLAYED)
        old, new = saved.history[: run.generation], table(take(run.records, 0))
        # Up to format version 2, these two counted links whose weight is zero.
        names = old.columns.intersection(new.columns).drop(["diversity", "mean_links"])
        return all(_agree(new[name], old[name]) for name in names)

    def _score_again(self, saved: Result) -> Any:
        """The saved population's fitness now and then, or the winner's, if it can be had."""
        scorer, problem = self._experiment.shared.train, self._experiment.problem
        leaves, generation = saved.judged.problem_state, np.int32(saved.num_generations)
        if leaves is None and self.template.problem is not None:
            return None  # format version 1 kept just the state that `observe` left
        if saved.genomes is None:
            best = Model(saved.champions.genomes[saved.best_hidden], saved.scaling, saved.schema)
            return evaluate(
                best, problem, saved.best_key, saved.best_generation
            ), saved.best_fitness
        key = key_for(Purpose.PROBLEM, seed_data(saved.seed), generation, problem.key_scope)
        genomes, state = (
            saved.genomes[: len(self.as_scored.population)],
            restore_state(scorer, saved.genomes, leaves or {}),
        )
        return score(scorer, genomes, key, generation, state).fitness, saved.fitness[: len(genomes)]
