"""The code and the values that a user's function or object can reach, without running it."""

import dis
import functools
import hashlib
import random
import re
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import Node, field_values, key_data
from neuroevo_jax.files.paths import is_installed

_ARRAYS = np.ndarray, jax.Array, jax.ShapeDtypeStruct
_PLAIN = type(None), int, float, complex, str, bytes, np.generic
# What an address says does not change what is computed.
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def _is_the_users(module: str | None) -> bool:
    """What has no module, as in a notebook, is too."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    is_ours = (module or "").partition(".")[0] in ("neuroevo_jax", *sys.stdlib_module_names)
    return module == "__main__" or not (is_ours or is_installed(file))


def _codes(code: CodeType) -> list[CodeType]:
    inner = (_codes(each) for each in code.co_consts if isinstance(each, CodeType))
    return sum(inner, [code])


def _read_by(function: FunctionType) -> list[Any]:
    cells = [cell for cell in function.__closure__ or () if "empty" not in repr(cell)[-8:]]
    values, known = [cell.cell_contents for cell in cells], function.__globals__
    if not _is_the_users(known.get("__name__")):
        return [function.__name__, vars(function).get("__wrapped__", values)]
    codes, opened = _codes(function.__code__), set()
    for step in (step for code in codes for step in dis.get_instructions(code)):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            values.append(known.get(step.argval))
        elif step.opname == "IMPORT_NAME" and step.argval in sys.modules:
            values += [sys.modules[step.argval]] * _is_the_users(step.argval)
    names = [n for code in codes for n in code.co_names + code.co_consts if isinstance(n, str)]
    for each in values:  # which grows, for a module in a module
        if isinstance(each, ModuleType) and _is_the_users(each.__name__) and each not in opened:
            opened.add(each)
            values += [vars(each)[name] for name in names if name in vars(each)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, *values]


def _parts(value: Any) -> list[Any] | None:
    """What `value` is made of; None if it has no parts that can be read."""
    match value:
        case list() | tuple():
            return [getattr(type(value), "known_as", type(value)), len(value), *value]
        case dict():
            return [type(value), *value, *value.values(), getattr(value, "__dict__", None)]
        case set() | frozenset():  # whose order differs from process to process
            return sorted(value, key=lambda each: ADDRESS.sub("", repr(each)))
        case np.ndarray() | jax.Array():
            return list(np.ravel(value)) if value.dtype == object else None
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType():
            return _read_by(value)
        case MethodType() | staticmethod() | classmethod():
            return [value.__func__, getattr(value, "__self__", None)]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget]
        case type() if _is_the_users(value.__module__):
            own = {name: each for name, each in vars(value).items() if not name.startswith("_abc")}
            return [*value.__bases__, *(v for n, v in own.items() if n[:2] != "__" or callable(v))]
        case type() | ModuleType():
            return [value.__name__]
        case np.random.Generator() | np.random.RandomState() | random.Random():
            return [type(value)]  # its state is luck, and no part of the task
        case Node() if not _is_the_users(type(value).__module__):
            # A checkpoint describes our settings and data by itself, and a release may add to them.
            fields = field_values(value).values()
            return [each for each in fields if not isinstance(each, _PLAIN + _ARRAYS)]
    if "__wrapped__" in getattr(value, "__dict__", ()):
        return [value.__wrapped__]
    if _is_the_users(type(value).__module__):
        return [type(value), object.__getstate__(value)]
    # Another library's object as it describes itself: with the data in C, and without caches.
    try:
        parts = value.__reduce_ex__(4)
    except Exception:  # such as a lock or a file
        return None
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _leaves(root: Any) -> Iterator[Any]:
    """Every value without parts that `root` can reach, in a fixed order."""
    waiting, seen = [root], {}
    while waiting:
        if isinstance(value := waiting.pop(), _PLAIN):
            yield value
        elif id(value) not in seen:
            if (parts := _parts(value)) is None:
                yield value
                continue
            if not isinstance(value, tuple):  # equal ones may or may not be the same object
                seen[id(value)] = value
            waiting += reversed(parts)


def fingerprint(root: Any) -> str:
    """A hash of those, which is the same in another process of this version of Python."""
    digest = hashlib.sha256()
    for leaf in _leaves(root):
        if isinstance(leaf, jax.Array) and leaf.is_deleted():
            continue
        if isinstance(leaf, np.ndarray | jax.Array):
            array = np.asarray(key_data(leaf))
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        else:
            digest.update(ADDRESS.sub("", f"{leaf!r};").encode())
    return digest.hexdigest()[:32]
