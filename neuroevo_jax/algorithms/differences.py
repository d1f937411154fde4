"""Steps along the difference of two good genomes, which follow the population's own spread."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.pytree import concatenate
from neuroevo_jax.core.random import below, uniforms
from neuroevo_jax.core.selection import top_count
from neuroevo_jax.kernels import recycling

_NUM_REMEMBERED = 256


class Differences(NamedTuple):
    """The last arguments of `Operators.add_difference`, [P] each."""

    plus: Array
    minus: Array
    scale: Array


def draw(key: Array, ranked: Array, donor_rate: Array | float, scale: Array) -> Differences:
    """For each `scale`, two of the top `donor_rate` of `ranked`: from the worse to the better."""
    num_donors = jnp.maximum(top_count(donor_rate, len(ranked)), 2)
    first, gap = uniforms(key, 2, len(scale))
    one = below(first, num_donors)
    other = (one + 1 + below(gap, num_donors - 1)) % num_donors
    return Differences(ranked[jnp.minimum(one, other)], ranked[jnp.maximum(one, other)], scale)


def first_donors(algorithm: Any, population: Any) -> Any:
    """The earlier donors that `with_donors` begins with, or None if `algorithm` remembers none."""
    return population[:_NUM_REMEMBERED] if algorithm.in_use("donor_age") else None


def with_donors(
    key: Array, algorithm: Any, population: Any, steps: Differences, earlier: Any
) -> tuple[Any, Differences, Any]:
    """The donors, the `steps` among those, and the `earlier` donors for the next generation.

    Taking an earlier donor from one of today's adds the way that the population has moved since.
    That works as momentum does in gradient descent.
    """
    if earlier is None:
        return population, steps, None
    size, (chance, *picks) = len(earlier), uniforms(key, 3, len(population))
    plus, minus = (below(pick, size) for pick in picks)
    donors = concatenate(population[steps.plus[:size]], earlier)
    is_renewed = chance[:size] * algorithm.in_use("donor_age") < 1
    renewed = recycling.after_reading(jnp.where(is_renewed, steps.minus[:size], -1), donors.weights)
    return (
        donors,
        Differences(plus, size + minus, steps.scale),
        earlier.refilled(population, renewed),
    )
