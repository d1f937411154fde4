"""Which networks won a run, and how good the winner is."""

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
