"""What a problem offers to `evaluate` and `run`."""

import abc
import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import check_survives_jax, full_products
from neuroevo_jax.core.pytree import Pytree, static, take
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.keys import KeyScope, genome_keys
from neuroevo_jax.runtime.compiling import kernel
from neuroevo_jax.runtime.signals import interruptible


class Scene(NamedTuple):
    """One step of an episode, for a film."""

    seconds: float
    draw: Callable[[], Any]  # gives uint8 [height, width, 3], until the next step is taken


class Problem(Pytree, abc.ABC):
    """Says what to measure. The genome type decides how a population goes through it.

    Attributes:
        key_scope: Who shares a key: "genome" for nobody, "generation" or "run".
        on_host: Whether `score` is plain Python, to be called between the compiled parts of a step.
        has_dead_ends: Whether fitness can lead where the problem is never `solved`, so that a
            search which has settled should begin again.
        scales_by_play: Whether `fit_scaling` may come out otherwise next time, so that a run goes
            on with its checkpoint's.
        replayable: Whether the state that `score` reads follows from the key and the generation.
    """

    key_scope: ClassVar[KeyScope] = "generation"
    on_host: ClassVar[bool] = False
    has_dead_ends: ClassVar[bool] = False
    scales_by_play: ClassVar[bool] = False
    replayable: ClassVar[bool] = False

    @property
    @abc.abstractmethod
    def arity(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""

    @abc.abstractmethod
    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Any:
        """Fitness [P], higher being better, or an `Evaluation`.

        `key` is [P] if `key_scope` is "genome".
        """

    @property
    def stationary(self) -> bool:
        """Declares that a genome's fitness never changes. A run also derives that from a trace."""
        return False

    @property
    def moving(self) -> bool:
        """Declares that fitness changes with the generation, for Python that no trace sees into."""
        return False

    @property
    def scores_apart(self) -> bool:
        """Whether `score`, on the host, takes any few genomes with a key [P] for each."""
        return False

    @property
    def is_solitary(self) -> bool:
        """Whether it is certain that a genome's fitness does not depend on the other genomes."""
        return False

    @property
    def schema(self) -> Schema:
        """What the inputs and outputs of models evolved here mean."""
        return Schema()

    def init(self, key: Array) -> Any:
        """State kept through a run, such as a landscape, before the first generation."""
        return None

    def advance(self, state: Any, key: Array, generation: Array) -> Any:
        """The state for `generation`, from that of the one before."""
        return state

    def redraw(self, state: Any, key: Array, generation: Array) -> Any:
        """`state` with its luck, such as a batch of rows, drawn again from `key`.

        What is the world that genomes must adapt to stays as it is. A problem that draws random
        numbers into its state must write this, or it gets no fresh fitness and reaches no target.
        """
        return state

    def observe(
        self, state: Any, fitness: Array, generation: Array
    ) -> tuple[Any, dict[str, Array]]:
        """The state once a generation is scored, and scalars for the history, by column name."""
        return state, {}

    def meet(self, state: Any, population: Model, key: Array) -> Any:
        """The state from `init` with room for genomes, which the first population shows."""
        return state

    def remember(
        self, state: Any, population: Model, fitness: Array, key: Array, generation: Array
    ) -> Any:
        """The state from `observe` with the genomes that it keeps of a scored generation."""
        return state

    @property
    def keeps_genomes(self) -> bool:
        """Whether it has written `meet` or `remember`."""
        return (type(self).meet, type(self).remember) != (Problem.meet, Problem.remember)

    def solved(self, champion: Model, fitness: Array) -> Array | None:
        """Whether a generation's best solves the task, which ends the run. None if none can."""
        return None

    @property
    def has_goal(self) -> bool:
        """Whether it can be `solved`."""
        return type(self).solved is not Problem.solved

    def fit_scaling(self) -> Scaling:
        """The scaling that a new run gives its models."""
        return Scaling()

    def scorer(self, scaling: Scaling, schema: Schema) -> "Scorer":
        """The problem made ready for the genomes of models with this scaling and schema."""
        check_survives_jax(type(self).__name__, None if self.on_host else self)
        return Scorer(self, scaling, schema)

    def estimator(self, scorer: "Scorer") -> "Scorer | None":
        """A cheap, noisy stand-in for this problem's `scorer`, which runs then breed on.

        Their finalists are scored once by the `scorer` itself, whose fitness must be fixed.
        """
        return None

    def scenes(self, model: Model, seed: int) -> Generator[Scene, None, None]:
        """An episode of one model, for `ne.plot.film`."""
        raise ValueError(
            f"{type(self).__name__} has no pictures; ne.problems.Gymnasium and DoublePole have"
        )

    def error(self, model: Model) -> float | None:
        """One model's mean loss in the user's units, if the problem has such a thing."""
        return None

    @property
    def metric(self) -> str:
        """What `error` measures, in words."""
        return "error"


@contextlib.contextmanager
def _on_host(generation: Any) -> Iterator[None]:
    """Python may take hours, so a request to stop does not wait for it."""
    try:
        with interruptible(), full_products():
            yield
    except Exception as error:
        error.add_note(f"This happened while scoring generation {generation}.")
        raise


def _apart(key: Array) -> Array:
    """A key that is no genome's."""
    return jax.random.fold_in(key, 2**31 + 1)


class Scorer(Pytree):
    """A problem as kernels take it, with what turns bare genomes into its models."""

    problem: Problem
    scaling: Scaling = static(default=Scaling())
    schema: Schema = static(default=Schema())

    def first_state(self, key: Array, genomes: Genome | None) -> Any:
        """The problem's state before the first generation, which has these genomes."""
        state = self.problem.init(key)
        if genomes is None or not self.problem.keeps_genomes:
            return state
        population = genomes if genomes.is_population else genomes[None]
        return self.problem.meet(state, Model(population, self.scaling, self.schema), _apart(key))

    def remember(
        self, state: Any, genomes: Genome, fitness: Array, key: Array, generation: Array
    ) -> Any:
        """`Problem.remember`, from the generation's key."""
        if not self.problem.keeps_genomes:
            return state
        population = Model(genomes, self.scaling, self.schema)
        return self.problem.remember(state, population, fitness, _apart(key), generation)

    def with_keys(self, genomes: Genome, keys: Array, generation: Array, state: Any) -> Evaluation:
        """A population's evaluation from the keys that `Problem.score` is to get."""
        model = Model(genomes, self.scaling, self.schema)
        with _on_host(generation) if self.problem.on_host else contextlib.nullcontext():
            score = self.problem.score(model, keys, generation, state)
        return Evaluation.of(score).checked(len(genomes))

    def score(
        self, genomes: Genome, key: Array, generation: Array, state: Any, first: Any = None
    ) -> Evaluation:
        """A population's evaluation from its generation's key, or one genome's from its own.

        A part of a generation begins at the index `first`.
        """
        scope = self.problem.key_scope
        if genomes.is_population:
            index = jnp.arange(len(genomes))
            keys = genome_keys(scope, key, index if first is None else first + index)
            return self.with_keys(genomes, keys, generation, state)
        keys = key[None] if scope == "genome" else key
        return take(self.with_keys(genomes[None], keys, generation, state), 0)

    def solved(self, champion: Genome, fitness: Array) -> Array:
        """`Problem.solved`, for a problem that has a goal."""
        verdict = self.problem.solved(Model(champion, self.scaling, self.schema), fitness)
        return jnp.asarray(verdict, bool).reshape(()) & jnp.isfinite(fitness)


@kernel
def compiled_score(
    scorer: Scorer, genomes: Genome, key: Array, generation: Array, state: Any, first: Any = None
) -> Evaluation:
    """`Scorer.score`, traced once for all the programs that hold it."""
    return scorer.score(genomes, key, generation, state, first)


def score(scorer: Scorer, genomes: Genome, key: Array, generation: Any, state: Any) -> Evaluation:
    """`Scorer.score`, compiled unless the problem is one for the host."""
    if scorer.problem.on_host:
        return scorer.score(jax.device_get(genomes), key, generation, state)
    return compiled_score(scorer, genomes, key, generation, state)
