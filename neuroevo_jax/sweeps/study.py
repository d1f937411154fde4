"""What a sweep hands back."""

import enum
import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.words import counted
from neuroevo_jax.files.paths import PathLike
from neuroevo_jax.results.continuation import CodeDigests
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.storage import archive
from neuroevo_jax.sweeps.arms import shown_settings, varied_settings

if TYPE_CHECKING:
    import pandas as pd

# With a target, these are the cost of reaching it, which a run that did not does not tell.
_COSTS = ("generations", "evaluations", "seconds")


class NoResult(Pytree, tag="no-result"):
    """A run that has not started or, with a `failure`, has raised that error."""

    failure: str | None = static(default=None)


Outcome = Result | NoResult


class Status(enum.StrEnum):
    """What has become of a run."""

    NOT_STARTED = "not started"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    FINISHED = "finished"

    @classmethod
    def of(cls, outcome: Outcome) -> "Status":
        """The status of a run with this outcome."""
        if isinstance(outcome, NoResult):
            return cls.NOT_STARTED if outcome.failure is None else cls.FAILED
        if outcome.stop_reason == StopReason.INTERRUPTED:
            return cls.INTERRUPTED
        return cls.FINISHED if np.isfinite(outcome.best_fitness) else cls.FAILED


def _figures(result: Result) -> dict[str, Any]:
    records = result.records
    errors = {"train_error": result.train_error, "test_error": result.test_error}
    errors = {name: error for name, error in errors.items() if error is not None}
    metrics = {"train_error": result.train_metric, "test_error": result.test_metric}
    measured = records.recorded | records.metrics
    volumes = {}
    if result.tradeoffs is not None:  # without a given reference, each run has its own
        del measured["hypervolume"]
        has_reference = getattr(result.algorithm, "reference", None)
        volumes = {"hypervolume": result.hypervolume} if has_reference else {}
    tested = {
        "test_fitness": result.test_fitness,
        "test_standard_error": result.test_standard_error,
    }
    figures = {
        "best_fitness": result.best_fitness,
        "mean_best_fitness": result.mean_best_fitness,
        "final_fitness": float(records.best_fitness[-1]),
        **errors,
        **{name: value for name, value in tested.items() if value is not None},
        **volumes,
        **{name: float(rows[-1]) for name, rows in records.observed.items() if rows.ndim == 1},
        "best_generation": result.best_generation,
        "best_hidden": result.best_hidden,
        "mean_diversity": records.diversity.mean(dtype=np.float64),
        **{
            f"mean_{n}": rows.mean(dtype=np.float64)
            for n, rows in measured.items()
            if rows.ndim == 1
        },
    }
    if records.species_sizes is not None and records.species_sizes.any():
        ids = records.species_ids[records.species_sizes > 0]
        num_species = len(np.unique(ids))
        figures |= {"species_created": num_species, "mean_lifespan": len(ids) / num_species}
    return figures | {
        "generations": result.num_generations,
        "evaluations": result.num_evaluations,
        "seconds": result.seconds,
        "fresh_fitness": result.fresh_fitness,
        "fresh_standard_error": result.fresh_standard_error,
        "stop_reason": result.stop_reason.value,
        **{name.replace("error", "metric"): metrics[name] for name in errors},
    }


class Study(Pytree, tag="study"):
    """The runs of a sweep. `study[arm][i]` is the `Result` for the i-th seed, or None if it failed.

    Attributes:
        arms: The algorithms by name.
        seeds: The seeds, which all arms share.
        target_fitness: The fitness at which runs stopped, if any.
        has_goal: Whether runs stopped when the problem was solved.
    """

    arms: dict[str, Algorithm]
    seeds: tuple[int, ...] = static()
    settings: dict[str, str]
    outcomes: tuple[Outcome, ...]  # by arm, then seed
    target_fitness: float | None = None
    code: dict[str, CodeDigests] | None = None  # by arm, in a checkpoint
    has_goal: bool = static(default=False)

    @property
    def _has_target(self) -> bool:
        return self.has_goal or self.target_fitness is not None

    def _runs(self) -> Iterator[tuple[str, int, Outcome]]:
        for (arm, seed), outcome in zip(
            itertools.product(self.arms, self.seeds), self.outcomes, strict=True
        ):
            yield arm, seed, outcome

    def _check_arm(self, arm: str) -> None:
        if arm not in self.arms:
            raise KeyError(f"there is no arm {arm!r}; the arms are {list(self.arms)}")

    def __getitem__(self, arm: str) -> list[Any]:
        self._check_arm(arm)
        outcomes = [outcome for name, _, outcome in self._runs() if name == arm]
        return [
            o if Status.of(o) in (Status.FINISHED, Status.INTERRUPTED) else None for o in outcomes
        ]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arms)

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def failures(self) -> dict[tuple[str, int], str]:
        """Why each run that failed did so, by arm and seed."""
        return {
            (arm, seed): getattr(outcome, "failure", "no genome had a finite fitness")
            for arm, seed, outcome in self._runs()
            if Status.of(outcome) == Status.FAILED
        }

    @property
    def interrupted(self) -> bool:
        """Whether the sweep was stopped before all its runs had ended."""
        return any(Status.of(o) in (Status.INTERRUPTED, Status.NOT_STARTED) for o in self.outcomes)

    @property
    def default_column(self) -> str:
        """What is compared by default.

        "mean_best_fitness" if fitness moves, noisy or not; "best_fitness" if it is fixed; and
        otherwise "fresh_fitness".
        """
        results = [outcome for outcome in self.outcomes if isinstance(outcome, Result)]
        if any(result.moving for result in results):
            return "mean_best_fitness"
        is_fixed = all(result.stationary and not result.noisy for result in results)
        return "best_fitness" if is_fixed else "fresh_fitness"

    def _solved(self, outcome: Outcome) -> bool | None:
        """Whether a run reached the target. None without one, or before the run has ended."""
        if not self._has_target or Status.of(outcome) not in (
            Status.FINISHED,
            Status.FAILED,
        ):
            return None
        return isinstance(outcome, Result) and outcome.stop_reason == StopReason.TARGET

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each run: its arm, varied settings, seed, status and figures.

        A run that did not finish has no figures, so that it cannot slip into a mean.
        """
        import pandas as pd

        varied, rows = varied_settings(self.arms), []
        settings = {arm: shown_settings(algorithm) for arm, algorithm in self.arms.items()}
        for arm, seed, outcome in self._runs():
            own, status = {name: settings[arm].get(name) for name in varied}, Status.of(outcome)
            row = {"arm": arm, **own, "seed": seed, "status": status.value}
            finished = isinstance(outcome, Result) and status == Status.FINISHED
            rows.append(row | (_figures(outcome) if finished else {}))  # type: ignore[arg-type]
        solved = [self._solved(outcome) for outcome in self.outcomes]
        return pd.DataFrame(rows).assign(
            solved=pd.array(solved, "boolean" if None in solved else "bool")
        )

    @functools.cached_property
    def histories(self) -> "pd.DataFrame":
        """Every finished run's history, one below the other, with the columns `arm` and `seed`."""
        import pandas as pd

        parts = {
            (arm, seed): outcome.history
            for arm, seed, outcome in self._runs()
            if isinstance(outcome, Result) and Status.of(outcome) == Status.FINISHED
        }
        if not parts:
            return pd.DataFrame(columns=["arm", "seed", "generation"])
        joined = pd.concat(parts, names=["arm", "seed"])
        return joined.reset_index(["arm", "seed"]).reset_index(drop=True)

    def by_seed(self, column: str | None = None) -> "pd.DataFrame":
        """A column of `table`, with a row for each seed and a column for each arm.

        NaN for a run that did not finish. With a target, `generations`, `evaluations` and `seconds`
        are also NaN for a run that did not reach it.
        """
        import pandas as pd

        column = column or self.default_column
        numeric = self.table.select_dtypes(["number", "bool", "boolean"])
        if column not in numeric:
            raise ValueError(f"the table has no column {column!r} of numbers, but {list(numeric)}")
        values = numeric[column].to_numpy(float, na_value=np.nan)
        if column in _COSTS and self._has_target:
            values = np.where(self.table.solved.fillna(False), values, np.nan)
        elif column != "solved":
            values = np.where(self.table.status == Status.FINISHED, values, np.nan)
        return pd.DataFrame(values.reshape(len(self.arms), -1).T, list(self.seeds), list(self.arms))

    def samples(self, column: str | None = None) -> dict[str, np.ndarray]:
        """For each arm, the values of `by_seed` that count."""
        return {
            str(arm): values.dropna().to_numpy() for arm, values in self.by_seed(column).items()
        }

    @property
    def _successes(self) -> "pd.DataFrame | None":
        return self.by_seed("solved") if self._has_target else None

    def summary(self, column: str | None = None, confidence: float = 0.95) -> "pd.DataFrame":
        """A row for each arm: `runs`, `mean`, `std`, and the interval from `low` to `high`.

        With a target, also the number `solved` and the `success_rate`. `statistic` is the column.
        """
        from neuroevo_jax.sweeps import statistics

        table = statistics.summary(self.by_seed(column), confidence, self._successes)
        return table.assign(statistic=column or self.default_column)

    def compare(
        self, column: str | None = None, baseline: str | None = None, confidence: float = 0.95
    ) -> "pd.DataFrame":
        """A t-test, paired by seed, between every two arms, or between each and `baseline`.

        A row has both arms' means with their confidence intervals, the mean `difference` over the
        seeds that count for both, its `p_value`, and `p_holm`, which is corrected for all the rows
        by Holm's method. With a target, `p_solved` is McNemar's exact test of the success rates.
        """
        from neuroevo_jax.sweeps import statistics

        if baseline is not None:
            self._check_arm(baseline)
        table = statistics.pairwise(self.by_seed(column), confidence, baseline, self._successes)
        return table.assign(statistic=column or self.default_column)

    def save(self, path: PathLike) -> None:
        """Write the study to an `.npz` file that `ne.load` reads. Only process 0 writes."""
        if jax.process_index() == 0:
            archive.save(self, path)

    def __repr__(self) -> str:
        counts = self.table.status.value_counts()
        runs = ", ".join(f"{number} {status}" for status, number in counts.items())
        heading = (
            f"Study of {counted(len(self.arms), 'arm')} and {counted(len(self.seeds), 'seed')}"
        )
        heading += f": {runs}"
        if Status.FINISHED not in counts:
            return heading
        summary = self.summary().drop(columns="statistic")
        table = summary.to_string(max_rows=20, float_format="{:.6g}".format)
        return f"{heading}\n{self.default_column}, with 95% confidence intervals:\n{table}"
