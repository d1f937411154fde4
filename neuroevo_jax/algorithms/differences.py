"""Steps along the difference of two good genomes, which follow the population's own spread."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.random import below, uniforms
from neuroevo_jax.core.selection import top_count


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
