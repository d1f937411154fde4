"""What a run hands back."""

import enum
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from neuroevo_jax.algorithms import last_state
from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.algorithms.multiobjective import tradeoffs
from neuroevo_jax.algorithms.multiobjective.tradeoffs import Tradeoffs
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree, static, take
from neuroevo_jax.files.paths import PathLike
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.evaluation import KeyAndState
from neuroevo_jax.problems.keys import KeyScope, Purpose, genome_keys, key_for, seed_data
from neuroevo_jax.results import history
from neuroevo_jax.results.continuation import Continuation
from neuroevo_jax.results.front import Front
from neuroevo_jax.results.records import Records, mean_over_generations
from neuroevo_jax.results.repertoire import Repertoire
from neuroevo_jax.results.summary import summary
from neuroevo_jax.results.tournament import Tournament
from neuroevo_jax.results.verdict import UNKNOWN, Fresh, Verdict
from neuroevo_jax.storage import archive

if TYPE_CHECKING:
    import pandas as pd


class StopReason(enum.StrEnum):
    """Why a run ended. Each equals its name in lower case."""

    GENERATIONS = enum.auto()
    TARGET = enum.auto()
    PATIENCE = enum.auto()
    MAX_SECONDS = enum.auto()
    CALLBACK = enum.auto()
    INTERRUPTED = enum.auto()  # or has not ended yet


class Result(Pytree, tag="result"):
    """A run's history and the models that it found.

    Attributes:
        algorithm: The algorithm, with its settings. If its class was not known when the result was
            loaded, a stand-in that has only those.
        seed: The run's seed.
        stationary: Whether fitness was declared or seen to be fixed. If so, `best` and `front` are
            the best of the whole run, and otherwise of its last generation.
        stop_reason: "generations", "target", "patience", "max_seconds", "callback" or
            "interrupted".
        seconds: Time spent evolving, without compiling.
        num_evaluations: Genomes scored to breed from.
        evaluation: The last population's `Evaluation`, or None where a sweep did not keep it.
    """

    algorithm: Algorithm
    seed: int
    stationary: bool = static()
    stop_reason: StopReason = static()
    seconds: float
    num_evaluations: int
    records: Records
    # A callback's result works it out only when asked, since that may score finalists again.
    verdict: Verdict | Callable[[], Verdict]
    key_scope: KeyScope = static()
    scaling: Scaling = static()
    schema: Schema = static()
    genomes: Genome | None
    evaluation: Evaluation | None
    continuation: Continuation | None = None
    tradeoffs: Tradeoffs | None = None
    kept: dict[str, Any] | None = None  # see `Algorithm.kept`

    def __post_init__(self) -> None:
        self._normalise(stop_reason=StopReason(self.stop_reason))

    @functools.cached_property
    def judged(self) -> Verdict:
        """The verdict, worked out."""
        return self.verdict() if callable(self.verdict) else self.verdict

    @property
    def champions(self) -> Front:
        """The genomes and scores behind `front`."""
        return self.judged.front

    @property
    def fitness(self) -> Any:
        """The last population's fitness [P], or None where a sweep did not keep it."""
        return None if self.evaluation is None else self.evaluation.fitness

    @property
    def train_error(self) -> float | None:
        """The mean loss of `best` on the training rows, in float64; None if there are no rows."""
        return self.judged.train_error

    @property
    def test_error(self) -> float | None:
        """The same on the `test` rows."""
        return self.judged.test_error

    @property
    def train_metric(self) -> str:
        """What `train_error` measures, in words."""
        return self.judged.train_metric

    @property
    def test_metric(self) -> str:
        """What `test_error` measures, in words."""
        return self.judged.test_metric

    @property
    def noisy(self) -> bool:
        """Whether fitness depended on the key. If so, `fresh_fitness` is the figure to quote."""
        return self.judged.winner is not None

    @property
    def fresh_fitness(self) -> float:
        """The mean fitness of `best` on keys that had no part in breeding or choosing it.

        Without noise that is `best_fitness`. NaN for a checkpoint from the middle of a noisy run,
        for a `Match`, for a problem that lacks `redraw`, and where a file of format version 1
        cannot tell.
        """
        return self.fresh.mean

    @property
    def fresh_standard_error(self) -> float:
        """The standard error of `fresh_fitness`."""
        return self.fresh.standard_error

    @property
    def fresh(self) -> Fresh:
        """`fresh_fitness` with its error, and the keys on which it failed."""
        unmeasured = Fresh(self.best_fitness, 0.0, 0) if self.stationary else UNKNOWN
        return self.judged.fresh or unmeasured

    @property
    def moving(self) -> bool:
        """Whether fitness moved. If so, `mean_best_fitness` is the figure to quote."""
        known = self.judged.moves
        return not (self.stationary or self.noisy) if known is None else known

    @property
    def test_fitness(self) -> float | None:
        """The fitness of `best` on a `test` problem, as a mean of fresh keys if that is noisy.

        None without one, and for rows, which have `test_error`.
        """
        return None if (tested := self.judged.tested) is None else tested.mean

    @property
    def test_standard_error(self) -> float | None:
        """The standard error of `test_fitness`."""
        return None if (tested := self.judged.tested) is None else tested.standard_error

    def _check_chosen(self) -> None:
        if not self.judged.is_chosen:
            raise ValueError(
                "this is a save from the middle of a noisy run, whose top scores are partly luck, "
                "so it has no winner yet; make the same call with its checkpoint and generations="
                f"{self.num_generations}, or score its `population` with ne.evaluate"
            )

    def _champion(self, size: int) -> Model:
        self._check_chosen()
        return jax.device_put(take(Model(self.champions.genomes, self.scaling, self.schema), size))

    @property
    def best_hidden(self) -> int:
        """The hidden nodes of `best`. Of equally fit champions, the smallest wins."""
        return self.judged.best_hidden

    @property
    def num_generations(self) -> int:
        """The number of generations that were scored."""
        return self.records.num_generations

    @functools.cached_property
    def best(self) -> Model:
        """The winning network."""
        if not np.isfinite(self.best_fitness):
            raise ValueError(
                f"no genome had a finite fitness in {self.num_generations} generations; "
                "check the fitness function and the data for NaN and overflow"
            )
        return self._champion(self.best_hidden)

    @property
    def best_fitness(self) -> float:
        """The fitness that `best` got in the run."""
        return float(self.champions.fitness[self.best_hidden])

    @property
    def best_generation(self) -> int:
        """The generation in which `best` was scored."""
        return int(self.champions.generation[self.best_hidden])

    @property
    def best_key(self) -> Any:
        """The key with which `best` was scored; `ne.evaluate` takes it, with `best_generation`.

        Where a key alone cannot bring back the problem's state, this holds both, as `key` and
        `state`.
        """
        seed, verdict = seed_data(self.seed), self.judged
        key = key_for(Purpose.PROBLEM, seed, self.best_generation, self.key_scope)
        key = genome_keys(self.key_scope, key, self.champions.index[self.best_hidden])
        needs_state = verdict.problem_state and not verdict.replayable
        return KeyAndState(key, verdict.problem_state or ()) if needs_state else key

    @property
    def mean_best_fitness(self) -> float:
        """Each generation's best fitness, averaged over the run: the score where targets move."""
        best = self.records.best_fitness
        return float(mean_over_generations(best, np.isfinite(best)))

    @functools.cached_property
    def front(self) -> dict[int, Model]:
        """The best network for each number of hidden nodes that occurred."""
        return {size: self._champion(size) for size in self.front_fitness}

    @property
    def front_fitness(self) -> dict[int, float]:
        """The fitness of each network in `front`."""
        scores = self.champions.fitness.tolist()
        return {size: score for size, score in enumerate(scores) if np.isfinite(score)}

    @functools.cached_property
    def population(self) -> Model:
        """The last population that was scored, as a `Model` with a leading axis.

        Of islands on several processes, each has its own.
        """
        if self.genomes is None:
            raise ValueError("this result kept no population; a sweep needs keep_populations=True")
        return jax.device_put(Model(self.genomes, self.scaling, self.schema))

    def _non_dominated(self) -> Tradeoffs:
        if (found := self.tradeoffs) is None:
            raise ValueError("only a run of ne.Pareto has non-dominated models; see `front`")
        self._check_chosen()
        if self.judged.objectives is not None:
            found = found.replace(objectives=self.judged.objectives)
        genomes, objectives = take((found.genomes, found.objectives), found.best_first())
        return found.replace(genomes=genomes, objectives=objectives)

    @functools.cached_property
    def pareto(self) -> Model:
        """`Pareto`'s non-dominated models, as a population, from the best first objective down."""
        return jax.device_put(Model(self._non_dominated().genomes, self.scaling, self.schema))

    @property
    def pareto_objectives(self) -> np.ndarray:
        """Their objectives [models, objectives], as last scored or, with noise, on fresh keys."""
        return np.asarray(self._non_dominated().objectives)

    @property
    def pareto_reference(self) -> np.ndarray:
        """The point from which the history's hypervolume is measured."""
        return np.asarray(self._non_dominated().reference)

    @property
    def hypervolume(self) -> float:
        """What `pareto_objectives` dominate, from `pareto_reference`."""
        if self.judged.objectives is None and self.tradeoffs is not None:
            self._check_chosen()
            return float(self.records.metrics["hypervolume"][-1])
        return float(tradeoffs.hypervolume(self.pareto_objectives, self.pareto_reference))

    def _kept(self, name: str, source: str) -> Any:
        if name not in (self.kept or {}):
            raise ValueError(
                f"only a run of {source} has that, and in a sweep only with keep_populations=True"
            )
        return (self.kept or {})[name]

    @functools.cached_property
    def repertoire(self) -> Repertoire:
        """The elites of `MapElites`."""
        elites = self._kept("elites", "ne.MapElites")
        self._check_chosen()
        if (fresh := self.judged.elite_fitness) is not None:
            elites = elites.replace(fitness=fresh)
        return Repertoire(elites, self.scaling, self.schema)

    @property
    def novelty_archive(self) -> np.ndarray:
        """The behaviours [entries, numbers] that `Novelty` remembers, of all islands."""
        padded = self._kept("novelty_archive", "ne.Novelty")
        is_used = np.isfinite(entries := padded.reshape(-1, padded.shape[-1]))
        return entries[is_used.any(axis=1)][:, is_used.any(axis=0)]

    @property
    def state(self) -> Any:
        """The last state of an algorithm of your own; from a file, its arrays by path.

        On islands each array has an entry for each. Random keys are given as their data.
        """
        return last_state.restored(self._kept("state", "an algorithm of your own"))

    @functools.cached_property
    def tournament(self) -> Tournament:
        """The games that chose the winner of a `Match`."""
        self._check_chosen()
        if (games := self.judged.tournament) is None:
            raise ValueError("only a run on ne.Match has a tournament")
        order = np.argsort(games.generations, kind="stable")[(games.generations == 0).sum() :]
        models = jax.device_put(Model(take(games.models, order), self.scaling, self.schema))
        scores = games.scores[np.ix_(order, order)]
        return Tournament(models, games.generations[order], scores, games.standings[order])

    @functools.cached_property
    def history(self) -> "pd.DataFrame":
        """A row for each generation, counted from 1."""
        return history.table(self.records)

    @functools.cached_property
    def species_sizes(self) -> "pd.DataFrame":
        """Members of each species: a row for each generation and a column for each species' id."""
        return history.species_sizes(self.records)

    @functools.cached_property
    def species(self) -> "pd.DataFrame":
        """A row for each species: its `id`, `birth`, `last` generation, `lifespan` and `sizes`."""
        return history.species(self.records)

    @functools.cached_property
    def lineage(self) -> "pd.DataFrame":
        """The line of descent of `best`, a row for each generation. Needs `lineage=True`.

        `index` is the ancestor's place in its generation; `parent` and `mate` are places in the
        generation before, or -1 in the first.
        """
        index = int(self.champions.index[self.best_hidden])
        return history.lineage(self.records, self.best_generation, index)

    @property
    def evaluations_per_second(self) -> float:
        """Genomes scored a second, breeding included and compiling not."""
        return self.num_evaluations / self.seconds

    def save(self, path: PathLike) -> None:
        """Write the result to an `.npz` file that `ne.load` reads."""
        archive.save(self.replace(verdict=self.judged), path)

    def __repr__(self) -> str:
        return summary(self)
