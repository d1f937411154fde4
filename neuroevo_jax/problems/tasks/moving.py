"""The three function-approximation problems of Krčah's DynNEAT paper."""

import abc
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.genomes.losses import ScaledLoss, squared_error
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem

_POSITION = np.linspace(0, 1, 600)[:, None]
# The paper's f_A with n = 1: a ramp, a plateau and one period of a cosine.
_SHAPE = np.where(
    _POSITION < 0.5, np.minimum(8 * _POSITION - 1, 1), np.cos(4 * np.pi * (_POSITION - 0.5))
).astype(np.float32)
_STEP = np.where(_POSITION < 0.5, 1, -1).astype(np.float32)


class _Curve(Problem):
    """One input runs from -1 to 1 in 600 steps. Fitness is `1 - min(MSE, 1)`."""

    @property
    def arity(self) -> tuple[int, int]:
        return 1, 1

    @property
    def x(self) -> np.ndarray:
        """The inputs [600, 1]."""
        return 2 * _POSITION - 1

    @abc.abstractmethod
    def target(self, generation: Array | int) -> Array:
        """The wanted outputs [600, 1] in a generation, counted from 1."""

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        x, y = jnp.asarray(self.x, jnp.float32), self.target(generation)
        return 1 - jnp.minimum(population.mean_loss(x, y, ScaledLoss(squared_error)), 1)


class StaticOptimum(_Curve):
    """A ramp, a plateau and a cosine that never move. Fitness is `1 - min(MSE, 1)`."""

    @property
    def stationary(self) -> bool:
        return True

    def target(self, generation: Array | int = 1) -> Array:
        return jnp.asarray(_SHAPE)


class SlowOptimum(_Curve):
    """The static curve, swelling from zero to full size and back every 50 generations."""

    def target(self, generation: Array | int) -> Array:
        phase = jnp.asarray(generation % 50, jnp.float32) * (2 * np.pi / 50)
        return (1 + jnp.sin(phase)) / 2 * _SHAPE


class RapidOptimum(_Curve):
    """A step from 1 down to -1 in odd generations, and from -1 up to 1 in even ones."""

    def target(self, generation: Array | int) -> Array:
        return jnp.where(generation % 2 == 1, _STEP, -_STEP)
