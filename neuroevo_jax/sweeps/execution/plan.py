"""What one call of `sweep` is to run."""

import contextlib
import functools
import threading
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.tracing import shapes_of
from neuroevo_jax.kernels.choice import forced_form
from neuroevo_jax.loop.drivers import first_records
from neuroevo_jax.loop.experiment import Experiment, shape_of
from neuroevo_jax.loop.outcome import Outcome
from neuroevo_jax.loop.progress import Limits, Progress
from neuroevo_jax.loop.resume.code_check import CodeCheck
from neuroevo_jax.loop.run_batch import Lineup
from neuroevo_jax.storage.description import describe
from neuroevo_jax.sweeps.figures import figures
from neuroevo_jax.sweeps.origin import Fingerprints, Origin, fingerprints, has_code


class Plan:
    """Every arm with every seed. A run's number counts through the seeds of each arm in turn.

    Attributes:
        shapes: For each arm, the place of the first arm that shares its program.
    """

    def __init__(
        self,
        experiment: Experiment,
        arms: dict[str, Algorithm],
        seeds: tuple[int, ...],
        limits: Limits,
    ) -> None:
        self.experiment, self.arms, self.seeds, self.limits = experiment, arms, seeds, limits
        self.names, self.algorithms = list(arms), list(arms.values())
        self.num_runs, self._seeds = len(arms) * len(seeds), np.array(seeds, np.int64)
        self.descriptions = {name: describe("", arm) for name, arm in arms.items()}
        first: dict[Any, int] = {}
        shapes = [first.setdefault(shape_of(arm), n) for n, arm in enumerate(self.algorithms)]
        self.shapes = np.array(shapes)
        self._checks: dict[Any, CodeCheck] = {}
        self._lock = threading.Lock()
        self._sources = self.fingerprints()

    def fingerprints(self) -> dict[str, Fingerprints]:
        """By arm, of the user's code as it is now."""
        experiment, shared = self.experiment, self.experiment.shared
        of_all = fingerprints(
            problem=experiment.problem,
            test=experiment.test,
            refine=shared.refinement,
            record=shared.replace(train=None, test=None, refinement=None),
        )
        return {name: of_all | fingerprints(algorithm=arm) for name, arm in self.arms.items()}

    def arms_of(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arms that these runs have, and each run's place among those."""
        return np.unique(numbers // len(self.seeds), return_inverse=True)

    def lineup(self, numbers: np.ndarray, width: int) -> Lineup:
        """For a stack of these runs."""
        arms, of_run = self.arms_of(numbers)
        return Lineup([self.algorithms[arm] for arm in arms], of_run, width)

    def progress(self, numbers: np.ndarray) -> Progress:
        """These runs before their first generation."""
        return Progress(self._seeds[numbers % len(self.seeds)], self.limits)

    def code(self, algorithm: Algorithm) -> CodeCheck:
        """Arms of one shape share it, unless they hold code of their own."""
        key = id(algorithm) if has_code(algorithm) else shape_of(algorithm)
        with self._lock:
            if key not in self._checks:
                self._checks[key] = CodeCheck(self.experiment, algorithm)
            return self._checks[key]

    def origin(self, arms: Any, with_code: bool) -> Origin:
        """Of the arms at these places."""
        names, code = [self.names[arm] for arm in arms], {}
        digests = functools.cache(lambda check: check.digests)
        for name in names if with_code else ():
            with contextlib.suppress(Exception):  # its runs fail with this error, and report it
                code[name] = digests(self.code(self.arms[name]))
        texts = {name: self.descriptions[name].texts for name in names}
        experiment, sources = self.experiment, {name: self._sources[name] for name in names}
        return Origin(
            experiment.description.texts,
            texts,
            code,
            sources,
            experiment.scaling,
            tuple(sorted(experiment.description.defaults)),
        )

    def _blank_figures(self, algorithm: Algorithm) -> dict[str, Any]:
        experiment, code = self.experiment, self.code(algorithm)
        judge = experiment.programs(algorithm).judge
        judge.meet(code.as_scored.population)
        with forced_form("cpu"):  # as the template is
            records = shapes_of(first_records, experiment.constants(algorithm), code.template)
        shapes = (
            records,
            code.template.replace(problem=None, scored_in=None, test=None),
        )
        records, state = jax.tree.map(lambda s: np.zeros((1, *s.shape), s.dtype), shapes)
        state.front.fitness[:] = -np.inf  # so that there is no winner to score
        runs = self.progress(np.zeros(1, int))
        runs.add(take(records, None), np.ones(1, int), False)
        stack = Outcome.of(experiment, judge, runs, state).judged(is_final=False)
        tested = stack.verdict.fresh if judge.tests_winners else None
        return figures(stack.replace(verdict=stack.verdict.replace(tested=tested)), algorithm)

    def columns(self) -> tuple[str, ...]:
        """Those of figures that the table will have at the end."""
        names: dict[str, Any] = {}
        for arm in np.unique(self.shapes):
            with contextlib.suppress(Exception):  # likewise
                names |= self._blank_figures(self.algorithms[arm])
        return tuple(names)
