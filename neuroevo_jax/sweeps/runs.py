"""A study's runs as a grid of arms by seeds, whose results lie in a few stacks."""

import enum
import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.results.verdict import winners
from neuroevo_jax.storage.packing import Packed

_CELL = np.dtype(
    [
        ("stack", "i4"),
        ("row", "i4"),
        ("generations", "i8"),
        ("error", "i4"),
        ("is_planned", "?"),  # or else it is a gap between the studies that were joined
        ("is_running", "?"),
        ("is_outdated", "?"),  # its result: a call has asked for more, or no winner is chosen yet
    ]
)
_GAP = np.array((-1, 0, 0, -1, False, False, False), _CELL)


class Status(enum.StrEnum):
    """What has become of a run."""

    NOT_STARTED = "not started"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    FINISHED = "finished"


def groups(labels: np.ndarray) -> list[np.ndarray]:
    """The places of each label that is not negative, in the order in which the labels come."""
    places = np.flatnonzero(labels >= 0)
    places = places[np.argsort(labels[places], kind="stable")]
    found = np.split(places, np.flatnonzero(np.diff(labels[places])) + 1) if len(places) else []
    return sorted(found, key=lambda own: own[0])


class Runs(Pytree, tag="runs"):
    """A run's number counts through the seeds of each arm in turn.

    Attributes:
        cells: For each arm and seed, where its result and its error are, or -1.
        stacks: Packed `ResultStack`s.
        errors: What runs have raised, in words.
    """

    cells: np.ndarray
    stacks: tuple[Packed, ...] = ()
    errors: tuple[str, ...] = ()

    @classmethod
    def planned(cls, num_arms: int, num_seeds: int) -> Self:
        """None of which has started."""
        cells = np.full((num_arms, num_seeds), _GAP)
        cells["is_planned"] = True
        return cls(cells)

    @classmethod
    def from_file(cls, fields: dict[str, Any]) -> Self:
        """Up to format version 2, each run was a `Result`, an error or None."""
        if "outcomes" not in fields:
            return cls(**fields)
        runs = cls.planned(*fields["shape"])
        results = (each for each in fields["outcomes"] if isinstance(each, Result))
        lengths = [each.num_generations for each in results if each.stop_reason == "generations"]
        for number, outcome in enumerate(fields["outcomes"]):
            if isinstance(outcome, Result):
                stack = ResultStack.of(outcome, max(lengths, default=np.nan))
                runs = runs.with_results([number], Packed.of(stack))
            elif outcome is not None:
                runs = runs.with_error(number, outcome)
        return runs

    def of(self, field: str) -> np.ndarray:
        """One field of the cells, by number."""
        return self.cells[field].ravel()

    def with_cells(self, numbers: Any, **fields: Any) -> Self:
        """With other values in some cells."""
        cells = self.cells.copy()
        for field, values in fields.items():
            cells.reshape(-1)[field][numbers] = values
        return self.replace(cells=cells)

    def with_results(self, numbers: Any, stack: Packed) -> Self:
        """With the latest results of some runs. A result never gives way to a shorter one."""
        generations = (outline := stack.just(ResultStack.outline).unpacked()).generations
        rows = np.flatnonzero(generations >= self.cells.reshape(-1)[numbers]["generations"])
        new: dict[str, Any] = {
            "stack": len(self.stacks),
            "row": rows,
            "generations": generations[rows],
        }
        new["is_outdated"] = not outline.verdict.is_chosen
        return self.with_cells(np.asarray(numbers)[rows], **new).replace(
            stacks=(*self.stacks, stack)
        )

    def with_error(self, number: int, error: str) -> Self:
        """With what one run has raised."""
        return self.with_cells(number, error=len(self.errors)).replace(errors=(*self.errors, error))

    def picked(self, arms: Any, seeds: Any) -> Self:
        """Those in some rows and columns of the grid, where -1 stands for gaps."""
        with_gaps = np.full(np.add(self.cells.shape, 1), _GAP)
        with_gaps[:-1, :-1] = self.cells
        return self.replace(cells=with_gaps[np.ix_(arms, seeds)])

    def merged(self, other: "Runs", is_taken: Any) -> Self:
        """With `other`'s runs where the mask by number holds. Both have the same grid."""
        theirs = other.cells.copy()
        for field, offset in (("stack", len(self.stacks)), ("error", len(self.errors))):
            theirs[field] += offset * (theirs[field] >= 0)
        cells = np.where(np.reshape(is_taken, theirs.shape), theirs, self.cells)
        return type(self)(cells, self.stacks + other.stacks, self.errors + other.errors)

    def tidied(self) -> Self:
        """Without the results and errors that no run has any more."""
        cells, stacks = self.cells.copy().reshape(-1), list[Packed]()
        for numbers in groups(cells["stack"]):
            stack = self.stacks[cells["stack"][numbers[0]]]
            rows, cells["row"][numbers] = np.unique(cells["row"][numbers], return_inverse=True)
            cells["stack"][numbers] = len(stacks)
            stacks.append(stack if len(rows) == len(stack) else stack[rows])
        has_error = cells["error"] >= 0
        errors, cells["error"][has_error] = np.unique(
            cells["error"][has_error], return_inverse=True
        )
        texts = tuple(self.errors[error] for error in errors)
        return type(self)(cells.reshape(self.cells.shape), tuple(stacks), texts)

    def each_stack(
        self, part: Callable[[ResultStack], ResultStack], which: Any = True
    ) -> Iterator[tuple[np.ndarray, ResultStack]]:
        """A `part` of the results in the mask `which`, a stack at a time, with their numbers."""
        stacks, rows = np.where(which, self.of("stack"), -1), self.of("row")
        for numbers in groups(stacks):
            yield numbers, self.stacks[stacks[numbers[0]]].just(part).unpacked(rows[numbers])

    def result(self, number: int, algorithm: Any) -> Result:
        """One run's, which must have one."""
        cell = self.cells.flat[number]
        rows = slice(cell["row"], cell["row"] + 1)
        return self.stacks[cell["stack"]].unpacked(rows).result(0, algorithm)

    @functools.cached_property
    def outlines(self) -> list[tuple[np.ndarray, ResultStack]]:
        """How the runs of each stack ended, with their numbers."""
        return list(self.each_stack(ResultStack.outline))

    def gathered(self, function: Callable[[ResultStack], Any], default: Any) -> np.ndarray:
        """`function` of the outlines by number, and `default` for a run without a result."""
        values = np.full((self.cells.size, *np.shape(default)), default)
        for numbers, outline in self.outlines:
            values[numbers] = function(outline)
        return values

    @functools.cached_property
    def stop_reasons(self) -> np.ndarray:
        """By number."""
        return self.gathered(lambda outline: outline.stop_reason, StopReason.INTERRUPTED)

    @functools.cached_property
    def statuses(self) -> np.ndarray:
        """By number; empty for a gap."""
        conditions = {
            "": ~self.of("is_planned"),
            Status.RUNNING: self.of("is_running"),
            Status.FAILED: self.of("error") >= 0,
            Status.NOT_STARTED: self.of("stack") < 0,
            Status.INTERRUPTED: self.of("is_outdated")
            | (self.stop_reasons == StopReason.INTERRUPTED),
            Status.FINISHED: self.gathered(lambda outline: winners(outline.verdict)[1], False),
        }
        return np.select(list(conditions.values()), list(map(str, conditions)), str(Status.FAILED))

    @functools.cached_property
    def limits(self) -> np.ndarray:
        """Those [runs, 3] of `ResultStack`."""
        return self.gathered(lambda outline: outline.limits, np.full(3, np.nan))

    @functools.cached_property
    def other_limits(self) -> np.ndarray:
        """Which of an ended run's `limits` are not those of the run of its arm that had most.

        Such a run is in no statistic, even if it ended early: that would favour the lucky.
        """
        has_ended = (self.statuses == Status.FINISHED) | (self.statuses == Status.FAILED)
        limits = np.where(has_ended[:, None], self.limits, np.nan).reshape(*self.cells.shape, 3)
        has_most = np.lexsort(np.where(np.isnan(limits), -1, limits).T[::-1], axis=0)[-1]
        most = limits[np.arange(len(limits)), has_most, None]
        return ((limits < most) | (limits > most)).reshape(-1, 3)
