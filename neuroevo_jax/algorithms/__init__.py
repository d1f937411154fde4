"""Evolutionary algorithms as immutable values. They know no problem and no device."""

from neuroevo_jax.algorithms.adaptive import AdaptiveGASP
from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.conservation import SpeciesConservation
from neuroevo_jax.algorithms.crowding import Crowding, DeterministicCrowding, ProbabilisticCrowding
from neuroevo_jax.algorithms.decoded import Decoded
from neuroevo_jax.algorithms.gasp import GASP
from neuroevo_jax.algorithms.hyperneat import HyperNEAT
from neuroevo_jax.algorithms.islands import Islands
from neuroevo_jax.algorithms.neat import NEAT, DynNEAT
from neuroevo_jax.algorithms.novelty import Novelty
from neuroevo_jax.algorithms.pareto import Pareto
from neuroevo_jax.algorithms.sga import SGA
from neuroevo_jax.algorithms.sharing import DynamicSharing, FitnessSharing
from neuroevo_jax.algorithms.species_de import SpeciesDE
from neuroevo_jax.algorithms.strategy import Strategy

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
    "Novelty",
    "Pareto",
    "ProbabilisticCrowding",
    "SpeciesConservation",
    "SpeciesDE",
    "Strategy",
]
