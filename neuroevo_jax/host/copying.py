"""Copying a user's function to another process, as it is now.

No copy is sure to be whole, so `agreement` checks what the workers make of it.
"""

import collections
import contextlib
import importlib
import io
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import cloudpickle

from neuroevo_jax.files.paths import is_installed

_ABSENT = object()
# cloudpickle has one list of such modules for the whole process.
_registering = threading.Lock()

Step = str | tuple[str | int]  # an attribute's name, or an item's key
# Pickled attributes, by the path that leads to them from a module.
Attributes = dict[tuple[Step, ...], bytes]


def _is_the_users(module: ModuleType) -> bool:
    file = vars(module).get("__file__") or ""
    is_ours = module.__name__.partition(".")[0] == __name__.partition(".")[0]
    return file.endswith(".py") and not is_installed(file) and not is_ours


def _users_modules() -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and module.__name__ == name and _is_the_users(module)
    }


def _pickled(value: Any) -> bytes | None:
    try:
        return cloudpickle.dumps(value)
    except Exception:
        return None


def _members(owner: Any) -> dict[Step, Any]:
    if isinstance(owner, dict | list):
        items = owner.items() if isinstance(owner, dict) else enumerate(owner)
        return {(key,): value for key, value in items if isinstance(key, str | int)}
    return {name: value for name, value in vars(owner).items() if not name.startswith("__")}


def _is_a_holder(value: Any) -> bool:
    """Whether it is a container, or an instance of a class of the user's."""
    home = sys.modules.get(type(value).__module__)
    is_own = home is not None and _is_the_users(home) and hasattr(value, "__dict__")
    return is_own or isinstance(value, dict | list | SimpleNamespace)


def _attributes(
    owner: Any, module: str, path: tuple[Step, ...] = (), around: tuple[int, ...] = ()
) -> Attributes:
    """All that can be copied of a module's globals, of its classes, and inside what cannot be."""
    found, around = {}, (*around, id(owner))
    for step, value in _members(owner).items():
        place = (*path, step)
        if isinstance(owner, type) and hasattr(type(value), "__get__"):
            continue  # methods and properties come with the import
        if (packed := _pickled(value)) is not None:
            found[place] = packed
        if isinstance(value, type):
            is_opened = value.__module__ == module and place == tuple(value.__qualname__.split("."))
        else:
            is_opened = packed is None and _is_a_holder(value) and id(value) not in around
        if is_opened:
            found |= _attributes(value, module, place, around)
    return found


def _set_attributes(module: ModuleType, attributes: Attributes) -> None:
    for (*path, last), packed in attributes.items():
        # Such as the members of an enum, or an object that pickles and does not load.
        with contextlib.suppress(Exception):
            owner: Any = module
            for step in path:
                owner = getattr(owner, step) if isinstance(step, str) else owner[step[0]]
            own = _ABSENT
            with contextlib.suppress(KeyError):
                own = vars(owner)[last] if isinstance(last, str) else owner[last[0]]
            # What is the same stays, since the module may know it by its identity.
            if own is not _ABSENT and _pickled(own) == packed:
                continue
            if isinstance(last, str):
                setattr(owner, last, pickle.loads(packed))
            else:
                owner[last[0]] = pickle.loads(packed)


def _jax_settings() -> dict[str, Any]:
    settings = sys.modules["jax"].config.values.items()
    return {name: value for name, value in settings if isinstance(value, bool | int | str | None)}


def _set_jax_settings(jax: ModuleType, settings: dict[str, Any]) -> None:
    for name, own in jax.config.values.items():
        if settings.get(name, own) != own:
            with contextlib.suppress(RuntimeError):  # some are fixed once JAX has started
                jax.config.update(name, settings[name])


class Copy(NamedTuple):
    """A function, and the state of the modules that workers import for it.

    Which ones they import shows only there, so workers report those that are `unset`.
    """

    function: bytes
    modules: dict[str, Any]
    others: tuple[str, ...]  # the modules with a state that is not in this copy

    def set_up(self) -> None:
        """Import the modules, and give them the state that they have in the parent."""
        for name, state in self.modules.items():
            module = importlib.import_module(name)
            (_set_jax_settings if name == "jax" else _set_attributes)(module, state)

    def unset(self) -> set[str]:
        """The modules that this process has imported without getting their state."""
        return {name for name in self.others if name in sys.modules}


class _Dump(NamedTuple):
    packed: bytes
    pickler: Any  # which knows every object in it
    has_modules: bool  # whether the user's code is in it as it is, and not just by name


def _dump(value: Any, with_modules: bool) -> _Dump:
    file = io.BytesIO()
    pickler = cloudpickle.Pickler(file)
    with _registering:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = _users_modules() if with_modules else {}
        added = [module for name, module in modules.items() if name not in registered]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            pickler.dump(value)
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
    return _Dump(file.getvalue(), pickler, with_modules)


def _dump_function(function: Any) -> _Dump:
    """Where the user's modules hold something such as a lock, workers import them instead."""
    for with_modules in (True, False):
        try:
            return _dump(function, with_modules)
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
            reason = error
    raise ValueError(
        f"the function cannot be sent to worker processes ({reason}); "
        "create that object inside it, or pass workers=1"
    )


def _home(value: Any) -> str:
    return (value if isinstance(value, type | FunctionType) else type(value)).__module__


def _restorers(value: Any, modules: Collection[str]) -> Iterator[Callable[[], Any]]:
    """Functions that make `value` refer again to the objects that it refers to now."""

    def restore_attributes(before: dict[str, Any]) -> None:
        for name in vars(value).keys() - before.keys():
            delattr(value, name)
        for name, old in before.items():
            if vars(value).get(name, _ABSENT) is not old:
                setattr(value, name, old)

    if type(value) is list:
        items = value.copy()
        yield lambda: value.__setitem__(slice(None), items)
    elif type(value) in (dict, collections.defaultdict, collections.OrderedDict):
        entries = dict(value)
        yield lambda: [value.pop(key) for key in value.keys() - entries.keys()]
        yield lambda: value.update(entries)
    elif isinstance(value, CellType):
        with contextlib.suppress(ValueError):  # it is empty
            contents = value.cell_contents
            yield lambda: setattr(value, "cell_contents", contents)
    elif _home(value) in modules and hasattr(value, "__dict__"):
        attributes = dict(vars(value))
        yield lambda: restore_attributes(attributes)
        if isinstance(value, FunctionType):
            yield from _restorers(value.__globals__, modules)


class Original:
    """A function in the process that it is copied from, for workers that import these modules."""

    def __init__(self, function: Any, imported: Collection[str]) -> None:
        self.function, self.was_restored = function, False
        self._dump, self._modules = _dump_function(function), _users_modules()
        self._states = {
            name: _attributes(module, name)
            for name, module in self._modules.items()
            if name in imported
        }
        # JAX comes first, since its settings decide the types of the arrays that follow.
        states = ({"jax": _jax_settings()} if "jax" in imported else {}) | self._states
        others = [name for name in ("jax", *self._modules) if name not in (*states, "__main__")]
        self.packed = pickle.dumps(Copy(self._dump.packed, states, tuple(others)))

    def _copies_as_fully(self) -> bool:
        try:
            has_modules = _dump_function(self.function).has_modules
        except ValueError:
            return False
        return has_modules >= self._dump.has_modules and all(
            state.keys() <= _attributes(self._modules[name], name).keys()
            for name, state in self._states.items()
        )

    @contextlib.contextmanager
    def kept_copyable(self) -> Iterator[None]:
        """Undo calls that leave the function with something that cannot be copied.

        A simulator that is opened on first use does so, and each worker must open its own.
        """
        reached = [value for _, value in self._dump.pickler.memo.copy().values()]
        for name in self._states:
            reached += vars(self._modules[name]), *vars(self._modules[name]).values()
        users = {"__main__", *self._modules}
        restorers = [each for value in reached for each in _restorers(value, users)]
        try:
            yield
        finally:
            if not self._copies_as_fully():
                self.was_restored = True
                for restore in restorers:
                    restore()
