"""How far some runs have come, and whether each should stop."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.results.records import Records
from neuroevo_jax.results.result import StopReason
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.runtime.signals import Overdue, time_limit
from neuroevo_jax.storage.packing import narrowed

# Past `max_seconds`, plain Python is cut off once one scoring has lasted so many seconds plus the
# time of so many generations. Workers take time to start, and a round of finalists or of the test
# has up to 32 scores for each one in a generation.
_GRACE_OF_A_GENERATION = 2, 3
_GRACE_OF_OTHER_SCORING = 10, 40


@dataclasses.dataclass(frozen=True)
class Limits:
    """When a run ends, short of its target. A checkpoint may go on under other limits."""

    generations: int
    patience: float = math.inf
    max_seconds: float = math.inf

    @classmethod
    def checked(cls, generations: Any, patience: Any, max_seconds: Any) -> "Limits":
        """The limits for a user's arguments."""
        return cls(
            check_count("generations", generations),
            math.inf if patience is None else check_count("patience", patience),
            math.inf if max_seconds is None else check_number("max_seconds", max_seconds, 0),
        )

    def for_runs(self, number: int) -> np.ndarray:
        """As `ResultStack.limits`."""
        return np.tile(np.array(dataclasses.astuple(self), float), (number, 1))


def _zeros(shape: tuple[int, ...], like: np.ndarray) -> np.ndarray:
    """A record [runs, generations, ...] of another size."""
    return np.zeros((*shape, *like.shape[2:]), like.dtype)


def _as_index(mask: np.ndarray) -> Any:
    """A slice if that will do, since it copies nothing."""
    (places,) = np.nonzero(mask)
    return slice(places[0], places[-1] + 1) if places[-1] - places[0] < len(places) else places


def _with_metrics_of(other: Records, records: Records) -> Records:
    """A checkpoint may be older than one of its algorithm's counts."""
    zeros = {name: _zeros(records.best_fitness.shape, rows) for name, rows in other.metrics.items()}
    return records.replace(metrics=zeros | records.metrics)


def _with_room(length: int, rows: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A record with room for so many generations, and for the type of `new`."""
    rows = rows.astype(np.result_type(rows, new), copy=False)
    if length <= rows.shape[1]:
        return rows
    grown = _zeros((len(rows), length), rows)
    grown[:, : rows.shape[1]] = rows
    return grown


class Progress:
    """A stack of runs as the host sees it. Its arrays have an entry for each."""

    def __init__(self, seeds: Any, limits: Limits) -> None:
        self.seeds, self.limits, size = np.asarray(seeds, np.int64), limits, len(seeds)
        self.generations = np.zeros(size, np.int64)
        self.seconds = np.zeros(size)  # spent evolving
        self.clock = np.zeros(size)  # all the time that counts towards `max_seconds`
        # Its target, the callback or the clock.
        self.stopped_by = np.full(size, StopReason.INTERRUPTED)
        self.was_cut_off = False  # whether a simulator, which runs alone, stalled past the limit
        self._last_seconds = 0.0  # of the last call that evolved it
        self.has_outlasted_patience = np.zeros(size, bool)  # as one that was saved with more may
        self._records: Any = None
        # Of the best and the mean fitness: the highest so far, and when either was last raised.
        self._highest, self._improved_at = np.full((2, size), -np.inf), np.zeros(size, np.int64)

    def __len__(self) -> int:
        return len(self.seeds)

    def resume(self, saved: ResultStack, is_noisy: bool, first: int = 0) -> None:
        """Have the runs from the place `first` on go on from where those of `saved` end."""
        self.add(saved.records, saved.generations, is_noisy, first)
        own = slice(first, first + len(saved.seed))
        self.seconds[own], self.clock[own] = saved.seconds, saved.clock
        self.stopped_by[own][saved.stop_reason == StopReason.TARGET] = StopReason.TARGET

    def add(self, records: Records, num_done: np.ndarray, is_noisy: bool, first: int = 0) -> None:
        """Take the next generations, which are each run's first `num_done` rows. Zeros follow."""
        own, most = slice(first, first + len(num_done)), num_done.max()
        starts = np.where(num_done > 0, self.generations[own], -1)
        if len(self) > 1:  # touching fresh memory is much of the host's time in a sweep
            records = take(records, np.s_[:, :most]).with_species(narrowed)
        records = self._make_room(records, starts.max() + most)
        pairs = list(zip(*map(jax.tree.leaves, (self._records, records)), strict=True))
        for start in np.unique(starts[starts >= 0]):
            alike = _as_index(starts == start)
            for rows, new in pairs:
                rows[own][alike, start : start + most] = new[alike, :most]
        if self.limits.patience < math.inf:
            self._watch(own, records, np.arange(most) < num_done[:, None], is_noisy)
        self.generations[own] += num_done

    def _make_room(self, new: Records, length: int) -> Records:
        """Returns `new` with the same columns as are held."""
        old = self._records or jax.tree.map(lambda rows: _zeros((len(self), 0), rows), new)
        if old.by_width != new.by_width or old.metrics.keys() != new.metrics.keys():
            old, new = _with_metrics_of(new, old), _with_metrics_of(old, new)
            old = old.replace(by_width=new.by_width)
        if length > (held := old.best_fitness.shape[1]):
            # By doubling, so that a long run is not copied again and again.
            length = max(length, min(max(2 * held, 128), self.limits.generations))
        self._records = jax.tree.map(functools.partial(_with_room, length), old, new)
        return new

    def _watch(self, own: slice, records: Records, is_done: np.ndarray, is_noisy: bool) -> None:
        # A lucky top score may stand for long, while the population still improves.
        watched = [records.best_fitness] + [records.mean_fitness] * is_noisy
        numbers = self.generations[own, None] + 1 + np.arange(is_done.shape[1])
        improved_at = self._improved_at[own, None]
        for highest, values in zip(self._highest[:, own], watched, strict=False):
            values = values[:, : is_done.shape[1]]
            values = np.where(is_done & np.isfinite(values), values, -np.inf)
            running = np.maximum.accumulate(np.column_stack([highest, values]), axis=1)
            improved_at = np.maximum(improved_at, numbers * (values > running[:, :-1]))
            highest[:] = running[:, -1]
        improved_at = np.maximum.accumulate(improved_at, axis=1)
        is_spent = numbers - improved_at >= self.limits.patience
        self.has_outlasted_patience[own] |= (is_spent[:, :-1] & is_done[:, 1:]).any(axis=1)
        self._improved_at[own] = improved_at[:, -1]

    @property
    def records(self) -> Records:
        """Those [runs, generations] so far."""
        return take(self._records, np.s_[:, : self.generations.max()])

    @property
    def _patience_left(self) -> np.ndarray:
        return self.limits.patience - (self.generations - self._improved_at)

    @property
    def stop_reasons(self) -> np.ndarray:
        """Why each run has ended; `INTERRUPTED` if it has not."""
        stopped_by, reasons = self.stopped_by, self.stopped_by.copy()
        is_open = (stopped_by != StopReason.TARGET) & (stopped_by != StopReason.CALLBACK)
        reasons[is_open & (self._patience_left <= 0)] = StopReason.PATIENCE
        reasons[is_open & (self.generations >= self.limits.generations)] = StopReason.GENERATIONS
        return reasons

    @property
    def allowed(self) -> np.ndarray:
        """The generations that each can run before any limit could apply; 0 once it has ended."""
        remaining = np.minimum(self.limits.generations - self.generations, self._patience_left)
        return remaining.clip(0).astype(np.int64) * (self.stopped_by == StopReason.INTERRUPTED)

    @property
    def finished(self) -> bool:
        """Whether every run has ended."""
        return not self.allowed.any()

    @property
    def generation(self) -> int:
        """That of the run which is furthest behind among those that go on, or else the last."""
        return int(self.generations[self.allowed > 0].min(initial=self.generations.max()))

    @property
    def seconds_left(self) -> float:
        """The time until the first of the runs that go on, or else the last, has none."""
        if self.limits.max_seconds == math.inf:
            return math.inf
        clocks = self.clock[self.allowed > 0]
        return self.limits.max_seconds - (clocks if len(clocks) else self.clock).max()

    def stop(self, reason: StopReason, which: Any = True) -> None:
        """End the runs in the mask `which` that nothing else has ended."""
        self.stopped_by[which & (self.stopped_by == StopReason.INTERRUPTED)] = reason

    def check_clock(self) -> None:
        """End the runs whose time is up and that have scored a generation."""
        is_late = (self.generations > 0) & (self.clock >= self.limits.max_seconds)
        self.stop(StopReason.MAX_SECONDS, is_late)

    @contextlib.contextmanager
    def in_time(self, evolving: bool = False) -> Iterator[None]:
        """Leave the block, and end the run, if a simulator in it stalls past `max_seconds`."""
        generation, before = self.generations[0], self.seconds[0]
        is_usual = evolving and generation
        seconds, generations = _GRACE_OF_A_GENERATION if is_usual else _GRACE_OF_OTHER_SCORING
        pace = max(self._last_seconds, before / max(generation, 1))
        try:
            with time_limit(self.seconds_left, seconds + generations * pace):
                yield
        except Overdue:
            if not self.generation:
                raise TimeoutError(
                    f"the first generation was not scored within max_seconds="
                    f"{self.limits.max_seconds:g}; the simulator has stalled, or needs more time"
                ) from None
            self.was_cut_off, self.clock = True, self.clock.clip(self.limits.max_seconds)
            self.stop(StopReason.MAX_SECONDS)
        if evolving:
            self._last_seconds = self.seconds[0] - before
