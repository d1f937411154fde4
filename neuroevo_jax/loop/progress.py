"""How far a run has come, and whether it should stop."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.results.records import Records, join
from neuroevo_jax.results.result import StopReason
from neuroevo_jax.runtime.signals import Overdue, time_limit

# Past `max_seconds`, plain Python is cut off once one scoring has lasted so many seconds plus the
# time of so many generations. Workers take time to start, and a round of finalists or of the test
# has up to 32 scores for each one in a generation.
_GRACE_OF_A_GENERATION = 2, 3
_GRACE_OF_OTHER_SCORING = 10, 40


@dataclasses.dataclass(frozen=True)
class Limits:
    """When a run ends, short of its target. A checkpoint may go on under other limits."""

    generations: int
    patience: int | None = None
    max_seconds: float = math.inf

    @classmethod
    def checked(cls, generations: Any, patience: Any, max_seconds: Any) -> "Limits":
        """The limits for a user's arguments."""
        return cls(
            check_count("generations", generations),
            None if patience is None else check_count("patience", patience),
            math.inf if max_seconds is None else check_number("max_seconds", max_seconds, 0),
        )


@dataclasses.dataclass
class Progress:
    """One run, as the host sees it."""

    algorithm: Algorithm
    seed: int
    limits: Limits
    generation: int = 0
    seconds: float = 0.0  # spent evolving
    clock: float = 0.0  # all the time that counts towards `max_seconds`
    stopped_by: StopReason | None = None  # its target, the callback or the clock
    chunks: list[Records] = dataclasses.field(default_factory=list)
    # For "best" and "mean" fitness: the highest so far, and the generation that set it.
    highest: dict[str, tuple[float, int]] = dataclasses.field(default_factory=dict)
    last_seconds: float = 0.0  # of the last call that evolved it
    was_cut_off: bool = False  # whether its simulator stalled past `max_seconds`

    def add(self, records: Records, noisy: bool) -> None:
        """Take the records of the next generations."""
        watched = {"best": records.best_fitness}
        if noisy:  # a lucky top score may stand for long, while the population still improves
            watched["mean"] = records.mean_fitness
        for name, values in watched.items():
            values = np.where(np.isfinite(values), values, -np.inf)
            if values.max() > self.highest.get(name, (-np.inf, 0))[0]:
                self.highest[name] = values.max(), self.generation + 1 + int(values.argmax())
        self.chunks.append(jax.tree.map(np.copy, records))
        self.generation += records.num_generations

    @property
    def records(self) -> Records:
        """Those of all generations so far."""
        if len(self.chunks) > 1:
            self.chunks[:] = [join(self.chunks)]
        return self.chunks[0]

    @property
    def _patience_left(self) -> float:
        improved_at = max((generation for _, generation in self.highest.values()), default=0)
        return (self.limits.patience or math.inf) - (self.generation - improved_at)

    @property
    def stop_reason(self) -> StopReason:
        """Why the run has ended; `INTERRUPTED` if it has not."""
        if self.stopped_by in (StopReason.TARGET, StopReason.CALLBACK):
            return self.stopped_by
        if self.generation >= self.limits.generations:
            return StopReason.GENERATIONS
        if self._patience_left <= 0:
            return StopReason.PATIENCE
        return self.stopped_by or StopReason.INTERRUPTED

    @property
    def finished(self) -> bool:
        """Whether the run has ended."""
        return self.stop_reason != StopReason.INTERRUPTED

    @property
    def seconds_left(self) -> float:
        """The time that it may still take."""
        return self.limits.max_seconds - self.clock

    def check_clock(self) -> None:
        """End the run if its time is up and it has scored a generation."""
        if self.generation and self.seconds_left <= 0:
            self.stopped_by = self.stopped_by or StopReason.MAX_SECONDS

    @contextlib.contextmanager
    def in_time(self, evolving: bool = False) -> Iterator[None]:
        """Leave the block, and end the run, if a simulator in it stalls past `max_seconds`."""
        is_usual = evolving and self.generation
        seconds, generations = _GRACE_OF_A_GENERATION if is_usual else _GRACE_OF_OTHER_SCORING
        pace, before = max(self.last_seconds, self.seconds / max(self.generation, 1)), self.seconds
        try:
            with time_limit(self.seconds_left, seconds + generations * pace):
                yield
        except Overdue:
            if not self.generation:
                raise TimeoutError(
                    f"the first generation was not scored within max_seconds="
                    f"{self.limits.max_seconds:g}; the simulator has stalled, or needs more time"
                ) from None
            self.was_cut_off, self.clock = True, max(self.clock, self.limits.max_seconds)
            self.stopped_by = self.stopped_by or StopReason.MAX_SECONDS
        if evolving:
            self.last_seconds = self.seconds - before

    @property
    def allowed(self) -> int:
        """The generations that can run before any limit could apply."""
        remaining = self.limits.generations - self.generation
        return 0 if self.finished else int(min(remaining, self._patience_left))
