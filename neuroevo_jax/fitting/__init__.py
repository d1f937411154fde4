"""From rows of data to one small, accurate model."""

from neuroevo_jax.fitting.choice import Fit, fit

__all__ = ["Fit", "fit"]
