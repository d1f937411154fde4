"""Frozen dataclasses that JAX can trace."""

import dataclasses
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

T = TypeVar("T")

# Files name a class instead of pickling it; this is where they look the name up.
CLASSES: dict[str, type["Pytree"]] = {}


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field that is part of the compiled program: a new value compiles again."""
    return dataclasses.field(default=default, metadata={"static": True})


def class_name(cls: type) -> str:
    """The name under which files know `cls`. Users' classes keep their module, to avoid clashes."""
    ours = cls.__module__.startswith("neuroevo_jax.")
    return cls.__name__ if ours else f"{cls.__module__}.{cls.__qualname__}"


def field_values(value: Any) -> dict[str, Any]:
    """A dataclass's fields by name, without copying them."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
class Pytree:
    """Subclasses become frozen dataclasses and JAX pytrees."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        fixed = tuple(f.name for f in fields if f.metadata.get("static"))
        traced = tuple(f.name for f in fields if not f.metadata.get("static"))

        def flatten(node: Pytree) -> tuple[list[Any], tuple[Any, ...]]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in traced]
            return children, tuple(getattr(node, name) for name in fixed)

        def unflatten(constants: tuple[Any, ...], children: Any) -> Pytree:
            # Skips __post_init__: JAX rebuilds nodes around tracers, shapes and axis numbers.
            node = object.__new__(cls)
            node.__dict__.update(zip(fixed + traced, (*constants, *children), strict=True))
            return node

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
        CLASSES[class_name(cls)] = cls

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, checked like a new one."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _normalise(self, **values: Any) -> None:
        """Store cleaned field values from `__post_init__`, in spite of being frozen."""
        self.__dict__.update(values)

    def __repr__(self) -> str:
        def brief(value: Any) -> str:
            if not hasattr(value, "shape"):
                return repr(value)
            return f"{value.dtype}{list(value.shape)}" if value.shape else str(value)

        fields = ", ".join(f"{name}={brief(value)}" for name, value in field_values(self).items())
        return f"{type(self).__name__}({fields})"


def take(tree: T, index: Any) -> T:
    """Index every array of `tree` along its leading axis."""
    return jax.tree.map(lambda array: array[index], tree)


def where(mask: jax.Array, chosen: T, other: T) -> T:
    """`chosen` where `mask` holds, else `other`; `mask` covers the arrays' leading axes."""

    def select(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(mask.reshape(mask.shape + (1,) * (a.ndim - mask.ndim)), a, b)

    return jax.tree.map(select, chosen, other)


def zeros_like_rows(tree: T, size: int) -> T:
    """Zeros shaped like `tree`, but with a leading axis of `size`."""
    return jax.tree.map(lambda array: jnp.zeros((size, *array.shape[1:]), array.dtype), tree)


def concatenate(*trees: T) -> T:
    """Join pytrees along their leading axis."""
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *trees)


def is_traced(tree: Any) -> bool:
    """Whether any array in `tree` is a tracer, whose value cannot be read."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def num_bytes(tree: Any) -> int:
    """The size of a pytree of arrays or shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
