"""Describing settings and data, so that a checkpoint can tell whether it belongs to a call."""

import dataclasses
import hashlib
import math
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import Node, key_data
from neuroevo_jax.core.settings import Setting, settings_in_use

_HASH = " with SHA-256 "


def _agree(there: Any, here: Any) -> bool:
    """0.3 is 0.1 + 0.2, as when a grid that `np.linspace` made is written out."""
    if there == here or not ("." in (there or "") and "." in (here or "")):
        return there == here
    try:
        return math.isclose(float(there), float(here), rel_tol=1e-15)
    except ValueError:
        return False


def _in_words(name: str, old: str | None, new: str | None, sides: tuple[str, str]) -> str:
    """A hash tells a reader nothing."""
    old, new = ((text or "absent").partition(_HASH)[0] for text in (old, new))
    if old == new:
        return f"{name} has other values"
    return f"{name} is {old} {sides[0]} and {new} {sides[1]}"


@dataclasses.dataclass(frozen=True)
class Description:
    """A text for each setting by its path, and the paths of those that have their defaults."""

    texts: dict[str, str]
    defaults: frozenset[str] = frozenset()

    def __or__(self, other: "Description") -> "Description":
        return Description(self.texts | other.texts, self.defaults | other.defaults)

    def added_since(self, saved: dict[str, str]) -> set[str]:
        """The settings that did not exist when `saved` was written, and have their defaults."""
        return set(self.defaults - saved.keys())

    def beside(self, other: "Description") -> "Description":
        """Without the settings that were added since `other` was saved."""
        added = self.added_since(other.texts)
        return Description({path: text for path, text in self.texts.items() if path not in added})

    def differences(
        self, saved: dict[str, str], prefix: str = "", sides: tuple[str, str] = ("there", "here")
    ) -> str:
        """The first few settings that differ from the `saved` texts, in words; empty if none."""
        added = self.added_since(saved)
        names = (name for name in saved | self.texts if name not in added)
        changed = [name for name in names if not _agree(saved.get(name), self.texts.get(name))]
        # Where a class differs, its fields say nothing more.
        roots = [name for name in changed if not name or name.rpartition(".")[0] not in changed]
        texts = [
            _in_words(prefix + name, saved.get(name), self.texts.get(name), sides)
            for name in roots[:4]
        ]
        return "; ".join(texts) + (f"; and {len(roots) - 4} more" if len(roots) > 4 else "")


def describe(name: str, value: Any, is_default: bool = False) -> Description:
    """The settings in `value`. Arrays are described by a hash, and functions not at all."""
    texts: dict[str, str] = {}
    parts: dict[str, Setting] = {}
    if isinstance(value, Node):
        texts, parts = {name: type(value).__name__}, settings_in_use(value)
        for field in dataclasses.fields(value):  # type: ignore[arg-type]
            if field.metadata.get("incidental"):
                del parts[field.name]
    elif isinstance(value, dict):
        parts = {key: Setting(part, False) for key, part in value.items()}
    elif isinstance(value, tuple | list) and not all(map(np.isscalar, value)):
        parts = {str(index): Setting(part, False) for index, part in enumerate(value)}
    else:
        texts = {name: _describe_leaf(value)}
    description = Description(texts, frozenset(texts if is_default else ()))
    for key, part in parts.items():
        description |= describe(f"{name}.{key}", part.value, is_default or part.is_default)
    return description


def _digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _describe_leaf(value: Any) -> str:
    value = key_data(value)
    if isinstance(value, np.ndarray | jax.Array):
        digest = _digest(np.ascontiguousarray(value, np.float64).data)
        return f"data of shape {value.shape}{_HASH}{digest}"
    if value is None or np.isscalar(value) or isinstance(value, tuple | list):
        text = repr(value.item() if isinstance(value, np.generic) else value)
        return text if len(text) <= 80 else f"{text[:40]}...{_HASH}{_digest(text.encode())}"
    # A repr would hold an address.
    return "a function" if callable(value) else f"a {type(value).__name__}"
