"""How unlike two matrix genomes are: |a - b| / sqrt(|a|² + |b|²) over their weights.

It is 0 for clones and about 1 for unrelated genomes, whatever their size. A disabled link is a
weight of zero, so it sees structure too.
"""

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.sums import matmul
from neuroevo_jax.genomes.matrix.genome import MatrixGenome


def _flat(population: MatrixGenome) -> Array:
    return jnp.where(population.enabled, population.weights, 0).reshape(len(population), -1)


def _relative(gap: Array, size: Array) -> Array:
    return jnp.sqrt(jnp.maximum(gap, 0) / jnp.maximum(size, 1e-30))


def paired_distance(first: MatrixGenome, second: MatrixGenome) -> Array:
    """The distance [P] between the genomes at each index."""
    a, b = _flat(first), _flat(second)
    return _relative(((a - b) ** 2).sum(axis=1), (a**2 + b**2).sum(axis=1))


def all_distances(first: MatrixGenome, second: MatrixGenome) -> Array:
    """The distance [P, Q] between every two genomes, to within about 1e-3."""
    a, b = _flat(first), _flat(second)
    size = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1)
    return _relative(size - 2 * matmul(a, b.T), size)
