"""Fitness in plain Python, on several processes."""

import abc
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, check_count
from neuroevo_jax.host.workers import Job, call_each, call_here
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.keys import KeyScope, check_key_scope
from neuroevo_jax.runtime.limits import num_cores
from neuroevo_jax.runtime.signals import check_time


def check_workers(workers: Any) -> int | None:
    """`workers` as a count, or None for every core."""
    return None if workers is None else check_count("workers", workers, high=1024)


def _numbers(score: Any, size: int | None = None) -> Evaluation:
    """What a function returned for one network, or for `size` of them, in float64."""
    evaluation = Evaluation.of(score)
    try:
        numbers = evaluation.map(lambda part: np.asarray(part).astype(float, casting="same_kind"))
        return numbers.replace(fitness=numbers.fitness.reshape(size or ()))
    except (AttributeError, TypeError, ValueError):
        wanted = "one number for a network" if size is None else f"{size} numbers, one for each"
        raise ValueError(
            f"fn must return {wanted}, or an ne.Evaluation; got {score!r:.200}"
        ) from None


def _flat(score: Any) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in jax.tree.leaves(_numbers(score))])


def _stacked(scores: Any) -> Evaluation:
    evaluations = [_numbers(score) for score in scores]
    if len({repr(each.map(np.shape)) for each in evaluations}) > 1:
        raise ValueError("fn must give every network the same number of objectives and behaviours")
    return jax.tree.map(lambda *parts: np.stack(parts), *evaluations)


class PlainProblem(Problem):
    """Scores each network with a Python function. It has the field `workers`."""

    on_host: ClassVar[bool] = True

    @abc.abstractmethod
    def function(self) -> Callable[..., Any]:
        """The function of `(network, rng, generation)`."""

    @property
    def scores_apart(self) -> bool:
        return type(self).score.__module__ == __name__

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Any:
        seeds = np.broadcast_to(jax.random.key_data(key), (len(population), 2))
        pairs = zip(population.plain(), seeds, strict=True)
        jobs = [Job(network, seed, int(generation)) for network, seed in pairs]
        num_workers = self.workers or num_cores()  # type: ignore[attr-defined]
        return _stacked(call_each(self.function(), jobs, num_workers, _flat, check_time))


class PythonObjective(PlainProblem):
    """Any fitness in ordinary Python, such as a simulator's. Higher is better.

    Attributes:
        fn: `fn(network, rng, generation)` returns a number or an `Evaluation`. `network(x)` maps
            [..., I] to [..., O] in NumPy, and `network.step` and `network.initial_state` keep
            state. `rng` is a `numpy.random.Generator`, and generations count from 1.
        num_inputs: I.
        num_outputs: O.
        workers: The number of processes; by default one for each core. With 1, `fn` runs in this
            process. The result is the same for any number: a genome of each generation is scored
            here too, and workers that disagree are an error.
        stationary: Whether `fn` ignores its generator and generation. If so, `result.best` is the
            best of the whole run, and finalists are not scored again.
        batched: Whether `fn(networks, rng, generation)` takes the list of all networks and returns
            a number for each, as for self-play or a cluster of your own. It runs in this process.
        moving: Whether the task changes with the generation. If so, a study compares
            `mean_best_fitness`.
        key_scope: "genome" seeds each genome's generator differently. With "generation", which a
            batched function always has, all of a generation draw the same numbers.
    """

    fn: Callable[..., Any] = static()
    num_inputs: int = static()
    num_outputs: int = static()
    workers: int | None = static(default=None, incidental=True)
    _: KW_ONLY
    stationary: bool = static(default=False)
    batched: bool = static(default=False)
    moving: bool = static(default=False, incidental=True)
    key_scope: KeyScope = static(default="genome")  # type: ignore[misc]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise ValueError(
                f"fn must be a function of (network, rng, generation), got {self.fn!r}"
            )
        self._normalise(
            num_inputs=check_count("num_inputs", self.num_inputs),
            num_outputs=check_count("num_outputs", self.num_outputs),
            workers=check_workers(self.workers),
            stationary=check_choice("stationary", self.stationary, (False, True)),
            batched=check_choice("batched", self.batched, (False, True)),
            moving=check_choice("moving", self.moving, (False, True)),
            key_scope=check_key_scope(self.key_scope),
        )
        if self.batched:
            self._normalise(key_scope="generation")
        if self.moving and self.stationary:
            raise ValueError("a problem cannot be both stationary and moving")
        if self.batched and self.workers not in (None, 1):
            raise ValueError("a batched fn is called once, in this process, so it takes no workers")

    @property
    def arity(self) -> tuple[int, int]:
        return self.num_inputs, self.num_outputs

    @property
    def scores_apart(self) -> bool:
        return super().scores_apart and not self.batched

    def function(self) -> Callable[..., Any]:
        return self.fn

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Any:
        if not self.batched:
            return super().score(population, key, generation, state)
        job = Job(population.plain(), np.asarray(jax.random.key_data(key)), int(generation))
        (scores,) = call_here(self.fn, [job])
        if isinstance(scores, list | tuple) and len(scores) == len(population):
            return _stacked(scores)
        return _numbers(scores, len(population))
