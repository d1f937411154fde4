"""Telling when a function that was meant for JAX is plain Python, and saying where it belongs."""

import contextlib
import inspect
import pickle
import random
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.tracing import notes_on
from neuroevo_jax.runtime.user_function import Trace

_REMEDY = "write it with jax.numpy and jax.random or, for a fitness, use ne.PythonObjective"
_TRACER_ERRORS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
# A draw with few outcomes may come out the same a few times.
_NUM_LOOKS = 12


def _needs_numbers(error: Exception) -> bool:
    """Whether an error comes from treating a tracer as a number, or a key as NumPy's generator."""
    if isinstance(error, _TRACER_ERRORS) or isinstance(error.__cause__, _TRACER_ERRORS):
        return True
    if isinstance(error, TypeError) and "JAX arrays are immutable" in str(error):
        return True
    if isinstance(error, AttributeError):
        return isinstance(error.obj, jax.Array) and hasattr(np.random.Generator, error.name or "")
    modules = (frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(name.startswith(("gymnasium.", "numpy.random.")) for name in modules)


@contextlib.contextmanager
def explaining_plain_python(function: Any) -> Iterator[None]:
    """Turns what plain Python raises under a trace into one line."""
    try:
        yield
    except Exception as error:
        if not _needs_numbers(error):
            raise
        file = getattr(getattr(function, "__code__", None), "co_filename", None)
        own = [line for line in traceback.extract_tb(error.__traceback__) if line.filename == file]
        place = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        raise TypeError(
            f"your function is compiled, but runs plain Python{place}: {_REMEDY}"
        ) from None


def _generators(function: Any) -> bytes:
    """The states of the global generators, and of those that `function` or its object can name."""
    owner = getattr(function, "__self__", function)
    near = [*getattr(owner, "__dict__", {}).values()]
    near += getattr(function, "__defaults__", None) or ()
    with contextlib.suppress(TypeError, ValueError):
        named = inspect.getclosurevars(function)
        near += [*named.nonlocals.values(), *named.globals.values()]
    kinds = np.random.Generator, np.random.RandomState, random.Random
    own = [each for each in near if type(each) in kinds]
    return pickle.dumps((np.random.get_state(), random.getstate(), own))


def read_unfrozen(function: Callable[..., Any], read: Callable[[], Trace]) -> Trace:
    """`read()`, a trace of `function`, unless that has turned Python's luck into a constant.

    Such a function has another trace each time. It is read again when its trace is new, or when it
    has drawn from a generator.
    """
    before = _generators(function)
    trace = read()
    if trace.digest is None:
        return trace
    notes, has_drawn = notes_on(trace.digest.text), _generators(function) != before
    for _ in range(_NUM_LOOKS if has_drawn else "is_steady" not in notes):
        if (again := read().digest) is None or again.text != trace.digest.text:
            raise TypeError(
                "your function is compiled, so what it draws from NumPy or Python would be frozen "
                f"into a constant: {_REMEDY}"
            )
    notes["is_steady"] = True
    return trace
