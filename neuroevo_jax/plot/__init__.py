"""Plots. Each draws on `ax`, or on a new figure if that is None, and returns the axes."""

from neuroevo_jax.plot.accuracy import error_by_size, predictions, sequence
from neuroevo_jax.plot.films import film
from neuroevo_jax.plot.networks import genome, network
from neuroevo_jax.plot.repertoires import repertoire
from neuroevo_jax.plot.runs import diversity, fitness, lifespans, lineage, overview, species_sizes
from neuroevo_jax.plot.searches import champions, maze, pareto
from neuroevo_jax.plot.studies import curves, heatmap
from neuroevo_jax.plot.substrates import pattern, weights

__all__ = [
    "champions",
    "curves",
    "diversity",
    "error_by_size",
    "film",
    "fitness",
    "genome",
    "heatmap",
    "lifespans",
    "lineage",
    "maze",
    "network",
    "overview",
    "pareto",
    "pattern",
    "predictions",
    "repertoire",
    "sequence",
    "species_sizes",
    "weights",
]
