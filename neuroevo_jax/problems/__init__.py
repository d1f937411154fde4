"""What is measured on a network. Higher fitness is always better."""

from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.boxes import Boxes
from neuroevo_jax.problems.classification import Classification
from neuroevo_jax.problems.control import Control
from neuroevo_jax.problems.double_pole import DoublePole
from neuroevo_jax.problems.gymnasium import Gymnasium
from neuroevo_jax.problems.maze import Maze
from neuroevo_jax.problems.moving import RapidOptimum, SlowOptimum, StaticOptimum
from neuroevo_jax.problems.objective import Objective
from neuroevo_jax.problems.peaks import MovingPeaks
from neuroevo_jax.problems.python import PythonObjective
from neuroevo_jax.problems.regression import Regression

__all__ = [
    "Boxes",
    "Classification",
    "Control",
    "DoublePole",
    "Gymnasium",
    "Maze",
    "MovingPeaks",
    "Objective",
    "Problem",
    "PythonObjective",
    "RapidOptimum",
    "Regression",
    "SlowOptimum",
    "StaticOptimum",
]
