"""The graph genome."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.genomes.activations import check_activation, check_activations, check_aggregations
from neuroevo_jax.genomes.graph import forward, native, structure, varied
from neuroevo_jax.genomes.graph.genes import ARRAY_TYPES, GENE_ARRAYS, Genes
from neuroevo_jax.genomes.graph.links import MarkedLinks
from neuroevo_jax.genomes.links import Links
from neuroevo_jax.genomes.network import Network, Wiring
from neuroevo_jax.kernels import recycling
from neuroevo_jax.kernels.calls import Packet, Shape


def _check_structure(genome: Genes) -> None:
    """Refuse concrete genomes that are no network."""
    # The weights may be traced, and say nothing about the structure.
    genome = jax.tree.map(lambda a: np.ones(a.shape) if is_traced(a) else np.asarray(a), genome)
    genome = genome if genome.is_population else genome[None]
    for name, capacity in (("num_hidden", genome.max_hidden), ("num_genes", genome.max_links)):
        counts = getattr(genome, name)
        if (bad := counts[(counts < 0) | (counts > capacity)]).size:
            raise ValueError(f"{name} must be from 0 to {capacity}, got {bad[0]}")
    is_live = np.arange(genome.max_hidden) < genome.num_hidden[:, None]
    ranges = {
        "activations": (0, len(genome.choices) - 1),
        "aggregations": (0, len(genome.kinds) - 1),
        "time_constants": (1, np.inf),
    }
    for name in ranges.keys() & genome.node_arrays.keys():
        live, (low, high) = genome.node_arrays[name][is_live], ranges[name]
        if (bad := live[~((live >= low) & (live <= high))]).size:
            raise ValueError(f"{name} must be from {low} to {high}, got {bad[0]}")
    width = genome.num_genes.max(initial=0)
    sources, targets = genome.sources[:, :width], genome.targets[:, :width]
    present = np.arange(width) < genome.num_genes[:, None]

    def refuse(faulty: np.ndarray, fault: str) -> None:
        if faulty.any():
            member, gene = place = np.unravel_index(faulty.argmax(), faulty.shape)
            link = f"from slot {sources[place]} to slot {targets[place]}"
            raise ValueError(f"gene {gene} of genome {member} runs {link}, {fault}")

    rule = "" if genome.recurrent else ", that runs to a later slot and not from an output"
    refuse(
        present & ~genome.may_link(sources, targets),
        f"but a link must join a live node to a live hidden node or an output{rule}",
    )
    pairs = np.where(present, sources.astype(np.int64) << 32 | targets, -1 - np.arange(width))
    order = pairs.argsort(axis=1)
    repeated = np.zeros_like(present)
    same_as_last = np.diff(np.take_along_axis(pairs, order, axis=1), axis=1) == 0
    np.put_along_axis(repeated, order[:, 1:], same_as_last, axis=1)
    refuse(repeated, "and so does another of its genes")


class GraphGenome(Genes, tag="graph-genome"):
    """A network of any shape, or a population of them. `NEAT` makes these.

    Node slots hold the inputs, the bias, the hidden nodes and the outputs, in that order, which is
    also the order of computation. In a feed-forward genome every link runs from an earlier slot to
    a later one and never from an output, so there can be no cycle. In a recurrent genome any other
    link carries its source's value from the step before, clipped to [-1, 1] if that is an
    output. Genes may be in any order; sorted by target, they are fastest.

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
        hidden_activation: A name from `ACTIVATIONS` or a function, or a tuple to choose from.
        output_activation: A name or a function.
        recurrent: Whether the network keeps state from step to step.
        activations: int32 [..., H], each hidden node's place in `hidden_activation` if that is a
            tuple, and otherwise None.
        aggregation: How a hidden node joins its weighted links, before the bias is added: "sum",
            "product", "max", "min" or "mean", or a tuple to choose from.
        aggregations: int32 [..., H], each hidden node's place in that tuple, or None.
        time_constants: float32 [..., H] from 1 up, or None. In each step a hidden node moves this
            part of the way to its new value: a tenth for a time constant of 10.
    """

    def __post_init__(self) -> None:
        self._normalise(
            hidden_activation=check_activations("hidden_activation", self.hidden_activation),
            output_activation=check_activation("output_activation", self.output_activation),
            aggregation=check_aggregations("aggregation", self.aggregation),
        )
        for name, options in (("activations", self.choices), ("aggregations", self.kinds)):
            if len(options) == 1:
                self._normalise(**{name: None})
            elif getattr(self, name) is None:
                self._normalise(**{name: jnp.zeros(np.shape(self.hidden_ids), jnp.int32)})
        if self.time_constants is not None and not self.recurrent:
            raise ValueError("a node with a time constant keeps its value, so set recurrent=True")
        for name, dtype in ARRAY_TYPES.items():
            if (value := getattr(self, name)) is None:
                continue
            value = value if hasattr(value, "astype") else jnp.asarray(value)
            self._normalise(**{name: value if value.dtype == dtype else value.astype(dtype)})
        shapes = [getattr(self, name).shape for name in GENE_ARRAYS]
        if set(shapes) != {(*self.num_genes.shape, self.max_links)}:
            raise ValueError(f"the arrays of genes differ in shape: {shapes}")
        if len({array.shape for array in self.node_arrays.values()}) > 1:
            raise ValueError(
                f"nodes' arrays must be shaped like hidden_ids, {self.hidden_ids.shape}"
            )
        parts = self.num_hidden, self.num_genes, self.sources, self.targets, self.activations
        if not is_traced((parts, self.aggregations)):
            _check_structure(self)

    def network(self) -> Network:
        kind = varied.VariedNetwork if self.is_varied else forward.GraphNetwork
        return kind(self, forward.dense_matrix(self))

    @property
    def has_native_network(self) -> bool:
        return self.has_network_of(GraphGenome)

    @property
    def network_shape(self) -> Shape:
        return native.network_shape(self)

    def packet(self) -> Packet:
        return native.packet(self)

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
            **{name: fitted(each, live, max_hidden) for name, each in self.node_arrays.items()},
            **{name: fitted(values, self.present, max_links) for name, values in genes.items()},
        )

    def wiring(self) -> Wiring:
        host = jax.device_get(self)  # on a device, each small step would compile
        present = np.arange(self.max_links) < host.num_genes
        enabled = present & host.active & host.may_link(host.sources, host.targets)
        num_slots = self.first_output + self.num_outputs
        weights = np.zeros((num_slots, num_slots))
        np.add.at(weights, (host.targets[enabled], host.sources[enabled]), host.weights[enabled])
        live = np.r_[: self.first_hidden + int(self.num_hidden), self.first_output : num_slots]
        size, times = int(host.num_hidden), host.time_constants

        def of_nodes(options: Any, places: Any) -> Any:
            if places is None:
                return options
            return tuple(options[place] for place in places[:size].clip(0, len(options) - 1))

        return Wiring(
            weights[np.ix_(live, live)],
            of_nodes(self.hidden_activation, host.activations),
            self.output_activation,
            of_nodes(self.aggregation, host.aggregations),
            None if times is None else tuple(times[:size].clip(1).tolist()),
        )

    def refilled(self, sources: Self, indices: Array | None = None) -> Self:
        if (run := recycling.runner()) is None:
            return super().refilled(sources, indices)
        everyone = jnp.arange(len(self))
        return native.refilled(run, self, sources, everyone if indices is None else indices)

    def links(self) -> Links:
        return MarkedLinks(self)

    def with_link(self, source: Any, target: Any, weight: Any) -> Self:
        """One genome with a new link between two node slots; unchanged if it cannot have it."""
        return structure.add_link(self, source, target, weight)

    def with_node(self, gene: Any, activation: Any = 0) -> Self:
        """One genome with a new node that splits the link of a gene; unchanged if there is no room.

        The node gets weight 1 from that link's source, and the old weight to its target.
        `activation` is its place in `hidden_activation`, if that is a tuple. It has the first
        aggregation, and a time constant of 1.
        """
        return structure.add_node(self, gene, activation)

    def tidied(self) -> Self:
        """Sorted by target, and without the genes that are impossible or repeat an earlier one."""
        valid = self.present & self.may_link(self.sources, self.targets)
        order = jnp.lexsort((self.sources, self.targets, ~valid))
        sources, targets = (jnp.take_along_axis(a, order, 1) for a in (self.sources, self.targets))
        is_first = jnp.pad(
            (jnp.diff(sources) != 0) | (jnp.diff(targets) != 0),
            ((0, 0), (1, 0)),
            constant_values=True,
        )
        kept = valid & jnp.take_along_axis(is_first, order.argsort(axis=1), 1)
        order = jnp.lexsort((self.targets, ~kept))
        genes = {name: jnp.take_along_axis(getattr(self, name), order, 1) for name in GENE_ARRAYS}
        tidy = self.replace(**genes, num_genes=kept.sum(axis=1))
        return tidy.resized(self.max_hidden, self.max_links)
