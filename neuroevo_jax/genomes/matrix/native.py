"""The native kernels that breed matrices of one layer. Each gives weights; see matrices.h."""

from collections.abc import Callable
from typing import Any

import chex
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Call, Run, shaped
from neuroevo_jax.kernels.layouts import RedrawRates, StepRates


def either(native: Callable[..., Array], plain: Callable[..., Array], *arguments: Any) -> Array:
    """`choice.either`, but always plain for a subclass, whose links may be others."""
    if type(arguments[0]) is not MatrixGenome:
        return plain(*arguments)
    return choice.either(native.__name__, native, plain, *arguments)


def _call(run: Run, kernel: str, parents: MatrixGenome, *arrays: Array) -> Array:
    """The last of `arrays` has an entry for each child."""
    weights = shaped(len(arrays[-1]), *parents.weights.shape[1:])
    return run(Call(kernel, parents.packet(), arrays, [weights]))[0]


def _rates_and_seeds(size: int, rates: Any, seeds: Array) -> tuple[Array, Array]:
    chex.assert_shape(seeds, (size, 2))
    return jnp.array(rates, jnp.float32), seeds.astype(jnp.uint32)


def _each(size: int, arrays: Any, types: tuple[str, ...]) -> list[Array]:
    chex.assert_shape(list(arrays), (size,))
    return [array.astype(dtype) for array, dtype in zip(arrays, types, strict=True)]


def splice(run: Run, population: MatrixGenome, *places: Array) -> Array:
    """See `variation.splice`."""
    return _call(run, "splice", population, *_each(len(places[0]), places, ("i4",) * 4))


def redraw(run: Run, population: MatrixGenome, rates: RedrawRates, seeds: Array) -> Array:
    """See `variation.mutate`."""
    return _call(run, "redraw", population, *_rates_and_seeds(len(population), rates, seeds))


def move(run: Run, children: MatrixGenome, rates: StepRates, seeds: Array, *orders: Array) -> Array:
    """See `stepping.move`."""
    own = _each(len(children), orders, ("f4", "f4", "i4", "bool"))
    return _call(run, "move", children, *_rates_and_seeds(len(children), rates, seeds), *own)


def subtract(run: Run, children: MatrixGenome, population: MatrixGenome, *steps: Array) -> Array:
    """See `Operators.add_difference`."""
    chex.assert_shape(children.weights, (None, *population.weights.shape[1:]))
    own = _each(len(children), (children.num_hidden, *steps), ("i4", "i4", "i4", "f4"))
    return _call(run, "subtract", population, children.weights.astype(jnp.float32), *own)
