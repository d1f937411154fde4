"""Loading the best build of the kernels that this processor can run, and calling them."""

import ctypes
import functools
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from neuroevo_jax.native.build import FLAGS, library_path

VARIABLE = "NEUROEVO_JAX_KERNELS"
_KERNELS = (
    "matrix_loss",
    "matrix_step",
    "matrix_gradient",
    "matrix_splice",
    "matrix_redraw",
    "matrix_move",
    "matrix_difference",
    "pack_bits",
    "graph_loss",
    "graph_step",
    "graph_breed",
    "graph_difference",
    "graph_species",
    "graph_count",
    "matrix_balance",
    "graph_balance",
    "push_poles",
    "stable_order",
    "chain_ranks",
)


def usable_builds() -> list[str]:
    """The builds that exist and that this processor can run, the best last."""
    try:
        number = ctypes.CDLL(str(library_path("baseline"))).num_usable_builds()
    except OSError:  # not built, or built on another kind of system
        return []
    return [name for name in list(FLAGS)[:number] if library_path(name).exists()]


@functools.cache
def build_in_use() -> str | None:
    """The best build or the one in `NEUROEVO_JAX_KERNELS`, now loaded. None for XLA's kernels."""
    choices = ["xla", *usable_builds()]
    name = os.environ.get(VARIABLE) or choices[-1]
    if name not in choices:
        raise ValueError(f"{VARIABLE} must be one of {', '.join(choices)} here, got {name!r}")
    if name == "xla":
        return None
    library = ctypes.CDLL(str(library_path(name)))
    for kernel in _KERNELS:
        capsule = jax.ffi.pycapsule(getattr(library, kernel))
        jax.ffi.register_ffi_target(f"neuroevo_{kernel}", capsule, platform="cpu")
    return name


def call(
    kernel: str,
    results: Any,
    arrays: Sequence[Any],
    sizes: Sequence[int] = (),
    takes_batches: bool = False,
) -> Any:
    """Run a kernel of `kernels.cc`. It trusts the shapes and types of `arrays` and `results`."""
    method = "broadcast_all" if takes_batches else "sequential"
    function = jax.ffi.ffi_call(f"neuroevo_{kernel}", results, vmap_method=method)
    return function(*arrays, sizes=np.array([*sizes, 0], np.int32))  # XLA takes no empty array
