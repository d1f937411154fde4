"""Launching the kernels of one file of device/, on a card or in the emulator."""

import ctypes
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.files import kept
from neuroevo_jax.kernels import layouts
from neuroevo_jax.kernels.build import FOLDER, LAUNCHER, library_path, source_digest
from neuroevo_jax.kernels.calls import Call, attribute, shaped

DEVICE_FOLDER = FOLDER / "cuda" / "device"


class Target(NamedTuple):
    """What images are compiled for, and launched by."""

    handler: str  # in launch.cc
    compiler: Callable[..., bytes]  # of a source text and the `options`
    options: tuple[str, ...]


class Launch(NamedTuple):
    """Kernels that run one after another on the same arrays."""

    file: str
    grids: dict[str, tuple[int, int]]  # for each kernel, its blocks and their threads
    defines: dict[str, Any]
    scratch: Sequence[jax.ShapeDtypeStruct] = ()


@functools.cache
def launcher() -> ctypes.CDLL:
    """launch.cc, or an `OSError` if it was not built."""
    return ctypes.CDLL(str(library_path(LAUNCHER)))


def register(handler: str, platform: str) -> None:
    """Let programs call one of the launcher's handlers."""
    capsule = jax.ffi.pycapsule(getattr(launcher(), handler))
    jax.ffi.register_ffi_target(f"neuroevo_{handler}", capsule, platform=platform)


def source(launch: Launch, sizes: Sequence[int]) -> str:
    """The text to compile: constants, the file as it is, and the checks of the layouts."""
    defines = launch.defines | {"SIZES": ", ".join(map(str, [*sizes, 0]))}
    lines = [f"#define {name} {value}" for name, value in defines.items()]
    return "\n".join([*lines, f'#include "{launch.file}"', layouts.checks()])


@functools.lru_cache(maxsize=256)
def image(target: Target, text: str) -> bytes:
    """The machine code of a source text, which is kept between processes."""
    identity = source_digest(), target.handler, target.options, text
    if (code := kept.load(identity)) is None:
        kept.store(identity, code := target.compiler(text, target.options))
    return code


def launched(target: Target, launch: Launch, call: Call) -> Sequence[Array]:
    """A call's results. Under `vmap`, all runs share each launch."""
    call = call.flat()
    code = image(target, source(launch, call.sizes))
    attributes = {
        "key": hashlib.sha256(code).hexdigest(),
        "image": code,  # itself, so that a kept program needs no other file
        "kernels": " ".join(launch.grids),
        "grids": np.array(list(launch.grids.values()), np.int32).ravel(),
        "counts": attribute(call.counts, "int64"),
    }
    shapes, aliases = [*call.results, *launch.scratch], call.aliases
    num_results = len(call.results)

    @jax.custom_batching.custom_vmap
    def for_runs(first: Array, *others: Array) -> list[Array]:
        """Each array has a leading axis of runs, or of 1 if they share it."""
        num_runs = max(map(len, [first, *others]))
        first = jnp.broadcast_to(first, (num_runs, *first.shape[1:])) if aliases else first
        results = [shaped(num_runs, *each.shape, dtype=each.dtype) for each in shapes]
        name = f"neuroevo_{target.handler}"
        function = jax.ffi.ffi_call(name, results, input_output_aliases=aliases)
        return list(function(first, *others, **attributes))[:num_results]

    @for_runs.def_vmap
    def for_more_runs(size: int, is_batched: list[bool], *arrays: Array) -> Any:
        num_runs = max(a.shape[has_it] for a, has_it in zip(arrays, is_batched, strict=True))
        if not size:
            empty = [jnp.zeros((0, num_runs, *each.shape), each.dtype) for each in call.results]
            return empty, [True] * num_results

        def merged(array: Array, has_it: bool) -> Array:
            if not has_it and len(array) == 1:
                return array
            whole = jnp.broadcast_to(array, (size, num_runs, *array.shape[1 + has_it :]))
            return whole.reshape(size * num_runs, *whole.shape[2:])

        results = for_runs(*map(merged, arrays, is_batched))
        return [r.reshape(size, num_runs, *r.shape[1:]) for r in results], [True] * len(results)

    return [result[0] for result in for_runs(*(jnp.asarray(a)[None] for a in call.arrays))]
