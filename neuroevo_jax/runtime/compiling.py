"""Compiling: programs that are never stale, and never pile up.

`jax.jit` knows a function by its identity. It would miss a change to a global that a user's
function reads, and it keeps every program for good. So users' code is traced in each call, and a
program is looked up by what that trace computes: the code's own where it is `Separable`, and
otherwise the whole program's. Only the latest programs are kept.
"""

import collections
import dataclasses
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from neuroevo_jax.core.platform import (
    COMPILER_OPTIONS,
    inside_trace,
    known_compiler_options,
)
from neuroevo_jax.core.precision import full_products
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.tracing import Digest, Question, digest, reading, shapes_key
from neuroevo_jax.kernels.choice import device_form, forced_form
from neuroevo_jax.runtime import cache

T = TypeVar("T")
Program = Callable[..., Any]

# The largest hold about 500 memory mappings each, and Linux ends a process at 65,530.
MAX_PROGRAMS = 64
_DEBUGGING = ("jax_disable_jit", "jax_debug_nans", "jax_debug_infs")
_MODES = (
    *_DEBUGGING,
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
)


class _Latest:
    """The programs that were used last."""

    def __init__(self) -> None:
        self._programs: collections.OrderedDict[Any, Any] = collections.OrderedDict()
        self._lock = threading.Lock()

    def find(self, key: Any) -> Any:
        with self._lock:
            if key in self._programs:
                self._programs.move_to_end(key)
            return self._programs.get(key)

    def get(self, key: Any, make: Callable[[], T], is_valid: Callable[[T], bool] = bool) -> T:
        if (program := self.find(key)) is not None and is_valid(program):
            return program
        program = make()
        with self._lock:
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


def _modes() -> tuple[Any, ...]:
    """JAX's settings that can differ from call to call, and change what a function traces to."""
    return tuple(getattr(jax.config, name) for name in _MODES)


def _compile(
    flat: Program, arguments: tuple[Any, ...], devices: Any, donate: int | None
) -> Program:
    """`flat` with the options that JAX allows on the outermost jit alone."""
    owners = [index for index, argument in enumerate(arguments) for _ in jax.tree.leaves(argument)]
    leaves, device = jax.tree.leaves(arguments), min(devices, key=lambda each: each.id)
    options: dict[str, Any] = {
        "donate_argnums": tuple(place for place, owner in enumerate(owners) if owner == donate)
    }
    if len(devices) == 1 and any(getattr(leaf, "committed", False) for leaf in leaves):
        # JAX drops unused arguments, which may be all that decides the device. Told to keep them,
        # it keeps the program too, for good.
        options["out_shardings"] = jax.device_put(0, device).sharding

    def known() -> dict[str, Any]:
        return known_compiler_options(device.platform)

    is_debugging = any(getattr(jax.config, name) for name in _DEBUGGING)
    if len(devices) > 1 or jax.process_count() > 1 or is_debugging:
        return jax.jit(flat, **options, compiler_options=known())
    traced, details = jax.jit(flat, **options).trace(*leaves), (options, COMPILER_OPTIONS)
    return cache.compiled(traced, device, details, lambda lowered: lowered.compile(known()))


def _with_known_traces(program: Program, *leaves: Any) -> Any:
    """Our own code need not be read again with the user's around it."""
    with reading(0):
        return program(*leaves)


@dataclasses.dataclass(frozen=True)
class _Replay:
    """A program that was made from a trace."""

    flat: Program
    results: Any  # their structure
    source: Digest | None = None  # of the trace, if its constants may be read again

    def is_current(self) -> bool:
        return self.source is None or self.source.is_current()

    def __call__(self, *leaves: Any) -> Any:
        return jax.tree.unflatten(self.results, self.flat(*leaves))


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

    table = _nested if devices is None else _outermost
    place = function, devices, donate, None if devices is None else _modes()

    def compiled(flat: Program) -> Program:
        flat.__name__ = function.__name__
        return jax.jit(flat) if devices is None else _compile(flat, arguments, devices, donate)

    def on_leaves(*flat: Any) -> Any:
        with forced_form(form), full_products():
            return function(*jax.tree.unflatten(structure, flat), **statics)

    topic = place, tuple(statics.items()), form
    question = Question(topic, leaves, structure)
    if not question.foreign:
        program = table.get((topic, structure, shapes_key(leaves)), lambda: compiled(on_leaves))
        return program if devices else functools.partial(_with_known_traces, program)

    if (known := table.find(question.key())) is not None and known.is_current():
        return known
    traced, shapes, key = question.trace(on_leaves)
    replay: Program = functools.partial(jax.core.eval_jaxpr, traced.jaxpr, traced.consts)
    results = jax.tree.structure(shapes)
    found = None if is_traced(traced.consts) else digest(traced)
    # An outer trace may have given the user's code a value, and may yet need its derivative rules.
    if found is None or (devices is None and found.has_own_rules):
        return _Replay(replay, results)

    def make() -> _Replay:
        is_final = isinstance(program := compiled(replay), jax.stages.Compiled)
        return _Replay(program, results, None if is_final else found)

    kept = table.get(key or (place, found.key), make, _Replay.is_current)
    return dataclasses.replace(kept, results=results)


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
        key = shapes_key(leaves), _devices(leaves), tuple(statics.items())
        if key not in self._programs:
            with self._lock:
                if key not in self._programs:
                    program = _program(self._function, arguments, statics, self._donate)
                    results = program(*leaves)
                    self._programs[key] = program
                    return results
        return self._programs[key](*leaves)
