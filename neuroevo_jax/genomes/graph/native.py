"""Graph genomes as the native kernels take them, for breeding, species and counting links."""

from typing import Any

import chex
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.genomes.activations import for_kernels
from neuroevo_jax.genomes.graph.genes import ARRAY_TYPES, GENE_ARRAYS, Genes
from neuroevo_jax.kernels.calls import Call, Packet, Run, Shape, shaped
from neuroevo_jax.kernels.layouts import AGGREGATIONS, GraphRates

_OF_NETWORK = (
    "weights",
    "num_hidden",
    "num_genes",
    "sources",
    "targets",
    "active",
    "activations",
    "aggregations",
    "time_constants",
)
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
    chex.assert_equal(population.aggregations is None, len(population.kinds) == 1)
    arrays = (getattr(population, name) for name in names)
    arrays = (jnp.zeros((size, 0), jnp.int32) if array is None else array for array in arrays)
    return tuple(map(jnp.asarray, arrays, (ARRAY_TYPES[name] for name in names)))


def network_shape(genomes: Genes) -> Shape:
    _, programs = for_kernels(genomes.output_activation, *genomes.choices)
    slots = genomes.num_inputs, genomes.max_hidden, genomes.num_outputs
    return Shape(*slots, genomes.max_links, programs, genomes.is_varied)


def packet(population: Genes) -> Packet:
    """See `Graphs` in genomes.h."""
    codes, _ = for_kernels(population.output_activation, *population.choices)
    kinds = [AGGREGATIONS.index(kind) for kind in population.kinds]
    flags = map(int, (population.recurrent, population.time_constants is not None))
    sizes = *flags, len(kinds), *kinds, len(population.choices), *codes
    return Packet("graph", network_shape(population), _arrays(population, _OF_NETWORK), sizes)


def breed(
    run: Run,
    population: Any,
    rates: GraphRates,
    orders: Any,
    in_place: bool = False,
    over: Any = None,
) -> tuple[Any, Array]:
    """The children, and whether each capacity held each back [P, 2]; see `BreedTask`.

    On a CPU they can be written `in_place` of the population, or `over` another of their size.
    """
    size, parents, names = len(orders.seeds), packet(population), ("markings", "hidden_ids")
    each = orders.parents, orders.mates, orders.mutable, orders.gene_rate, orders.step
    chex.assert_shape([*each, orders.seeds], [*[(size,)] * len(each), (size, 4, 2)])
    types = "int32", "int32", "bool", "float32", "float32", "uint32"
    own = jnp.array(rates, jnp.float32), *map(jnp.asarray, (*each, orders.seeds), types)
    more = _arrays(population, names)
    results = [shaped(size, *a.shape[1:], dtype=a.dtype) for a in (*parents.arrays, *more)]
    call = Call(
        "breed", parents, (*more, *own), [*results, shaped(size, 2, dtype=bool)], (), (size,)
    )
    if over is not None:
        call = call.flat()
        arrays = (*_arrays(over, _OF_NETWORK + names), *call.arrays)
        call = call._replace(kernel="graph_breed_over", arrays=arrays)
    *genes, held_back = run(
        call._replace(num_in_place=(in_place or over is not None) * len(results))
    )
    pairs = zip(_OF_NETWORK + names, genes, strict=True)
    made = {name: array for name, array in pairs if getattr(population, name) is not None}
    return population.replace(**made), held_back


def refilled(run: Run, old: Any, sources: Genes, indices: Array) -> Any:
    """`Genome.refilled`; see `Refill`."""
    names = "num_hidden", "num_genes", *GENE_ARRAYS, *old.node_arrays
    arrays, new = _arrays(old, names), _arrays(sources, names)
    chex.assert_equal([a.shape[1:] for a in arrays], [a.shape[1:] for a in new])
    chex.assert_shape(indices, (len(old),))
    sizes = [len(names)]
    for name, array in zip(names, arrays, strict=True):
        sizes += array.shape[-1], array.dtype.itemsize, name in GENE_ARRAYS
    results = [shaped(*array.shape, dtype=array.dtype) for array in arrays]
    arguments, counts = (*arrays, *new, indices.astype(jnp.int32)), (len(old), len(sources))
    made = run(Call("refill", None, arguments, results, tuple(sizes), counts, len(arrays)))
    return old.replace(**dict(zip(names, made, strict=True)))


def _on_marked(kernel: str, populations: list[Genes], arrays: Any, results: Any) -> Call:
    """A call that begins with `MarkedGenes` of each of the `populations`."""
    marked = [array for each in populations for array in _arrays(each, _MARKED)]
    sizes, counts = tuple(each.max_links for each in populations), tuple(map(len, populations))
    return Call(kernel, None, (*marked, *arrays), results, sizes, counts)


def add_difference(
    run: Run, children: Genes, donors: Genes, plus: Array, minus: Array, scale: Array, limit: Array
) -> Array:
    """The children's weights after `Operators.add_difference`."""
    chex.assert_shape([plus, minus, scale, limit], [*[(len(children),)] * 3, ()])
    own = map(jnp.asarray, (plus, minus, scale, limit), ("int32", "int32", "float32", "float32"))
    call = _on_marked("add_difference", [children, donors], own, [shaped(*children.weights.shape)])
    return run(call._replace(num_in_place=1))[0]


def assign_species(
    run: Run, population: Genes, old: Genes, num_old: Any, threshold: Any, coefficient: Any
) -> tuple[Array, Array]:
    """`Operators.assign_species` for the compatibility distance."""
    scalars = jnp.int32(num_old), jnp.float32(threshold), jnp.float32(coefficient)
    chex.assert_rank(scalars, 0)
    results = [shaped(len(population), dtype=dtype) for dtype in (jnp.int32, bool)]
    slots, placed = run(_on_marked("assign_species", [population, old], scalars, results))
    return slots, placed


def _on_links(kernel: str, population: Genes, members: Array, result: Any) -> Call:
    """A call that takes a `CountTask`, and gives each member's number [P] of links too."""
    chex.assert_shape(members, (len(population),))
    own = *_arrays(population, ("active",)), members.astype(bool)
    return _on_marked(kernel, [population], own, [result, shaped(len(members), dtype=jnp.int32)])


def count_links(run: Run, population: Genes, members: Array) -> tuple[Array, Array]:
    """The distinct enabled links of the `members` [P], and each one's number [P] of them."""
    distinct, each = run(_on_links("count_links", population, members, shaped(dtype=jnp.int32)))
    return distinct, each


def sketch_links(run: Run, population: Genes, members: Array, room: int) -> tuple[Array, Array]:
    """The same, with the `room` lowest hashes of the distinct links in place of their count."""
    call = _on_links("sketch_links", population, members, shaped(room, dtype=jnp.uint32))
    lowest, each = run(call._replace(counts=(*call.counts, room)))
    return lowest, each
