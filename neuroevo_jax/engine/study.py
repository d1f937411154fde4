"""What a sweep hands back."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core import files
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.engine.arms import varied_settings
from neuroevo_jax.engine.result import Result

if TYPE_CHECKING:
    import pandas as pd

NOT_STARTED = "not started"


def _status(outcome: Result | str) -> str:
    if isinstance(outcome, str):
        return outcome if outcome == NOT_STARTED else "failed"
    if outcome.stop_reason == "interrupted":
        return "interrupted"
    return "finished" if np.isfinite(outcome.best_fitness) else "failed"


def _figures(result: Result) -> dict[str, Any]:
    records = result.records
    ids = records["species_ids"][records["species_sizes"] > 0]
    num_species = len(np.unique(ids))
    errors = {"train_error": result.train_error, "test_error": result.test_error}
    recorded = {name: column for name, column in records["recorded"].items() if column.ndim == 1}
    return {
        "best_fitness": result.best_fitness,
        "mean_best_fitness": result.mean_best_fitness,
        "final_fitness": float(records["best_fitness"][-1]),
        **{name: error for name, error in errors.items() if error is not None},
        **{name: float(column[-1]) for name, column in records["observed"].items()},
        "best_generation": result.best_generation,
        "best_hidden": result.best_hidden,
        "mean_diversity": records["diversity"].mean(dtype=np.float64),
        **{f"mean_{name}": column.mean(dtype=np.float64) for name, column in recorded.items()},
        "species_created": num_species,
        "mean_lifespan": len(ids) / num_species,
        "generations": result.num_generations,
        "seconds": result.seconds,
    }


class Study(Pytree):
    """The runs of a sweep. `study[arm][i]` is the `Result` for the i-th seed, or None if it failed.

    Attributes:
        arms: The algorithms by name.
        seeds: The seeds, which all arms share.
    """

    arms: dict[str, Algorithm]
    seeds: tuple[int, ...] = static()
    settings: dict[str, str]
    outcomes: tuple[Result | str, ...]  # by arm, then seed; a text says why there is no result

    def _runs(self) -> Iterator[tuple[str, int, Result | str]]:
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
        return [o if _status(o) in ("finished", "interrupted") else None for o in outcomes]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arms)

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def failures(self) -> dict[tuple[str, int], str]:
        """Why each run that failed did so, by arm and seed."""
        return {
            (arm, seed): outcome if isinstance(outcome, str) else "no genome had a finite fitness"
            for arm, seed, outcome in self._runs()
            if _status(outcome) == "failed"
        }

    @property
    def interrupted(self) -> bool:
        """Whether the sweep was stopped before all its runs had ended."""
        return any(_status(outcome) in ("interrupted", NOT_STARTED) for outcome in self.outcomes)

    @property
    def default_column(self) -> str:
        """What is compared by default: "best_fitness", or "mean_best_fitness" if fitness moves."""
        moving = any(isinstance(o, Result) and not o.stationary for o in self.outcomes)
        return "mean_best_fitness" if moving else "best_fitness"

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each run: its arm, varied settings, seed, status and figures.

        A run that did not finish has no figures, so that it cannot slip into a mean.
        """
        import pandas as pd

        varied, rows = varied_settings(self.arms), []
        for arm, seed, outcome in self._runs():
            settings = {name: getattr(self.arms[arm], name, None) for name in varied}
            row = {"arm": arm, **settings, "seed": seed, "status": _status(outcome)}
            finished = isinstance(outcome, Result) and row["status"] == "finished"
            rows.append(row | (_figures(outcome) if finished else {}))  # type: ignore[arg-type]
        return pd.DataFrame(rows)

    @functools.cached_property
    def histories(self) -> "pd.DataFrame":
        """Every finished run's history, one below the other, with the columns `arm` and `seed`."""
        import pandas as pd

        parts = {
            (arm, seed): outcome.history
            for arm, seed, outcome in self._runs()
            if isinstance(outcome, Result) and _status(outcome) == "finished"
        }
        if not parts:
            return pd.DataFrame(columns=["arm", "seed", "generation"])
        joined = pd.concat(parts, names=["arm", "seed"])
        return joined.reset_index(["arm", "seed"]).reset_index(drop=True)

    def samples(self, column: str | None = None) -> dict[str, np.ndarray]:
        """For each arm, its finished runs' values in a column of `table`."""
        column, numeric = column or self.default_column, self.table.select_dtypes("number")
        if column not in numeric:
            raise ValueError(f"the table has no column {column!r} of numbers, but {list(numeric)}")
        values = numeric[column].where(self.table.status == "finished")
        return {arm: values[self.table.arm == arm].dropna().to_numpy(float) for arm in self.arms}

    def summary(self, column: str | None = None, confidence: float = 0.95) -> "pd.DataFrame":
        """A row for each arm: `runs`, `mean`, `std`, and the interval from `low` to `high`."""
        from neuroevo_jax.engine import statistics

        return statistics.summary(self.samples(column), confidence)

    def compare(
        self, column: str | None = None, baseline: str | None = None, confidence: float = 0.95
    ) -> "pd.DataFrame":
        """Welch's test between every two arms, or between each and `baseline`.

        A row has both arms' means with their confidence intervals, the `difference`, its `p_value`,
        and `p_holm`, which is corrected for all the rows by Holm's method.
        """
        from neuroevo_jax.engine import statistics

        if baseline is not None:
            self._check_arm(baseline)
        return statistics.pairwise(self.samples(column), confidence, baseline)

    def save(self, path: files.PathLike) -> None:
        """Write the study to an `.npz` file that `ne.load` reads. Only process 0 writes."""
        if jax.process_index() == 0:
            files.save(self, path)

    def __repr__(self) -> str:
        counts = self.table.status.value_counts()
        runs = ", ".join(f"{number} {status}" for status, number in counts.items())
        heading = f"Study of {len(self.arms)} arms and {len(self.seeds)} seeds: {runs}"
        if "finished" not in counts:
            return heading
        table = self.summary().to_string(max_rows=20, float_format="{:.6g}".format)
        return f"{heading}\n{self.default_column}, with 95% confidence intervals:\n{table}"
