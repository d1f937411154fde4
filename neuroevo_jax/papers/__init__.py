"""The papers' experiments: their arms as presets."""

from neuroevo_jax.papers.arms import gasp_arms

__all__ = ["gasp_arms"]
