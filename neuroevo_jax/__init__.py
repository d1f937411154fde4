"""Neuroevolution of weights and structure, with whole populations as tensors.

Names load on first use, so importing the package is instant and changes no JAX setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from neuroevo_jax import datasets as datasets
    from neuroevo_jax import diversity as diversity
    from neuroevo_jax import papers as papers
    from neuroevo_jax import plot as plot
    from neuroevo_jax import problems as problems
    from neuroevo_jax.algorithms import GASP as GASP
    from neuroevo_jax.algorithms import NEAT as NEAT
    from neuroevo_jax.algorithms import SGA as SGA
    from neuroevo_jax.algorithms import Algorithm as Algorithm
    from neuroevo_jax.algorithms import Crowding as Crowding
    from neuroevo_jax.algorithms import DeterministicCrowding as DeterministicCrowding
    from neuroevo_jax.algorithms import DynNEAT as DynNEAT
    from neuroevo_jax.algorithms import FitnessSharing as FitnessSharing
    from neuroevo_jax.algorithms import ProbabilisticCrowding as ProbabilisticCrowding
    from neuroevo_jax.engine.arms import grid as grid
    from neuroevo_jax.engine.gradients import Refinement as Refinement
    from neuroevo_jax.engine.loading import load as load
    from neuroevo_jax.engine.refine import refine as refine
    from neuroevo_jax.engine.reporting import EvolutionWarning as EvolutionWarning
    from neuroevo_jax.engine.result import Result as Result
    from neuroevo_jax.engine.run import run as run
    from neuroevo_jax.engine.study import Study as Study
    from neuroevo_jax.engine.sweep import sweep as sweep
    from neuroevo_jax.fitting import Fit as Fit
    from neuroevo_jax.fitting import fit as fit
    from neuroevo_jax.genomes.graph.genome import GraphGenome as GraphGenome
    from neuroevo_jax.genomes.matrix.genome import MatrixGenome as MatrixGenome
    from neuroevo_jax.genomes.model import Model as Model
    from neuroevo_jax.problems import Classification as Classification
    from neuroevo_jax.problems import Objective as Objective
    from neuroevo_jax.problems import Problem as Problem
    from neuroevo_jax.problems import Regression as Regression
    from neuroevo_jax.problems.evaluation import evaluate as evaluate

_SUBMODULES = ("datasets", "diversity", "papers", "plot", "problems")
_NAMES = {
    "algorithms": (
        "GASP",
        "SGA",
        "Algorithm",
        "NEAT",
        "DynNEAT",
        "Crowding",
        "DeterministicCrowding",
        "FitnessSharing",
        "ProbabilisticCrowding",
    ),
    "engine.loading": ("load",),
    "engine.reporting": ("EvolutionWarning",),
    "engine.result": ("Result",),
    "engine.run": ("run",),
    "genomes.matrix.genome": ("MatrixGenome",),
    "genomes.model": ("Model",),
    "problems": ("Objective", "Problem", "Regression", "Classification"),
    "problems.evaluation": ("evaluate",),
    "genomes.graph.genome": ("GraphGenome",),
    "engine.sweep": ("sweep",),
    "engine.arms": ("grid",),
    "engine.study": ("Study",),
    "engine.refine": ("refine",),
    "engine.gradients": ("Refinement",),
    "fitting": ("fit", "Fit"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
