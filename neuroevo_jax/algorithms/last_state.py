"""The last state of a user's algorithm, in a form that any file can hold."""

from typing import Any

import jax

from neuroevo_jax.core.pytree import Pytree, key_data, static
from neuroevo_jax.storage.leaves import paths


class LastState(Pytree, tag="last-state"):
    """A state's arrays. A file holds their paths, and no classes."""

    arrays: tuple[Any, ...]
    paths: tuple[str, ...] = static()
    structure: Any = static()

    @classmethod
    def of(cls, state: Any) -> "LastState":
        leaves, structure = jax.tree.flatten(state)
        names = tuple(path.removeprefix(".") for path in paths(state))
        return cls(tuple(map(key_data, leaves)), names, structure)


def restored(kept: Any) -> Any:
    """The state itself or, if it comes from a file, its arrays by path."""
    if isinstance(kept, LastState):
        return jax.tree.unflatten(kept.structure, kept.arrays)
    return dict(zip(kept.paths, kept.arrays, strict=True))
