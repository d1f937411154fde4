"""Sending a user's function to another process as it is now."""

import pickle
import site
import sys
import sysconfig
import threading
from types import ModuleType
from typing import Any

import cloudpickle

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# cloudpickle has one list of such modules for the whole process.
_registering = threading.Lock()


def _is_the_users(module: ModuleType) -> bool:
    file = vars(module).get("__file__") or ""
    is_ours = module.__name__.partition(".")[0] == __name__.partition(".")[0]
    return file.endswith(".py") and not file.startswith(_INSTALLED) and not is_ours


def _with_their_globals(value: Any) -> bytes:
    """A worker that imported the user's modules would miss what has been set in them since."""
    with _registering:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType
            and module.__name__ == name
            and name not in registered
            and _is_the_users(module)
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(value)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def pack(value: Any) -> bytes:
    """`value`, with the code and the globals that it uses from modules that are not installed.

    Where those hold something such as an open library, the worker imports the modules instead.
    """
    for dumps in (_with_their_globals, cloudpickle.dumps):
        try:
            return dumps(value)
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
            reason = error
    raise ValueError(
        f"the function cannot be sent to worker processes ({reason}); "
        "create that object inside it, or pass workers=1"
    )
