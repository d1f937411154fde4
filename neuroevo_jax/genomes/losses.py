"""The losses that native kernels have built in."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.pytree import Pytree, static

Loss = Callable[[Array, Array], Array]


def squared_error(prediction: Array, target: Array) -> Array:
    """The default loss of a regression."""
    return (prediction - target) ** 2


def cross_entropy(scores: Array, one_hot: Array) -> Array:
    """Minus the log of the probability that softmax gives the right class."""
    return -(jax.nn.log_softmax(scores) * one_hot).sum()


# Kernels know them by their names, which `layouts.LOSSES` has.
BUILT_IN = (squared_error, cross_entropy)


class ScaledLoss(Pytree):
    """One row's loss: the mean of `function(outputs * scale + offset, target)`.

    If it `is_weighted`, the target's last entry is the row's weight, which multiplies that.
    """

    function: Loss = static()
    scale: Any = 1.0  # [] or [O]
    offset: Any = 0.0
    is_weighted: bool = static(default=False)

    def parted(self, y: Array) -> tuple[Array, Any]:
        """The targets themselves, and the weights or 1."""
        return (y[..., :-1], y[..., -1]) if self.is_weighted else (y, 1)

    def __call__(self, outputs: Array, target: Array) -> Array:
        target, weight = self.parted(target)
        return weight * jnp.mean(self.function(outputs * self.scale + self.offset, target))
