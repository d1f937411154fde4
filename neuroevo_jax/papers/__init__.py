"""The papers' experiments: their arms as presets."""

from neuroevo_jax.papers.arms import dynneat_arms, gasp_arms

__all__ = ["dynneat_arms", "gasp_arms"]
