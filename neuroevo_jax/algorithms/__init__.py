"""Evolutionary algorithms as immutable values. They know no problem and no device."""

from neuroevo_jax.algorithms.adaptive import AdaptiveGASP
from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.crowding import Crowding, DeterministicCrowding, ProbabilisticCrowding
from neuroevo_jax.algorithms.decoded import Decoded
from neuroevo_jax.algorithms.gasp import GASP
from neuroevo_jax.algorithms.neat import NEAT, DynNEAT
from neuroevo_jax.algorithms.sga import SGA
from neuroevo_jax.algorithms.sharing import FitnessSharing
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
    "FitnessSharing",
    "Info",
    "ProbabilisticCrowding",
    "Strategy",
]
