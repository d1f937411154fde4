"""What is measured on a network. Higher fitness is always better."""

from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.objective import Objective
from neuroevo_jax.problems.regression import Regression

__all__ = ["Objective", "Problem", "Regression"]
