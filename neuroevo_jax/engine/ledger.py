"""A sweep's record of its runs, and its checkpoint."""

from pathlib import Path

from neuroevo_jax.core import files
from neuroevo_jax.engine import checkpoint as checkpoints
from neuroevo_jax.engine.batch import Run, make_result
from neuroevo_jax.engine.plan import Plan
from neuroevo_jax.engine.result import Result
from neuroevo_jax.engine.scheduler import Outcome
from neuroevo_jax.engine.study import NOT_STARTED, Study


class Ledger:
    """What has become of each run so far, and the files that say so.

    The checkpoint itself is the `Study`. The runs' states, which together may not fit in memory,
    lie in a folder beside it, a file for each.
    """

    def __init__(self, study: Study, path: Path | None, writes: bool, keep: bool) -> None:
        self.path, self.writes, self.keep = path, writes, keep
        self._study, self._outcomes = study, dict[int, Outcome]()

    def run_path(self, number: int) -> Path:
        return Path(f"{self.path}.runs", f"{number}.npz")

    def resume(self, plan: Plan, runs: dict[int, Run]) -> dict[int, Run]:
        """Check every file before any is written. Returns the runs that are not finished."""
        if self.path is None:
            return runs
        if self.path.exists():
            saved = files.read(self.path)
            if not isinstance(saved, Study):
                raise ValueError(f"{self.path} holds a {type(saved).__name__}, not a sweep")
            checkpoints.refuse_if_different(self.path, saved.settings, self._study.settings)
        for number, run in runs.items():
            state = checkpoints.restore(self.run_path(number), plan, run)
            if state is not None:
                self._outcomes[number] = make_result(plan, run, state, self.keep)
        return {n: run for n, run in runs.items() if run.remaining(plan)}

    def enter(self, outcomes: dict[int, Outcome]) -> None:
        for number, outcome in outcomes.items():
            if isinstance(outcome, Result):
                if self.path and self.writes:
                    outcome.save(self.run_path(number))
                dropped = {} if self.keep else {"genomes": None, "fitness": None}
                outcome = outcome.replace(continuation=None, **dropped)
            self._outcomes[number] = outcome

    def study(self) -> Study:
        """The study so far, which is also saved."""
        outcomes = [self._outcomes.get(n, NOT_STARTED) for n in range(len(self._study.outcomes))]
        study = self._study.replace(outcomes=tuple(outcomes))
        if self.path and self.writes:
            files.save(study, self.path)
        return study
