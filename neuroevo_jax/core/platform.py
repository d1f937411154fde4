"""What we ask of XLA, and whether a call is being traced."""

import functools
from typing import Any

import jax
from jax.extend.core import find_top_trace

from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.kernels.choice import forced_form as forced_form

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


def is_tracing() -> bool:
    """Whether the caller is being traced."""
    return type(find_top_trace(())).__name__ != "EvalTrace"


def inside_trace(arguments: Any) -> bool:
    """Whether a call with these arguments is being traced, even if all of them are constants."""
    return is_traced(arguments) or is_tracing()
