"""Graph genomes as the native kernels take them, for breeding, species and counting links."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.genomes.activations import native_sizes
from neuroevo_jax.genomes.graph.genes import ARRAY_TYPES, GENE_ARRAYS, Genes
from neuroevo_jax.genomes.native import Packet
from neuroevo_jax.native import library

_OF_NETWORK = ("weights", "num_hidden", "num_genes", "sources", "targets", "active", "activations")
NUM_RATES = 14
_MARKED = ("weights", "num_genes", "markings")


def _arrays(population: Genes, names: tuple[str, ...]) -> tuple[Array, ...]:
    """These arrays, with the shapes and types that the kernels trust them to have."""
    size = len(population)
    chex.assert_shape(
        [getattr(population, name) for name in GENE_ARRAYS], (size, population.max_links)
    )
    chex.assert_shape([population.num_hidden, population.num_genes], (size,))
    chex.assert_shape(list(population.node_arrays.values()), (size, population.max_hidden))
    chex.assert_equal(population.activations is None, len(population.choices) == 1)
    arrays = (getattr(population, name) for name in names)
    arrays = (jnp.zeros((size, 0), jnp.int32) if array is None else array for array in arrays)
    return tuple(map(jnp.asarray, arrays, (ARRAY_TYPES[name] for name in names)))


def packet(population: Genes) -> Packet:
    """See `Graphs` in genomes.h."""
    slots = population.num_inputs, population.max_hidden, population.num_outputs
    functions = population.output_activation, *population.choices
    codes = (size for each in functions for size in native_sizes(each))
    sizes = population.max_links, *slots, int(population.recurrent), len(population.choices), *codes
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
    chex.assert_shape([rates, seeds], [(NUM_RATES,), (size, 4, 2)])
    types = "float32", "int32", "int32", "bool", "float32", "float32", "uint32"
    own = map(jnp.asarray, (rates, *pairs, *mutation, seeds), types)
    arrays = _arrays(population, names)
    results = [jax.ShapeDtypeStruct((size, *array.shape[1:]), array.dtype) for array in arrays]
    results.append(jax.ShapeDtypeStruct((size, 2), bool))
    *genes, held_back = library.call(
        "graph_breed", results, (*arrays, *own), packet(population).sizes
    )
    return population.replace(**dict(zip(names, genes, strict=True))), held_back


def add_difference(
    children: Genes, population: Genes, plus: Array, minus: Array, scale: Array
) -> Array:
    """The children's weights after `Operators.add_difference`."""
    chex.assert_shape([plus, minus, scale], (len(children),))
    own = plus.astype(jnp.int32), minus.astype(jnp.int32), scale.astype(jnp.float32)
    arrays = *_arrays(children, _MARKED), *_arrays(population, _MARKED), *own
    weights = jax.ShapeDtypeStruct(children.weights.shape, jnp.float32)
    return library.call("graph_difference", weights, arrays)


def assign_species(
    population: Genes, representatives: Genes, num_old: Any, threshold: Any, coefficient: Any
) -> tuple[Array, Array]:
    """`Operators.assign_species` for the compatibility distance."""
    scalars = jnp.int32(num_old), jnp.float32(threshold), jnp.float32(coefficient)
    chex.assert_rank(scalars, 0)
    results = [jax.ShapeDtypeStruct((len(population),), dtype) for dtype in (jnp.int32, bool)]
    arrays = *_arrays(population, _MARKED), *_arrays(representatives, _MARKED), *scalars
    slots, placed = library.call("graph_species", results, jax.lax.stop_gradient(arrays))
    return slots, placed


def count_links(population: Genes, members: Array) -> tuple[Array, Array]:
    """The distinct enabled links of the `members` [P], and each one's number [P] of them."""
    chex.assert_shape(members, (len(population),))
    results = [jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((), members.shape)]
    arrays = *_arrays(population, (*_MARKED, "active")), members.astype(bool)
    distinct, each = library.call("graph_count", results, jax.lax.stop_gradient(arrays))
    return distinct, each
