"""The file format: an `.npz` archive of arrays with a JSON header. Nothing is pickled."""

import dataclasses
import enum
import json
import zipfile
import zlib
from typing import IO, Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import TAGGED, Node, field_values, key_data
from neuroevo_jax.core.settings import Settings
from neuroevo_jax.files.paths import PathLike, as_path, replacing
from neuroevo_jax.storage.migrations import MIGRATIONS

FORMAT = "neuroevo-jax"
VERSION = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Unknown:
    """Stands for a saved object that cannot be made here. Its fields can be read, and saved again.

    Either its class has not been imported or has changed, or it held a function.
    """

    tag: str
    fields: dict[str, Any]

    @property
    def missing(self) -> str:
        """The tag of what is missing, which may be one of its fields."""
        inner = (value.missing for value in self.fields.values() if isinstance(value, Unknown))
        return next(inner, self.tag) if self.tag in TAGGED else self.tag

    def flat_fields(self) -> dict[str, Any]:
        """Its fields by name, with those of the objects among them."""
        flat: dict[str, Any] = {}
        for name, value in self.fields.items():
            if isinstance(value, Unknown) and value.fields:
                flat |= value.flat_fields()
            elif isinstance(value, Node):
                flat |= field_values(value)
            else:
                flat[name] = value
        return flat

    def __getattr__(self, name: str) -> Any:
        if name == "fields" or name not in (known := self.flat_fields() | self.fields):
            raise AttributeError(name)
        return known[name]

    def __repr__(self) -> str:
        return f"<saved {self.tag}>"


def _flatten_unknown(unknown: Unknown) -> tuple[list[Any], Any]:
    """Its arrays are leaves, so that one run's can be taken from those of a stack."""
    arrays = {
        name: value
        for name, value in unknown.fields.items()
        if any(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(value))
    }
    children = [(jax.tree_util.GetAttrKey(name), value) for name, value in arrays.items()]
    return children, (unknown, tuple(arrays))


def _unflatten_unknown(known: Any, children: Any) -> Unknown:
    return Unknown(known[0].tag, known[0].fields | dict(zip(known[1], children, strict=True)))


jax.tree_util.register_pytree_with_keys(Unknown, _flatten_unknown, _unflatten_unknown)


def _encode(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        arrays[path] = np.asarray(key_data(value))
        return {"array": path}
    if isinstance(value, Node):
        value = Unknown(value.file_tag, field_values(value))
    if isinstance(value, Unknown):
        fields = value.fields.items()
        encoded = {name: _encode(item, f"{path}.{name}", arrays) for name, item in fields}
        return {"tag": value.tag, "fields": encoded}
    if isinstance(value, dict):
        pairs = enumerate(value.items())
        return {"dict": [[key, _encode(item, f"{path}.{i}", arrays)] for i, (key, item) in pairs]}
    if isinstance(value, tuple | list):
        return [_encode(item, f"{path}.{i}", arrays) for i, item in enumerate(value)]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return {"tag": f"code {getattr(value, '__name__', type(value).__name__)}", "fields": {}}


def _holds_unknown(value: Any) -> bool:
    leaves = jax.tree.leaves(value, is_leaf=lambda node: isinstance(node, Unknown))
    return any(isinstance(leaf, Unknown) for leaf in leaves)


def _holds_code(kind: Any, fields: dict[str, Any]) -> bool:
    """Whether a static field, such as a genome's decoder, could not be made."""
    statics = (field.name for field in dataclasses.fields(kind) if field.metadata.get("static"))
    return _holds_unknown([fields.get(name) for name in statics])


def _decode(node: Any, arrays: Any, is_root: bool = False) -> Any:
    if isinstance(node, list):
        return tuple(_decode(item, arrays) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "dict" in node:
        return {key: _decode(item, arrays) for key, item in node["dict"]}
    fields = {name: _decode(item, arrays) for name, item in node["fields"].items()}
    kind = TAGGED.get(node["tag"])
    if kind is None:
        if is_root:
            raise ValueError(f"it holds a {node['tag']}; import that class first")
        return Unknown(node["tag"], fields)
    if not issubclass(kind, Settings) and not _holds_code(kind, fields):
        return kind.from_file(fields)
    try:
        return Unknown(node["tag"], fields) if _holds_unknown(fields) else kind.from_file(fields)
    except (TypeError, ValueError):  # the class no longer takes these settings
        return Unknown(node["tag"], fields)


def dump(value: Any, file: IO[bytes]) -> None:
    """Write pytrees, dicts, tuples, arrays and scalars to an open file."""
    arrays: dict[str, Any] = {}
    content = _encode(value, type(value).__name__.lower(), arrays)
    header = json.dumps({"format": FORMAT, "version": VERSION, "content": content})
    np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)


def _first(node: Any, tag: str) -> Any:
    if isinstance(node, dict) and node.get("tag") == tag:
        return node
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return next(filter(None, (_first(child, tag) for child in children)), None)


def parse(file: IO[bytes], tag: str | None = None, field: str | None = None) -> Any:
    """Read back what `dump` wrote, or just one `field` of it, or its first object with a `tag`.

    What is not there is None.
    """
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
        content = header["content"]
        for version in range(header["version"], VERSION):
            content = MIGRATIONS[version](content)
        if field is not None:
            return _decode(content.get("fields", {}).get(field), arrays)
        return _decode(content if tag is None else _first(content, tag), arrays, is_root=True)


def save(value: Any, path: PathLike) -> None:
    """Write `value` to exactly `path`."""
    with replacing(path) as file:
        dump(value, file)


def read(path: PathLike, tag: str | None = None, field: str | None = None) -> Any:
    """Like `parse`. A file that cannot be read is an error naming it and the cause."""
    with open(as_path(path), "rb") as file:
        try:
            return parse(file, tag, field)
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError) as error:
            raise ValueError(f"cannot read {path}: it is damaged ({error})") from error
