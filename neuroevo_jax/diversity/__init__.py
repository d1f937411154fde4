"""Diversity measures. Each takes P genomes or a `Model` of them, and works under `jit`."""

from neuroevo_jax.diversity.loci import (
    centre_of_mass,
    entropy,
    hamming,
    linguistic_complexity,
    neighbourhood,
)
from neuroevo_jax.diversity.union import set_union, set_union_by_species, weighted_set_union

__all__ = [
    "centre_of_mass",
    "entropy",
    "hamming",
    "linguistic_complexity",
    "neighbourhood",
    "set_union",
    "set_union_by_species",
    "weighted_set_union",
]
