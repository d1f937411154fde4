"""The one place that chooses between a kernel's CPU form and its GPU form.

A CPU wants small tiles and loops that stop at the live part of a genome. A GPU wants large
batches and fixed trip counts, since a loop that depends on data asks the host when to stop.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax
from jax import lax

from neuroevo_jax.core.pytree import is_traced

T = TypeVar("T")
Form = Literal["cpu", "gpu"]

# `with forced_form("gpu"):` runs one form on any device. It is part of jit's cache key.
forced_form = jax.make_user_context(None)

# XLA stops at 256-bit vectors unless told otherwise. Processors without wider ones ignore this.
COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def by_platform(function: Callable[[Form], T]) -> T:
    """`function(form)`, in the form of the platform that the program is compiled for."""
    if forced_form.value is not None:
        return function(forced_form.value)
    return lax.platform_dependent(cpu=lambda: function("cpu"), default=lambda: function("gpu"))


def device_form(device: Any) -> Form:
    """The form that `by_platform` takes on `device`."""
    return forced_form.value or ("cpu" if device.platform == "cpu" else "gpu")


def trip_count(form: Form, live: jax.Array, capacity: int) -> jax.Array | int:
    """How far a loop over padded slots runs."""
    return live if form == "cpu" else capacity


def kernel(function: Callable[..., T], **options: Any) -> Callable[..., T]:
    """`jax.jit` with our compiler options, which JAX allows on the outermost jit alone."""
    outermost = jax.jit(function, compiler_options=COMPILER_OPTIONS, **options)
    nested = jax.jit(function, **options)

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        inside_trace = is_traced((arguments, lax.iota("int32", 1)))
        return (nested if inside_trace else outermost)(*arguments)

    return call
