"""A fixed network of full layers, as graph genomes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import Settings
from neuroevo_jax.genomes.graph.genome import GraphGenome


class Layers(Settings):
    """Every node has a link from the bias and from each node of the layer before.

    If `recurrent`, a hidden node also has one from each node of its own layer.
    """

    arity: tuple[int, int] = static()
    hidden: tuple[int, ...] = static()
    activation: Any = static()
    recurrent: bool = static()

    def _links(self) -> np.ndarray:
        """The sources and targets [2, L], sorted by target."""
        bias, parts = self.arity[0], []
        before, first = np.arange(bias), bias + 1
        for number, size in enumerate((*self.hidden, self.arity[1])):
            own = np.arange(first, first + size)
            is_looped = self.recurrent and number < len(self.hidden)
            sources = np.r_[before, bias, own[: size * is_looped]]
            parts.append(np.reshape(np.meshgrid(sources, own), (2, -1)))
            before, first = own, first + size
        links = np.hstack(parts).astype(np.int32)
        return links + (links > bias) * (not self.hidden)  # a genome has a hidden slot, used or not

    @property
    def scales(self) -> np.ndarray:
        """For each link, one over the root of the number of links into its node."""
        targets = self._links()[1]
        return (np.bincount(targets)[targets] ** -0.5).astype(np.float32)

    def genomes(self, weights: Array) -> GraphGenome:
        """The population with these weights [P, L]."""
        (size, num_links), num_hidden = weights.shape, sum(self.hidden)
        sources, targets = self._links()

        def each(values: Any) -> Array:
            return jnp.broadcast_to(values, (size, *np.shape(values)))

        return GraphGenome(
            weights=weights,
            num_hidden=each(num_hidden),
            num_genes=each(num_links),
            sources=each(sources),
            targets=each(targets),
            active=each(np.ones(num_links, bool)),
            markings=each(np.arange(1, 1 + num_links)),
            hidden_ids=each(-1 - np.arange(max(num_hidden, 1))),
            num_inputs=self.arity[0],
            num_outputs=self.arity[1],
            hidden_activation=self.activation,
            recurrent=self.recurrent,
        )
