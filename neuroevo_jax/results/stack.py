"""The results of runs that share a program, as arrays. A `Result` is made of them when asked."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree, field_values, static, take
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.keys import KeyScope
from neuroevo_jax.results.continuation import Continuation
from neuroevo_jax.results.records import Records
from neuroevo_jax.results.result import Result
from neuroevo_jax.results.verdict import Verdict


def _with_python_numbers(tree: Any) -> Any:
    return jax.tree.map(lambda number: number.item(), tree)


def _widened(array: np.ndarray) -> np.ndarray:
    """A stack may hold its species' int32 in fewer bits."""
    return array.astype(np.int32) if array.itemsize < 4 else array


def verdict_of(verdicts: Verdict, row: int) -> Verdict:
    """One run's verdict. Where that has None, a stack has a winner of -1 or NaN."""
    own = take(verdicts, (row, ...))
    numbers = "winner", "fresh", "tested", "train_error", "test_error"
    own = own.replace(**{name: _with_python_numbers(getattr(own, name)) for name in numbers})
    if own.winner == -1:
        own = own.replace(winner=None)
    if own.objectives is not None and np.isnan(own.objectives).all():
        own = own.replace(objectives=None)
    if not np.isfinite(own.front.fitness[own.best_hidden]):
        own = own.replace(tested=None, train_error=None, test_error=None)
    return own


class ResultStack(Pytree, tag="result-stack"):
    """The fields of a `Result`, but with a leading axis of runs on every array.

    Attributes:
        generations: Those that each run has scored. Its `records` are zero from there on.
        clock: The seconds that count towards `max_seconds`.
        limits: The `generations`, `patience` and `max_seconds` that it ran under; NaN if unknown.
        continuation: Only the arrays of one.
        is_noisy: Whether the runs took fitness for noisy, so that patience watched its mean too.
    """

    seed: Any
    stationary: Any
    stop_reason: Any
    seconds: Any
    num_evaluations: Any
    generations: Any
    clock: Any
    limits: Any
    records: Records
    verdict: Verdict
    key_scope: KeyScope = static()
    scaling: Scaling = static()
    schema: Schema = static()
    genomes: Any
    evaluation: Evaluation | None
    tradeoffs: Any = None
    continuation: Continuation | None = None
    is_noisy: bool = static(default=False)
    kept: Any = None

    @classmethod
    def of(cls, result: Result, max_generations: float = math.nan) -> "ResultStack":
        """A stack of one, whose limits are unknown but for the one that is given."""
        fields, kept = field_values(result), result.continuation
        del fields["algorithm"]
        fields |= {
            "stop_reason": result.stop_reason.value,
            "generations": result.num_generations,
            "clock": float(kept.clock if kept else result.seconds),
            "limits": np.array([max_generations, math.nan, math.nan]),
            "is_noisy": result.noisy,
            "continuation": kept and kept.replace(settings={}, code=None, parts=None),
        }
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], cls(**fields))

    def result(
        self, row: int, algorithm: Any, verdict: Callable[[], Verdict] | None = None
    ) -> Result:
        """One run's result, with its own verdict or with one that is worked out when asked."""
        own = take(self.replace(verdict=None), (row, ...))
        numbers = "seed", "stationary", "stop_reason", "seconds", "num_evaluations"
        fields = field_values(own) | {name: getattr(own, name).item() for name in numbers}
        fields["records"] = take(own.records, slice(int(own.generations))).with_species(_widened)
        fields["verdict"] = verdict or verdict_of(self.verdict, row)
        for name in ("generations", "clock", "limits", "is_noisy"):
            del fields[name]
        return Result(algorithm, **fields)

    def without_population(self) -> "ResultStack":
        """Of all that the algorithm has kept, just the scores of a repertoire remain."""
        elites = (self.kept or {}).get("elites")
        kept = elites and {"elites": elites.replace(genomes=None)}
        return self.replace(genomes=None, evaluation=None, kept=kept)

    def without_networks(self) -> "ResultStack":
        """What a table of figures needs."""
        front, games = self.verdict.front.replace(genomes=None), self.verdict.tournament
        return self.without_population().replace(
            verdict=self.verdict.replace(
                front=front,
                problem_state=None,
                tournament=games and games.replace(models=None, scores=None),
            ),
            tradeoffs=self.tradeoffs and self.tradeoffs.replace(genomes=None),
            continuation=None,
        )

    def outline(self) -> "ResultStack":
        """What tells how each run ended."""
        return self.without_networks().replace(records=None)

    def troubles(self) -> "ResultStack":
        """What warnings are given of."""
        kept = "num_nonfinite", "overflows", "metrics", "recorded", "observed", "by_width"
        dropped = dict.fromkeys(field_values(self.records).keys() - set(kept))
        return self.without_networks().replace(records=self.records.replace(**dropped))

    @property
    def noisy(self) -> np.ndarray:
        """As in a `Result`."""
        winner = self.verdict.winner
        return np.zeros(len(self.seed), bool) if winner is None else winner >= 0

    @property
    def moving(self) -> Any:
        """As in a `Result`."""
        return ~(self.stationary | self.noisy) if self.verdict.moves is None else self.verdict.moves

    @property
    def is_measured_by_test(self) -> bool:
        """Whether fitness was relative, and there was a fixed opponent."""
        return self.verdict.tournament is not None and self.verdict.tested is not None

    @property
    def was_scored(self) -> np.ndarray:
        """Which entries [runs, generations] of the records hold a generation."""
        return np.arange(self.records.best_fitness.shape[1]) < self.generations[:, None]

    def last(self, values: np.ndarray) -> np.ndarray:
        """Each run's last of some records."""
        return values[np.arange(len(values)), self.generations - 1]
