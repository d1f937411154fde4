"""Graph genomes as the native kernels take them, for breeding, species and counting links."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.genomes.activations import ACTIVATIONS, FUNCTIONS
from neuroevo_jax.genomes.graph.genes import ARRAY_TYPES, GENE_ARRAYS, Genes
from neuroevo_jax.genomes.native import Packet
from neuroevo_jax.native import library

_OF_NETWORK = ("weights", "num_hidden", "num_genes", "sources", "targets", "active")
_MARKED = ("weights", "num_genes", "markings")


def _arrays(population: Genes, names: tuple[str, ...]) -> tuple[Array, ...]:
    """These arrays, with the shapes and types that the kernels trust them to have."""
    size = len(population)
    chex.assert_shape(
        [getattr(population, name) for name in GENE_ARRAYS], (size, population.max_links)
    )
    chex.assert_shape([population.num_hidden, population.num_genes], (size,))
    chex.assert_shape(population.hidden_ids, (size, None))
    return tuple(jnp.asarray(getattr(population, name), ARRAY_TYPES[name]) for name in names)


def _activation(name: str) -> tuple[int, int]:
    function, gain = ACTIVATIONS[name]
    return list(FUNCTIONS).index(function), int(np.float32(gain).view(np.int32))


def packet(population: Genes) -> Packet:
    """See `Graphs` in genomes.h."""
    slots = population.num_inputs, population.max_hidden, population.num_outputs
    activations = _activation(population.hidden_activation) + _activation(
        population.output_activation
    )
    sizes = population.max_links, *slots, *activations, int(population.recurrent)
    return Packet("graph", _arrays(population, _OF_NETWORK), sizes)


def breed(
    population: Any,
    rates: Array,
    pairs: tuple[Array, Array],
    mutation: tuple[Array, Array, Array],
    seeds: Array,
) -> tuple[Any, Array]:
    """The children, and whether each capacity held each back [P, 2]. See breeding.h.

    Args:
        population: The parents' generation.
        rates: The members of `Rates`.
        pairs: Each child's parent and mate.
        mutation: Whether it may mutate, the chance that each weight changes, and their step.
        seeds: uint32 [P, 4, 2], the members of `Seeds`.
    """
    size, names = len(seeds), (*_OF_NETWORK, "markings", "hidden_ids")
    chex.assert_shape([*pairs, *mutation], (size,))
    chex.assert_shape([rates, seeds], [(10,), (size, 4, 2)])
    types = "float32", "int32", "int32", "bool", "float32", "float32", "uint32"
    own = map(jnp.asarray, (rates, *pairs, *mutation, seeds), types)
    arrays = _arrays(population, names)
    results = [jax.ShapeDtypeStruct((size, *array.shape[1:]), array.dtype) for array in arrays]
    results.append(jax.ShapeDtypeStruct((size, 2), bool))
    *genes, held_back = library.call(
        "graph_breed", results, (*arrays, *own), packet(population).sizes
    )
    return population.replace(**dict(zip(names, genes, strict=True))), held_back


def assign_species(
    population: Genes, representatives: Genes, num_old: Any, threshold: Any, coefficient: Any
) -> tuple[Array, Array]:
    """`Operators.assign_species` for the compatibility distance."""
    scalars = jnp.int32(num_old), jnp.float32(threshold), jnp.float32(coefficient)
    chex.assert_rank(scalars, 0)
    results = [jax.ShapeDtypeStruct((len(population),), dtype) for dtype in (jnp.int32, bool)]
    arrays = *_arrays(population, _MARKED), *_arrays(representatives, _MARKED), *scalars
    slots, placed = library.call("graph_species", results, arrays)
    return slots, placed


def count_links(population: Genes, members: Array) -> tuple[Array, Array]:
    """The distinct enabled links of the `members` [P], and each one's number [P] of them."""
    chex.assert_shape(members, (len(population),))
    results = [jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((), members.shape)]
    arrays = *_arrays(population, (*_MARKED, "active")), members.astype(bool)
    distinct, each = library.call("graph_count", results, jax.lax.stop_gradient(arrays))
    return distinct, each
