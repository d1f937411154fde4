"""Finding and changing settings by name, however deep in an algorithm they lie.

A setting's path leads through parts and a strategy's dicts, as in `algorithm.params.std_init`. Any
end of the path names it. Of several settings with one name, that name means the outermost.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from neuroevo_jax.algorithms import Algorithm, Strategy
from neuroevo_jax.core.pytree import TAGGED, field_values
from neuroevo_jax.core.settings import Settings, no_such_setting, python_scalar
from neuroevo_jax.storage.archive import Unknown

Path = tuple[str, ...]

_DICTS = ("options", "params")  # a Strategy's


def class_of(value: Any) -> type:
    """The class of a value, or the one that a saved value had if that is known."""
    return TAGGED.get(value.tag, Unknown) if isinstance(value, Unknown) else type(value)


class Place(NamedTuple):
    """Where a setting lies, and its value there."""

    path: Path
    owner: Any  # the settings that have it as a field, or have the dict that it is in
    value: Any
    role: str  # "field", "part", "dict", or "entry" of a dict

    @property
    def opens(self) -> bool:
        """Whether its value decides which other settings there are."""
        is_strategy = isinstance(self.owner, Strategy) and self.path[-1] == "strategy"
        return self.role in ("part", "dict") or is_strategy


@functools.lru_cache(256)
def _fields(kind: type) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind)}


def _is_part(owner: Any, name: str, value: Any) -> bool:
    if field := _fields(class_of(owner)).get(name):
        return "part" in field.metadata
    return isinstance(value, Settings) or (isinstance(value, Unknown) and bool(value.fields))


def _walk(owner: Any, above: Path, with_unset: bool) -> Iterator[Place]:
    values = owner.fields if isinstance(owner, Unknown) else field_values(owner)
    has_dicts = issubclass(class_of(owner), Strategy)
    for name, value in values.items():
        path = (*above, name)
        if _is_part(owner, name, value):
            yield Place(path, owner, value, "part")
            yield from _walk(value, path, with_unset)
        elif has_dicts and name in _DICTS:
            yield Place(path, owner, value, "dict")
            unset = dict.fromkeys(owner.declared()[name] if with_unset else ())
            for key, entry in (unset | dict(value)).items():
                yield Place((*path, key), owner, entry, "entry")
        else:
            yield Place(path, owner, value, "field")


def _meant(name: str, paths: Collection[Path]) -> list[Path]:
    """The outermost of the paths that end in `name`."""
    end = tuple(re.split(r"\.|__", name))  # a keyword can hold no dot
    found = [path for path in paths if path[-len(end) :] == end]
    return [path for path in found if len(path) == min(map(len, found))]


@functools.lru_cache(256)
def _shortest_names(paths: tuple[Path, ...]) -> list[str]:
    def shortest(path: Path) -> str:
        ends = (".".join(path[-length:]) for length in range(1, len(path)))
        return next((end for end in ends if _meant(end, paths) == [path]), ".".join(path))

    return list(map(shortest, paths))


def _outermost_twin(place: Place, fields: Collection[Path]) -> Path:
    """A field that is declared again further out is the same setting, and is set from there."""
    outer = ((*place.path[:depth], place.path[-1]) for depth in range(len(place.path)))
    return next(filter(fields.__contains__, outer)) if place.role == "field" else place.path


def _survey(algorithm: Any, with_unset: bool) -> dict[Path, Place]:
    """For every path, the place that it leads to. `with_unset` adds a dict's unset entries."""
    found = {place.path: place for place in _walk(algorithm, (), with_unset)}
    fields = {path for path, place in found.items() if place.role == "field"}
    return {path: found[_outermost_twin(place, fields)] for path, place in found.items()}


def _by_name(survey: Mapping[Path, Place]) -> dict[str, Place]:
    own = {path: place for path, place in survey.items() if place.path == path}
    return dict(zip(_shortest_names(tuple(own)), own.values(), strict=True))


def places(algorithm: Algorithm | Unknown) -> dict[str, Place]:
    """Every setting that has a value, by its shortest name."""
    return _by_name(_survey(algorithm, with_unset=False))


def _number_types(annotation: Any) -> set[str]:
    """Which of int and float an annotation has. It may be a union, a tuple's, or a string."""
    words = re.findall(r"\b(?:int|float|Array)\b", str(annotation))
    return {"float" if word == "Array" else word for word in words}  # evosax's arrays are real


def _as_given(name: str, value: Any) -> Any:
    return value


def _as_real(name: str, value: Any) -> Any:
    """So that 1 shares a program with 0.5, and does not make a strategy's state whole numbers."""
    value = python_scalar(value)
    return float(value) if type(value) is int else value


class Target(NamedTuple):
    """A setting that is to be changed, and what it takes."""

    path: Path
    is_whole: bool
    check: Callable[[str, Any], Any]

    @classmethod
    def at(cls, place: Place) -> "Target":
        """The setting at this place."""
        if place.role == "entry":
            *_, holder, name = place.path
            types = _number_types(place.owner.declared()[holder].get(name, type(place.value)))
            check = _as_real if types == {"float"} else _as_given
        else:
            field = _fields(class_of(place.owner))[place.path[-1]]
            types, check = _number_types(field.type), field.metadata.get("check", _as_given)
        return cls(place.path, types == {"int"}, check)

    def read(self, algorithm: Any) -> Any:
        """Its value in `algorithm`."""
        for name in self.path:
            is_dict = isinstance(algorithm, tuple)
            algorithm = dict(algorithm)[name] if is_dict else getattr(algorithm, name)
        return algorithm


def _find(algorithm: Algorithm, name: str, survey: Mapping[Path, Place]) -> Place:
    found = _meant(name, survey)
    if len({survey[path].path for path in found}) == 1:
        return survey[found[0]]
    title = type(algorithm).__name__
    if found:
        raise ValueError(f"{title} has several {name}; say {' or '.join(map('.'.join, found))}")
    raise ValueError(no_such_setting(type(algorithm), name, _by_name(survey)))


def _put(owner: Any, values: Mapping[Path, Any]) -> Any:
    """All of one owner's settings change at once, since they may be checked against each other."""
    own = {path[0]: value for path, value in values.items() if len(path) == 1}
    for name in {path[0] for path in values if len(path) > 1}:
        below = {path[1:]: value for path, value in values.items() if path[0] == name}
        own[name] = _put(getattr(owner, name), below)
    return dict(owner) | own if isinstance(owner, tuple) else owner.replace(**own)


class Editor:
    """Makes copies of one algorithm with other values for the settings `names`.

    Attributes:
        opener: A name whose value decides which settings there are, such as `strategy`, or None.
            It has to be set, by `opened`, before the others can be found.
    """

    def __init__(
        self, algorithm: Algorithm, names: Collection[str], done: dict[str, Target] | None = None
    ) -> None:
        self._algorithm, self._names, self._done = algorithm, names, done or {}
        self._survey = survey = _survey(algorithm, with_unset=True)
        depths = {
            name: len(path) for name in names for path in _meant(name, survey) if survey[path].opens
        }
        self.opener = min(depths, key=depths.__getitem__, default=None)

    def _target(self, name: str) -> Target:
        return Target.at(_find(self._algorithm, name, self._survey))

    def opened(self, name: str, value: Any) -> "Editor":
        """The editor for the other names, once this one has its value."""
        target, others = self._target(name), [other for other in self._names if other != name]
        return Editor(
            _put(self._algorithm, {target.path: value}), others, self._done | {name: target}
        )

    @functools.cached_property
    def targets(self) -> dict[str, Target]:
        """The setting that each name means, with those that are set already."""
        targets = self._done | {name: self._target(name) for name in self._names}
        first: dict[Path, str] = {}
        for name, target in targets.items():
            if first.setdefault(target.path, name) != name:
                raise ValueError(f"{first[target.path]} and {name} are the same setting")
        return targets

    def edited(self, values: Mapping[str, Any]) -> Algorithm:
        """The algorithm with these values by name."""
        targets = {name: self.targets[name] for name in self._names}
        return _put(self._algorithm, {t.path: t.check(n, values[n]) for n, t in targets.items()})


def with_settings(algorithm: Algorithm, values: Mapping[str, Any]) -> Algorithm:
    """`algorithm` with other values for the settings of these names."""
    editor = Editor(algorithm, list(values))
    while (name := editor.opener) is not None:
        editor = editor.opened(name, values[name])
    return editor.edited(values)
