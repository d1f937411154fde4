"""Writing files so that neither a crash nor a second process loses what they held."""

import contextlib
import glob
import os
import secrets
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PathLike = str | os.PathLike[str]
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_installed(file: str) -> bool:
    """Whether a module's file is part of Python or of an installed package."""
    return file.startswith(_INSTALLED)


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
def _refusing(checkpoint: Path, done: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:  # the second for a loop of links
        raise ValueError(
            f"the checkpoint {checkpoint} cannot be {done} ({error}); use another file"
        ) from error


def _can_lock(file: IO[bytes]) -> bool:
    """Whether the file system has locks. Nobody else knows `file`, so none is in the way."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def _try_writing(target: Path) -> bool:
    """Take the steps of `replacing`, but leave `target` alone. Returns whether locks work there."""
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise OSError(f"{target} is {'read-only' if target.is_file() else 'not a file'}")
    target.parent.mkdir(parents=True, exist_ok=True)
    # As long as the name of a partial file, but not one that `clear_partial` removes.
    first, second = (
        target.with_name(f".{target.name}.{secrets.token_hex(4)}.attempt") for _ in range(2)
    )
    try:
        with open(first, "wb") as file:
            file.write(b"\0")
            file.flush()
            os.fsync(file.fileno())
            has_locks = _can_lock(file)
        os.rename(first, second)
    finally:
        for name in (first, second):
            with contextlib.suppress(OSError):
                name.unlink()
    return has_locks


def check_writable(checkpoint: Path, file: Path) -> None:
    """Fail now, and not after hours of work, if this `file` of a checkpoint cannot be written."""
    with _refusing(checkpoint, "written"):
        _try_writing(file.resolve())


@contextlib.contextmanager
def _locked(checkpoint: Path, marker: Path) -> Iterator[None]:
    import filelock

    with _refusing(checkpoint, "locked"):
        try:
            held = filelock.FileLock(marker).acquire(timeout=0.2)
        except filelock.Timeout:
            raise ValueError(
                f"the checkpoint {checkpoint} is in use by another run or sweep; wait for it to "
                "end, or use another file"
            ) from None
    with held:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows removes it on release instead
                marker.unlink()


@contextlib.contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Be the only writer of the checkpoint `path`, or fail now. A kill ends the claim too.

    A file system without locks, as on some clusters, cannot keep a second writer out.
    """
    with _refusing(path, "written"):
        target = path.resolve()
        has_locks = _try_writing(target)
    marker = target.with_name(f".{target.name}.lock")
    with _locked(path, marker) if has_locks else contextlib.nullcontext():
        with contextlib.suppress(OSError):  # another user's leftovers are no reason to refuse
            clear_partial(target)
        yield
