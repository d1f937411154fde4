"""What a problem says about genomes, and an algorithm is told."""

from typing import Any

import jax.numpy as jnp

from neuroevo_jax.core import precision
from neuroevo_jax.core.pytree import Pytree


class Evaluation(Pytree, tag="evaluation"):
    """A score that says more than one number. For a population, each array has a leading axis.

    Attributes:
        fitness: The number by which genomes are ranked and a winner is chosen. Higher is better.
        objectives: If given, several numbers to weigh against each other. Higher is better.
        behaviour: If given, numbers that say what the network did, such as where it ended.
    """

    fitness: Any
    objectives: Any = None
    behaviour: Any = None

    @classmethod
    def of(cls, score: Any) -> "Evaluation":
        """`score`, which may be a bare fitness."""
        return score if isinstance(score, Evaluation) else cls(score)

    def simplified(self) -> Any:
        """The bare fitness, if that is all there is."""
        return self.fitness if self.objectives is None and self.behaviour is None else self

    def map(self, function: Any) -> "Evaluation":
        """`function` of each part that is given. A part may be a list of numbers."""
        parts = self.fitness, self.objectives, self.behaviour
        return Evaluation(*(None if part is None else function(part) for part in parts))

    def checked(self, size: int, may_shift: bool = False) -> "Evaluation":
        """As JAX's floats, if it is of `size` genomes. See `precision.narrowed_fitness`."""
        precision.check_survives_jax("evaluation", self.replace(fitness=None))
        narrowed = self.replace(fitness=precision.narrowed_fitness(self.fitness, may_shift))
        checked = narrowed.map(lambda part: jnp.asarray(part, precision.default_float()))
        if checked.fitness.shape != (size,):
            raise ValueError(f"fitness must have shape ({size},), got {checked.fitness.shape}")
        for name in ("objectives", "behaviour"):
            if (part := getattr(checked, name)) is not None and part.shape[:1] != (size,):
                raise ValueError(f"{name} must have shape ({size}, ...), got {part.shape}")
        return checked
