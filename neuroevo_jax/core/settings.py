"""Settings that carry their own ranges, so that a bad one is refused before anything compiles."""

import dataclasses
import functools
import inspect
import math
import numbers
import textwrap
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import numpy as np

from neuroevo_jax.core.pytree import Node, field_values, is_traced
from neuroevo_jax.core.words import split_docstring, suggestion

MAX_COUNT = 2**31 - 1
USUAL_SIZE = 150  # of a population, up to which no default follows its size


def python_scalar(value: Any) -> Any:
    """A NumPy or JAX scalar as Python's own; anything else as it is."""
    is_scalar = isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0
    return value.item() if is_scalar else value


def check_count(name: str, value: Any, low: int = 1, high: int = MAX_COUNT) -> int:
    """`value` as an int, or an error naming the field, the range and the value."""
    value = python_scalar(value)
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, got {value!r}")
    return value


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """`value` as a finite float in [low, high]. A tracer cannot be checked, and passes."""
    if is_traced(value):
        return value
    value = python_scalar(value)
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and math.isfinite(value) and low <= value <= high):
        raise ValueError(f"{name} must be a finite number in [{low:g}, {high:g}], got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, options: Collection[Any]) -> Any:
    """`value`, if it is one of `options`."""
    value = python_scalar(value)
    if not any(type(value) is type(option) and value == option for option in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def setting(default: Any, check: Callable[[str, Any], Any], is_static: bool) -> Any:
    """A field whose value is `check(name, what was given)`."""
    return dataclasses.field(default=default, metadata={"static": is_static, "check": check})


def count(
    default: int | None,
    low: int = 1,
    high: int = MAX_COUNT,
    optional: bool = False,
    traced: bool = False,
) -> Any:
    """A whole number, static unless `traced`. It may be None if `optional` or by default."""

    def check(name: str, value: Any) -> int | None:
        if (value is None and (optional or default is None)) or (traced and is_traced(value)):
            return value
        return check_count(name, value, low, high)

    return setting(default, check, is_static=not traced)


def number(default: float, low: float = 0.0, high: float = math.inf) -> Any:
    """A traced number: changing it never compiles again."""
    return setting(default, lambda name, value: check_number(name, value, low, high), False)


def rate(default: float) -> Any:
    """A traced probability."""
    return number(default, 0.0, 1.0)


def choice(default: Any, options: Collection[Any] = (False, True)) -> Any:
    """A static value out of `options`."""
    return setting(default, lambda name, value: check_choice(name, value, options), True)


def by_size(field: Any, rule: Callable[[int], Any], default: Any = None) -> Any:
    """A setting that is `rule(population_size)` if it is None. `field` checks other values."""

    def check(name: str, value: Any) -> Any:
        return None if value is None else field.metadata["check"](name, value)

    return dataclasses.field(
        default=default, metadata=field.metadata | {"check": check, "rule": rule}
    )


def scaled(field: Any, for_many: float, is_default: bool = False) -> Any:
    """`by_size`, from the default of `field` at the usual size to `for_many` at 10,000."""

    def rule(size: int) -> float:
        way = math.log(size / USUAL_SIZE) / math.log(10_000 / USUAL_SIZE)
        return field.default * (for_many / field.default) ** min(max(way, 0), 1)

    return by_size(field, rule, None if is_default else field.default)


def function() -> Any:
    """A function of the user's, or None."""

    def check(name: str, value: Any) -> Any:
        if value is not None and not callable(value):
            raise ValueError(f"{name} must be a function or None, got {value!r}")
        return value

    return setting(None, check, is_static=True)


def part(kind: type, default: Any = dataclasses.MISSING) -> Any:
    """Settings inside settings. Theirs can be given, read and replaced as if they were our own."""
    return dataclasses.field(default=default, metadata={"part": kind})


def _parts(kind: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(kind) if "part" in field.metadata]


class Setting(NamedTuple):
    """A setting's value, whether that is its default, and the `rule` that None stands for."""

    value: Any
    is_default: bool
    rule: Callable[[int], Any] | None = None


def is_default(value: Any, default: Any) -> bool:
    """Whether a field has its default, without comparing arrays."""
    comparable = np.isscalar(value) or isinstance(value, tuple | Settings)
    return value is default or (comparable and not np.shape(same := value == default) and same)


def label(value: Any) -> str:
    """A setting's value in words that are the same in every process."""
    text = getattr(value, "__name__", None) or repr(value)
    return type(value).__name__ if " at 0x" in text else text


def _default(settings: Any, field: dataclasses.Field[Any], usual: Any) -> Any:
    return getattr(usual, field.name) if type(usual) is type(settings) else field.default


def flat_settings(settings: Any, usual: Any = None) -> dict[str, Setting]:
    """Every setting by name, with those of the parts. A part itself is its class's name.

    The defaults are those of `usual`, if that is of the same class.
    """
    flat: dict[str, Setting] = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if "part" in field.metadata:
            flat[field.name] = Setting(type(value).__name__, type(value) is type(field.default))
            flat = flat | flat_settings(value, field.default) | flat
        else:
            is_usual = bool(is_default(value, _default(settings, field, usual)))
            rule = field.metadata.get("rule") if value is None else None
            flat[field.name] = Setting(value, is_usual, rule)
    return flat


def settings_in_use(settings: Any, size: int | None = None) -> dict[str, Setting]:
    """`flat_settings`, with the values that follow from the population's size."""
    return {
        name: each._replace(value=each.rule(size or settings.population_size))
        if each.rule
        else each
        for name, each in flat_settings(settings).items()
    }


def no_such_setting(kind: type, name: str, known: Collection[str]) -> str:
    """The message for a wrong name."""
    return f"{kind.__name__} has no setting {name!r}; {suggestion(name, known)}"


class Explanation(NamedTuple):
    """A setting's default as text, which is empty if it must be given, and its meaning."""

    default: str
    meaning: str


def explanations(kind: Any, usual: Any = None) -> dict[str, Explanation]:
    """Each setting of a class and of its parts, with the defaults of `usual` if that is given.

    The meanings are from the "Attributes" in the docstrings of the class and its bases.
    """
    meanings: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        meanings |= vars(base).get("_meanings", {})
    own: dict[str, Explanation] = {}
    of_parts: dict[str, Explanation] = {}
    for field in dataclasses.fields(kind):
        default = field.default if usual is None else getattr(usual, field.name)
        shown = "" if default is dataclasses.MISSING else repr(default)
        meaning = meanings.get(field.name, "")
        if "part" in field.metadata and shown:
            shown = f"{type(default).__name__}()"
            of_parts |= explanations(type(default), default)
        elif default is None and (rule := field.metadata.get("rule")):
            meaning += (
                f" By default it follows the population's size: {rule(USUAL_SIZE):.2g} for up to "
                f"{USUAL_SIZE} genomes, and {rule(10_000):.2g} for 10,000."
            )
        own[field.name] = Explanation(shown, meaning)
    return own | of_parts | own


def _explain_in_docstring(kind: Any) -> None:
    """So that `help` explains the settings that a class inherits, and those of its parts."""
    text, kind._meanings = split_docstring(kind.__doc__, "Attributes")
    if not kind.__module__.startswith("neuroevo_jax."):  # a user's may hold more than we read
        text = inspect.cleandoc(kind.__doc__ or "")
    entries = [
        f"    {name}{f' = {default}' if default else ''}\n"
        + textwrap.fill(meaning, 92, initial_indent=" " * 8, subsequent_indent=" " * 8)
        for name, (default, meaning) in explanations(kind).items()
        if meaning
    ]
    if entries:
        kind.__doc__ = "\n".join([text, "", "Settings:", *entries])


def _hand_down(kind: Any, parameters: Collection[str], given: dict[str, Any]) -> dict[str, Any]:
    """Arguments for the fields of `kind`, with the settings of its parts moved into those."""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    known = set(parameters)
    own = {name: value for name, value in given.items() if name in known}
    for field in _parts(kind):
        value, wanted = given.get(field.name, field.default), field.metadata["part"]
        if not isinstance(value, wanted):
            shown = "none" if value is dataclasses.MISSING else repr(value)
            raise ValueError(f"{field.name} must be of the class {wanted.__name__}, got {shown}")
        settings = flat_settings(value, field.default)
        names = settings.keys() - {field.name}
        # A subclass may declare one of the part's settings again, to change its default.
        redeclared = {
            name: fields[name].default if settings[name].is_default else settings[name].value
            for name in names & fields.keys()
        }
        own = redeclared | own
        theirs = redeclared | {name: given[name] for name in names & given.keys()}
        own[field.name], known = value.replace(**theirs) if theirs else value, known | names
    if unknown := sorted(given.keys() - known):
        raise TypeError(no_such_setting(kind, unknown[0], sorted(known)))
    return own


def _take_settings_of_parts(kind: Any) -> None:
    """Make the constructor of `kind` take the settings of its parts too, and no other name."""
    construct, signature = kind.__init__, inspect.signature(kind.__init__)

    @functools.wraps(construct)
    def construct_with_parts(self: Any, *arguments: Any, **settings: Any) -> None:
        positional = signature.bind_partial(self, *arguments).arguments
        del positional["self"]
        construct(
            self, **_hand_down(kind, list(signature.parameters)[1:], dict(**positional, **settings))
        )

    shown = dict(signature.parameters)
    for field in _parts(kind):
        if field.default is not dataclasses.MISSING:
            for name in flat_settings(field.default):
                keyword, default = inspect.Parameter.KEYWORD_ONLY, getattr(field.default, name)
                shown.setdefault(name, inspect.Parameter(name, keyword, default=default))
    construct_with_parts.__signature__ = inspect.Signature(list(shown.values()))  # type: ignore[attr-defined]
    kind.__init__ = construct_with_parts


class Settings(Node):
    """A pytree of checked scalars, compared by value."""

    _meanings: ClassVar[dict[str, str]]

    if TYPE_CHECKING:

        def __init__(self, *arguments: Any, **settings: Any) -> None: ...

    def __init_subclass__(cls, tag: str | None = None) -> None:
        has_own_constructor = "__init__" in vars(cls)
        super().__init_subclass__(tag)
        _explain_in_docstring(cls)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        is_checked = any("check" in field.metadata for field in fields)
        if _parts(cls) or (is_checked and not has_own_constructor):
            _take_settings_of_parts(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            if check := field.metadata.get("check"):
                self._normalise(**{field.name: check(field.name, getattr(self, field.name))})

    def __getattr__(self, name: str) -> Any:
        for field in _parts(self):
            held = vars(self).get(field.name)
            if held is not None and name in flat_settings(held):
                return getattr(held, name)
        return object.__getattribute__(self, name)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and field_values(self) == field_values(other)

    def __hash__(self) -> int:
        return hash((type(self), *field_values(self).values()))

    def _changed(self, usual: Any = None) -> dict[str, Any]:
        changed: dict[str, Any] = {}
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value, default = getattr(self, field.name), _default(self, field, usual)
            if "part" in field.metadata and type(value) is type(default):
                changed |= Settings._changed(value, default)
            elif not is_default(value, default):
                changed[field.name] = value
        return changed

    def __repr__(self) -> str:
        """The call that makes this value, without the settings left at their defaults."""
        shown = (f"{name}={label(value)}" for name, value in self._changed().items())
        return f"{type(self).__name__}({', '.join(shown)})"
