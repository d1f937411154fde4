"""The graph genome's arrays, as its kernels read them.

Axes: L slots for link genes, N = I + 1 + H + O slots for nodes.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.genomes.activations import Choice
from neuroevo_jax.genomes.base import Genome

# The arrays that have an entry for each gene, with their types.
GENE_ARRAYS = {
    "weights": "float32",
    "sources": "int32",
    "targets": "int32",
    "active": "bool",
    "markings": "int32",
}
ARRAY_TYPES = (
    GENE_ARRAYS
    | dict.fromkeys(
        ("num_hidden", "num_genes", "hidden_ids", "activations", "aggregations"), "int32"
    )
    | {"time_constants": "float32"}
)


class Genes(Genome):
    """The data of a `GraphGenome`."""

    weights: Array
    num_hidden: Array
    num_genes: Array
    sources: Array
    targets: Array
    active: Array
    markings: Array
    hidden_ids: Array
    num_inputs: int = static()
    num_outputs: int = static()
    hidden_activation: Any = static(default="tanh")
    output_activation: Any = static(default="identity")
    recurrent: bool = static(default=False)
    activations: Any = None
    aggregation: Any = static(default="sum")
    aggregations: Any = None
    time_constants: Any = None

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
    def choices(self) -> tuple[Choice, ...]:
        """The activations that a hidden node can have."""
        each = self.hidden_activation
        return each if isinstance(each, tuple) else (each,)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The aggregations that a hidden node can have."""
        return self.aggregation if isinstance(self.aggregation, tuple) else (self.aggregation,)

    @property
    def is_varied(self) -> bool:
        """Whether nodes may do more than add up their links."""
        return self.kinds != ("sum",) or self.time_constants is not None

    @property
    def node_arrays(self) -> dict[str, Array]:
        """The arrays that have an entry for each hidden slot."""
        names = "hidden_ids", "activations", "aggregations", "time_constants"
        arrays = {name: getattr(self, name) for name in names}
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def state_size(self) -> int:
        """The numbers that a network keeps from step to step."""
        return (self.max_hidden + self.num_outputs) * self.recurrent

    @property
    def present(self) -> Array:
        """A mask [..., L] of the genes that are not padding."""
        return jnp.arange(self.max_links) < self.num_genes[..., None]

    @property
    def enabled(self) -> Array:
        return self.present & self.active

    def may_link(self, sources: Array, targets: Array) -> Array:
        """Whether links between these slots, [..., links] each, would be valid."""
        hidden_end = self.first_hidden + self.num_hidden[..., None]
        end = self.first_output + self.num_outputs

        def is_live(slots: Array) -> Array:
            is_output = (slots >= self.first_output) & (slots < end)
            return ((slots >= 0) & (slots < hidden_end)) | is_output

        forwards = (sources < targets) & (sources < self.first_output)
        ends_exist = is_live(sources) & is_live(targets) & (targets >= self.first_hidden)
        return ends_exist & (forwards | self.recurrent)
