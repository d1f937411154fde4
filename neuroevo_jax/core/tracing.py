"""Telling what users' code computes now, from its trace."""

import abc
import contextlib
import contextvars
import dataclasses
import enum
import functools
import gc
import hashlib
import itertools
import sys
import weakref
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, get_origin

import jax
import numpy as np
from jax._src.config import trace_context
from jax._src.custom_batching import ClosedRule
from jax._src.dtypes import canonicalize_value
from jax._src.effects import JaxprInputEffect
from jax._src.interpreters import partial_eval
from jax.core import Tracer
from jax.extend.core import Literal
from jax.extend.linear_util import WrappedFun
from jax.interpreters.partial_eval import dce_jaxpr

from neuroevo_jax.core import sources
from neuroevo_jax.core.platform import inside_trace
from neuroevo_jax.core.pytree import Node, field_values, key_data

T = TypeVar("T")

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
_WRAPPERS = tuple, list, dict, functools.partial, MethodType, WrappedFun, ClosedRule
_TRUSTED_FOLDERS = tuple(str(Path(file).parent) for file in (jax.__file__, Path(__file__).parent))

# JAX remembers the trace of every function that it meets in a `jit`, a `scan` or a `cond`, under a
# key that holds this value. With a new one it reads them all again.
reading = jax.make_user_context(0)
_readings = itertools.count(1)
_READINGS_KEPT = 200
_NOTES_KEPT = 512


@functools.cache
def _tables_of_copies() -> list[Any]:
    """Where JAX notes its copy of each NumPy array. From JAX 0.12 on no module names that."""
    held = [array := np.zeros(1), canonicalize_value(array)]

    def holders() -> list[Any]:
        every = gc.get_referrers(*weakref.getweakrefs(held[0]))
        return [each for each in every if type(each).__module__.startswith("jaxlib.")]

    if not (tables := holders()) and gc.get_freeze_count():  # which hides objects from the search
        gc.unfreeze()
        tables = holders()
        gc.freeze()
    return tables


def _have_same_bits(old: np.ndarray, new: np.ndarray) -> bool:
    return np.array_equal(old.ravel().view(np.uint32), new.ravel().view(np.uint32))


def _forget_stale_copies() -> None:
    """JAX hands out its first copy of a 64-bit array for as long as any old trace holds it.

    It does so even if the array or `jax_enable_x64` has changed since.
    """
    for entry in gc.get_referents(*_tables_of_copies()):
        array = entry() if isinstance(entry, weakref.ref) else None
        if isinstance(array, np.ndarray) and array.dtype.kind in "fiuc" and array.itemsize >= 8:
            old = np.asarray(canonicalize_value(array))
            with np.errstate(over="ignore"):
                new = np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype))
            if old.dtype != new.dtype or not (new is array or _have_same_bits(old, new)):
                entry.__callback__(entry)  # as if the array had been deleted


def afresh() -> Any:
    """A context in which no trace from before it is reused."""
    if reading.value:
        return contextlib.nullcontext()
    _forget_stale_copies()
    number = next(_readings)
    if number % _READINGS_KEPT == 0:
        # That memory has no limit. The public way to empty it drops the user's programs too.
        getattr(getattr(partial_eval, "trace_to_jaxpr", None), "cache_clear", jax.clear_caches)()
    return reading(number)


def is_ours(thing: Any) -> bool:
    """Whether a class or function is this library's own, and so reads nothing that changes."""
    module, name = getattr(thing, "__module__", None) or "", getattr(thing, "__name__", "")
    return module.startswith("neuroevo_jax.") and getattr(sys.modules[module], name, None) is thing


def _constant_outline(value: Any, foreign: list[Any]) -> Hashable:
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Node):
        value = type(value), *field_values(value).values()
    if isinstance(value, tuple):
        return tuple([_constant_outline(each, foreign) for each in value])
    if is_ours(value):
        return value
    foreign.append(value)
    return ...


def _outline(structure: Any, foreign: list[Any]) -> Hashable:
    """A pytree's structure with gaps for what is not ours, which is added to `foreign`."""
    if (node := structure.node_data()) is None:
        return None
    is_container = node[0] in (tuple, list, dict, type(None))
    own = (node[0], *(node[1] or ())) if is_container else _constant_outline(node, foreign)
    return own, *[_outline(child, foreign) for child in structure.children()]


def _foreign_in(structure: Any) -> list[Any]:
    _outline(structure, foreign := list[Any]())
    return foreign


def holds_user_code(structure: Any) -> bool:
    """Whether a pytree with this structure has a class, function or object that is not ours."""
    return bool(_foreign_in(structure))


@dataclasses.dataclass(frozen=True)
class Digest:
    """What a traced function computes.

    Attributes:
        text: A hash of its operations and constants, which is the same in another process.
        callbacks: The Python functions that it calls while it runs, which no trace sees into.
        has_own_rules: Whether it has derivative rules of the user's, which `text` leaves out.
        arrays: Its constants that can be changed in place, each with the hash that it had.
    """

    text: str
    callbacks: tuple[Any, ...]
    has_own_rules: bool
    arrays: tuple[tuple[np.ndarray, bytes], ...] = dataclasses.field(compare=False)

    @property
    def key(self) -> Hashable:
        """What tells it from others, without keeping its arrays alive."""
        return self.text, self.callbacks

    def is_current(self) -> bool:
        """Whether the trace still computes what it did."""
        return all(_hash_of(array) == old for array, old in self.arrays)


def _hash_of(array: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).digest()


# JAX hands out the same inner jaxprs again and again, and some are thousands of lines long.
_known: weakref.WeakKeyDictionary[Any, Digest] = weakref.WeakKeyDictionary()


class _Hasher:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.callbacks: list[Any] = []
        self.has_own_rules = False
        self.arrays: dict[int, tuple[np.ndarray, bytes]] = {}

    def result(self) -> Digest:
        text, arrays = self.hash.hexdigest()[:32], tuple(self.arrays.values())
        return Digest(text, tuple(self.callbacks), self.has_own_rules, arrays)

    def text(self, text: str) -> None:
        self.hash.update(f"{text};".encode())

    def include(self, inner: Digest) -> None:
        self.text(inner.text)
        self.callbacks += inner.callbacks
        self.has_own_rules |= inner.has_own_rules
        self.arrays |= {id(pair[0]): pair for pair in inner.arrays}

    def array(self, value: Any) -> None:
        array = np.asarray(key_data(value))
        self.text(f"{array.dtype}{array.shape}")
        self.hash.update(own := _hash_of(array))
        if isinstance(value, np.ndarray):
            self.arrays[id(value)] = value, own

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
            for part in getattr(value, "__dict__", {}).values():
                if isinstance(part, bytes):  # such as an exported program, which no text shows
                    self.hash.update(part)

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
                self.has_own_rules |= not _is_trusted(equation.params, set())
            for label, value in sorted(equation.params.items()):
                # A rule for derivatives shows in the trace wherever a derivative is taken.
                is_rule = name.startswith("custom_") and not jaxprs_in(value)
                if label not in _LABELS and not is_rule:
                    self.text(label)
                    self.parameter(value, is_callback="callback" in label)
        variables(*jaxpr.outvars)


def _is_trusted(value: Any, seen: set[int]) -> bool:
    """Whether every function in an operation's parameters, however wrapped, is JAX's or ours."""
    if id(value) in seen or isinstance(value, Tracer):
        return True
    seen.add(id(value))
    file, parts = _TRUSTED_FOLDERS[0], gc.get_referents(value)
    if hasattr(value, "eqns"):
        file, parts = getattr(value, "jaxpr", value).debug_info.func_filename or "", []
    elif isinstance(value, FunctionType):
        file, parts = value.__code__.co_filename, gc.get_referents(*value.__closure__ or ())
    elif not (isinstance(value, _WRAPPERS) or (callable(value) and _is_of_jax(type(value)))):
        is_annotation = isinstance(value, type) or get_origin(value) is not None
        return not callable(value) or is_annotation or is_ours(type(value))
    return file.startswith(_TRUSTED_FOLDERS) and all(_is_trusted(part, seen) for part in parts)


def _is_of_jax(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("jax", "jaxlib")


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


# The calls of a `Separable` function, while a question is being traced.
_calls: contextvars.ContextVar[Any] = contextvars.ContextVar("calls", default=None)


class Separable(abc.ABC):
    """A user's function that is traced apart from the programs that call it."""

    @abc.abstractmethod
    def key(self, signature: Hashable) -> Hashable | None:
        """What it computes for such arguments; None if its trace does not tell all of that."""

    @abc.abstractmethod
    def forget_changed(self) -> None:
        """Drop the traces whose constants have been changed in place since they were made."""

    def note_call(self, signature: Hashable, key: Hashable | None) -> None:
        """Tell the question that is being traced what its answer depends on."""
        if (calls := _calls.get()) is not None:
            calls.setdefault(self, {})[signature] = key


@functools.lru_cache(_NOTES_KEPT)
def notes_on(key: Hashable) -> dict[str, Any]:
    """A place for what has been found out under this key. Only the latest are kept."""
    return {}


def shapes_key(leaves: list[Any]) -> tuple[Any, ...]:
    """All that a trace takes from the leaves of its arguments."""
    return tuple(
        (leaf.shape, leaf.dtype, getattr(leaf, "weak_type", False))
        if hasattr(leaf, "dtype")
        else type(leaf)
        for leaf in leaves
    )


class Question:
    """Something that follows from the trace of a function of ours, for arguments like these.

    If all of the user's code in them is `Separable`, that trace follows from the traces of that
    code. So the first trace notes which calls it makes, and later only those are traced. The
    `topic` names the function and what is asked; without one nothing is remembered.

    Attributes:
        foreign: The user's classes, functions and objects in the arguments.
    """

    def __init__(self, topic: Hashable, leaves: list[Any], structure: Any) -> None:
        self.foreign: list[Any] = []
        self._topic, self._leaves = topic, leaves
        self._outline = _outline(structure, self.foreign)

    @functools.cached_property
    def _identity(self) -> Hashable | None:
        """All that the answer depends on, but for what the user's functions compute."""
        is_inner = _calls.get() is not None or inside_trace(self._leaves)
        is_separable = all(isinstance(each, Separable) for each in self.foreign)
        if self._topic is None or is_inner or not is_separable:
            return None
        return self._topic, self._outline, shapes_key(self._leaves), trace_context()

    def _key(self, calls: list[dict[Hashable, Any]]) -> Hashable | None:
        is_known = all(key is not None for own in calls for key in own.values())
        return (self._identity, *(tuple(own.items()) for own in calls)) if is_known else None

    def key(self) -> Hashable | None:
        """What tells its answer from all others, if that can be had without the whole trace."""
        if self._identity is None or (calls := notes_on(self._identity).get("calls")) is None:
            return None
        pairs = zip(self.foreign, calls, strict=True)
        return self._key([{each: code.key(each) for each in own} for code, own in pairs])

    def trace(self, flat: Callable[..., Any]) -> tuple[Any, Any, Hashable | None]:
        """The jaxpr of a new function of the leaves, its results' shapes, and the key."""
        identity, calls = self._identity, _calls.get()
        if calls is None:
            calls = {}
            for code in self.foreign:
                if isinstance(code, Separable):
                    code.forget_changed()
        token = _calls.set(calls)
        try:
            with afresh() if self.foreign else contextlib.nullcontext():
                traced, shapes = jax.make_jaxpr(flat, return_shape=True)(*self._leaves)
        finally:
            _calls.reset(token)
        # Results that hold a function would hand it to later calls.
        returned = _foreign_in(jax.tree.structure(shapes))
        if identity is None or any(isinstance(each, Separable) for each in returned):
            return traced, shapes, None
        made = [calls.get(code, {}) for code in self.foreign]
        notes_on(identity)["calls"] = [tuple(own) for own in made]
        return traced, shapes, self._key(made)


def _answer(read: Callable[..., T], function: Callable[..., Any], arguments: Any) -> T:
    """`read(jaxpr, shapes, arguments)` for a call, which is remembered if a key can be had."""
    leaves, structure = jax.tree.flatten(arguments)
    # A closure may read anything.
    question = Question((read, function) if is_ours(function) else None, leaves, structure)
    if (key := question.key()) and (notes := notes_on(key)):
        return notes["answer"]
    traced, shapes, key = question.trace(
        lambda *flat: function(*jax.tree.unflatten(structure, flat))
    )
    answer = read(traced, shapes, arguments)
    if key:
        notes_on(key)["answer"] = answer
    return answer


def _shapes(traced: Any, shapes: Any, arguments: Any) -> Any:
    return jax.tree.flatten(shapes)


def shapes_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.eval_shape`, without its cache where that would miss changes to users' code."""
    leaves, structure = _answer(_shapes, function, arguments)
    return structure.unflatten(leaves)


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


def _without_unread(loop: Any) -> Any:
    """A `while` with blanks for the constants that it does not read, which JAX 0.10 would keep."""
    used = [
        is_used
        for part in ("cond", "body")
        for is_used in _live(loop.params[f"{part}_jaxpr"])[1][: loop.params[f"{part}_nconsts"]]
    ]
    pairs: Any = itertools.zip_longest(loop.invars, used, fillvalue=True)
    return loop.replace(invars=[v if is_used else Literal(0, v.aval) for v, is_used in pairs])


def _has_only_results(jaxpr: Any) -> Any:
    """A jaxpr without the effects that keep a callback alive when nothing reads its results."""

    def kept(effects: Any) -> set[Any]:
        return {each for each in effects if isinstance(each, JaxprInputEffect)}  # on a `Ref`

    def inside(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(inside, value))
        return _has_only_results(value) if hasattr(value, "eqns") else value

    def quiet(equation: Any) -> Any:
        parameters = {label: inside(value) for label, value in equation.params.items()}
        equation = equation.replace(params=parameters, effects=kept(equation.effects))
        return _without_unread(equation) if equation.primitive.name == "while" else equation

    if not jaxpr.effects:
        return jaxpr
    if getattr(jaxpr, "jaxpr", jaxpr) is not jaxpr:
        return jaxpr.map_jaxpr(_has_only_results)
    return jaxpr.replace(eqns=list(map(quiet, jaxpr.eqns)), effects=kept(jaxpr.effects))


def _reading(traced: Any, shapes: Any, arguments: Any) -> Reading:
    live, used = _live(_has_only_results(traced))
    # A `while` keeps all that is in it, even a `debug.callback`, which has no results.
    calls_python = any("callback" in each.params and each.outvars for each in equations(live))
    if calls_python:  # one callback may hand on what another was told
        live, used = _live(traced)
    leaves = [place - len(used) for place, is_used in enumerate(used) if is_used]
    return Reading(set(leaves), list(_draws(live, [{leaf} for leaf in leaves])), calls_python)


def reads(function: Callable[..., Any], *arguments: Any) -> Reading:
    """What the results of this call may depend on."""
    return _answer(_reading, function, arguments)


def _live_digest(traced: Any, shapes: Any, arguments: Any) -> Digest:
    live, used = _live(traced)
    hasher = _Hasher()
    hasher.include(digest(live))
    for constant in traced.consts:
        hasher.array(constant)
    for (path, _), is_used in zip(jax.tree.leaves_with_path(arguments), used, strict=True):
        if is_used:
            hasher.text(jax.tree_util.keystr(path))
    return dataclasses.replace(hasher.result(), arrays=())


def live_digest(function: Callable[..., Any], *arguments: Any) -> Digest:
    """The digest of `function`, which leaves of the arguments that it ignores do not change."""
    return _answer(_live_digest, function, arguments)
