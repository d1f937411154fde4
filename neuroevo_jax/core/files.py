"""The file format: an `.npz` archive of arrays with a JSON header. Nothing is pickled."""

import contextlib
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import CLASSES, Pytree, class_name, field_values

FORMAT = "neuroevo-jax"
VERSION = 1

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside `path`, then rename: a crash or a full disk leaves the old file whole."""
    target = Path(path).resolve()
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


def _encode(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays[path] = np.asarray(value)
        return {"array": path}
    if isinstance(value, Pytree):
        fields = field_values(value).items()
        encoded = {name: _encode(item, f"{path}.{name}", arrays) for name, item in fields}
        return {"class": class_name(type(value)), "fields": encoded}
    if isinstance(value, dict):
        pairs = enumerate(value.items())
        return {"dict": [[key, _encode(item, f"{path}.{i}", arrays)] for i, (key, item) in pairs]}
    if isinstance(value, tuple | list):
        return [_encode(item, f"{path}.{i}", arrays) for i, item in enumerate(value)]
    return value


def _decode(node: Any, arrays: Any) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "dict" in node:
        return {key: _decode(item, arrays) for key, item in node["dict"]}
    if node["class"] not in CLASSES:
        raise ValueError(f"it holds a {node['class']}; import that class first")
    fields = {name: _decode(item, arrays) for name, item in node["fields"].items()}
    return CLASSES[node["class"]](**fields)


def dump(value: Any, file: IO[bytes]) -> None:
    """Write pytrees, dicts, tuples, arrays and scalars to an open file."""
    arrays: dict[str, Any] = {}
    content = _encode(value, type(value).__name__.lower(), arrays)
    header = json.dumps({"format": FORMAT, "version": VERSION, "content": content})
    np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def parse(file: IO[bytes]) -> Any:
    """Read back what `dump` wrote."""
    if not zipfile.is_zipfile(file):
        raise ValueError("it is cut off, or is not an .npz archive")
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes()) if "header" in arrays else None
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ValueError(f"it was not written by {FORMAT}")
        if header["version"] > VERSION:
            raise ValueError(
                f"it has the newer format version {header['version']}, and this release reads "
                f"up to {VERSION}; upgrade {FORMAT}"
            )
        return _decode(header["content"], arrays)


def save(value: Any, path: PathLike) -> None:
    """Write `value` to exactly `path`."""
    with replacing(path) as file:
        dump(value, file)


def read(path: PathLike) -> Any:
    """Read a saved value. A file that cannot be read is an error naming it and the cause."""
    with open(path, "rb") as file:
        try:
            return parse(file)
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read {path}: it is damaged ({error})") from error
