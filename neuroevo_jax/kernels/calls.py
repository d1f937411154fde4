"""What Python hands to a kernel. The C++ reads each list in order, and trusts it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Shape(NamedTuple):
    """What a population's networks have in common; see `Shape` in shared/network.h."""

    num_inputs: int
    max_hidden: int
    num_outputs: int
    max_links: int
    programs: tuple[int, ...]  # users' activations; see shared/activations.h
    is_varied: bool = False  # whether nodes have aggregations or time constants

    @property
    def sizes(self) -> tuple[int, ...]:
        return *self[:4], int(self.is_varied), len(self.programs), *self.programs


class Packet(NamedTuple):
    """A population as kernels read it: "matrix" or "graph" genomes, or "packed" networks."""

    kind: str
    shape: Shape
    arrays: tuple[Array, ...]
    sizes: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return len(self.arrays[0])


class Call(NamedTuple):
    """One call of a kernel.

    Attributes:
        kernel: Its name.
        packet: A population, whose arrays, sizes and count go before the others; or None.
        arrays: Its arguments.
        results: Their shapes and types.
        sizes: Whole numbers that a card's kernel is compiled for.
        counts: Whole numbers that it is not compiled for.
        num_in_place: So many first results are the first arguments, changed. A card takes one.
    """

    kernel: str
    packet: Packet | None
    arrays: Sequence[Any]
    results: Sequence[Any]
    sizes: tuple[int, ...] = ()
    counts: tuple[int, ...] = ()
    num_in_place: int = 0

    def flat(self) -> "Call":
        """The same with its packet's parts among the others."""
        if (packet := self.packet) is None:
            return self
        return self._replace(
            packet=None,
            arrays=(*packet.arrays, *self.arrays),
            sizes=(*packet.shape.sizes, *packet.sizes, *self.sizes),
            counts=(packet.size, *self.counts),
        )

    @property
    def aliases(self) -> dict[int, int]:
        return {place: place for place in range(self.num_in_place)}


# Runs a call on one kind of device, and returns its results.
Run = Callable[[Call], Sequence[Array]]


def shaped(*shape: int, dtype: Any = jnp.float32) -> jax.ShapeDtypeStruct:
    """One of a call's results."""
    return jax.ShapeDtypeStruct(shape, dtype)


def attribute(numbers: Sequence[int], dtype: str) -> np.ndarray:
    """Whole numbers for a handler. XLA takes no empty array, so a zero follows them."""
    return np.array([*numbers, 0], dtype)


def packed_shapes(shape: Shape, size: int) -> list[jax.ShapeDtypeStruct]:
    """The arrays of `Networks` in shared/network.h."""
    num_nodes = shape.max_hidden + shape.num_outputs
    shapes = (size, shape.max_links + shape.is_varied * num_nodes, 2), (size, num_nodes, 4), (size,)
    return [shaped(*each, dtype=jnp.int32) for each in shapes]


def pack(run: Run, genomes: Packet) -> Packet:
    """Each genome as a list of its live nodes and links."""
    networks = run(Call("pack", genomes, (), packed_shapes(genomes.shape, genomes.size)))
    return Packet("packed", genomes.shape, tuple(networks))
