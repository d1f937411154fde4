"""What is measured on a network. Higher fitness is always better."""

from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.environments.control import Control
from neuroevo_jax.problems.environments.gymnasium import Gymnasium
from neuroevo_jax.problems.match import Match
from neuroevo_jax.problems.objective import Objective
from neuroevo_jax.problems.python import PythonObjective
from neuroevo_jax.problems.supervised.classification import Classification
from neuroevo_jax.problems.supervised.regression import Regression
from neuroevo_jax.problems.tasks.arm import Arm
from neuroevo_jax.problems.tasks.boxes import Boxes
from neuroevo_jax.problems.tasks.double_pole import DoublePole
from neuroevo_jax.problems.tasks.maze import Maze
from neuroevo_jax.problems.tasks.moving import RapidOptimum, SlowOptimum, StaticOptimum
from neuroevo_jax.problems.tasks.peaks import MovingPeaks
from neuroevo_jax.problems.tasks.tic_tac_toe import TicTacToe

__all__ = [
    "Arm",
    "Boxes",
    "Classification",
    "Control",
    "DoublePole",
    "Gymnasium",
    "Match",
    "Maze",
    "MovingPeaks",
    "Objective",
    "Problem",
    "PythonObjective",
    "RapidOptimum",
    "Regression",
    "SlowOptimum",
    "StaticOptimum",
    "TicTacToe",
]
