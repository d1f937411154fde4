"""Checkpoints. One is a saved `Result` that also holds what the run needs to go on."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo_jax.algorithms.wrappers.islands import num_islands
from neuroevo_jax.algorithms.wrappers.ring import resized
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.loop import reporting
from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.placement import with_dealt
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.resume.code_check import CodeCheck
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.problems.evaluation import replay_state
from neuroevo_jax.problems.keys import Purpose, key_for, seed_data
from neuroevo_jax.results import parts
from neuroevo_jax.results.continuation import Continuation
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.runtime.devices import DeviceGroup
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.description import Description, describe
from neuroevo_jax.storage.leaves import fill, leaves_by_path

SAVE_SECONDS = 60.0


class Schedule:
    """When a save is due: every so many generations or, by default, every minute."""

    def __init__(self, every: int | None) -> None:
        self.every, self._due_at = every, time.monotonic() + SAVE_SECONDS

    @classmethod
    def checked(cls, checkpoint: Any, every: Any) -> "Schedule":
        """The schedule for a user's arguments."""
        if every is not None and checkpoint is None:
            raise ValueError("checkpoint_every needs checkpoint, the file to save to")
        return cls(None if every is None else check_count("checkpoint_every", every))

    def limit(self, generation: int, wanted: int) -> int:
        """How many of the `wanted` generations may run before the next save."""
        return wanted if self.every is None else min(wanted, self.every - generation % self.every)

    def is_due(self, generation: int) -> bool:
        """Whether to save at this generation. The clock starts again if so."""
        if self.every is not None:
            return generation % self.every == 0
        if due := time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + SAVE_SECONDS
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


def refuse_if_longer(path: Path, saved: Result, run: Progress) -> None:
    """A checkpoint never gets shorter."""
    if saved.num_generations > run.limits.generations:
        raise ValueError(
            f"the checkpoint {path} is at generation {saved.num_generations}, past generations="
            f"{run.limits.generations}; ne.load opens it as it stands"
        )


def _describe(experiment: Experiment, run: Progress) -> Description:
    return (
        describe("algorithm", run.algorithm) | describe("seed", run.seed) | experiment.description
    )


def with_continuation(
    result: Result, experiment: Experiment, run: Progress, state: RunState, code: CodeCheck
) -> Result:
    """`result` as a checkpoint, from which its run can go on."""
    continuation = Continuation(
        settings=_describe(experiment, run).texts,
        algorithm_state=leaves_by_path(state.algorithm),
        problem_state=leaves_by_path(state.problem),
        front=state.front,
        clock=run.clock,
        test_state=leaves_by_path(state.test),
        code=code.digests,
        shortlist=leaves_by_path(state.shortlist),
    )
    return result.replace(continuation=continuation)


def rescue_path() -> Path:
    """Where a simulator's hours go if its run fails without a checkpoint."""
    return Path(tempfile.mkdtemp(prefix="neuroevo-jax-"), "run.npz")


def hand_over(error: BaseException, result: Result, path: Path | None) -> None:
    """Give an error the run so far, and name the file that holds it, if one does."""
    error.result = result  # type: ignore[attr-defined]
    note = f"The run up to generation {result.num_generations} is this error's `result`"
    error.add_note(note + (f", and is saved in {path}." if path else "."))


def _saved_state(experiment: Experiment, saved: Any, template: RunState) -> RunState:
    kept, seed, test = saved.continuation, seed_data(saved.seed), experiment.shared.test
    problem_state = fill(template.problem, kept.problem_state, "the problem's state")
    if kept.test_state is None:  # format version 1 kept none
        key = key_for(Purpose.TEST, seed, 0)
        test_state = test and replay_state(test.problem, key, saved.num_generations)
    else:
        test_state = fill(template.test, kept.test_state, "the test problem's state")
    scored_in = saved.judged.problem_state or kept.problem_state
    fitness = template.evaluation.fitness.dtype
    if (found := saved.tradeoffs) is not None:
        like = resized(template.population, len(found.objectives), len(template.population))
        found = found.replace(genomes=fill(like, leaves_by_path(found.genomes), "the front"))
    return RunState(
        seed=seed,
        generation=np.int32(saved.num_generations),
        algorithm=fill(template.algorithm, kept.algorithm_state, "the algorithm's state"),
        problem=problem_state,
        test=test_state,
        front=fill(template.front, leaves_by_path(kept.front), "the front"),
        population=fill(template.population, leaves_by_path(saved.genomes), "the population"),
        evaluation=saved.evaluation.map(lambda part: part.astype(fitness, copy=False)),
        scored_in=fill(template.problem, scored_in, "the problem's state"),
        num_genomes=np.int32(saved.num_evaluations // saved.num_generations),
        tradeoffs=found,
        shortlist=template.shortlist and fill(template.shortlist, kept.shortlist, "the shortlist"),
    )


def restore(
    path: Path,
    experiment: Experiment,
    run: Progress,
    code_check: Callable[[], CodeCheck],
    shown: Path | None = None,
    islands: np.ndarray | None = None,
) -> RunState | None:
    """Bring `run` up to the checkpoint at `path` and return its state; None if there is no file.

    Errors name the file `shown`, which is the one to delete, if that is another. Of
    `islands`, only those with these numbers are read, if any are given.
    """
    if not path.exists():
        return None
    saved, shown = archive.read(path), shown or path
    if not isinstance(saved, Result) or saved.continuation is None:
        raise ValueError(f"{path} holds a {type(saved).__name__}, not the checkpoint of a run")
    description, kept = _describe(experiment, run), saved.continuation
    refuse(shown, description.differences(kept.settings))
    refuse_if_longer(shown, saved, run)
    code, total = code_check(), num_islands(run.algorithm)
    islands = np.arange(total) if islands is None else islands
    saved = parts.assembled(path, saved, islands)
    template = with_dealt(
        code.template, lambda tree: tree if total == 1 else resized(tree, len(islands), total)
    )
    try:
        state = _saved_state(experiment, saved, template)
    except ValueError as error:
        raise _refusal(shown, str(error)) from None
    if islands[0] == 0:  # the check scores the first island again
        has_new_settings = bool(description.added_since(kept.settings))
        refuse(shown, code.difference(saved, kept.code, has_new_settings))
    nature = experiment.programs(run.algorithm).judge.meet(code.as_scored.population)
    run.add(saved.records, nature.is_noisy)
    run.seconds, run.clock = saved.seconds, kept.clock
    run.stopped_by = StopReason.TARGET if saved.stop_reason == StopReason.TARGET else None
    return state
