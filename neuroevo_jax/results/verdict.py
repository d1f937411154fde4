"""Which networks won a run, and how good the winner is."""

import math
from typing import Any

import numpy as np

from neuroevo_jax.core.pytree import Pytree, static, take
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.results.front import Front
from neuroevo_jax.results.tournament import Tournament
from neuroevo_jax.storage.leaves import Leaves


class Fresh(Pytree, tag="fresh"):
    """The winner's fitness on keys that had no part in breeding or choosing it."""

    mean: Any
    standard_error: Any
    num_nonfinite: Any  # each counted as the worst finite score

    @classmethod
    def of(cls, scores: Any, is_known: np.ndarray, worst: Any = math.inf) -> "Fresh":
        """For a stack of runs, from each winner's scores [runs, keys].

        `worst` is the lowest finite one that is known elsewhere.
        """
        finite, num_keys = np.isfinite(scores), scores.shape[1]
        worst = np.minimum(scores.min(axis=1, where=finite, initial=np.inf), worst)
        counted = np.where(finite, scores, np.where(worst < np.inf, worst, np.nan)[:, None])
        error = counted.std(axis=1, ddof=1) / math.sqrt(num_keys) if num_keys > 1 else 0.0
        mean, error = (np.where(is_known, each, np.nan) for each in (counted.mean(axis=1), error))
        return cls(mean, error, (~finite).sum(axis=1) * is_known)

    def __str__(self) -> str:
        error = f" ± {self.standard_error:.2g} (standard error)" * (self.standard_error != 0)
        return f"{self.mean:.6g}{error}"


UNKNOWN = Fresh(math.nan, math.nan, 0)


class Verdict(Pytree, tag="verdict"):
    """Which networks won, and how good the winner is."""

    front: Front
    # For a noisy problem: the winner's place in the front, which its own score does not tell.
    winner: Any = None
    fresh: Fresh | None = None
    # The state that the last generation was scored in, and whether a key can bring it back.
    problem_state: Leaves | None = None
    replayable: bool = static(default=False)
    train_error: float | None = None
    test_error: float | None = None
    train_metric: str = static(default="error")
    test_metric: str = static(default="error")
    # False where noise leaves the front to luck, because finalists were not scored again.
    is_chosen: bool = static(default=True)
    # See `Nature`. Files from before these say None and False.
    moves: bool | None = static(default=None)
    is_unsure: bool = static(default=False)
    tested: Fresh | None = None  # on a test problem that is not rows
    objectives: Any = None  # in place of the `Tradeoffs`' own, where those held luck
    elite_fitness: Any = None  # in place of the `Elites`' own, unless fitness is fixed
    tournament: Tournament | None = None  # with bare genomes, and generation 0 in empty places

    @property
    def best_hidden(self) -> int:
        """The winner's hidden nodes. Of equally fit champions, the smallest wins."""
        return int(np.argmax(self.front.fitness)) if self.winner is None else self.winner

    def with_errors(
        self, scaling: Scaling, schema: Schema, problem: Problem, test: Problem | None
    ) -> "Verdict":
        """With the winner's errors on these problems."""
        if not np.isfinite(self.front.fitness[self.best_hidden]):
            return self
        best = Model(take(self.front.genomes, self.best_hidden), scaling, schema)
        return self.replace(
            train_error=problem.error(best),
            train_metric=problem.metric,
            test_error=None if test is None else test.error(best),
            test_metric="error" if test is None else test.metric,
        )


def winners(verdicts: Verdict) -> tuple[np.ndarray, np.ndarray]:
    """For a stack of runs: each one's `best_hidden`, and whether it has a winner at all."""
    fitness, chosen = verdicts.front.fitness, -1 if verdicts.winner is None else verdicts.winner
    sizes = np.where(chosen >= 0, chosen, fitness.argmax(axis=1))
    return sizes, np.isfinite(fitness[np.arange(len(sizes)), sizes])
