"""Any network as a graph genome."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from neuroevo_jax.genomes.graph.genes import GENE_ARRAYS
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.graph.markings import link_marking, split_id
from neuroevo_jax.genomes.network import Wiring


def without_dead_nodes(wiring: Wiring, arity: tuple[int, int]) -> Wiring:
    """Without the hidden nodes from which no path leads to an output."""
    first, end = arity[0] + 1, len(wiring.weights) - arity[1]
    is_kept = (np.arange(len(wiring.weights)) < first) | (np.arange(len(wiring.weights)) >= end)
    while (is_new := wiring.weights[is_kept].any(axis=0) & ~is_kept).any():
        is_kept |= is_new

    def kept(each: Any) -> Any:
        if not isinstance(each, tuple):
            return each
        return tuple(each[place] for place in np.flatnonzero(is_kept[first:end]))

    return wiring._replace(
        weights=wiring.weights[np.ix_(is_kept, is_kept)],
        hidden_activation=kept(wiring.hidden_activation),
        aggregation=kept(wiring.aggregation),
        time_constants=kept(wiring.time_constants),
    )


def from_wiring(wiring: Wiring, like: Any) -> GraphGenome:
    """The genome of a `wiring` that is all or part of that of the genome `like`."""
    (num_inputs, num_outputs), first = like.arity, like.arity[0] + 1
    num_hidden = len(wiring.weights) - first - num_outputs
    capacity, (targets, sources) = max(num_hidden, 1), np.nonzero(wiring.weights)
    weights, num_genes = wiring.weights[targets, sources], len(targets)
    sources, targets = (
        a + (a >= first + num_hidden) * (capacity - num_hidden) for a in (sources, targets)
    )
    hidden_ids = split_id(jnp.int32(0), jnp.arange(capacity, dtype=jnp.int32))
    ids = np.concatenate([np.arange(first), hidden_ids, first + np.arange(num_outputs)]).astype(
        "i4"
    )

    def filled(values: Any, size: int) -> np.ndarray:
        return np.pad(np.asarray(values), (0, size - len(values)))

    def options_and_places(name: str) -> tuple[Any, Any]:
        if not isinstance(each := getattr(wiring, name), tuple):
            return each, None
        options = getattr(like, name, None) or tuple(dict.fromkeys(each)) or ("tanh",)
        return options, filled([options.index(own) for own in each], capacity)

    activation, activations = options_and_places("hidden_activation")
    aggregation, aggregations = options_and_places("aggregation")
    genes = weights, sources, targets, weights != 0, link_marking(ids[sources], ids[targets])
    arrays: Any = {"num_hidden": num_hidden, "num_genes": num_genes} | {
        name: filled(each, max(num_genes, 1)) for name, each in zip(GENE_ARRAYS, genes, strict=True)
    }
    return GraphGenome(
        **arrays,
        hidden_ids=hidden_ids * (num_hidden > 0),
        num_inputs=num_inputs,
        num_outputs=num_outputs,
        hidden_activation=activation,
        output_activation=wiring.output_activation,
        recurrent=like.recurrent,
        activations=activations,
        aggregation=aggregation,
        aggregations=aggregations,
        time_constants=None
        if wiring.time_constants is None
        else filled(wiring.time_constants, capacity),
    )
