"""The native kernels that breed matrices of one layer. Each gives weights; see matrices.h."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.platform import by_platform, in_either_form
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.native import library


def if_plain(
    native: Callable[..., Array], xla: Callable[..., Array], genomes: Any, *others: Any
) -> Array:
    """`in_either_form`, but always XLA's for a subclass, whose links may be others."""
    if type(genomes) is MatrixGenome:
        return in_either_form(native, xla, genomes, *others)
    return by_platform(lambda form: xla(form, genomes, *others))


def _call(kernel: str, parents: MatrixGenome, *arrays: Array) -> Array:
    """The last of `arrays` has an entry for each child."""
    # Breeding reads no activation, and a user's own has no code.
    packet = parents.replace(activation="identity").packet()
    weights = jax.ShapeDtypeStruct((len(arrays[-1]), *parents.weights.shape[1:]), jnp.float32)
    return library.call(f"matrix_{kernel}", weights, (*packet.arrays, *arrays), packet.sizes)


def _rates_and_seeds(size: int, rates: Any, seeds: Array) -> tuple[Array, Array]:
    chex.assert_shape([numbers := jnp.array(rates, jnp.float32), seeds], [(4,), (size, 2)])
    return numbers, seeds.astype(jnp.uint32)


def _each(size: int, arrays: Any, types: tuple[str, ...]) -> list[Array]:
    chex.assert_shape(list(arrays), (size,))
    return [array.astype(dtype) for array, dtype in zip(arrays, types, strict=True)]


def splice(population: MatrixGenome, *places: Array) -> Array:
    """See `variation.splice`."""
    return _call("splice", population, *_each(len(places[0]), places, ("i4",) * 4))


def redraw(population: MatrixGenome, rates: Any, seeds: Array) -> Array:
    """See `variation.mutate`."""
    return _call("redraw", population, *_rates_and_seeds(len(population), rates, seeds))


def move(children: MatrixGenome, rates: Any, seeds: Array, *orders: Array) -> Array:
    """See `stepping.move`."""
    own = _each(len(children), orders, ("f4", "f4", "i4", "bool"))
    return _call("move", children, *_rates_and_seeds(len(children), rates, seeds), *own)


def add_difference(children: MatrixGenome, population: MatrixGenome, *steps: Array) -> Array:
    """See `Operators.add_difference`."""
    chex.assert_shape(children.weights, (None, *population.weights.shape[1:]))
    own = _each(len(children), (children.num_hidden, *steps), ("i4", "i4", "i4", "f4"))
    return _call("difference", population, children.weights.astype(jnp.float32), *own)
