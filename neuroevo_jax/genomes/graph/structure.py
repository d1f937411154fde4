"""Growing one graph genome by a node or a link."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.random import below, mix
from neuroevo_jax.genomes.graph.genes import Genes
from neuroevo_jax.genomes.graph.markings import link_marking, node_ids, split_id

_LINK_ATTEMPTS = 16
_SALTS = 4
NUM_PICKS = 2 + 2 * _LINK_ATTEMPTS


def _insert(genome: Genes, sources: Array, targets: Array, weights: Array, wanted: Array) -> Genes:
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


def _is_free(genome: Genes, sources: Array, targets: Array) -> Array:
    """Whether each of these links would be valid, and is not there yet."""
    same = (genome.sources == sources[:, None]) & (genome.targets == targets[:, None])
    return ~(same & genome.present).any(axis=1) & genome.may_link(sources, targets)


def _choose_link(genome: Genes, picks: Array) -> tuple[Array, Array, Array]:
    """The first of a few random pairs of nodes that may be linked, and whether there is one."""
    end = genome.first_hidden + genome.num_hidden

    def slots(live: Array) -> Array:
        return jnp.where(live < end, live, live - end + genome.first_output)

    num_sources = end + genome.recurrent * genome.num_outputs
    sources = slots(below(picks[:_LINK_ATTEMPTS], num_sources))
    target_offsets = below(picks[_LINK_ATTEMPTS:], genome.num_hidden + genome.num_outputs)
    targets = slots(genome.first_hidden + target_offsets)
    allowed = _is_free(genome, sources, targets)
    first = allowed.argmax()
    return sources[first], targets[first], allowed[first]


def _choose_split(genome: Genes, pick: Array) -> tuple[Array, Array]:
    """A random enabled gene that is not from the bias, and whether there is one."""
    candidates = genome.enabled & (genome.sources != genome.num_inputs)
    luck = mix(jnp.arange(genome.max_links, dtype=jnp.uint32) + (pick * 2.0**32).astype(jnp.uint32))
    gene = jnp.where(candidates, luck | 1, 0).argmax()
    return gene, candidates[gene]


def _id_for_split(genome: Genes, gene: Array) -> tuple[Array, Array]:
    """The id of a node that splits this gene, and whether one is free."""
    # A link that was enabled again can be split twice; the second node needs an id of its own.
    ids = split_id(genome.markings[gene], jnp.arange(_SALTS, dtype=jnp.int32))
    free = (ids[:, None] != genome.hidden_ids).all(axis=1)
    salt = free.argmax()
    return ids[salt], free[salt]


class _NewNode(NamedTuple):
    wanted: Any = False
    gene: Any = 0  # the one that it splits
    place: Any = 0.0  # between that link's ends, from 0 to 1
    bias: Any = 0.0  # 0 for no link from the bias


class _NewLink(NamedTuple):
    wanted: Any = False
    source: Any = 0
    target: Any = 0
    weight: Any = 0.0


def _add(genome: Any, new: _NewNode, link: _NewLink) -> tuple[Any, Array]:
    """The grown genome, and whether `max_hidden` and whether `max_links` held it back."""
    gene, (node_id, has_id) = new.gene, _id_for_split(genome, new.gene)
    try_node, try_link, with_bias = new.wanted & has_id, jnp.asarray(link.wanted), new.bias != 0
    adds_link = try_link & (genome.num_genes < genome.max_links)
    node_fits = genome.num_hidden < genome.max_hidden
    genes_fit = genome.num_genes + adds_link + 2 + with_bias <= genome.max_links
    adds_node = try_node & node_fits & genes_fit

    # Links only run forwards, so a random place between the two ends keeps every shape possible.
    source, target = genome.sources[gene], genome.targets[gene]
    end = genome.first_hidden + genome.num_hidden
    earliest = jnp.clip(source + 1, genome.first_hidden, end)
    node = earliest + below(new.place, jnp.clip(target, earliest, end) - earliest + 1)

    def moved(slots: Array) -> Array:
        return slots + (adds_node & (slots >= node) & (slots < end))

    hidden = genome.first_hidden + jnp.arange(genome.max_hidden)
    shifted = jnp.where(hidden == node, node_id, jnp.roll(genome.hidden_ids, 1))
    spaced = genome.replace(
        num_hidden=genome.num_hidden + adds_node,
        hidden_ids=jnp.where(adds_node & (hidden >= node), shifted, genome.hidden_ids),
        sources=moved(genome.sources),
        targets=moved(genome.targets),
        active=genome.active & ~(adds_node & (jnp.arange(genome.max_links) == gene)),
    )
    grown = _insert(
        spaced,
        sources=jnp.array([moved(source), node, genome.num_inputs, moved(link.source)], jnp.int32),
        targets=jnp.array([node, moved(target), node, moved(link.target)], jnp.int32),
        weights=jnp.array([1, genome.weights[gene], new.bias, link.weight], jnp.float32),
        wanted=jnp.array([adds_node, adds_node, adds_node & with_bias, adds_link]),
    )
    held_back = [try_node & ~node_fits, (try_node & ~genes_fit) | (try_link & ~adds_link)]
    return grown, jnp.array(held_back)


def grow(genome: Genes, wanted: Array, picks: Array, new_weights: Array) -> tuple[Genes, Array]:
    """Add a random node, a random link or both.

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
    gene, can_split = _choose_split(genome, picks[0])
    source, target, can_link = _choose_link(genome, picks[2:])
    node = _NewNode(wanted[0] & can_split, gene, picks[1], new_weights[0])
    return _add(genome, node, _NewLink(wanted[1] & can_link, source, target, new_weights[1]))


def add_link(genome: Genes, source: Any, target: Any, weight: Any) -> Any:
    """See `GraphGenome.with_link`."""
    genome = jax.tree.map(jnp.asarray, genome)
    (is_free,) = _is_free(genome, jnp.array([source]), jnp.array([target]))
    return _add(genome, _NewNode(), _NewLink(is_free, source, target, weight))[0]


def add_node(genome: Genes, gene: Any) -> Any:
    """See `GraphGenome.with_node`."""
    genome = jax.tree.map(jnp.asarray, genome)
    return _add(genome, _NewNode((gene >= 0) & (gene < genome.num_genes), gene), _NewLink())[0]
