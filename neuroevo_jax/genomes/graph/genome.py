"""The graph genome's data.

Axes: L slots for link genes, N = I + 1 + H + O slots for nodes.
"""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.platform import by_platform
from neuroevo_jax.core.pytree import static
from neuroevo_jax.genomes.base import Genome, Loss, Network, Wiring
from neuroevo_jax.genomes.graph import forward


class GraphGenome(Genome):
    """A network of any shape, or a population of them. `NEAT` makes these.

    Node slots hold the inputs, the bias, the hidden nodes and the outputs, in that order, which is
    also the order of computation. In a feed-forward genome every link runs from an earlier slot to
    a later one and never from an output, so there can be no cycle. In a recurrent genome any other
    link carries its source's value from the step before, clipped to [-1, 1] if that is an
    output. Genes are sorted by target.

    Attributes:
        weights: float32 [..., L].
        num_hidden: int32 [...], the hidden slots in use.
        num_genes: int32 [...], the link slots in use. The rest is padding, and is ignored.
        sources: int32 [..., L], node slots.
        targets: int32 [..., L], node slots.
        active: bool [..., L], false for a disabled link.
        markings: int32 [..., L], each link's historical marking: a hash of its two nodes' ids.
        hidden_ids: int32 [..., H]. A node's id is a hash of the marking of the link that it split.
        num_inputs: I.
        num_outputs: O.
        hidden_activation: A name from `ACTIVATIONS`.
        output_activation: Likewise.
        recurrent: Whether the network keeps state from step to step.
    """

    num_genes: Array
    sources: Array
    targets: Array
    active: Array
    markings: Array
    hidden_ids: Array
    num_inputs: int = static()
    num_outputs: int = static()
    hidden_activation: str = static(default="tanh")
    output_activation: str = static(default="identity")
    recurrent: bool = static(default=False)

    def __post_init__(self) -> None:
        genes = (self.weights, self.sources, self.targets, self.active, self.markings)
        if {array.shape for array in genes} != {(*self.num_genes.shape, self.max_links)}:
            raise ValueError(f"the arrays of genes differ in shape: {[a.shape for a in genes]}")

    @property
    def arity(self) -> tuple[int, int]:
        return self.num_inputs, self.num_outputs

    @property
    def max_hidden(self) -> int:
        return self.hidden_ids.shape[-1]

    @property
    def max_links(self) -> int:
        """The number of slots for link genes."""
        return self.weights.shape[-1]

    @property
    def first_hidden(self) -> int:
        """The slot of the first hidden node."""
        return self.num_inputs + 1

    @property
    def first_output(self) -> int:
        """The slot of the first output."""
        return self.first_hidden + self.max_hidden

    @property
    def present(self) -> Array:
        """A mask [..., L] of the genes that are not padding."""
        return jnp.arange(self.max_links) < self.num_genes[..., None]

    @property
    def enabled(self) -> Array:
        return self.present & self.active

    def network(self, depth: Array | int | None = None) -> Network:
        return forward.prepare(self, depth)

    def mean_loss(self, x: Array, y: Array, loss: Loss) -> Array:
        if self.recurrent:
            return self.map(lambda network, _: forward.sequence_loss(network, x, y, loss))
        return by_platform(lambda form: forward.mean_loss(form, self, x, y, loss))

    def outputs(self, x: Array) -> Array:
        return jax.vmap(lambda genome: genome.network()(x).T, out_axes=1)(self)

    def narrowed(self, max_hidden: int) -> Self:
        return self.resized(max_hidden, self.max_links)

    def without(self, links: Any) -> Self:
        return self.replace(active=self.active & ~links)

    def resized(self, max_hidden: int, max_links: int) -> Self:
        """This population with other capacities, which they must fit, and with zeros as padding."""

        def fitted(values: Array, mask: Array, size: int) -> Array:
            values = jnp.where(mask, values, jnp.zeros_like(values))[:, :size]
            return jnp.pad(values, ((0, 0), (0, size - values.shape[1])))

        def moved(slots: Array) -> Array:
            return jnp.where(slots < self.first_output, slots, slots + growth)

        growth = max_hidden - self.max_hidden
        genes = {name: getattr(self, name) for name in ("weights", "active", "markings")}
        genes |= {"sources": moved(self.sources), "targets": moved(self.targets)}
        live = jnp.arange(self.max_hidden) < self.num_hidden[:, None]
        return self.replace(
            hidden_ids=fitted(self.hidden_ids, live, max_hidden),
            **{name: fitted(values, self.present, max_links) for name, values in genes.items()},
        )

    def wiring(self) -> Wiring:
        num_slots, enabled = self.first_output + self.num_outputs, np.asarray(self.enabled)
        weights = np.zeros((num_slots, num_slots))
        places = np.asarray(self.targets)[enabled], np.asarray(self.sources)[enabled]
        weights[places] = np.asarray(self.weights)[enabled]
        live = np.r_[: self.first_hidden + int(self.num_hidden), self.first_output : num_slots]
        return Wiring(weights[np.ix_(live, live)], self.hidden_activation, self.output_activation)
