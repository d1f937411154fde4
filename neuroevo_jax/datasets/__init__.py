"""Data sets: the GASP paper's building data, a simulated stand-in, and Proben1 files."""

from neuroevo_jax.datasets.energy import building, simulated_building
from neuroevo_jax.datasets.proben1 import Proben1, read_proben1

__all__ = ["Proben1", "building", "read_proben1", "simulated_building"]
