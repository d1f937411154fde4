"""What is measured on a network. Higher fitness is always better."""

from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.environments.control import Control
from neuroevo_jax.problems.environments.gymnasium import Gymnasium
from neuroevo_jax.problems.objective import Objective
from neuroevo_jax.problems.python import PythonObjective
from neuroevo_jax.problems.supervised.classification import Classification
from neuroevo_jax.problems.supervised.regression import Regression
from neuroevo_jax.problems.tasks.boxes import Boxes
from neuroevo_jax.problems.tasks.double_pole import DoublePole
from neuroevo_jax.problems.tasks.maze import Maze
from neuroevo_jax.problems.tasks.moving import RapidOptimum, SlowOptimum, StaticOptimum
from neuroevo_jax.problems.tasks.peaks import MovingPeaks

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
