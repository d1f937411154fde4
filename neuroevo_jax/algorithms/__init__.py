"""Evolutionary algorithms as immutable values. They know no problem and no device."""

from neuroevo_jax.algorithms.adaptive import AdaptiveGASP
from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.gasp import GASP
from neuroevo_jax.algorithms.hyperneat import HyperNEAT
from neuroevo_jax.algorithms.multiobjective.pareto import Pareto
from neuroevo_jax.algorithms.neat import NEAT, DynNEAT
from neuroevo_jax.algorithms.niching.conservation import SpeciesConservation
from neuroevo_jax.algorithms.niching.crowding import (
    Crowding,
    DeterministicCrowding,
    ProbabilisticCrowding,
)
from neuroevo_jax.algorithms.niching.sharing import DynamicSharing, FitnessSharing
from neuroevo_jax.algorithms.niching.species_de import SpeciesDE
from neuroevo_jax.algorithms.repertoire.map_elites import MapElites
from neuroevo_jax.algorithms.sga import SGA
from neuroevo_jax.algorithms.strategy import Strategy
from neuroevo_jax.algorithms.wrappers.decoded import Decoded
from neuroevo_jax.algorithms.wrappers.islands import Islands
from neuroevo_jax.algorithms.wrappers.novelty import Novelty

__all__ = [
    "GASP",
    "NEAT",
    "SGA",
    "AdaptiveGASP",
    "Algorithm",
    "Crowding",
    "Decoded",
    "DeterministicCrowding",
    "DynNEAT",
    "DynamicSharing",
    "FitnessSharing",
    "HyperNEAT",
    "Info",
    "Islands",
    "MapElites",
    "Novelty",
    "Pareto",
    "ProbabilisticCrowding",
    "SpeciesConservation",
    "SpeciesDE",
    "Strategy",
]
