"""Loading a build of the CPU's kernels, and calling them."""

import ctypes
import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax import Array

from neuroevo_jax.kernels.build import FLAGS, library_path
from neuroevo_jax.kernels.calls import Call, attribute

# As kernels.cc names them. Those that take a packet begin with its kind.
_SYMBOLS = (
    *("matrix_loss", "matrix_outputs", "matrix_pack", "matrix_gradient"),
    *("matrix_splice", "matrix_redraw", "matrix_move", "matrix_subtract"),
    *("graph_loss", "graph_outputs", "graph_pack", "graph_breed"),
    *("packed_step", "packed_balance"),
    *("add_difference", "assign_species", "count_links", "sketch_links", "refill", "fence"),
    "graph_breed_over",
    *("pack_bits", "push_poles", "stable_order", "chain_ranks", "read_clock"),
)
# These take any leading axes as more items. To the others, a batch is more runs.
_TAKE_BATCHES = ("push_poles",)


def usable_builds() -> list[str]:
    """The builds that exist and that this processor can run, the best last."""
    try:
        number = ctypes.CDLL(str(library_path("baseline"))).num_usable_builds()
    except OSError:  # not built, or built on another kind of system
        return []
    return [name for name in list(FLAGS)[:number] if library_path(name).exists()]


@functools.cache
def load(build: str) -> None:
    """Make this build the one that `run` calls. A process has only one."""
    library = ctypes.CDLL(str(library_path(build)))
    for symbol in _SYMBOLS:
        capsule = jax.ffi.pycapsule(getattr(library, symbol))
        jax.ffi.register_ffi_target(f"neuroevo_{symbol}", capsule, platform="cpu")


def run(call: Call) -> Sequence[Array]:
    """A call's results."""
    symbol = f"{call.packet.kind}_{call.kernel}" if call.packet else call.kernel
    takes_batches = symbol in _TAKE_BATCHES
    function = jax.ffi.ffi_call(
        f"neuroevo_{symbol}",
        list(call.results),
        vmap_method="broadcast_all" if takes_batches or call.num_in_place else "expand_dims",
        input_output_aliases=call.aliases,
    )
    flat = call.flat()
    sizes, counts = attribute(flat.sizes, "int32"), attribute(flat.counts, "int64")
    rank = np.int32(2**30 if takes_batches else len(call.results[0].shape))
    return function(*flat.arrays, sizes=sizes, counts=counts, rank=rank)
