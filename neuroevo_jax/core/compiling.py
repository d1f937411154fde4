"""Compiling: programs that are never stale, and never pile up.

`jax.jit` knows a function by its identity. It would miss a change to a global that a user's
function reads, and it keeps every program for good. So a call that holds users' code is traced each
time, and its program is looked up by what the trace computes. Only the latest programs are kept.
"""

import collections
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from neuroevo_jax.core.platform import COMPILER_OPTIONS, device_form, forced_form, inside_trace
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.tracing import digest, holds_user_code

T = TypeVar("T")
Program = Callable[..., Any]

# The largest hold about 500 memory mappings each, and Linux ends a process at 65,530.
MAX_PROGRAMS = 64


class _Latest:
    """The programs that were used last."""

    def __init__(self) -> None:
        self._programs: collections.OrderedDict[Any, Program] = collections.OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Any, make: Callable[[], Program]) -> Program:
        with self._lock:
            program = self._programs.pop(key) if key in self._programs else make()
            self._programs[key] = program
            while len(self._programs) > MAX_PROGRAMS:
                self._programs.popitem(last=False)
            return program


# Kernels inside other programs are mostly just traces, and must not push those programs out.
_outermost, _nested = _Latest(), _Latest()


def _devices(leaves: list[Any]) -> frozenset[Any]:
    """Where a program with these arguments runs."""
    for leaf in leaves:
        if isinstance(leaf, jax.Array) and leaf.committed:
            return frozenset(leaf.sharding.device_set)
    default = jax.default_device.value
    is_device = isinstance(default, jax.Device)
    return frozenset([default if is_device else jax.local_devices(backend=default)[0]])


def _shapes(leaves: list[Any]) -> tuple[Any, ...]:
    return tuple(
        (getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))) for leaf in leaves
    )


def _outermost_options(arguments: tuple[Any, ...], donate: int | None) -> dict[str, Any]:
    """What JAX allows on the outermost jit alone."""
    owners = [index for index, argument in enumerate(arguments) for _ in jax.tree.leaves(argument)]
    return {
        "compiler_options": COMPILER_OPTIONS,
        "donate_argnums": tuple(place for place, owner in enumerate(owners) if owner == donate),
        "keep_unused": True,  # they may be all that decides the device
    }


def _program(
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
    statics: dict[str, Any],
    donate: int | None = None,
) -> Program:
    """`function` for arguments like these, as a function of their leaves."""
    leaves, structure = jax.tree.flatten(arguments)
    devices = None if inside_trace(leaves) else _devices(leaves)
    # Where the device is known, the other form need not even be traced.
    form = forced_form.value if devices is None else device_form(next(iter(devices)))

    def kept(identity: Any, flat: Program) -> Program:
        def compiled() -> Program:
            flat.__name__ = function.__name__
            return jax.jit(flat, **_outermost_options(arguments, donate) if devices else {})

        return (_outermost if devices else _nested).get((function, devices, identity), compiled)

    def on_leaves(*flat: Any) -> Any:
        with forced_form(form):
            return function(*jax.tree.unflatten(structure, flat), **statics)

    if not holds_user_code(structure):
        return kept((structure, _shapes(leaves), tuple(statics.items()), form), on_leaves)

    traced, shapes = jax.make_jaxpr(on_leaves, return_shape=True)(*leaves)
    replay: Program = functools.partial(jax.core.eval_jaxpr, traced.jaxpr, traced.consts)
    if not is_traced(traced.consts):  # unless the user's code reads a value of an outer trace
        replay = kept(digest(traced), replay)
    results = jax.tree.structure(shapes)
    return lambda *flat: jax.tree.unflatten(results, replay(*flat))


def kernel(function: Callable[..., T]) -> Callable[..., T]:
    """`jax.jit` for this library. Keyword-only parameters are static."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> T:
        if keywords:
            bound = signature.bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        return _program(function, arguments, keywords)(*jax.tree.leaves(arguments))

    return call


class Pinned:
    """A kernel for arguments of one structure, which reads users' code once and then keeps to it.

    Threads that share one compile each shape once. The buffers of the argument at the index
    `donate` are reused for the results.
    """

    def __init__(self, function: Callable[..., Any], donate: int | None = None) -> None:
        self._function, self._donate = function, donate
        self._programs: dict[Any, Program] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **statics: Any) -> Any:
        leaves = jax.tree.leaves(arguments)
        key = _shapes(leaves), _devices(leaves), tuple(statics.items())
        if key not in self._programs:
            with self._lock:
                if key not in self._programs:
                    program = _program(self._function, arguments, statics, self._donate)
                    results = program(*leaves)
                    self._programs[key] = program
                    return results
        return self._programs[key](*leaves)
