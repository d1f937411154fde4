"""Checkpoints. One is a saved `Result` that also holds what the run needs to go on."""

import glob
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core import files
from neuroevo_jax.core.platform import kernel
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.engine import step
from neuroevo_jax.engine.batch import Run, make_result
from neuroevo_jax.engine.fingerprint import describe, differences
from neuroevo_jax.engine.plan import Plan
from neuroevo_jax.engine.result import Continuation, Result
from neuroevo_jax.engine.step import RunState, Setup
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.problems.evaluation import score

SAVE_SECONDS = 60.0
_NUM_RESCORED = 16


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


def _settings(plan: Plan, run: Run) -> dict[str, str]:
    return describe("algorithm", run.algorithm) | {"seed": repr(run.seed)} | plan.description


def snapshot(plan: Plan, run: Run, state: RunState) -> Result:
    """The result so far, from which the run can go on."""
    continuation = Continuation(
        _settings(plan, run), state.algorithm, jax.tree.leaves(state.problem)
    )
    return make_result(plan, run, state).replace(continuation=continuation)


def prepare_path(path: Path, every_file: bool = False) -> None:
    """Clear away what killed writers left, and fail now if `path` could not be written later."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    name = "*" if every_file else glob.escape(path.name)
    for leftover in path.parent.glob(f".{name}.*.partial"):
        leftover.unlink(missing_ok=True)
    probe = path.with_name(f".{path.name}.probe.partial")
    probe.touch()
    probe.unlink(missing_ok=True)


def refuse_if_different(path: Path, saved: dict[str, str], wanted: dict[str, str]) -> None:
    """Raise an error that names what a checkpoint has differently."""
    if different := differences(saved, wanted):
        raise ValueError(
            f"the checkpoint {path} was made with other settings or data: {different}. "
            "Use another file, or delete it to start again"
        )


@kernel
def _rescore(setup: Setup, state: RunState, sample: Any) -> jax.Array:
    key = step.problem_key(setup.problem.key_scope, state.seed, state.generation)
    return score(Model(sample, setup.scaling), setup.problem, key, state.generation, state.problem)


def _check_scores(path: Path, plan: Plan, state: RunState) -> None:
    """A function cannot be compared, but the fitness that it gives can."""
    saved = state.fitness[:_NUM_RESCORED]
    bare = state.replace(algorithm=None, population=None, fitness=None, front=None)
    again = np.asarray(_rescore(plan.shared, bare, state.population[:_NUM_RESCORED]))
    tolerance = 1e-5 * np.median(np.abs(np.nan_to_num(saved, posinf=0, neginf=0)))
    same = np.isclose(again, saved, rtol=1e-4, atol=tolerance, equal_nan=True)
    # Rounding can derail a few chaotic episodes, so the majority decides.
    if same.mean() < 0.5:
        first = same.argmin()
        name = "the fitness that the problem's function gives a saved genome"
        refuse_if_different(path, {name: f"{saved[first]:.6g}"}, {name: f"{again[first]:.6g}"})


def restore(path: Path, plan: Plan, run: Run) -> RunState | None:
    """Bring `run` up to the checkpoint at `path` and return its state; None if there is no file."""
    if not path.exists():
        return None
    saved = files.read(path)
    if not isinstance(saved, Result) or saved.continuation is None or saved.genomes is None:
        raise ValueError(f"{path} holds a {type(saved).__name__}, not the checkpoint of a run")
    refuse_if_different(path, saved.continuation.settings, _settings(plan, run))
    if saved.num_generations > plan.generations:
        raise ValueError(
            f"the checkpoint {path} is at generation {saved.num_generations}, past generations="
            f"{plan.generations}; ne.load opens it as it stands"
        )
    run.generation, run.reached_target = saved.num_generations, saved.stop_reason == "target"
    run.seconds, run.records = saved.seconds, [saved.records]
    problem_tree = jax.tree.structure(plan.problem.init(jax.random.key(0)))
    state = RunState(
        seed=step.seed_data(run.seed),
        generation=np.int32(run.generation),
        reached_target=np.bool_(run.reached_target),
        algorithm=saved.continuation.algorithm_state,
        problem=jax.tree.unflatten(problem_tree, saved.continuation.problem_state),
        population=saved.genomes,
        fitness=saved.fitness,
        front=saved.champions,
    )
    if plan.has_user_code:
        _check_scores(path, plan, state)
    return state
