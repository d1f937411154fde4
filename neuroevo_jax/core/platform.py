"""The one place that chooses how a kernel runs.

A CPU has the native kernels if they were built. Everything else has XLA's, in tiles that suit it.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax
from jax import lax
from jax.extend.core import find_top_trace

from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.native.library import build_in_use

T = TypeVar("T")
Form = Literal["cpu", "gpu"]

# `with forced_form("gpu"):` runs one form on any device. It is part of jit's cache key.
forced_form = jax.make_user_context(None)

COMPILER_OPTIONS: dict[str, Any] = {
    # XLA stops at 256-bit vectors unless told otherwise. Processors without wider ones ignore this.
    "xla_cpu_prefer_vector_width": 512,
    # Handing a generation's many tiny kernels to other threads costs more than it saves.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    # YNNPACK gets lone matrix products only: it has miscompiled sums that were fused with them.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # On a card it would try out a large population's fusions for minutes.
    "xla_gpu_experimental_enable_fusion_autotuner": False,
}


@functools.cache
def _accepts(platform: str, *options: tuple[str, Any]) -> bool:
    number = jax.device_put(0, jax.local_devices(backend=platform)[0])
    try:
        jax.jit(lambda same: same).lower(number).compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return False
    return True


def known_compiler_options(platform: str) -> dict[str, Any]:
    """Those of `COMPILER_OPTIONS` that this version of XLA has. Any other would be an error."""
    if _accepts(platform, *COMPILER_OPTIONS.items()):
        return COMPILER_OPTIONS
    return dict(option for option in COMPILER_OPTIONS.items() if _accepts(platform, option))


def by_platform(function: Callable[[Form], T]) -> T:
    """`function(form)`, in the form of the platform that the program is compiled for."""
    if forced_form.value is not None:
        return function(forced_form.value)
    return lax.platform_dependent(cpu=lambda: function("cpu"), default=lambda: function("gpu"))


def device_form(device: Any) -> Form:
    """The form that `by_platform` takes on `device`."""
    return forced_form.value or ("cpu" if device.platform == "cpu" else "gpu")


def is_native(form: Form) -> bool:
    """Whether this form has the native kernels."""
    return form == "cpu" and build_in_use() is not None


def in_either_form(native: Callable[..., T], xla: Callable[..., T], *arguments: Any) -> T:
    """`native(*arguments)` or `xla(form, *arguments)`. Derivatives are always the latter's."""

    @jax.custom_jvp
    def call(*arguments: Any) -> T:
        return by_platform(
            lambda form: native(*arguments) if is_native(form) else xla(form, *arguments)
        )

    def in_xla(*arguments: Any) -> T:
        return by_platform(lambda form: xla(form, *arguments))

    call.defjvp(lambda primals, tangents: jax.jvp(in_xla, primals, tangents))
    return call(*jax.tree.map(jax.numpy.asarray, arguments))


@jax.custom_batching.custom_vmap
def highest(values: jax.Array) -> jax.Array:
    """The largest of whole numbers or flags, over any `vmap` around the call too.

    It bounds the work on a tile. Under `vmap`, a bound for each run would make every branch run.
    """
    return values.max()


highest.def_vmap(lambda size, is_batched, values: (highest(values), False))


def is_tracing() -> bool:
    """Whether the caller is being traced."""
    return type(find_top_trace(())).__name__ != "EvalTrace"


def inside_trace(arguments: Any) -> bool:
    """Whether a call with these arguments is being traced, even if all of them are constants."""
    return is_traced(arguments) or is_tracing()
