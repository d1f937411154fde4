"""Pictures of a HyperNEAT model."""

import numpy as np
from matplotlib.axes import Axes

from neuroevo_jax.core.settings import check_count
from neuroevo_jax.genomes.substrate import SubstrateGenome
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.plot.networks import as_model, network
from neuroevo_jax.plot.style import labelled_axes
from neuroevo_jax.results.result import Result


def _genome(model: Result | Model) -> SubstrateGenome:
    if not isinstance(genome := as_model(model).genome, SubstrateGenome):
        raise ValueError("this plot is of a model that HyperNEAT evolved")
    return genome


def pattern(model: Result | Model, ax: Axes | None = None) -> Axes:
    """The pattern network of a HyperNEAT model."""
    genome = _genome(model)
    return network(Model(genome.code, schema=Schema(*genome.decoder.pattern_names)), ax)


def weights(
    model: Result | Model, node: int | None = None, sheet: int = 1, ax: Axes | None = None
) -> Axes:
    """The weights that a pattern network draws into one node, at the places of their sources.

    `sheet` counts from 1 after the inputs. The node, by default the middle one, is ringed. Links
    that are not drawn are grey.
    """
    genome = _genome(model)
    projections = genome.decoder.projections
    links = projections[check_count("sheet", sheet, 1, len(projections)) - 1]
    middle = np.abs(links.targets - links.targets.mean(axis=0)).sum(axis=1).argmin()
    node = check_count("node", middle if node is None else node, 0, len(links.targets) - 1)
    links = links._replace(targets=links.targets[node, None])
    values = np.asarray(genome.decoder.map_weights(genome.code.network(), links))[0]

    def on_page(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like an image: the last axis runs across, and the one before it down."""
        padded = np.pad(places, ((0, 0), (1, 0)))
        return padded[:, -1], padded[:, -2]

    last = links.sources.shape[1]
    ax = labelled_axes(ax, f"coordinate {last}", f"coordinate {last - 1}" * (last > 1))
    limit, area = np.abs(values).max(initial=1e-9), min(400, 25_000 / len(values))
    ax.scatter(*on_page(links.sources[values == 0]), s=area, c="0.75", marker="s", lw=0)
    drawn = on_page(links.sources[values != 0])
    dots = ax.scatter(
        *drawn,
        s=area,
        c=values[values != 0],
        marker="s",
        cmap="RdBu",
        vmin=-limit,
        vmax=limit,
        lw=0,
    )
    ax.scatter(*on_page(links.targets), s=60, c="none", edgecolors="black", lw=1.5)
    ax.figure.colorbar(dots, ax=ax, label=f"weight into node {node} (grey: no link)")
    ax.set(xlim=(-1.1, 1.1), ylim=(1.1, -1.1), aspect="equal")
    return ax
