"""The one place that chooses between a kernel's CPU form and its GPU form.

A CPU wants small tiles and loops that stop at the live part of a genome. A GPU wants large
batches and fixed trip counts, since a loop that depends on data asks the host when to stop.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import jax
from jax import lax

from neuroevo_jax.core.pytree import is_traced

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
}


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


def inside_trace(arguments: Any) -> bool:
    """Whether a call with these arguments is being traced, even if all of them are constants."""
    return is_traced(arguments) or is_traced(lax.iota("int32", 1))
