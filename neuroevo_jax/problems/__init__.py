"""What is measured on a network. Higher fitness is always better."""

from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.control import Control
from neuroevo_jax.problems.moving import RapidOptimum, SlowOptimum, StaticOptimum
from neuroevo_jax.problems.objective import Objective
from neuroevo_jax.problems.regression import Regression

__all__ = [
    "Control",
    "Objective",
    "Problem",
    "RapidOptimum",
    "Regression",
    "SlowOptimum",
    "StaticOptimum",
]
