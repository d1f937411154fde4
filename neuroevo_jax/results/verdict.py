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
from neuroevo_jax.storage.leaves import Leaves


class Fresh(Pytree, tag="fresh"):
    """The winner's fitness on keys that had no part in breeding or choosing it."""

    mean: float
    standard_error: float
    num_nonfinite: int  # each counted as the worst finite score

    @classmethod
    def of(cls, scores: np.ndarray, worst: float = math.inf) -> "Fresh":
        """From one genome's scores. `worst` is the lowest finite one that is known elsewhere."""
        finite = np.isfinite(scores)
        worst = scores[finite].min(initial=worst)
        counted = np.where(finite, scores, worst if np.isfinite(worst) else np.nan)
        error = counted.std(ddof=1) / math.sqrt(len(counted)) if len(counted) > 1 else 0
        return cls(float(counted.mean()), float(error), int((~finite).sum()))

    def __str__(self) -> str:
        error = f" ± {self.standard_error:.2g} (standard error)" * (self.standard_error != 0)
        return f"{self.mean:.6g}{error}"


UNKNOWN = Fresh(math.nan, math.nan, 0)


class Verdict(Pytree, tag="verdict"):
    """Which networks won, and how good the winner is."""

    front: Front
    # For a noisy problem: the winner's place in the front, which its own score does not tell.
    winner: int | None = None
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
