"""Making graph genomes and growing them."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.random import below, mix
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.graph.markings import link_marking, node_ids, split_id

_LINK_ATTEMPTS = 16
_SALTS = 4
NUM_PICKS = 2 + 2 * _LINK_ATTEMPTS


def minimal_population(
    weights: Array, arity: tuple[int, int], max_hidden: int, max_links: int, **options: Any
) -> GraphGenome:
    """Genomes that link every input and the bias to every output, with weights [P, (I + 1) O]."""
    (size, num_genes), first_hidden = weights.shape, arity[0] + 1
    output, source = np.divmod(np.arange(num_genes, dtype=np.int32), first_hidden)

    def genes(values: Any) -> Array:
        values = jnp.broadcast_to(values, weights.shape)
        return jnp.pad(values, ((0, 0), (0, max_links - num_genes)))

    return GraphGenome(
        weights=genes(weights),
        num_hidden=jnp.zeros(size, jnp.int32),
        num_genes=jnp.full(size, num_genes, jnp.int32),
        sources=genes(source),
        targets=genes(first_hidden + max_hidden + output),
        active=genes(True),
        markings=genes(link_marking(jnp.asarray(source), jnp.asarray(first_hidden + output))),
        hidden_ids=jnp.zeros((size, max_hidden), jnp.int32),
        num_inputs=arity[0],
        num_outputs=arity[1],
        **options,
    )


def _insert(
    genome: GraphGenome, sources: Array, targets: Array, weights: Array, wanted: Array
) -> GraphGenome:
    """Merge the `wanted` ones of a few new links into the genes, keeping them sorted by target."""
    new, slot = jnp.arange(len(targets)), jnp.arange(genome.max_links)
    rank = targets * len(targets) + new
    places = (genome.present & (genome.targets <= targets[:, None])).sum(axis=1)
    places = places + (wanted & (rank < rank[:, None])).sum(axis=1)
    places = jnp.where(wanted, places, genome.max_links)
    origin = slot - sum(slot > place for place in places)
    ids = node_ids(genome)

    def merge(old: Array, values: Array) -> Array:
        merged = old.at[origin].get(mode="promise_in_bounds")
        for place, value in zip(places, values, strict=True):
            merged = jnp.where(slot == place, value, merged)
        return merged

    return genome.replace(
        weights=merge(genome.weights, weights),
        sources=merge(genome.sources, sources),
        targets=merge(genome.targets, targets),
        active=merge(genome.active, wanted),
        markings=merge(genome.markings, link_marking(ids[sources], ids[targets])),
        num_genes=genome.num_genes + wanted.sum(dtype=jnp.int32),
    )


def _choose_link(genome: GraphGenome, picks: Array) -> tuple[Array, Array, Array]:
    """The first of a few random pairs of nodes that may be linked, and whether there is one."""
    end = genome.first_hidden + genome.num_hidden

    def slots(live: Array) -> Array:
        return jnp.where(live < end, live, live - end + genome.first_output)

    num_sources = end + genome.recurrent * genome.num_outputs
    sources = slots(below(picks[:_LINK_ATTEMPTS], num_sources))
    target_offsets = below(picks[_LINK_ATTEMPTS:], genome.num_hidden + genome.num_outputs)
    targets = slots(genome.first_hidden + target_offsets)
    same = (genome.sources == sources[:, None]) & (genome.targets == targets[:, None])
    allowed = ~same.any(axis=1) & (genome.recurrent | (sources < targets))
    first = allowed.argmax()
    return sources[first], targets[first], allowed[first]


def _choose_split(genome: GraphGenome, pick: Array) -> tuple[Array, Array, Array]:
    """A random enabled gene that is not from the bias, its new node's id, and whether it exists."""
    candidates = genome.enabled & (genome.sources != genome.num_inputs)
    luck = mix(jnp.arange(genome.max_links, dtype=jnp.uint32) + (pick * 2.0**32).astype(jnp.uint32))
    gene = jnp.where(candidates, luck | 1, 0).argmax()
    # A link that was enabled again can be split twice; the second node needs an id of its own.
    ids = split_id(genome.markings[gene], jnp.arange(_SALTS, dtype=jnp.int32))
    free = (ids[:, None] != genome.hidden_ids).all(axis=1)
    salt = free.argmax()
    return gene, ids[salt], candidates[gene] & free[salt]


def grow(
    genome: GraphGenome, wanted: Array, picks: Array, new_weights: Array
) -> tuple[GraphGenome, Array]:
    """Add a node, a link or both to one genome.

    The node splits an enabled link, which is disabled. It gets weight 1 from that link's source
    and the old weight to its target.

    Args:
        genome: One genome.
        wanted: Whether to add a node, and whether to add a link: bool [2].
        picks: Uniform numbers [NUM_PICKS] that make the choices.
        new_weights: For a link from the bias to the node, with 0 for none, and for the link: [2].

    Returns:
        The genome, and whether `max_hidden` and whether `max_links` held it back: bool [2].
    """
    gene, node_id, can_split = _choose_split(genome, picks[0])
    link_source, link_target, can_link = _choose_link(genome, picks[2:])
    try_node, try_link, with_bias = wanted[0] & can_split, wanted[1] & can_link, new_weights[0] != 0
    add_link = try_link & (genome.num_genes < genome.max_links)
    node_fits = genome.num_hidden < genome.max_hidden
    genes_fit = genome.num_genes + add_link + 2 + with_bias <= genome.max_links
    add_node = try_node & node_fits & genes_fit

    # Links only run forwards, so a random place between the two ends keeps every shape possible.
    source, target = genome.sources[gene], genome.targets[gene]
    end = genome.first_hidden + genome.num_hidden
    earliest = jnp.clip(source + 1, genome.first_hidden, end)
    node = earliest + below(picks[1], jnp.clip(target, earliest, end) - earliest + 1)

    def moved(slots: Array) -> Array:
        return slots + (add_node & (slots >= node) & (slots < end))

    hidden = genome.first_hidden + jnp.arange(genome.max_hidden)
    shifted = jnp.where(hidden == node, node_id, jnp.roll(genome.hidden_ids, 1))
    spaced = genome.replace(
        num_hidden=genome.num_hidden + add_node,
        hidden_ids=jnp.where(add_node & (hidden >= node), shifted, genome.hidden_ids),
        sources=moved(genome.sources),
        targets=moved(genome.targets),
        active=genome.active & ~(add_node & (jnp.arange(genome.max_links) == gene)),
    )
    grown = _insert(
        spaced,
        sources=jnp.array([moved(source), node, genome.num_inputs, moved(link_source)], jnp.int32),
        targets=jnp.array([node, moved(target), node, moved(link_target)], jnp.int32),
        weights=jnp.array([1, genome.weights[gene], *new_weights], jnp.float32),
        wanted=jnp.array([add_node, add_node, add_node & with_bias, add_link]),
    )
    held_back = [try_node & ~node_fits, (try_node & ~genes_fit) | (try_link & ~add_link)]
    return grown, jnp.array(held_back)
