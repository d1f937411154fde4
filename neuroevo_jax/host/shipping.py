"""Sending a user's function to another process as it is now."""

import argparse
import contextlib
import dataclasses
import numbers
import os
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Callable
from types import ModuleType, NoneType, SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_DATA: tuple[type, ...] = (
    NoneType,
    numbers.Number,
    str,
    bytes,
    tuple,
    list,
    dict,
    set,
    np.ndarray,
    os.PathLike,
)
_DATA += SimpleNamespace, argparse.Namespace
_MAX_SETTING_BYTES = 2**20
# cloudpickle has one list of such modules for the whole process.
_registering = threading.Lock()


def _is_the_users(module: ModuleType) -> bool:
    file = vars(module).get("__file__") or ""
    is_ours = module.__name__.partition(".")[0] == __name__.partition(".")[0]
    return file.endswith(".py") and not file.startswith(_INSTALLED) and not is_ours


def _users_modules() -> list[ModuleType]:
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and _is_the_users(module)
    ]


def _settings(module: ModuleType) -> dict[str, bytes]:
    """The module's globals that are plain, small data."""
    found = {}
    for name, value in list(vars(module).items()):
        is_data = isinstance(value, _DATA) or dataclasses.is_dataclass(type(value))
        if is_data and not name.startswith("__") and sys.getsizeof(value) < _MAX_SETTING_BYTES:
            with contextlib.suppress(Exception):
                found[name] = cloudpickle.dumps(value)
    return {name: packed for name, packed in found.items() if len(packed) < _MAX_SETTING_BYTES}


class Shipped:
    """A function, with the settings in the user's modules for any that a worker imports itself."""

    def __init__(self, function: bytes) -> None:
        modules = (module for module in _users_modules() if module.__name__ != "__main__")
        self._packed, self._function = function, None
        self._waiting = {module.__name__: _settings(module) for module in modules}

    def _set_up_imports(self) -> bool:
        """Whether any of those modules has been imported since the last call."""
        names = [name for name in self._waiting if name in sys.modules]
        for name in names:
            for setting, packed in self._waiting.pop(name).items():
                setattr(sys.modules[name], setting, pickle.loads(packed))
        return bool(names)

    def apply(self, use: Callable[[Any], Any]) -> Any:
        """`use` of the function; once more if that imported a module, which lacked its settings."""
        if self._function is None:
            self._function = pickle.loads(self._packed)
        while self._set_up_imports():
            pass
        result = use(self._function)
        return self.apply(use) if self._set_up_imports() else result


def _with_their_globals(value: Any) -> bytes:
    """A worker that imported the user's modules would miss what has been set in them since."""
    with _registering:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [module for module in _users_modules() if module.__name__ not in registered]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(value)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def pack(value: Any) -> bytes:
    """`value` as `Shipped`, with the code and globals that it uses from the user's modules.

    Where those hold something such as an open library, the worker imports the modules instead.
    """
    for dumps in (_with_their_globals, cloudpickle.dumps):
        try:
            return pickle.dumps(Shipped(dumps(value)))
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
            reason = error
    raise ValueError(
        f"the function cannot be sent to worker processes ({reason}); "
        "create that object inside it, or pass workers=1"
    )
