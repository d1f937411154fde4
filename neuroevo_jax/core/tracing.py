"""Telling what users' code computes now, from its trace."""

import dataclasses
import enum
import hashlib
import re
import sys
import weakref
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr

from neuroevo_jax.core.pytree import Node, field_values, key_data

_PLAIN = (type(None), bool, int, float, str, bytes, np.generic, enum.Enum)
# What a name or an address says does not change what is computed.
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_LABELS = {"name", "debug_info"}


def is_ours(thing: Any) -> bool:
    """Whether a class or function is this library's own, and so reads nothing that changes."""
    module, name = getattr(thing, "__module__", None) or "", getattr(thing, "__name__", "")
    return module.startswith("neuroevo_jax.") and getattr(sys.modules[module], name, None) is thing


def _is_plain(value: Any) -> bool:
    if isinstance(value, _PLAIN):
        return True
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    if isinstance(value, Node):
        return is_ours(type(value)) and all(map(_is_plain, field_values(value).values()))
    return is_ours(value)


def holds_user_code(structure: Any) -> bool:
    """Whether a pytree with this structure has a class, function or object that is not ours."""
    if (node := structure.node_data()) is None:
        return False
    kind, constants = node
    if kind not in (tuple, list, dict, type(None)) and not (is_ours(kind) and _is_plain(constants)):
        return True
    return any(map(holds_user_code, structure.children()))


@dataclasses.dataclass(frozen=True)
class Digest:
    """What a traced function computes.

    Attributes:
        text: A hash of its operations and constants, which is the same in another process.
        callbacks: The Python functions that it calls while it runs, which no trace sees into.
    """

    text: str
    callbacks: tuple[Any, ...]


# JAX hands out the same inner jaxprs again and again, and some are thousands of lines long.
_known: weakref.WeakKeyDictionary[Any, Digest] = weakref.WeakKeyDictionary()


class _Hasher:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.callbacks: list[Any] = []

    def result(self) -> Digest:
        return Digest(self.hash.hexdigest()[:32], tuple(self.callbacks))

    def text(self, text: str) -> None:
        self.hash.update(f"{text};".encode())

    def array(self, value: Any) -> None:
        array = np.asarray(key_data(value))
        self.text(f"{array.dtype}{array.shape}")
        self.hash.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def parameter(self, value: Any, is_callback: bool) -> None:
        if hasattr(value, "eqns"):
            inner = digest(value)
            self.text(inner.text)
            self.callbacks += inner.callbacks
        elif isinstance(value, tuple | list):
            self.text(f"{len(value)} items")
            for item in value:
                self.parameter(item, is_callback)
        elif isinstance(value, np.ndarray | jax.Array):
            self.array(value)
        elif is_callback and callable(value):
            self.callbacks.append(value)
        else:
            self.text(_ADDRESS.sub("", str(value)))

    def jaxpr(self, jaxpr: Any) -> None:
        numbers: dict[Any, int] = {}

        def variables(*atoms: Any) -> None:
            for atom in atoms:
                if isinstance(atom, Literal):
                    self.array(atom.val)
                    self.text(str(atom.aval))
                elif atom in numbers:
                    self.text(str(numbers[atom]))
                else:
                    numbers[atom] = len(numbers)
                    self.text(str(atom.aval))

        variables(*jaxpr.constvars, *jaxpr.invars)
        for equation in jaxpr.eqns:
            name = equation.primitive.name
            self.text(name)
            variables(*equation.invars, *equation.outvars)
            for label, value in sorted(equation.params.items()):
                # A rule for derivatives shows in the trace wherever a derivative is taken.
                is_rule = name.startswith("custom_") and not jaxprs_in(value)
                if label not in _LABELS and not is_rule:
                    self.text(label)
                    self.parameter(value, is_callback="callback" in label)
        variables(*jaxpr.outvars)


def jaxprs_in(parameters: Any) -> list[Any]:
    """The jaxprs among an operation's parameters."""
    return [value for value in jax.tree.leaves(parameters) if hasattr(value, "eqns")]


def digest(traced: Any) -> Digest:
    """The digest of a jaxpr, with its constants if it is closed."""
    jaxpr, hasher = getattr(traced, "jaxpr", traced), _Hasher()
    if jaxpr not in _known:
        operations = _Hasher()
        operations.jaxpr(jaxpr)
        _known[jaxpr] = operations.result()
    hasher.text(_known[jaxpr].text)
    hasher.callbacks += _known[jaxpr].callbacks
    for constant in getattr(traced, "consts", ()):
        hasher.array(constant)
    return hasher.result()


def shapes_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.eval_shape`, without its cache, which would miss changes to users' code."""
    leaves, structure = jax.tree.flatten(arguments)
    return jax.eval_shape(lambda *flat: function(*jax.tree.unflatten(structure, flat)), *leaves)


def _trace_live(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any, list[bool]]:
    """The trace without its dead operations, its constants, and the leaves that it reads."""
    leaves, structure = jax.tree.flatten(arguments)
    traced = jax.make_jaxpr(lambda *flat: function(*jax.tree.unflatten(structure, flat)))(*leaves)
    live, used = dce_jaxpr(traced.jaxpr, [True] * len(traced.jaxpr.outvars))
    return live, traced.consts, list(used[len(used) - len(leaves) :])


def reads_first_argument(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether the result may depend on the first argument, which is one array."""
    return _trace_live(function, *arguments)[2][0]


def live_digest(function: Callable[..., Any], *arguments: Any) -> Digest:
    """The digest of `function`, which leaves of the arguments that it ignores do not change."""
    live, constants, used = _trace_live(function, *arguments)
    hasher = _Hasher()
    hasher.parameter(live, is_callback=False)
    for constant in constants:
        hasher.array(constant)
    for (path, _), is_used in zip(jax.tree.leaves_with_path(arguments), used, strict=True):
        if is_used:
            hasher.text(jax.tree_util.keystr(path))
    return hasher.result()
