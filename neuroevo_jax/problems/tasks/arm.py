"""A planar arm, the usual first task for MAP-Elites."""

import math
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.settings import Settings, count
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem


class Arm(Settings, Problem):
    """Bend an arm of length 1 as evenly as can be. The behaviour is where its tip ends.

    A network gets a joint's place along the arm, from -1 to 1, and π times the tanh of its output
    is that joint's angle. Fitness is 1 less the angles' standard deviation over π.

    Attributes:
        num_joints: The joints, each followed by a link of the same length.
    """

    num_joints: int = count(20, low=2)
    behaviour_bounds: ClassVar[Any] = (-1.0, 1.0), (-1.0, 1.0)

    @property
    def arity(self) -> tuple[int, int]:
        return 1, 1

    @property
    def stationary(self) -> bool:
        return True

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Evaluation:
        def evaluation(network: Network, _: None) -> Evaluation:
            bends = jnp.tanh(network(jnp.linspace(-1, 1, self.num_joints, dtype="f4")[:, None]))
            headings = math.pi * jnp.cumsum(bends)
            tip = jnp.stack([jnp.cos(headings).mean(), jnp.sin(headings).mean()])
            return Evaluation(1 - bends.std(), behaviour=tip)

        return population.map(evaluation)
