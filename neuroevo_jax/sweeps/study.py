"""What a sweep hands back."""

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from neuroevo_jax.algorithms import MapElites
from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.words import counted, suggestion
from neuroevo_jax.files.paths import PathLike
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.storage import archive
from neuroevo_jax.sweeps import frames, parts
from neuroevo_jax.sweeps.figures import PROGRESS
from neuroevo_jax.sweeps.nested import class_of
from neuroevo_jax.sweeps.origin import Origin
from neuroevo_jax.sweeps.runs import Runs, Status

if TYPE_CHECKING:
    import pandas as pd


class _Results(Sequence[Any]):
    """A list of results, each of which is made when it is read."""

    def __init__(self, make: Callable[[int], Result | None], numbers: range) -> None:
        self._make, self._numbers = make, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        chosen = self._numbers[index]
        return list(map(self._make, chosen)) if isinstance(chosen, range) else self._make(chosen)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __add__(self, other: Any) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Any) -> list[Any]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(self[:10])[:-1] + f", and {len(self) - 10:,} more" * (len(self) > 10) + "]"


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
    origin: Origin
    runs: Runs
    target_fitness: float | None = None
    has_goal: bool = static(default=False)
    columns: tuple[str, ...] = static(default=())  # of figures, once all runs have ended

    @property
    def _has_target(self) -> bool:
        return self.has_goal or self.target_fitness is not None

    def _check_arm(self, arm: str) -> None:
        if arm not in self.arms:
            raise KeyError(f"there is no arm {arm!r}; the arms are {list(self.arms)}")

    @functools.cached_property
    def _made(self) -> "weakref.WeakValueDictionary[int, Result]":
        return weakref.WeakValueDictionary()

    def _result(self, algorithm: Algorithm, number: int) -> Result | None:
        if self.runs.statuses[number] == Status.FAILED or self.runs.cells.flat[number]["stack"] < 0:
            return None
        return self._made.get(number) or self._made.setdefault(
            number, self.runs.result(number, algorithm)
        )

    def __getitem__(self, arm: str) -> Sequence[Any]:
        self._check_arm(arm)
        first = list(self.arms).index(arm) * len(self.seeds)
        make = functools.partial(self._result, self.arms[arm])
        return _Results(make, range(first, first + len(self.seeds)))

    def __iter__(self) -> Iterator[str]:
        return iter(self.arms)

    def __len__(self) -> int:
        return len(self.arms)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_made"}

    def select(self, arms: Any = None, seeds: Any = None, **settings: Any) -> "Study":
        """A part of the study: some arms by name, some seeds, or the arms that have some settings.

        Each argument is one value or a list, as in `select(mutation_rate=[0.01, 0.1], seeds=3)`.
        """
        names = parts.listed(self.arms if arms is None else arms)
        for name in names:
            self._check_arm(name)
        return parts.selected(
            self, names, parts.listed(self.seeds if seeds is None else seeds), settings
        )

    def join(self, other: "Study", *, allow_code_change: bool = False) -> "Study":
        """`self + other`: the runs of two studies of one problem. A run in both counts once.

        `allow_code_change` joins them although your functions are not known to be the same.
        """
        return parts.joined(self, other, allow_code_change)

    def __add__(self, other: Any) -> "Study":
        return self.join(other) if isinstance(other, Study) else NotImplemented

    @property
    def failures(self) -> dict[tuple[str, int], str]:
        """Why each run that failed did so, by arm and seed."""
        names, errors = list(self.arms), (*self.runs.errors, "no genome had a finite fitness")
        failed = np.argwhere(self.runs.statuses.reshape(self.runs.cells.shape) == Status.FAILED)
        return {
            (names[a], self.seeds[s]): errors[self.runs.cells[a, s]["error"]] for a, s in failed
        }

    @property
    def interrupted(self) -> bool:
        """Whether some runs have not ended."""
        unended = [Status.INTERRUPTED, Status.NOT_STARTED, Status.RUNNING]
        return any((self.runs.statuses == status).any() for status in unended)

    @functools.cached_property
    def default_column(self) -> str:
        """What is compared by default.

        "mean_best_fitness" if fitness moves, noisy or not; "best_fitness" if it is fixed; and
        otherwise "fresh_fitness". But it is "qd_score" if all arms are `MapElites`, and
        "test_fitness" for a `Match` with a test.
        """
        if all(class_of(arm) is MapElites for arm in self.arms.values()):
            return "qd_score"
        if self.runs.gathered(lambda outline: outline.is_measured_by_test, False).any():
            return "test_fitness"
        if self.runs.gathered(lambda outline: outline.moving, False).any():
            return "mean_best_fitness"
        is_fixed = self.runs.gathered(lambda outline: outline.stationary & ~outline.noisy, True)
        return "best_fitness" if is_fixed.all() else "fresh_fitness"

    @functools.cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each run: its arm, varied settings, seed, status and figures.

        A run that did not finish has only its generations, evaluations and seconds, so that it
        cannot slip into a mean.
        """
        expected = self.columns if self.interrupted else ()
        return frames.of_runs(self.arms, self.seeds, self.runs, self._has_target, expected)

    @functools.cached_property
    def histories(self) -> "pd.DataFrame":
        """Every finished run's history, one below the other, with the columns `arm` and `seed`."""
        return frames.of_generations(self.arms, self.seeds, self.runs)

    def by_seed(self, column: str | None = None) -> "pd.DataFrame":
        """A column of `table`, with a row for each seed and a column for each arm.

        NaN for a run that did not finish, or had other limits than the longest of its arm. With a
        target, `generations`, `evaluations` and `seconds` are also NaN for one that missed it.
        """
        import pandas as pd

        column, table, runs = column or self.default_column, self.table, self.runs
        if column not in table or not pd.api.types.is_numeric_dtype(table[column]):
            numeric = list(table.select_dtypes(["number", "bool", "boolean"]))
            hint = suggestion(str(column), numeric)
            raise ValueError(f"the table has no column {column!r} of numbers; {hint}")
        values = np.full(runs.cells.size, np.nan)
        values[runs.of("is_planned")] = table[column].to_numpy(float, na_value=np.nan)
        counts = ~runs.other_limits.any(axis=1)
        if column != "solved":
            counts &= runs.statuses == Status.FINISHED
        if column in PROGRESS and self._has_target:  # the cost of reaching it
            counts &= runs.stop_reasons == StopReason.TARGET
        by_arm = np.where(counts, values, np.nan).reshape(runs.cells.shape)
        return pd.DataFrame(by_arm.T, np.array(self.seeds), list(self.arms))

    def samples(self, column: str | None = None) -> dict[str, np.ndarray]:
        """For each arm, the values of `by_seed` that count."""
        return {
            str(arm): values.dropna().to_numpy() for arm, values in self.by_seed(column).items()
        }

    @property
    def _successes(self) -> "pd.DataFrame | None":
        return self.by_seed("solved") if self._has_target else None

    def summary(
        self,
        column: str | Sequence[str] | None = None,
        confidence: float = 0.95,
        *,
        format: str | None = None,
    ) -> Any:
        """A row for each arm: `runs`, `mean`, `std`, and the interval from `low` to `high`.

        With a target, also the number `solved` and the `success_rate`. `statistic` is the column.
        For a list of columns, `summary[column]` is that table for each. With `format` "markdown" or
        "latex" it is text for a paper.
        """
        from neuroevo_jax.sweeps import statistics, tables

        column, solved = self.default_column if column is None else column, self._successes
        return tables.summary(
            column,
            lambda name: statistics.summary(self.by_seed(name), confidence, solved),
            confidence,
            format,
        )

    def compare(
        self,
        column: str | None = None,
        baseline: str | None = None,
        confidence: float = 0.95,
        *,
        format: str | None = None,
    ) -> Any:
        """Tests, paired by seed, between every two arms, or between each and `baseline`.

        A row has both arms' means with their confidence intervals. The rest is of the `pairs` of
        runs that count for both: the mean `difference` with its interval, the t-test's `p_value`,
        the signed-rank test's `p_wilcoxon`, and Vargha and Delaney's A12 as `effect_size`. `p_holm`
        and `p_wilcoxon_holm` are corrected for all the rows by Holm's method. With a target,
        `p_solved` is McNemar's exact test of the success rates. `format` is as in `summary`.
        """
        from neuroevo_jax.sweeps import statistics, tables

        if baseline is not None:
            self._check_arm(baseline)
        return tables.comparison(
            self.default_column if column is None else column,
            lambda name: statistics.pairwise(
                self.by_seed(name), confidence, baseline, self._successes
            ),
            confidence,
            format,
        )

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
