"""States as arrays by path. A file then needs none of their classes, and any pytree will do."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.pytree import is_key, key_data

# By path or, for a problem's state in format version 1, in order.
Leaves = dict[str, np.ndarray] | tuple[np.ndarray, ...]


def paths(tree: Any, path: str = "", with_former: bool = False) -> list[str]:
    """The leaves' paths. The fields of a named tuple go by their place, as in any tuple.

    `with_former` adds those of a class's `former_fields`, which only older files hold.
    """
    if isinstance(tree, np.ndarray):
        return [path]
    if isinstance(tree, tuple) and hasattr(tree, "_fields"):
        tree = tuple(tree)
    children = jax.tree.leaves_with_path(tree, is_leaf=lambda node: node is not tree)
    if children and not children[0][0]:
        return [path]
    names = (jax.tree_util.keystr(step, simple=True) for step, _ in children)
    pairs = zip(names, children, strict=True)
    found = [
        each for name, (_, child) in pairs for each in paths(child, f"{path}.{name}", with_former)
    ]
    return found + [f"{path}.{name}" for name in getattr(tree, "former_fields", ()) if with_former]


def leaves_by_path(tree: Any) -> dict[str, np.ndarray]:
    """The arrays of `tree`, on the host."""
    leaves = (np.asarray(key_data(leaf)) for leaf in jax.tree.leaves(tree))
    return dict(zip(paths(tree), leaves, strict=True))


def fill(template: Any, saved: Leaves, name: str) -> Any:
    """`template`, a pytree of arrays or shapes, with the `saved` leaves in their places."""
    names, (shapes, structure) = paths(template), jax.tree.flatten(template)
    if not isinstance(saved, dict):
        saved = dict(
            zip(names if len(names) == len(saved) else map(str, saved), saved, strict=True)
        )
    if not set(names) <= saved.keys() <= set(paths(template, with_former=True)):
        raise ValueError(f"{name} has the arrays {sorted(saved)} there and {sorted(names)} here")

    def fitted(path: str, wanted: Any) -> Any:
        leaf: Any = saved[path]
        if is_key(wanted):
            kind = jax.random.key_impl(jnp.zeros((), wanted.dtype))
            leaf = jax.random.wrap_key_data(leaf, impl=kind)
        elif leaf.dtype.kind == "V":  # as NumPy's files hold bfloat16
            leaf = leaf.view(wanted.dtype)
        if leaf.shape != wanted.shape:
            raise ValueError(f"{name}{path} has shape {leaf.shape} there and {wanted.shape} here")
        both_float = all(jnp.issubdtype(each.dtype, jnp.floating) for each in (leaf, wanted))
        return leaf.astype(wanted.dtype, copy=False) if both_float else leaf

    return jax.tree.unflatten(structure, map(fitted, names, shapes))
