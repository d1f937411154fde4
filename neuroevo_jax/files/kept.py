"""Machine code that is kept between processes, in a folder that is ours and the user's alone.

`NEUROEVO_JAX_CACHE` names the folder to make it in, or is "off". Trouble with it costs a compile.
"""

import contextlib
import hashlib
import os
import re
import zlib
from pathlib import Path
from typing import Any

from neuroevo_jax.files.paths import as_path, replacing

VARIABLE = "NEUROEVO_JAX_CACHE"
MAX_BYTES = 2**28
# An entry, or what a writer of one left when it was killed.
_OURS = re.compile(r"[0-9a-f]{40}\.code|\.[0-9a-f]{40}\.code\.[0-9a-f]{8}\.partial")


def is_on() -> bool:
    """Whether the user lets us keep anything."""
    return os.environ.get(VARIABLE, "").lower() not in ("off", "0")


def _private(path: Path) -> Path:
    """Whoever else can write to `path` could make this process run their code."""
    status = path.lstat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(path)
    return path


def _path(identity: Any) -> Path:
    if chosen := os.environ.get(VARIABLE):
        parent = as_path(chosen)
    else:
        import platformdirs

        parent = platformdirs.user_cache_path("neuroevo_jax")
    folder = parent / f"neuroevo-jax-{getattr(os, 'getuid', int)()}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _private(folder) / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:40]}.code"


def load(identity: Any) -> bytes | None:
    """What was kept under an `identity` with this `repr`, if it is whole."""
    if not is_on():
        return None
    try:
        path = _private(_path(identity))
        code = zlib.decompress(path.read_bytes())
    except (OSError, zlib.error):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    return code


def store(identity: Any, code: bytes) -> None:
    """Keep `code`, and let go of what was used longest ago."""
    if not is_on():
        return
    with contextlib.suppress(OSError):
        path = _path(identity)
        with replacing(path) as file:
            os.chmod(file.name, 0o600)
            file.write(zlib.compress(code, 1))
        ours = [(each.stat(), each) for each in path.parent.iterdir() if _OURS.fullmatch(each.name)]
        room = MAX_BYTES
        for status, each in sorted(ours, key=lambda entry: -entry[0].st_mtime):
            if (room := room - status.st_size) < 0:
                each.unlink()
