"""Random numbers for the operators: keyed hashes of a counter.

Every generation's key comes from `jax.random`. Drawing from it inside the operators would cost
more than the rest of breeding together, and each call there compiles a loop of its own.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_GOLDEN = np.uint32(0x9E3779B9)
# A generation draws many times in few shapes, and each shape need only be traced once.
_traced_once = functools.partial(jax.jit, inline=True)


@_traced_once
def mix(bits: Array) -> Array:
    """MurmurHash3's finaliser: a bijection of uint32 in which every bit affects every other."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def _hash(counter: Array, first: Array, second: Array) -> Array:
    return mix(mix(counter * _GOLDEN + first) ^ second)


def random_bits(key: Array, *shape: int) -> Array:
    """Random uint32 of this shape, from a JAX key or from one that `split` made."""
    typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    words = jax.random.key_data(key) if typed else key
    counter = jnp.arange(1, 1 + math.prod(shape), dtype=jnp.uint32).reshape(shape)
    # A third round, because keys such as `key(0)` and `key(1)` differ in a single bit.
    return mix(_hash(counter, words[0], words[-1]) + words[0])


@functools.partial(_traced_once, static_argnames="number")
def split(key: Array, number: int = 2) -> Array:
    """Independent keys [number, 2]. Use `key` for nothing else."""
    # The barrier stops XLA from working a key out again in every kernel that uses it.
    return jax.lax.optimization_barrier(random_bits(key, number, 2))


def genome_seeds(key: Array, num_genomes: int) -> Array:
    """A seed [num_genomes, 2] for each genome, which goes with it into whatever tile."""
    return random_bits(key, 2, num_genomes).T


def gene_bits(seeds: Array, num_genes: int) -> Array:
    """Random uint32 [P, num_genes] from the genomes' seeds [P, 2]."""
    return _hash(jnp.arange(num_genes, dtype=jnp.uint32), seeds[:, :1], seeds[:, 1:])


def jax_keys(key: Array, number: int) -> Array:
    """Keys [number] for `jax.random`, to hand to users' functions."""
    return jax.random.wrap_key_data(split(key, number), impl="threefry2x32")


def redraw(bits: Array) -> Array:
    """Fresh bits from bits that a decision has already used."""
    return mix(bits + _GOLDEN)


@_traced_once
def unit(bits: Array) -> Array:
    """Uniform float32 strictly between 0 and 1, and never exactly one half."""
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def uniforms(key: Array, *shape: int) -> Array:
    """Uniform float32 in [0, 1). An operator draws once and gives each decision a row."""
    return (random_bits(key, *shape) >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


@_traced_once
def below(uniform: Array, limit: Array | int) -> Array:
    """A whole number in [0, limit) from a uniform one in [0, 1); 0 where `limit` is 0."""
    return jnp.maximum(jnp.minimum((uniform * limit).astype(jnp.int32), limit - 1), 0)


def normal(uniform: Array) -> Array:
    """Standard normal float32, from numbers that `unit` made."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)
