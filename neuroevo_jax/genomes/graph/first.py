"""The first generation of graph genomes."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.graph.markings import link_marking, split_id


def first_links(
    arity: tuple[int, int], num_hidden: int, max_hidden: int, recurrent: bool
) -> np.ndarray:
    """The sources and targets [2, links] of a first genome, sorted by target.

    The inputs and the bias are linked to every other node, and each hidden node to every output.
    If `recurrent`, the hidden nodes are linked to each other and to themselves too.
    """
    first_hidden, end = arity[0] + 1, arity[0] + 1 + num_hidden
    to_hidden = np.meshgrid(
        np.arange(end if recurrent else first_hidden), np.arange(first_hidden, end)
    )
    to_outputs = np.meshgrid(np.arange(end), first_hidden + max_hidden + np.arange(arity[1]))
    return np.hstack([np.reshape(to_hidden, (2, -1)), np.reshape(to_outputs, (2, -1))])


def unweighted(
    num_hidden: Array,
    most: int,
    arity: tuple[int, int],
    capacities: tuple[int, int],
    **options: Any,
) -> GraphGenome:
    """Genomes with weights of zero and `num_hidden` [P] nodes, of which none has over `most`."""
    (max_hidden, max_links), first_hidden = capacities, arity[0] + 1
    tables = (first_links(arity, n, max_hidden, options["recurrent"]) for n in range(most + 1))
    padded = [np.pad(table, ((0, 0), (0, max_links - table.shape[1]))) for table in tables]
    sources, targets = np.stack(padded, axis=1).astype(np.int32)
    # No link has the marking 0, so no node that splits one has these ids.
    hidden_ids = split_id(jnp.int32(0), jnp.arange(max_hidden, dtype=jnp.int32))
    fixed = jnp.arange(first_hidden + arity[1], dtype=jnp.int32)
    ids = jnp.concatenate([fixed[:first_hidden], hidden_ids, fixed[first_hidden:]])
    present = targets > 0
    markings = jnp.where(present, link_marking(ids[sources], ids[targets]), 0)

    def each(table: Any) -> Array:
        return jnp.asarray(table)[num_hidden]

    return GraphGenome(
        weights=jnp.zeros((len(num_hidden), capacities[1]), jnp.float32),
        num_hidden=num_hidden,
        num_genes=each(present.sum(axis=1, dtype=np.int32)),
        sources=each(sources),
        targets=each(targets),
        active=each(present),
        markings=each(markings),
        hidden_ids=jnp.where(jnp.arange(max_hidden) < num_hidden[:, None], hidden_ids, 0),
        num_inputs=arity[0],
        num_outputs=arity[1],
        **options,
    )
