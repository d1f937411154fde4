"""Frozen dataclasses that JAX can trace."""

import dataclasses
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

T = TypeVar("T")

# Files hold a class's tag instead of pickling it; this is where they look the tag up.
TAGGED: dict[str, type["Node"]] = {}


def static(default: Any = dataclasses.MISSING, incidental: bool = False) -> Any:
    """A field that is part of the compiled program: a new value compiles again.

    An `incidental` one changes no result, so a checkpoint may go on with another value.
    """
    return dataclasses.field(default=default, metadata={"static": True, "incidental": incidental})


def field_values(value: Any) -> dict[str, Any]:
    """A dataclass's fields by name, without copying them."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


class Node:
    """Subclasses become frozen dataclasses and JAX pytrees.

    Files know a class by its tag: `class Mine(Pytree, tag="mine")`, or else its module and name.
    """

    file_tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None) -> None:
        cls.file_tag = tag or f"{cls.__module__}.{cls.__qualname__}"
        taken = TAGGED.get(cls.file_tag)
        if taken is not None and tag is not None and taken.__qualname__ != cls.__qualname__:
            raise ValueError(f"the tag {tag!r} already stands for {taken.__qualname__}")
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        fixed = tuple(f.name for f in fields if f.metadata.get("static"))
        traced = tuple(f.name for f in fields if not f.metadata.get("static"))

        keys = [jax.tree_util.GetAttrKey(name) for name in traced]

        def flatten(node: Node) -> tuple[list[Any], tuple[Any, ...]]:
            constants = tuple([getattr(node, name) for name in fixed])
            return [getattr(node, name) for name in traced], constants

        def flatten_with_keys(node: Node) -> tuple[list[Any], tuple[Any, ...]]:
            children, constants = flatten(node)
            return list(zip(keys, children, strict=True)), constants

        def unflatten(constants: tuple[Any, ...], children: Any) -> Node:
            # Skips __post_init__: JAX rebuilds nodes around tracers, shapes and axis numbers.
            node = object.__new__(cls)
            node.__dict__.update(zip(fixed + traced, (*constants, *children), strict=True))
            return node

        jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)
        TAGGED[cls.file_tag] = cls

    @classmethod
    def from_file(cls, fields: dict[str, Any]) -> Self:
        """The object with these saved fields."""
        return cls(**fields)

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


@dataclass_transform(
    frozen_default=True, eq_default=False, field_specifiers=(static, dataclasses.field)
)
class Pytree(Node):
    """The base for states, genomes and problems: annotate its fields, as in a dataclass.

    Fields hold arrays, unless their default is made with `static`.
    """


def take(tree: T, index: Any) -> T:
    """Index every array of `tree` along its leading axis."""
    return jax.tree.map(lambda array: array[index], tree)


def where(mask: jax.Array, chosen: T, other: T) -> T:
    """`chosen` where `mask` holds, else `other`; `mask` covers the arrays' leading axes."""

    def select(a: jax.Array, b: jax.Array) -> jax.Array:
        return jnp.where(mask.reshape(mask.shape + (1,) * (a.ndim - mask.ndim)), a, b)

    return jax.tree.map(select, chosen, other)


def put(tables: Any, rows: jax.Array, new: Any, mask: jax.Array) -> Any:
    """`tables` with the `new` entries of the `mask` in their `rows`, which are distinct."""

    def into(table: jax.Array, values: jax.Array) -> jax.Array:
        places = jnp.where(mask, rows, len(table) + jnp.arange(len(rows), dtype=jnp.int32))
        return table.at[places].set(values.astype(table.dtype), mode="drop", unique_indices=True)

    return jax.tree.map(into, tables, new)


def zeros_like_rows(tree: T, size: int) -> T:
    """Zeros shaped like `tree`, but with a leading axis of `size`."""
    return jax.tree.map(lambda array: jnp.zeros((size, *array.shape[1:]), array.dtype), tree)


def concatenate(*trees: T) -> T:
    """Join pytrees along their leading axis."""
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *trees)


def is_traced(tree: Any) -> bool:
    """Whether any array in `tree` is a tracer, whose value cannot be read."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_key(leaf: Any) -> bool:
    """Whether an array or a shape is of JAX's random keys."""
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def key_data(leaf: Any) -> Any:
    """The numbers in a concrete array of keys; anything else as it is."""
    if not is_key(leaf):
        return leaf
    with jax.ensure_compile_time_eval():
        return jax.random.key_data(leaf)


def num_bytes(tree: Any) -> int:
    """The size of a pytree of arrays or shapes."""
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
