"""What a problem offers to `evaluate` and `run`."""

import abc
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.genomes.scaling import Scaling
from neuroevo_jax.genomes.schema import Schema

# Who shares a key: nobody, the genomes of a generation, or every generation of a run.
KeyScope = Literal["genome", "generation", "run"]


def genome_keys(scope: KeyScope, key: Array, index: Array) -> Array:
    """The key of the genome or genomes at `index`, from their generation's."""
    if scope != "genome":
        return key
    fold = jax.vmap(jax.random.fold_in, (None, 0)) if jnp.ndim(index) else jax.random.fold_in
    return fold(key, index)


class Problem(Pytree, abc.ABC):
    """Says what to measure. The genome type decides how a population goes through it."""

    key_scope: ClassVar[KeyScope] = "generation"

    @property
    @abc.abstractmethod
    def arity(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""

    @abc.abstractmethod
    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        """Fitness [P], higher being better. `key` is [P] if `key_scope` is "genome"."""

    @property
    def stationary(self) -> bool:
        """Whether a genome's fitness is the same in every generation and for every key."""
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

    def observe(
        self, state: Any, fitness: Array, generation: Array
    ) -> tuple[Any, dict[str, Array]]:
        """The state once a generation is scored, and scalars for the history, by column name."""
        return state, {}

    def fit_scaling(self) -> Scaling:
        """The scaling that a new run gives its models."""
        return Scaling()

    def absorb(self, scaling: Scaling, schema: Schema) -> tuple["Problem", Scaling]:
        """The problem as kernels take it, for models with this scaling, and what remains of that.

        A problem with data scales them here, once and in float64, and leaves nothing.
        """
        return self, scaling

    def error(self, model: Model) -> float | None:
        """One model's mean loss in the user's units, if the problem has such a thing."""
        return None
