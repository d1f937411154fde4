"""The code and the values that a user's function or object can reach, without running it."""

import collections
import functools
import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import Node, field_values, key_data

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_ARRAYS = np.ndarray, jax.Array, jax.ShapeDtypeStruct
_PLAIN = type(None), int, float, complex, str, bytes, np.generic
# What an address says does not change what is computed.
ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def _is_the_users(module: str | None) -> bool:
    """What has no module, as in a notebook, is too."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    is_ours = (module or "").partition(".")[0] in ("neuroevo_jax", *sys.stdlib_module_names)
    return module == "__main__" or not (is_ours or file.startswith(_INSTALLED))


def _names(code: CodeType) -> list[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return list(dict.fromkeys(sum(inner, list(code.co_names))))


def _read_by(function: FunctionType) -> list[Any]:
    cells = [cell for cell in function.__closure__ or () if "empty" not in repr(cell)[-8:]]
    values = [cell.cell_contents for cell in cells]
    if not _is_the_users(function.__globals__.get("__name__")):
        return [function.__wrapped__] if hasattr(function, "__wrapped__") else values
    names, opened = _names(function.__code__), set()
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    for each in values:  # which grows, for a module in a module
        if isinstance(each, ModuleType) and _is_the_users(each.__name__) and each not in opened:
            opened.add(each)
            values += [vars(each)[name] for name in names if name in vars(each)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *values]


def _parts(value: Any) -> list[Any] | None:
    """What `value` is made of; None if it has no parts that can be read."""
    match value:
        case dict():
            return [*value, *value.values(), getattr(value, "__dict__", None)]
        case list() | tuple() | collections.deque():
            return list(value)
        case set() | frozenset():  # whose order differs from process to process
            return sorted(map(fingerprint, value))
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType():
            return _read_by(value)
        case MethodType():
            return [value.__func__, value.__self__]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget]
        case type() if _is_the_users(value.__module__):
            own = {name: each for name, each in vars(value).items() if not name.startswith("_abc")}
            return [*value.__bases__, *(v for n, v in own.items() if n[:2] != "__" or callable(v))]
        case type() | ModuleType():
            return [value.__name__]
        case Node() if not _is_the_users(type(value).__module__):
            # A checkpoint describes our settings and data by itself, and a release may add to them.
            fields = field_values(value).values()
            return [each for each in fields if not isinstance(each, _PLAIN + _ARRAYS)]
    if isinstance(value, _PLAIN + _ARRAYS):
        return None
    held = dict(getattr(value, "__dict__", {}))
    if "__wrapped__" in held:
        return [held["__wrapped__"]]
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return [type(value), held, slots] if held or _is_the_users(type(value).__module__) else None


def leaves(root: Any) -> Iterator[Any]:
    """Every value without parts that `root` can reach, in a fixed order."""
    waiting, seen = [root], {}
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        if (parts := _parts(value)) is None:
            yield value
            continue
        if not isinstance(value, tuple):  # equal ones may or may not be the same object
            seen[id(value)] = value
        waiting += reversed(parts)


def fingerprint(root: Any) -> str:
    """A hash of those, which is the same in another process of this version of Python."""
    digest = hashlib.sha256()
    for leaf in leaves(root):
        is_array = isinstance(leaf, np.ndarray | jax.Array)
        if is_array and (array := np.asarray(key_data(leaf))).dtype != object:
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        else:
            digest.update(ADDRESS.sub("", f"{leaf.tolist() if is_array else leaf!r};").encode())
    return digest.hexdigest()[:32]
