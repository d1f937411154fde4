"""Settings that carry their own ranges, so that a bad one is refused before anything compiles."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import Pytree, field_values, is_traced

MAX_COUNT = 2**31 - 1


def _plain(value: Any) -> Any:
    is_scalar = isinstance(value, np.generic | np.ndarray | jax.Array) and value.ndim == 0
    return value.item() if is_scalar else value


def check_count(name: str, value: Any, low: int = 1, high: int = MAX_COUNT) -> int:
    """`value` as an int, or an error naming the field, the range and the value."""
    value = _plain(value)
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, got {value!r}")
    return value


def check_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """`value` as a finite float in [low, high]. A tracer cannot be checked, and passes."""
    if is_traced(value):
        return value
    value = _plain(value)
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and math.isfinite(value) and low <= value <= high):
        raise ValueError(f"{name} must be a finite number in [{low:g}, {high:g}], got {value!r}")
    return float(value)


def check_choice(name: str, value: Any, options: Collection[Any]) -> Any:
    """`value`, if it is one of `options`."""
    value = _plain(value)
    if not any(type(value) is type(option) and value == option for option in options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def _setting(default: Any, check: Callable[[str, Any], Any], is_static: bool) -> Any:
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

    return _setting(default, check, is_static=not traced)


def number(default: float, low: float = 0.0, high: float = math.inf) -> Any:
    """A traced number: changing it never compiles again."""
    return _setting(default, lambda name, value: check_number(name, value, low, high), False)


def rate(default: float) -> Any:
    """A traced probability."""
    return number(default, 0.0, 1.0)


def choice(default: Any, options: Collection[Any] = (False, True)) -> Any:
    """A static value out of `options`."""
    return _setting(default, lambda name, value: check_choice(name, value, options), True)


class Settings(Pytree):
    """A pytree of checked scalars, compared by value."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if check := field.metadata.get("check"):
                self._normalise(**{field.name: check(field.name, getattr(self, field.name))})

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and field_values(self) == field_values(other)

    def __hash__(self) -> int:
        return hash((type(self), *field_values(self).values()))

    def __repr__(self) -> str:
        """The call that makes this value, without the settings left at their defaults."""
        changed = [
            f"{field.name}={value!r}"
            for field in dataclasses.fields(self)
            if not np.isscalar(value := getattr(self, field.name)) or value != field.default
            if value is not field.default
        ]
        return f"{type(self).__name__}({', '.join(changed)})"
