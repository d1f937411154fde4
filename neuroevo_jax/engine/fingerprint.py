"""Describing settings and data, so that a checkpoint can tell whether it belongs to a call."""

import hashlib
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import Pytree, field_values


def describe(name: str, value: Any) -> dict[str, str]:
    """A text for each setting in `value`, by its path. Arrays are described by a hash."""
    if isinstance(value, Pytree):
        kind, parts = {name: type(value).__name__}, field_values(value)
    elif isinstance(value, dict):
        kind, parts = {}, value
    elif isinstance(value, tuple | list) and not all(map(np.isscalar, value)):
        kind, parts = {}, {str(index): part for index, part in enumerate(value)}
    else:
        return {name: _describe_leaf(value)}
    for key, part in parts.items():
        kind |= describe(f"{name}.{key}", part)
    return kind


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _describe_leaf(value: Any) -> str:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, np.ndarray | jax.Array):
        digest = _digest(np.ascontiguousarray(value, np.float64).data)
        return f"data of shape {value.shape} with SHA-256 {digest}"
    if value is None or np.isscalar(value) or isinstance(value, tuple | list):
        text = repr(value.item() if isinstance(value, np.generic) else value)
        return text if len(text) <= 80 else f"{text[:40]}... with SHA-256 {_digest(text.encode())}"
    # A repr would hold an address. What the code computes is checked by scoring again.
    return "a function" if callable(value) else f"a {type(value).__name__}"


def differences(saved: dict[str, str], wanted: dict[str, str]) -> str:
    """The first few settings that differ, in words; empty if none does."""
    changed = [name for name in saved | wanted if saved.get(name) != wanted.get(name)]
    # Where a class differs, its fields say nothing more.
    roots = [name for name in changed if name.rpartition(".")[0] not in changed]
    sides = [(name, saved.get(name, "absent"), wanted.get(name, "absent")) for name in roots[:4]]
    texts = [f"{name} is {there} there and {here} here" for name, there, here in sides]
    return "; ".join(texts) + (f"; and {len(roots) - 4} more" if len(roots) > 4 else "")
