"""Cheap random numbers for operators that need one for every weight.

JAX's generator costs more per number than the rest of breeding together. So each genome gets a
64-bit seed from it, and its genes' numbers are hashes of that seed and their position.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_GOLDEN = np.uint32(0x9E3779B9)


def mix(bits: Array) -> Array:
    """MurmurHash3's finaliser: a bijection of uint32 in which every bit affects every other."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def gene_bits(key: Array, num_genomes: int, num_genes: int) -> Array:
    """Random uint32 [num_genomes, num_genes]."""
    seeds = jax.random.bits(key, (2, num_genomes, 1), jnp.uint32)
    position = jnp.arange(num_genes, dtype=jnp.uint32) * _GOLDEN
    return mix(mix(position + seeds[0]) ^ seeds[1])


def redraw(bits: Array) -> Array:
    """Fresh bits from bits that a decision has already used."""
    return mix(bits + _GOLDEN)


def unit(bits: Array) -> Array:
    """Uniform float32 strictly between 0 and 1, and never exactly one half."""
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def uniforms(key: Array, *shape: int) -> Array:
    """Uniform float32 in [0, 1). An operator draws once and gives each decision a row."""
    return jax.random.uniform(key, shape, jnp.float32)


def below(uniform: Array, limit: Array | int) -> Array:
    """A whole number in [0, limit) from a uniform one in [0, 1); 0 where `limit` is 0."""
    return jnp.maximum(jnp.minimum((uniform * limit).astype(jnp.int32), limit - 1), 0)
