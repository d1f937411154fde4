"""A sweep's record of its runs, and its checkpoint."""

import contextlib
import functools
import re
from collections.abc import Mapping
from pathlib import Path

from neuroevo_jax.loop.experiment import Experiment
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.resume import checkpoint as checkpoints
from neuroevo_jax.loop.resume.code_check import CodeCheck
from neuroevo_jax.loop.run_batch import Judging, make_result
from neuroevo_jax.loop.step import RunState
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.description import Description, describe
from neuroevo_jax.sweeps.study import NoResult, Outcome, Study

_RUN_FILE, _PARTIAL_FILE = re.compile(r"\d+\.npz"), re.compile(r"\.\d+\.npz\.\w+\.partial")


class Ledger:
    """What has become of each run so far, and the files that say so.

    The checkpoint itself is the `Study`. The runs' states, which together may not fit in memory,
    lie in a folder beside it, a file for each. Each process writes those of its own runs.
    """

    def __init__(self, experiment: Experiment, empty: Study, path: Path | None, keep: bool) -> None:
        self.experiment, self.path, self._keep = experiment, path, keep
        self._empty, self._outcomes, self._failures = (
            empty,
            dict[int, Result](),
            dict[int, NoResult](),
        )
        self._folder, self._is_new = Path(f"{path}.runs"), True
        self.saver = checkpoints.Saver()
        self._code = functools.cache(lambda arm: CodeCheck(experiment, empty.arms[arm]))

    @functools.cached_property
    def _description(self) -> Description:
        arms = describe("arms", list(self._empty.arms)) | describe("arms", self._empty.arms)
        return arms | describe("seeds", self._empty.seeds) | self.experiment.description

    def _arm(self, number: int) -> str:
        return list(self._empty.arms)[number // len(self._empty.seeds)]

    def run_path(self, number: int) -> Path:
        """The file of one run's state."""
        return self._folder / f"{number}.npz"

    def restore(self, number: int, run: Progress) -> RunState | None:
        """Bring `run` up to its saved state and return that; None if there is none."""
        if self.path is None:
            return None
        code = functools.partial(self._code, self._arm(number))
        return checkpoints.restore(self.run_path(number), self.experiment, run, code, self.path)

    def resume(self, runs: dict[int, Progress]) -> dict[int, Progress]:
        """Check every file before any is written. Returns the runs that are not finished."""
        if self.path is None or not self.path.exists():
            return runs
        saved, self._is_new = archive.read(self.path), False
        if not isinstance(saved, Study):
            advice = "; ne.run goes on from it, with its arm and seed" * isinstance(saved, Result)
            raise ValueError(f"{self.path} holds a {type(saved).__name__}, not a sweep{advice}")
        checkpoints.refuse(self.path, self._description.differences(saved.settings))
        pending = {}
        for number, run in runs.items():
            kept = saved.outcomes[number]
            if (state := self.restore(number, run)) is not None:
                run.check_clock()
                self.enter({number: self._slimmed(self._result(run, state, run.finished))})
            if isinstance(kept, Result) and kept.num_generations > run.generation:
                run = self._without_state(number, run, kept, saved)
            if not run.finished:
                pending[number] = run
        return pending

    def _without_state(self, number: int, run: Progress, kept: Result, saved: Study) -> Progress:
        """Take a result whose state is lost. It stands until its run, started again, is longer."""
        assert self.path is not None
        arm, new_settings = self._arm(number), bool(self._description.added_since(saved.settings))
        checkpoints.refuse_if_longer(self.path, kept, run)
        code = self._code(arm).difference(kept, (saved.code or {}).get(arm), new_settings)
        checkpoints.refuse(self.path, code)
        self.enter({number: kept})
        as_kept = Progress(run.algorithm, run.seed, run.limits, clock=kept.seconds)
        as_kept.add(kept.records, kept.noisy)
        as_kept.stopped_by = StopReason.TARGET if kept.stop_reason == StopReason.TARGET else None
        return as_kept if as_kept.finished else run

    def open(self) -> None:
        """Clear away what killed writers left and, if the checkpoint is new, any old states."""
        for file in self._folder.glob("*"):
            if _PARTIAL_FILE.fullmatch(file.name) or (
                self._is_new and _RUN_FILE.fullmatch(file.name)
            ):
                file.unlink()
        self._folder.mkdir(exist_ok=True)
        self.save()

    def _slimmed(self, result: Result) -> Result:
        return result if self._keep else result.replace(genomes=None, evaluation=None)

    def _result(self, run: Progress, state: RunState, is_final: bool) -> Result:
        return make_result(self.experiment, run, state, Judging.NOW if is_final else Judging.NEVER)

    def report(self, number: int, run: Progress, state: RunState, is_final: bool) -> Result:
        """Save a run's state, and return its result for the study."""
        result = self._result(run, state, is_final)
        if self.path is not None:
            self.saver.save(self._continued(number, result, run, state), self.run_path(number))
        return self._slimmed(result)

    def _continued(self, number: int, result: Result, run: Progress, state: RunState) -> Result:
        code = self._code(self._arm(number))
        return checkpoints.with_continuation(result, self.experiment, run, state, code)

    def rescue(self, number: int, run: Progress, state: RunState, error: Exception) -> None:
        """Hand a failed run over with its error, and in a file that `run` goes on from."""
        result, path = self._result(run, state, False), checkpoints.rescue_path()
        is_saved = self.saver.save(self._continued(number, result, run, state), path)
        checkpoints.hand_over(error, result, path if is_saved else None)

    def enter(self, outcomes: dict[int, Outcome]) -> None:
        """Take the runs' latest outcomes. A result never gives way to a shorter one."""
        for number, outcome in outcomes.items():
            old = self._outcomes.get(number)
            if isinstance(outcome, NoResult):
                self._failures[number] = outcome
            elif old is None or outcome.num_generations >= old.num_generations:
                self._outcomes[number] = outcome

    def _study_of(self, known: Mapping[int, Outcome]) -> Study:
        outcomes = [known.get(number, NoResult()) for number in range(len(self._empty.outcomes))]
        code = {}
        for arm in self._empty.arms if self.path else ():
            with contextlib.suppress(Exception):  # its runs fail with this error, and report it
                code[arm] = self._code(arm).digests
        settings = self._description.texts
        return self._empty.replace(outcomes=tuple(outcomes), settings=settings, code=code)

    def study(self) -> Study:
        """The study so far."""
        return self._study_of(self._outcomes | self._failures)

    def save(self) -> None:
        """Write the study so far to the checkpoint."""
        assert self.path is not None
        # The file keeps what a run had reached before it failed.
        self.saver.save(self._study_of(self._failures | self._outcomes), self.path)
