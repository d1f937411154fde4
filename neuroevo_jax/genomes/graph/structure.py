"""Changing one graph genome's nodes and links."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.random import below, mix, normal
from neuroevo_jax.genomes.graph.genes import GENE_ARRAYS, Genes
from neuroevo_jax.genomes.graph.markings import link_marking, node_ids, split_id
from neuroevo_jax.kernels.layouts import GraphRates

_LINK_ATTEMPTS = 16
_SALTS = 4
# Where the uniform numbers for each purpose begin, as in breeding.h.
_LINK, _NEW_NODE, _SHRINKING, _ACTIVATING = 6, 38, 41, 46
_AGGREGATING, _TIMING, _NEW_KIND, NUM_DRAWS = 49, 52, 55, 57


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
    activation: Any = 0
    aggregation: Any = 0
    time_constant: Any = 1.0
    is_beside: Any = False  # whether the gene stays enabled, and the node has its own `weight` out
    weight: Any = 0.0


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

    def with_entry(array: Array, entry: Any) -> Array:
        shifted = jnp.where(hidden == node, entry, jnp.roll(array, 1))
        return jnp.where(adds_node & (hidden >= node), shifted, array)

    entries = {
        "hidden_ids": node_id,
        "activations": new.activation,
        "aggregations": new.aggregation,
        "time_constants": new.time_constant,
    }
    is_split = adds_node & jnp.logical_not(new.is_beside) & (jnp.arange(genome.max_links) == gene)
    outgoing = jnp.where(new.is_beside, new.weight, genome.weights[gene])
    spaced = genome.replace(
        num_hidden=genome.num_hidden + adds_node,
        **{name: with_entry(array, entries[name]) for name, array in genome.node_arrays.items()},
        sources=moved(genome.sources),
        targets=moved(genome.targets),
        active=genome.active & ~is_split,
    )
    grown = _insert(
        spaced,
        sources=jnp.array([moved(source), node, genome.num_inputs, moved(link.source)], jnp.int32),
        targets=jnp.array([node, moved(target), node, moved(link.target)], jnp.int32),
        weights=jnp.array([1, outgoing, new.bias, link.weight], jnp.float32),
        wanted=jnp.array([adds_node, adds_node, adds_node & with_bias, adds_link]),
    )
    held_back = [try_node & ~node_fits, (try_node & ~genes_fit) | (try_link & ~adds_link)]
    return grown, jnp.array(held_back)


def _grow(genome: Genes, draws: Array, rates: GraphRates) -> tuple[Genes, Array]:
    """Perhaps add a node on an enabled link, and perhaps a link."""

    def weight(deviation: Any, draw: Array) -> Array:
        return jnp.clip(deviation * normal(draw), -rates.max_weight, rates.max_weight)

    gene, can_split = _choose_split(genome, draws[4])
    source, target, can_link = _choose_link(genome, draws[_LINK:_NEW_NODE])
    node = _NewNode(
        wanted=can_split & (draws[0] < rates.add_node_rate),
        gene=gene,
        place=draws[5],
        bias=weight(rates.bias_deviation, draws[2]),
        activation=below(draws[_NEW_NODE], len(genome.choices)),
        aggregation=below(draws[_NEW_KIND], len(genome.kinds)),
        time_constant=rates.max_time_constant ** draws[_NEW_KIND + 1],
        is_beside=draws[_NEW_NODE + 1] < rates.beside_rate,
        weight=weight(rates.link_deviation, draws[_NEW_NODE + 2]),
    )
    wants_link = can_link & (draws[1] < rates.add_link_rate)
    return _add(
        genome, node, _NewLink(wants_link, source, target, weight(rates.link_deviation, draws[3]))
    )


def _losses(genome: Genes, draws: Array, rates: GraphRates) -> tuple[Array, Array]:
    """Whether to delete a link, and a node. The chances rise with size, which so stays bounded."""
    num_extra = genome.num_genes - genome.first_hidden * genome.num_outputs
    return (
        draws[_SHRINKING] < jnp.minimum(rates.delete_link_rate * num_extra, 1),
        draws[_SHRINKING + 3] < jnp.minimum(rates.delete_node_rate * genome.num_hidden, 1),
    )


def _shrink(genome: Genes, draws: Array, rates: GraphRates) -> Genes:
    """Perhaps delete the weaker of two random genes, and perhaps a node with all its links."""
    loses_link, loses_node = _losses(genome, draws, rates)
    rivals = below(draws[_SHRINKING + 1 : _SHRINKING + 3], genome.num_genes)
    gene = rivals[jnp.where(genome.active[rivals], jnp.abs(genome.weights[rivals]), 0).argmin()]
    place = below(draws[_SHRINKING + 4], genome.num_hidden)
    node, slot = genome.first_hidden + place, jnp.arange(genome.max_links)
    touches = loses_node & ((genome.sources == node) | (genome.targets == node))
    kept = genome.present & ~touches & ~(loses_link & (slot == gene))
    places = jnp.where(kept, jnp.cumsum(kept) - 1, genome.max_links + slot)
    beyond = jnp.full_like(slot, genome.max_links)
    origin = beyond.at[places].set(slot, mode="drop", unique_indices=True)

    genes = {name: getattr(genome, name) for name in GENE_ARRAYS}
    for name in ("sources", "targets"):
        genes[name] -= loses_node & (genes[name] > node) & (genes[name] < genome.first_output)

    def packed(array: Array) -> Array:
        return array.at[origin].get(mode="fill", fill_value=0)

    def without_entry(array: Array) -> Array:
        moves = loses_node & (jnp.arange(genome.max_hidden) >= place)
        return jnp.where(moves, jnp.pad(array[1:], (0, 1)), array)

    return genome.replace(
        **{name: packed(array) for name, array in genes.items()},
        **{name: without_entry(array) for name, array in genome.node_arrays.items()},
        num_genes=kept.sum(dtype=jnp.int32),
        num_hidden=genome.num_hidden - loses_node,
    )


def _change_nodes(genome: Genes, draws: Array, rates: GraphRates) -> Genes:
    """Perhaps give random nodes another activation, aggregation or time constant."""

    def changed(values: Any, first: int, rate: Any, change: Callable[[Array, Array], Array]) -> Any:
        if values is None:
            return None
        chance, pick, draw = draws[first : first + 3]
        is_chosen = jnp.arange(genome.max_hidden) == below(pick, genome.num_hidden)
        changes = is_chosen & (chance < rate) & (genome.num_hidden > 0)
        return jnp.where(changes, change(values, draw), values)

    def another_of(options: tuple[Any, ...]) -> Callable[[Array, Array], Array]:
        return lambda own, jump: (own + 1 + below(jump, len(options) - 1)) % len(options)

    def stretched(own: Array, draw: Array) -> Array:
        return jnp.clip(own * 2 ** normal(draw), 1, rates.max_time_constant)

    return genome.replace(
        activations=changed(
            genome.activations, _ACTIVATING, rates.activation_rate, another_of(genome.choices)
        ),
        aggregations=changed(
            genome.aggregations, _AGGREGATING, rates.aggregation_rate, another_of(genome.kinds)
        ),
        time_constants=changed(genome.time_constants, _TIMING, rates.time_constant_rate, stretched),
    )


def change(genome: Genes, draws: Array, rates: GraphRates) -> tuple[Genes, Array]:
    """One genome's structural mutations, which uniform `draws` [NUM_DRAWS] decide.

    Returns the genome, and whether `max_hidden` and whether `max_links` held it back: bool [2].
    """
    genome = _change_nodes(_shrink(genome, draws, rates), draws, rates)
    return _grow(genome, draws, rates)


def add_link(genome: Genes, source: Any, target: Any, weight: Any) -> Any:
    """See `GraphGenome.with_link`."""
    genome = jax.tree.map(jnp.asarray, genome)
    (is_free,) = _is_free(genome, jnp.array([source]), jnp.array([target]))
    return _add(genome, _NewNode(), _NewLink(is_free, source, target, weight))[0]


def add_node(genome: Genes, gene: Any, activation: Any) -> Any:
    """See `GraphGenome.with_node`."""
    genome = jax.tree.map(jnp.asarray, genome)
    is_valid = (gene >= 0) & (gene < genome.num_genes)
    is_valid &= (activation >= 0) & (activation < len(genome.choices))
    return _add(genome, _NewNode(is_valid, gene, activation=activation), _NewLink())[0]
