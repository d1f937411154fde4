"""Diversity measures on the links that a population holds. All work under `jit` and `vmap`."""

from neuroevo_jax.diversity.union import set_union, set_union_by_species

__all__ = ["set_union", "set_union_by_species"]
