"""The arguments of a run or a sweep, checked and made ready for the device."""

import collections
import dataclasses
import functools
import math
import threading
from typing import Any, NamedTuple

import jax
import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.algorithms.wrappers.islands import num_islands
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import concatenate
from neuroevo_jax.core.settings import check_choice, check_count, check_number
from neuroevo_jax.files.paths import PathLike, as_path
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.drivers import CompiledDriver, HostDriver
from neuroevo_jax.loop.judging.judge import Judge
from neuroevo_jax.loop.measures import Record, name_measures
from neuroevo_jax.loop.progress import Limits
from neuroevo_jax.loop.step import Constants
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem, Scorer
from neuroevo_jax.problems.environments.control import Control
from neuroevo_jax.problems.evaluation import check_problem, with_loss_apart
from neuroevo_jax.problems.match import Match
from neuroevo_jax.refinement.descent import Refinement, check_refinable
from neuroevo_jax.results import parts
from neuroevo_jax.results.result import Result
from neuroevo_jax.runtime.user_function import traced_apart
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.description import Description, describe

Start = Model | Genome | Result | PathLike

# A sweep goes through its shapes of algorithm in order, so it needs the programs of just a few.
_MAX_KEPT_SHAPES = 4


def check_algorithm(name: str, algorithm: Any) -> None:
    """Refuse anything that is not an algorithm."""
    if not isinstance(algorithm, Algorithm):
        raise TypeError(f"{name} must be an algorithm such as ne.GASP(), got {algorithm!r}")


def check_seed(seed: Any) -> int:
    """`seed` as an int."""
    return check_count("seed", seed, 0, 2**63 - 1)


def _starting_model(start: Start | None) -> Model | None:
    if start is None:
        return None
    value = start if isinstance(start, Model | Genome | Result) else parts.read(start)
    if isinstance(value, Result) and "elites" in (value.kept or {}) and len(value.repertoire):
        elites = value.repertoire  # a sample from all over the map, if there are too many
        size = min(len(elites), value.algorithm.population_size)
        return elites.models[np.linspace(0, len(elites) - 1, size).astype(int)]
    if isinstance(value, Result):
        # Crowding scores its children too, after its members.
        scored = value.num_evaluations // value.num_generations // num_islands(value.algorithm)
        places = np.arange(len(value.population))
        members = value.population[places[places % scored < value.algorithm.population_size]]
        if value.tradeoffs is None:
            return members
        genomes = concatenate(value.pareto.genome, members.genome)
        return members.replace(genome=genomes[: len(members)])
    if not isinstance(value, Model | Genome):
        raise ValueError(f"start needs a model, a population or a result, but {start} is neither")
    return value if isinstance(value, Model) else Model(value)


def _strongly_typed(algorithm: Algorithm) -> Algorithm:
    """So that a run's program does not depend on how its settings were written."""
    kinds = {bool: np.bool_, int: np.int32, float: np.float32, np.float64: np.float32}
    return jax.tree.map(lambda leaf: kinds.get(type(leaf), lambda same: same)(leaf), algorithm)


def shape_of(algorithm: Algorithm) -> tuple[Any, ...]:
    """What algorithms have in common if they can share a program."""
    leaves, structure = jax.tree.flatten(_strongly_typed(algorithm))
    return structure, *((leaf.shape, leaf.dtype) for leaf in leaves)


class Programs(NamedTuple):
    """What the runs of one shape of algorithm share."""

    driver: CompiledDriver | HostDriver
    judge: Judge


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What the runs of one call share."""

    problem: Problem
    test: Problem | None
    target_fitness: float | None
    start: Model | None
    scaling: Scaling
    schema: Schema
    shared: Constants  # without an algorithm
    allow_code_change: bool
    exact: Scorer | None  # for finalists, if the runs breed on an estimate of it
    _programs: Any = dataclasses.field(default_factory=collections.OrderedDict)
    _lock: Any = dataclasses.field(default_factory=threading.Lock)

    @functools.cached_property
    def description(self) -> Description:
        """What a checkpoint must share with this experiment."""
        given = {
            "problem": self.problem,
            "test": self.test,
            "start": self.start,
            "refine": self.shared.refinement,
            "target_fitness": np.float32(self.shared.target_fitness),
            "record": [name for name, _ in self.shared.record],
        }
        description = describe("lineage", self.shared.lineage, is_default=not self.shared.lineage)
        for name, part in given.items():
            description |= describe(name, part)
            if isinstance(part, Control) and self.scaling == Scaling():
                # A file from before this setting is unscaled, and goes on so with either value.
                description |= describe(f"{name}.scale", part.scale, is_default=True)
        return description

    def constants(self, algorithm: Algorithm) -> Constants:
        """The first argument of the step."""
        if self.problem.has_dead_ends and self.problem.stationary:
            algorithm = algorithm.for_goal()
        if self.problem.stationary and not self.shared.lineage:
            algorithm = algorithm.for_fixed_fitness()
        return self.shared.replace(algorithm=_strongly_typed(algorithm))

    def check_limits(self, limits: Limits) -> None:
        """Refuse those that would be read from a fitness that is only relative."""
        is_given = self.target_fitness is not None or limits.patience < math.inf
        if isinstance(self.problem, Match) and is_given:
            raise ValueError(
                "a Match takes no target_fitness and no patience, since its fitness is relative; "
                "give an opponent as test=, and read the history's test_fitness in a callback"
            )

    def starting_genomes(self, algorithm: Algorithm) -> Genome | None:
        """The first population, if it is given."""
        return algorithm.starting_genomes(self.start, self.shared.train.problem.arity)

    def programs(self, algorithm: Algorithm) -> Programs:
        """The driver and the judge for algorithms of this one's shape."""
        shape = shape_of(algorithm)
        with self._lock:
            if shape not in self._programs:
                driver = HostDriver() if self.shared.on_host else CompiledDriver()
                self._programs[shape] = Programs(
                    driver, Judge(self.constants(algorithm), self.exact)
                )
                if len(self._programs) > _MAX_KEPT_SHAPES:
                    self._programs.popitem(last=False)
            return self._programs[shape]


def _check_test_size(what: str, size: int, wanted: int) -> None:
    if size != wanted:
        raise ValueError(f"test has {size} {what}, but the problem has {wanted}")


def _scaling(problem: Problem, checkpoint: PathLike | None) -> Scaling:
    """Random play may differ between calls, releases and devices, so a checkpoint keeps its own."""
    if problem.scales_by_play and checkpoint is not None and as_path(checkpoint).is_file():
        saved = archive.read(checkpoint, Scaling.file_tag)
        if saved and (saved.inputs is None or len(saved.inputs.scale) == problem.arity[0]):
            return saved
    return problem.fit_scaling()


def make_experiment(
    problem: Problem,
    test: Problem | None = None,
    target_fitness: float | None = None,
    start: Start | None = None,
    record: Record = (),
    refine: Refinement | int | None = None,
    lineage: bool = False,
    checkpoint: PathLike | None = None,
    allow_code_change: bool = False,
) -> Experiment:
    """Check the arguments, and scale the data."""
    check_problem("problem", problem)
    if target_fitness is not None:
        target_fitness = check_number("target_fitness", target_fitness)
    if isinstance(problem, Match):
        test = test if isinstance(test, Problem | None) else problem.against(test)
    model, schema = _starting_model(start), problem.schema
    # A warm start keeps the scaling and the order of columns that its weights were evolved for.
    scaling = _scaling(problem, checkpoint) if model is None else model.scaling
    if model is not None:
        kept = ["input_names", "columns"] * bool(model.schema.input_names and schema.input_names)
        if model.schema.classes or (model.schema.output_names and schema.output_names):
            kept += ["classes", "output_names"]
        schema = schema.replace(**{name: getattr(model.schema, name) for name in kept})
    train, tester = problem.scorer(scaling, schema), None
    if test is not None:
        check_problem("test", test)
        if test.keeps_genomes:
            raise ValueError(
                "a test sees only each generation's best, so it cannot keep genomes; for a Match, "
                "give a fixed opponent"
            )
        _check_test_size("inputs", test.arity[0], problem.arity[0])
        tester = with_loss_apart(test.scorer(scaling, schema))
        _check_test_size("outputs", tester.problem.arity[1], train.problem.arity[1])
    if refine is not None:
        check_refinable(problem)
        refine = refine if isinstance(refine, Refinement) else Refinement(refine)
    train = with_loss_apart(train) if refine is None else train
    estimator = problem.estimator(train)
    shared = Constants(
        algorithm=None,  # type: ignore[arg-type]
        train=estimator or train,
        test=tester,
        target_fitness=default_float().type(np.inf if target_fitness is None else target_fitness),
        refinement=refine,
        record=tuple((name, traced_apart(each)) for name, each in name_measures(record)),
        lineage=check_choice("lineage", lineage, (False, True)),
        is_fixed=np.bool_(problem.stationary),
    )
    may_change = check_choice("allow_code_change", allow_code_change, (False, True))
    return Experiment(
        problem,
        test,
        target_fitness,
        model,
        scaling,
        schema,
        shared,
        may_change,
        estimator and train,
    )
