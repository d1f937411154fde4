"""Evolutionary algorithms as immutable values. They know no problem and no device."""

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.gasp import GASP
from neuroevo_jax.algorithms.neat import NEAT, DynNEAT
from neuroevo_jax.algorithms.sga import SGA

__all__ = ["GASP", "NEAT", "SGA", "Algorithm", "DynNEAT", "Info"]
