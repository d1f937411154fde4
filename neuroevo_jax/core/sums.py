"""Sums and products that keep float32's precision, for millions of terms too."""

import functools

import jax.numpy as jnp
from jax import Array

_BLOCK = 1024

# The default on a GPU, TF32, is too coarse to rank fitnesses that differ in the fifth digit.
matmul = functools.partial(jnp.matmul, precision="highest")


def total(values: Array) -> Array:
    """The sum over the last axis, as a tree, so that it neither overflows nor stalls."""
    values = values.astype(jnp.result_type(values, jnp.float32))
    while values.shape[-1] > _BLOCK:
        padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % _BLOCK)]
        values = jnp.pad(values, padding).reshape(*values.shape[:-1], -1, _BLOCK).sum(axis=-1)
    return values.sum(axis=-1)


def mean(values: Array) -> Array:
    """The mean over the last axis."""
    return total(values) / values.shape[-1]


def masked_mean(values: Array, mask: Array) -> Array:
    """The mean over the last axis of the values where `mask` holds; NaN if there are none."""
    size = mask.sum(axis=-1, keepdims=True, dtype=jnp.int32)
    # Dividing first keeps fitnesses near the float32 limit from overflowing.
    result = total(jnp.where(mask, values / jnp.maximum(size, 1), 0))
    # Rounding must not lift a mean of equal values above their maximum.
    low = jnp.where(mask, values, jnp.inf).min(axis=-1)
    high = jnp.where(mask, values, -jnp.inf).max(axis=-1)
    return jnp.where(size[..., 0] > 0, jnp.clip(result, low, high), jnp.nan)
