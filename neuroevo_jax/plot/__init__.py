"""Plots. Each draws on `ax`, or on a new figure if that is None, and returns the axes."""

from neuroevo_jax.plot.networks import network
from neuroevo_jax.plot.runs import diversity, fitness, overview, species_sizes

__all__ = ["diversity", "fitness", "network", "overview", "species_sizes"]
