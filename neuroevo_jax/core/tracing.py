"""Telling what users' code computes now, from its trace."""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import itertools
import sys
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src.dtypes import canonicalize_value
from jax._src.interpreters import partial_eval
from jax.extend.core import Literal
from jax.interpreters.partial_eval import dce_jaxpr

from neuroevo_jax.core import sources
from neuroevo_jax.core.pytree import Node, field_values, key_data

_PLAIN = (type(None), bool, int, float, str, bytes, np.generic, enum.Enum)
# A name does not change what is computed.
_LABELS = {"name", "debug_info"}
# An operation's parameters are read as text, and may hold arrays.
_IN_FULL: dict[str, Any] = {
    "threshold": sys.maxsize,
    "linewidth": sys.maxsize,
    "formatter": {"all": lambda number: repr(number.item())},
    "legacy": False,
}
_TRUSTED_FOLDERS = tuple(str(Path(file).parent) for file in (jax.__file__, Path(__file__).parent))

# JAX remembers the trace of every function that it meets in a `jit`, a `scan` or a `cond`, under a
# key that holds this value. With a new one it reads them all again.
reading = jax.make_user_context(0)
_readings = itertools.count(1)
_READINGS_KEPT = 200


def _renew_copies(code: Any) -> None:
    """JAX keeps its 32-bit copy of a 64-bit array for as long as any old trace holds that copy."""
    for leaf in sources.leaves(code):
        is_known = isinstance(leaf, np.ndarray) and weakref.getweakrefcount(leaf)
        if is_known and leaf.dtype.kind in "fiuc" and leaf.dtype.itemsize >= 8:
            copy = canonicalize_value(leaf)
            if copy.dtype != leaf.dtype:
                with np.errstate(over="ignore"):
                    np.asarray(copy)[...] = leaf


def afresh(code: Any) -> Any:
    """A context in which no trace of `code` from before it is reused."""
    if reading.value:
        return contextlib.nullcontext()
    _renew_copies(code)
    number = next(_readings)
    if number % _READINGS_KEPT == 0:
        # That memory has no limit. The public way to empty it drops the user's programs too.
        getattr(getattr(partial_eval, "trace_to_jaxpr", None), "cache_clear", jax.clear_caches)()
    return reading(number)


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
        has_own_rules: Whether it has derivative rules of the user's, which `text` leaves out.
    """

    text: str
    callbacks: tuple[Any, ...]
    has_own_rules: bool


# JAX hands out the same inner jaxprs again and again, and some are thousands of lines long.
_known: weakref.WeakKeyDictionary[Any, Digest] = weakref.WeakKeyDictionary()


class _Hasher:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.callbacks: list[Any] = []
        self.has_own_rules = False

    def result(self) -> Digest:
        return Digest(self.hash.hexdigest()[:32], tuple(self.callbacks), self.has_own_rules)

    def text(self, text: str) -> None:
        self.hash.update(f"{text};".encode())

    def include(self, inner: Digest) -> None:
        self.text(inner.text)
        self.callbacks += inner.callbacks
        self.has_own_rules |= inner.has_own_rules

    def array(self, value: Any) -> None:
        array = np.asarray(key_data(value))
        self.text(f"{array.dtype}{array.shape}")
        self.hash.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def parameter(self, value: Any, is_callback: bool) -> None:
        if hasattr(value, "eqns"):
            self.include(digest(value))
        elif isinstance(value, tuple | list):
            self.text(f"{len(value)} items")
            for item in value:
                self.parameter(item, is_callback)
        elif isinstance(value, np.ndarray | jax.Array):
            self.array(value)
        elif is_callback and callable(value):
            self.callbacks.append(value)
        else:
            self.text(sources.ADDRESS.sub("", str(value)))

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
            if name.startswith("custom_"):
                self.has_own_rules |= not all(map(_is_trusted, jaxprs_in(equation.params)))
            for label, value in sorted(equation.params.items()):
                # A rule for derivatives shows in the trace wherever a derivative is taken.
                is_rule = name.startswith("custom_") and not jaxprs_in(value)
                if label not in _LABELS and not is_rule:
                    self.text(label)
                    self.parameter(value, is_callback="callback" in label)
        variables(*jaxpr.outvars)


def _is_trusted(traced: Any) -> bool:
    """Whether a jaxpr is of a function in JAX or in this library."""
    source = getattr(traced, "jaxpr", traced).debug_info.func_filename
    return (source or "").startswith(_TRUSTED_FOLDERS)


def jaxprs_in(parameters: Any) -> list[Any]:
    """The jaxprs among an operation's parameters."""
    return [value for value in jax.tree.leaves(parameters) if hasattr(value, "eqns")]


def digest(traced: Any) -> Digest:
    """The digest of a jaxpr, with its constants if it is closed."""
    jaxpr, hasher = getattr(traced, "jaxpr", traced), _Hasher()
    if jaxpr not in _known:
        operations = _Hasher()
        with np.printoptions(**_IN_FULL):
            operations.jaxpr(jaxpr)
        _known[jaxpr] = operations.result()
    hasher.include(_known[jaxpr])
    for constant in getattr(traced, "consts", ()):
        hasher.array(constant)
    return hasher.result()


def _trace(function: Callable[..., Any], *arguments: Any, by: Any = jax.make_jaxpr) -> Any:
    leaves, structure = jax.tree.flatten(arguments)
    with afresh(arguments) if holds_user_code(structure) else contextlib.nullcontext():
        return by(lambda *flat: function(*jax.tree.unflatten(structure, flat)))(*leaves)


def shapes_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.eval_shape`, without its cache where that would miss changes to users' code."""
    if is_ours(function) and not holds_user_code(jax.tree.structure(arguments)):
        return jax.eval_shape(function, *arguments)
    return _trace(function, *arguments, by=lambda flat: functools.partial(jax.eval_shape, flat))


def _live(traced: Any) -> tuple[Any, list[bool]]:
    """The operations that the results need, and whether they read each leaf of the arguments."""
    live, used = dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))
    return live, list(used[len(used) - len(traced.in_avals) :])


def equations(jaxpr: Any) -> Iterator[Any]:
    """The operations of a jaxpr and of all that are inside it."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in(equation.params):
            yield from equations(inner)


class Reading(NamedTuple):
    """What a function's results may depend on. Leaves of its arguments are counted from the last.

    Attributes:
        leaves: Those that they read, as negative indices.
        draws: For each draw of random numbers, the leaves that its key comes from.
        calls_python: Whether they need a callback's result.
    """

    leaves: set[int]
    draws: list[set[int]]
    calls_python: bool


def _draws(jaxpr: Any, given: list[set[int]]) -> Iterator[set[int]]:
    origins = dict(zip(reversed(jaxpr.invars), reversed(given), strict=False))
    for equation in jaxpr.eqns:
        own = [set() if isinstance(v, Literal) else origins.get(v, set()) for v in equation.invars]
        origins |= dict.fromkeys(equation.outvars, every := set().union(*own))
        if equation.primitive.name in ("random_bits", "random_gamma"):
            yield every
        for inner in jaxprs_in(equation.params):
            yield from _draws(getattr(inner, "jaxpr", inner), own)


def reads(function: Callable[..., Any], *arguments: Any) -> Reading:
    """What the results of this call may depend on."""
    live, used = _live(_trace(function, *arguments))
    leaves = [place - len(used) for place, is_used in enumerate(used) if is_used]
    # A `debug.print` has no results.
    calls_python = any("callback" in each.params and each.outvars for each in equations(live))
    return Reading(set(leaves), list(_draws(live, [{leaf} for leaf in leaves])), calls_python)


def live_digest(function: Callable[..., Any], *arguments: Any) -> Digest:
    """The digest of `function`, which leaves of the arguments that it ignores do not change."""
    traced = _trace(function, *arguments)
    live, used = _live(traced)
    hasher = _Hasher()
    hasher.include(digest(live))
    for constant in traced.consts:
        hasher.array(constant)
    for (path, _), is_used in zip(jax.tree.leaves_with_path(arguments), used, strict=True):
        if is_used:
            hasher.text(jax.tree_util.keystr(path))
    return hasher.result()
