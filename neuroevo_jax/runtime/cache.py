"""Compiled programs, kept between processes.

A program is known by its trace and by all that its machine code depends on, so unlike machines can
share a folder.
"""

import contextlib
import copyreg
import functools
import os
import platform
import re
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jaxlib
from jax.experimental import serialize_executable

from neuroevo_jax.core.tracing import digest
from neuroevo_jax.files import kept
from neuroevo_jax.runtime.limits import num_cores

_LAYOUT = 3  # of an entry, so that releases can share the folder
_PROCESSOR_FIELDS = ("model name", "flags", "Features", "CPU implementer", "CPU part")
_FOREIGN_CALL = re.compile(r"custom_call @(?!neuroevo_)")
_stderr_lock = threading.Lock()


def _default_layout() -> Any:
    return getattr(jax.typeof(0.0), "layout", None)


# From JAX 0.12 on an array's type holds this singleton, and a pickled copy of it is unequal to it.
if _default_layout() is not None:
    copyreg.pickle(type(_default_layout()), lambda _: (_default_layout, ()))


@functools.cache
def _processor() -> list[str]:
    """What tells processors apart. Where that is not known, no other machine counts as alike."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    known = sorted({line for line in lines if line.startswith(_PROCESSOR_FIELDS)})
    return [platform.system(), platform.machine(), *(known or [platform.node()])]


def _identity(traced: Any, device: Any, details: Any) -> Any:
    versions = jax.__version__, jaxlib.__version__, device.client.platform_version
    machine = _processor(), num_cores(), device.device_kind, device.id
    settings = sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")
    return _LAYOUT, digest(traced.jaxpr).text, versions, machine, settings, details


@contextlib.contextmanager
def _without_false_alarms() -> Iterator[None]:
    """jaxlib logs its own tuning flags, such as `prefer-no-gather`, as features that we lack."""
    with _stderr_lock, tempfile.TemporaryFile() as log:
        original = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)
            log.seek(0)
            os.write(2, b"".join(line for line in log if b"feature +prefer-no-" not in line))


def _unpacked(payload: bytes, traced: Any, device: Any) -> Any:
    if payload[0]:
        traced.lower()  # JAX sets up libraries such as LAPACK only when it lowers a call to them
    with _without_false_alarms():
        return serialize_executable.deserialize_and_load(
            payload[1:], traced.in_tree, traced.out_tree, device.client, [device]
        )


def _packed(lowered: Any, program: Any) -> bytes:
    calls_libraries = _FOREIGN_CALL.search(lowered.as_text()) is not None
    return bytes([calls_libraries]) + serialize_executable.serialize(program)[0]


def compiled(traced: Any, device: Any, details: Any, compile_: Callable[[Any], Any]) -> Any:
    """The program of a trace for one device: the one that was kept, or a new one, now kept.

    `details` are whatever else it was traced with, and `compile_` takes its lowered form.
    """
    is_ours_to_keep = kept.is_on() and not jax.config.values["jax_compilation_cache_dir"]
    if not is_ours_to_keep or traced.jaxpr.effects or digest(traced.jaxpr).callbacks:
        return compile_(traced.lower())
    identity = _identity(traced, device, details)
    if payload := kept.load(identity):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            return _unpacked(payload, traced, device)
    lowered = traced.lower()
    program = compile_(lowered)
    with contextlib.suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        kept.store(identity, _packed(lowered, program))
    return program
