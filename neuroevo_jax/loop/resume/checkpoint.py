"""Checkpoints. One is a saved `Result` that also holds what the run needs to go on."""

import math
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.algorithms.wrappers.islands import num_islands
from neuroevo_jax.algorithms.wrappers.ring import resized
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.loop import reporting
from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.outcome import Outcome
from neuroevo_jax.loop.placement import with_dealt
from neuroevo_jax.loop.progress import Limits, Progress
from neuroevo_jax.loop.resume.code_check import CodeCheck
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.problems.evaluation import replay_state
from neuroevo_jax.problems.keys import Purpose, key_for, seed_data
from neuroevo_jax.results import parts
from neuroevo_jax.results.result import Result
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.runtime.devices import DeviceGroup
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.description import Description, describe
from neuroevo_jax.storage.leaves import fill, leaves_by_path

SAVE_SECONDS = 60.0


class Schedule:
    """When a save is due: every so many generations or, by default, every minute."""

    def __init__(self, every: int | None) -> None:
        self.every, self.due_at, self._next = every, time.monotonic() + SAVE_SECONDS, math.inf

    @classmethod
    def checked(cls, checkpoint: Any, every: Any) -> "Schedule":
        """The schedule for a user's arguments."""
        if every is not None and checkpoint is None:
            raise ValueError("checkpoint_every needs checkpoint, the file to save to")
        return cls(None if every is None else check_count("checkpoint_every", every))

    def next_save(self, generation: int) -> float:
        """The generation up to which runs may go from this one."""
        if self.every is not None:
            self._next = (generation // self.every + 1) * self.every
        return self._next

    def is_due(self, generation: int) -> bool:
        """Whether to save at this generation. The clock starts again if so."""
        if self.every is not None:
            return generation >= self._next
        if due := time.monotonic() >= self.due_at:
            self.due_at = time.monotonic() + SAVE_SECONDS
        return due


class Saver:
    """Writes files. One that cannot be written must not cost the work that it was to protect."""

    def __init__(self) -> None:
        self.failure: str | None = None

    def save(self, value: Any, path: Path) -> bool:
        """Whether `value` was saved. The first failure is printed, as the run may last hours."""
        try:
            archive.save(value, path)
        except (OSError, MemoryError) as error:
            if self.failure is None:
                print(f"saving {path} failed; going on", file=sys.stderr)
            self.failure = f"{path} could not be saved ({error!r}), and may be out of date"
            return False
        return True

    def save_whole(self, checkpoint: Result, path: Path) -> None:
        """Save a run that one process holds."""
        if self.save(checkpoint, path):
            parts.clear(path)

    def save_in_parts(self, checkpoint: Result, path: Path, group: DeviceGroup, held: Any) -> None:
        """Save a run of which this process has the islands `held`. All processes call this."""
        name = parts.part_name(checkpoint.num_generations, group.rank, group.size)
        own = {name: tuple(held.tolist())} if len(held) else {}
        is_saved = not own or self.save(parts.islands_of(checkpoint), parts.folder_of(path) / name)
        reports = group.exchange(own if is_saved else self.failure)
        if failures := [report for report in reports if isinstance(report, str)]:
            self.failure = failures[0]
        elif group.rank == 0:
            names = {name: numbers for report in reports for name, numbers in report.items()}
            if self.save(parts.with_islands(checkpoint, (None, None, {}), names), path):
                parts.clear(path, names)

    def warn(self) -> None:
        """Warn if a save has failed."""
        if self.failure is not None:
            reporting.warn(f"{self.failure}; the result itself is whole", stacklevel=4)


def _refusal(path: Path, difference: str) -> ValueError:
    part = difference.partition(".")[0]
    remedy = (
        f"To go on, pass the settings of ne.load(path).{part}. Otherwise use"
        if part in ("algorithm", "arms")
        else "To go on anyway, pass allow_code_change=True. Otherwise use"
        if difference.startswith("the code in")
        else "Use"
    )
    return ValueError(
        f"the checkpoint {path} was made with other settings, data or code: {difference}. "
        f"{remedy} another file, or delete it to start again"
    )


def refuse(path: Path, difference: str | None) -> None:
    """Raise an error if a checkpoint has a `difference` from the call."""
    if difference:
        raise _refusal(path, difference)


def refuse_if_longer(path: Path, generations: int, limits: Limits) -> None:
    """A checkpoint never gets shorter."""
    if generations > limits.generations:
        raise ValueError(
            f"the checkpoint {path} is at generation {generations}, past generations="
            f"{limits.generations}; ne.load opens it as it stands"
        )


def _describe(experiment: Experiment, algorithm: Algorithm, seed: int) -> Description:
    return describe("algorithm", algorithm) | describe("seed", seed) | experiment.description


def of_run(outcome: Outcome, judged: ResultStack, algorithm: Algorithm, code: CodeCheck) -> Result:
    """One run's result as a checkpoint, from which it can go on."""
    result = outcome.to_go_on(judged).result(0, algorithm)
    assert result.continuation is not None
    settings = _describe(outcome.experiment, algorithm, result.seed).texts
    kept = result.continuation.replace(
        settings=settings, code=code.digests, clock=judged.clock.item()
    )
    return result.replace(continuation=kept)


def rescue_path() -> Path:
    """Where a simulator's hours go if its run fails without a checkpoint."""
    return Path(tempfile.mkdtemp(prefix="neuroevo-jax-"), "run.npz")


def hand_over(error: BaseException, result: Result, path: Path | None) -> None:
    """Give an error the run so far, and name the file that holds it, if one does."""
    error.result = result  # type: ignore[attr-defined]
    note = f"The run up to generation {result.num_generations} is this error's `result`"
    error.add_note(note + (f", and is saved in {path}." if path else "."))


def _filled(experiment: Experiment, saved: ResultStack, template: RunState) -> RunState:
    kept: Any = saved.continuation
    size, seed, test = len(saved.seed), seed_data(saved.seed), experiment.shared.test

    def fitted(shapes: Any, leaves: Any, name: str) -> Any:
        stacked = jax.tree.map(lambda s: jax.ShapeDtypeStruct((size, *s.shape), s.dtype), shapes)
        return fill(stacked, leaves, name)

    if kept.test_state is None:  # format version 1 kept none, and one run in a file
        key = key_for(Purpose.TEST, seed[0], 0)
        test_state = test and take(replay_state(test, None, key, int(saved.generations[0])), None)
    else:
        test_state = fitted(template.test, kept.test_state, "the test problem's state")
    scored_in = saved.verdict.problem_state or kept.problem_state
    fitness = template.evaluation.fitness.dtype
    if (found := saved.tradeoffs) is not None:
        like = resized(template.population, found.objectives.shape[1], len(template.population))
        found = found.replace(genomes=fitted(like, leaves_by_path(found.genomes), "the front"))
    return RunState(
        seed=seed,
        generation=saved.generations.astype(np.int32),
        algorithm=fitted(template.algorithm, kept.algorithm_state, "the algorithm's state"),
        problem=fitted(template.problem, kept.problem_state, "the problem's state"),
        test=test_state,
        front=fitted(template.front, leaves_by_path(kept.front), "the front"),
        population=fitted(template.population, leaves_by_path(saved.genomes), "the population"),
        evaluation=jax.tree.map(lambda part: part.astype(fitness, copy=False), saved.evaluation),
        scored_in=fitted(template.problem, scored_in, "the problem's state"),
        num_genomes=(saved.num_evaluations // saved.generations).astype(np.int32),
        tradeoffs=found,
        shortlist=template.shortlist
        and fitted(template.shortlist, kept.shortlist, "the shortlist"),
    )


def saved_state(
    path: Path, experiment: Experiment, saved: ResultStack, template: RunState
) -> RunState:
    """The states of the `saved` runs of the checkpoint `path`. `template` has one's shapes."""
    try:
        return _filled(experiment, saved, template)
    except ValueError as error:
        raise _refusal(path, str(error)) from None


def restore(
    path: Path,
    experiment: Experiment,
    algorithm: Algorithm,
    run: Progress,
    code_check: Callable[[], CodeCheck],
    islands: np.ndarray,
) -> RunState | None:
    """Bring one `run` up to the checkpoint at `path` and return its state; None without a file.

    Of islands, only those with these numbers are read.
    """
    if not path.exists():
        return None
    saved = archive.read(path)
    if not isinstance(saved, Result) or saved.continuation is None:
        raise ValueError(f"{path} holds a {type(saved).__name__}, not the checkpoint of a run")
    description, kept = _describe(experiment, algorithm, run.seeds.item()), saved.continuation
    refuse(path, description.differences(kept.settings))
    refuse_if_longer(path, saved.num_generations, run.limits)
    code, total = code_check(), num_islands(algorithm)
    saved = parts.assembled(path, saved, islands)
    template = with_dealt(
        code.template, lambda tree: tree if total == 1 else resized(tree, len(islands), total)
    )
    state = saved_state(path, experiment, stack := ResultStack.of(saved), template)
    if islands[0] == 0:  # the check scores the first island again
        has_new_settings = bool(description.added_since(kept.settings))
        refuse(
            path, code.difference(saved.replace(algorithm=algorithm), kept.code, has_new_settings)
        )
    nature = experiment.programs(algorithm).judge.meet(code.as_scored.population)
    run.resume(stack, nature.is_noisy)
    return state
