"""Compiled programs, kept between processes in the user's cache folder.

A program's name is a hash of its trace and of all that its machine code depends on, so unlike
machines can share the folder. `NEUROEVO_JAX_CACHE` names another folder, or is "off".
"""

import contextlib
import functools
import hashlib
import os
import platform
import re
import tempfile
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jaxlib
import platformdirs
from jax.experimental import serialize_executable

from neuroevo_jax.core.tracing import digest
from neuroevo_jax.runtime.limits import num_cores
from neuroevo_jax.storage.paths import as_path, replacing

VARIABLE = "NEUROEVO_JAX_CACHE"
_LAYOUT = 2  # of a file, so that releases can share the folder
MAX_BYTES = 2**28
_PROCESSOR_FIELDS = ("model name", "flags", "Features", "CPU implementer", "CPU part")
_FOREIGN_CALL = re.compile(r"custom_call @(?!neuroevo_)")
_stderr_lock = threading.Lock()


def folder() -> Path | None:
    """Where programs are kept. None if that is turned off, or left to JAX's own cache."""
    chosen = os.environ.get(VARIABLE)
    if (chosen or "").lower() in ("off", "0") or jax.config.values["jax_compilation_cache_dir"]:
        return None
    return as_path(chosen) if chosen else platformdirs.user_cache_path("neuroevo_jax") / "programs"


@functools.cache
def _processor() -> list[str]:
    """What tells processors apart. Where that is not known, no other machine counts as alike."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    known = sorted({line for line in lines if line.startswith(_PROCESSOR_FIELDS)})
    return [platform.system(), platform.machine(), *(known or [platform.node()])]


def _name(traced: Any, device: Any, details: Any) -> str:
    versions = jax.__version__, jaxlib.__version__, device.client.platform_version
    machine = _processor(), num_cores(), device.device_kind, device.id
    settings = sorted(jax.config.values.items()), os.environ.get("XLA_FLAGS")
    everything = _LAYOUT, digest(traced.jaxpr).text, versions, machine, settings, details
    return hashlib.sha256(repr(everything).encode()).hexdigest()[:40] + ".program"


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


def _load(path: Path, traced: Any, device: Any) -> Any:
    # A program is machine code, so only the user's own will do.
    if hasattr(os, "getuid") and path.stat().st_uid != os.getuid():
        raise PermissionError(path)
    payload = zlib.decompress(path.read_bytes())  # which also checks that it is whole
    if payload[0]:
        traced.lower()  # JAX sets up libraries such as LAPACK only when it lowers a call to them
    with _without_false_alarms():
        program = serialize_executable.deserialize_and_load(
            payload[1:], traced.in_tree, traced.out_tree, device.client, [device]
        )
    with contextlib.suppress(OSError):
        path.touch()
    return program


def _store(path: Path, lowered: Any, program: Any) -> None:
    calls_libraries = bytes([_FOREIGN_CALL.search(lowered.as_text()) is not None])
    payload = zlib.compress(calls_libraries + serialize_executable.serialize(program)[0], 1)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(payload)
    entries = [(each.stat(), each) for each in path.parent.glob("*.program*")]
    room = MAX_BYTES
    for status, each in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (room := room - status.st_size) < 0:
            each.unlink()


def compiled(traced: Any, device: Any, details: Any) -> Any:
    """The program of a trace for one device: the one that was kept, or a new one, now kept.

    `details` are whatever else it was traced with. Trouble with the cache only costs a compile.
    """
    if (place := folder()) is None or traced.jaxpr.effects or digest(traced.jaxpr).callbacks:
        return traced.lower().compile()
    path = place / _name(traced, device, details)
    with contextlib.suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):
        return _load(path, traced, device)
    lowered = traced.lower()
    program = lowered.compile()
    with contextlib.suppress(OSError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        _store(path, lowered, program)
    return program
