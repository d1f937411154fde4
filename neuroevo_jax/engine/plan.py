"""The arguments of a run, checked and made ready for the device."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import numpy as np

from neuroevo_jax import diversity
from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core import files
from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.engine import history
from neuroevo_jax.engine.fingerprint import describe
from neuroevo_jax.engine.gradients import Refinement
from neuroevo_jax.engine.result import Result
from neuroevo_jax.engine.step import Setup
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.genomes.scaling import Scaling
from neuroevo_jax.genomes.schema import Schema
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.evaluation import check_problem
from neuroevo_jax.problems.rows import RowProblem

Measure = Callable[[Genome], Any]
Record = Mapping[str, Measure] | Iterable[Measure | str] | Measure | str
Start = Model | Genome | Result | files.PathLike


def check_algorithm(name: str, algorithm: Any) -> None:
    """Refuse anything that is not an algorithm."""
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"{name} must be an algorithm such as ne.GASP(), got {algorithm!r}")


def check_refinable(problem: Any) -> None:
    """Refuse a problem that has no gradient to descend."""
    if not isinstance(problem, RowProblem):
        raise ValueError(
            f"refinement needs a Regression or a Classification, got {type(problem).__name__}"
        )


def check_seed(seed: Any) -> int:
    """`seed` as an int."""
    return check_count("seed", seed, 0, 2**63 - 1)


def _named_measures(record: Record) -> tuple[tuple[str, Measure], ...]:
    pairs: list[tuple[Any, Any]]
    if isinstance(record, Mapping):
        pairs = list(record.items())
    else:
        measures = [record] if callable(record) or isinstance(record, str) else record
        pairs = [(getattr(m, "__name__", str(m)), m) for m in measures]
        pairs = [
            (name, getattr(diversity, m) if m in diversity.__all__ else m) for name, m in pairs
        ]
    taken = set(history.COLUMNS)
    for name, measure in pairs:
        if not callable(measure) or not isinstance(name, str):
            raise ValueError(
                f"record takes functions of a population, or {', '.join(diversity.__all__)}; "
                f"got {measure!r}"
            )
        if name in taken:
            raise ValueError(
                f"the history already has a column {name!r}; record={{name: function}}"
            )
        taken.add(name)
    return tuple(pairs)


def _starting_model(start: Start | None) -> Model | None:
    if start is None:
        return None
    value = start if isinstance(start, Model | Genome | Result) else files.read(start)
    if isinstance(value, Result):
        # Crowding scores its children too, after its members.
        return value.population[: value.algorithm.population_size]
    if not isinstance(value, Model | Genome):
        raise ValueError(f"start needs a model, a population or a result, but {start} is neither")
    return value if isinstance(value, Model) else Model(value)


@dataclasses.dataclass(frozen=True)
class Plan:
    """What the runs of one call share."""

    problem: Problem
    test: Problem | None
    generations: int
    start: Model | None
    scaling: Scaling
    schema: Schema
    shared: Setup  # without an algorithm

    @functools.cached_property
    def description(self) -> dict[str, str]:
        """What a checkpoint must share with this plan. The number of generations may differ."""
        parts = {
            "problem": self.problem,
            "test": self.test,
            "start": self.start,
            "refine": self.shared.refinement,
            "target_fitness": self.shared.target_fitness,
            "record": [name for name, _ in self.shared.record],
        }
        return {k: v for name, part in parts.items() for k, v in describe(name, part).items()}

    @property
    def has_user_code(self) -> bool:
        """Whether the problem holds a function, which its description cannot capture."""
        return any(text.startswith("a ") for text in self.description.values())

    def setup(self, algorithm: Algorithm) -> Setup:
        """The arguments of the compiled step."""
        # Strongly typed, so that a run's program does not depend on how its settings were written.
        return self.shared.replace(algorithm=jax.tree.map(np.float32, algorithm))

    def starting_genomes(self, algorithm: Algorithm) -> Genome | None:
        """The first population, if it is given."""
        return algorithm.starting_genomes(self.start, self.shared.problem.arity)


def _check_test_size(what: str, size: int, wanted: int) -> None:
    if size != wanted:
        raise ValueError(f"test has {size} {what}, but the problem has {wanted}")


def make_plan(
    problem: Problem,
    generations: int,
    test: Problem | None = None,
    target_fitness: float | None = None,
    start: Start | None = None,
    record: Record = (),
    refine: Refinement | int | None = None,
) -> Plan:
    """Check the arguments, and scale the data."""
    check_problem("problem", problem)
    generations = check_count("generations", generations)
    target = np.inf if target_fitness is None else check_number("target_fitness", target_fitness)
    model, schema = _starting_model(start), problem.schema
    # A warm start keeps the scaling that its weights were evolved for.
    scaling = problem.fit_scaling() if model is None else model.scaling
    prepared, remaining = problem.absorb(scaling, schema if model is None else model.schema)
    if model is not None and model.schema.classes:
        schema = schema.replace(
            classes=model.schema.classes, output_names=model.schema.output_names
        )
    prepared_test = None
    if test is not None:
        check_problem("test", test)
        _check_test_size("inputs", test.arity[0], problem.arity[0])
        prepared_test, test_remaining = test.absorb(scaling, schema)
        _check_test_size("outputs", prepared_test.arity[1], prepared.arity[1])
        if test_remaining != remaining:
            raise ValueError(f"test must be of the problem's kind, got {type(test).__name__}")
    if refine is not None:
        check_refinable(problem)
        refine = refine if isinstance(refine, Refinement) else Refinement(refine)
    measures = _named_measures(record)
    shared = Setup(None, prepared, prepared_test, np.float32(target), refine, remaining, measures)  # type: ignore[arg-type]
    return Plan(problem, test, generations, model, scaling, schema, shared)
