"""Writing files so that neither a crash nor a second process loses what they held."""

import contextlib
import glob
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """A user's path, with `~` as their home folder."""
    return Path(os.path.expanduser(path))


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside `path`, then rename: a crash or a full disk leaves the old file whole."""
    target = as_path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def clear_partial(path: Path) -> None:
    """Remove what writers of `path` left when they were killed."""
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        leftover.unlink(missing_ok=True)


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Be the only writer of the checkpoint `path`, or fail now. A kill ends the claim too."""
    import filelock

    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    marker = target.with_name(f".{target.name}.lock")
    try:
        held = filelock.FileLock(marker).acquire(timeout=0.2)
    except filelock.Timeout:
        raise ValueError(
            f"the checkpoint {path} is in use by another run or sweep; wait for it to end, or "
            "use another file"
        ) from None
    with held:
        try:
            clear_partial(target)
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows removes it on release instead
                marker.unlink()
