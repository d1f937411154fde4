"""What a run hands back."""

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core import files
from neuroevo_jax.core.pytree import Pytree, static, take
from neuroevo_jax.engine import history
from neuroevo_jax.engine.front import Front
from neuroevo_jax.engine.step import Records, problem_key, seed_data
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.genomes.scaling import Scaling
from neuroevo_jax.genomes.schema import Schema
from neuroevo_jax.problems.base import KeyScope, genome_keys

if TYPE_CHECKING:
    import pandas as pd


class Continuation(Pytree):
    """What a checkpoint holds beyond the result so far."""

    settings: dict[str, str]
    algorithm_state: Any
    problem_state: Any  # the leaves


class Result(Pytree):
    """A run's history and the models that it found.

    Attributes:
        algorithm: The algorithm, with its settings.
        seed: The run's seed.
        stationary: Whether fitness stayed put. If so, `best` and `front` are the best of the whole
            run, and otherwise of its last generation.
        stop_reason: "generations", "target" or "interrupted".
        seconds: Time spent evolving, without compiling.
        num_evaluations: Genomes scored.
        fitness: The last population's fitness [P], or None where a sweep did not keep it.
        train_error: The mean loss of `best` on the training rows, computed in float64. None if
            the problem has no rows.
        test_error: The same on the `test` rows.
    """

    algorithm: Algorithm
    seed: int
    stationary: bool = static()
    stop_reason: str = static()
    seconds: float
    num_evaluations: int
    records: Records
    champions: Front
    key_scope: KeyScope = static()
    scaling: Scaling = static()
    schema: Schema = static()
    genomes: Genome | None
    fitness: Any
    train_error: float | None = None
    test_error: float | None = None
    continuation: Continuation | None = None

    def _model(self, genome: Genome) -> Model:
        return Model(jax.tree.map(jnp.asarray, genome), self.scaling, self.schema)

    @property
    def best_hidden(self) -> int:
        """The hidden nodes of `best`. Of equally fit champions, the smallest wins."""
        return int(np.argmax(self.champions.fitness))

    @property
    def num_generations(self) -> int:
        """The number of generations that were scored."""
        return len(self.records["best_fitness"])

    @functools.cached_property
    def best(self) -> Model:
        """The winning network."""
        if not np.isfinite(self.best_fitness):
            raise ValueError(
                f"no genome had a finite fitness in {self.num_generations} generations; "
                "check the fitness function and the data for NaN and overflow"
            )
        return self._model(take(self.champions.genomes, self.best_hidden))

    @property
    def best_fitness(self) -> float:
        """The fitness of `best`."""
        return float(self.champions.fitness[self.best_hidden])

    @property
    def best_generation(self) -> int:
        """The generation in which `best` was scored."""
        return int(self.champions.generation[self.best_hidden])

    @property
    def best_key(self) -> Array:
        """The key with which `best` was scored; `ne.evaluate` takes it, with `best_generation`."""
        key = problem_key(self.key_scope, seed_data(self.seed), self.best_generation)
        return genome_keys(self.key_scope, key, self.champions.index[self.best_hidden])

    @property
    def mean_best_fitness(self) -> float:
        """Each generation's best fitness, averaged over the run: the score where targets move."""
        best = self.records["best_fitness"].astype(np.float64)
        return float(best[np.isfinite(best)].mean())

    @functools.cached_property
    def front(self) -> dict[int, Model]:
        """The best network for each number of hidden nodes that occurred."""
        genomes = self.champions.genomes
        return {size: self._model(take(genomes, size)) for size in self.front_fitness}

    @property
    def front_fitness(self) -> dict[int, float]:
        """The fitness of each network in `front`."""
        scores = self.champions.fitness.tolist()
        return {size: score for size, score in enumerate(scores) if np.isfinite(score)}

    @functools.cached_property
    def population(self) -> Model:
        """The last population that was scored, as a `Model` with a leading axis."""
        if self.genomes is None:
            raise ValueError("this sweep did not keep populations; pass keep_populations=True")
        return self._model(self.genomes)

    @functools.cached_property
    def history(self) -> "pd.DataFrame":
        """A row for each generation, counted from 1."""
        return history.table(self.records, self.champions.genomes)

    @functools.cached_property
    def species_sizes(self) -> "pd.DataFrame":
        """Members of each species: a row for each generation and a column for each species' id."""
        return history.species_sizes(self.records)

    @functools.cached_property
    def species(self) -> "pd.DataFrame":
        """A row for each species: its `id`, `birth`, `last` generation, `lifespan` and `sizes`."""
        return history.species(self.records)

    @property
    def evaluations_per_second(self) -> float:
        """Genomes scored a second, breeding included and compiling not."""
        return self.num_evaluations / self.seconds

    def save(self, path: files.PathLike) -> None:
        """Write the result to an `.npz` file that `ne.load` reads."""
        files.save(self, path)

    def __repr__(self) -> str:
        stop = {"target": ", reached its target", "interrupted": ", interrupted"}
        lines = [
            f"Result of {self.algorithm!r}, seed {self.seed}",
            f"  generations   {self.num_generations}{stop.get(self.stop_reason, '')}",
        ]
        if np.isfinite(self.best_fitness):
            best = self.best
            lines += [
                f"  best fitness  {self.best_fitness:.6g} in generation {self.best_generation}",
                f"  best network  {best.num_hidden} hidden nodes, {best.num_links} links",
            ]
        errors = {"train error": self.train_error, "test error": self.test_error}
        lines += [f"  {name:14}{error:.6g}" for name, error in errors.items() if error is not None]
        lines.append(f"  speed         {self.evaluations_per_second:,.0f} evaluations a second")
        return "\n".join(lines)
