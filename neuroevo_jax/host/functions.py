"""Activations and aggregations without JAX: on arrays, and on Python's own floats."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

# The name of a built-in activation, or the steps of an `Expression`.
Function = str | tuple[Any, ...]


def _erf(z: Any) -> Any:
    return np.vectorize(math.erf, otypes=[float])(z)


def _keeping_nan(extreme: Callable[[list[float]], float]) -> Callable[[list[float]], float]:
    return lambda terms: math.nan if any(map(math.isnan, terms)) else extreme(terms)


# The activations' functions, and the operations of an `Expression`.
_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("abs", "cos", "exp", "floor", "log", "sin", "sqrt")},
    **dict.fromkeys(("sigmoid", "logistic"), lambda z: 1 / (1 + np.exp(-z))),
    "identity": lambda z: z,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "gauss": lambda z: np.exp(-z * z),
    "erf": _erf,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "gt": lambda a, b: np.greater(a, b) * 1.0,
    "eq": lambda a, b: np.equal(a, b) * 1.0,
    "where": lambda condition, a, b: np.where(condition != 0, a, b),
}
# The same for floats, as source.
_ON_FLOATS = {
    **{name: name + "({0})" for name in ("cos", "erf", "exp", "log", "sin", "sqrt", "tanh")},
    **dict.fromkeys(
        ("sigmoid", "logistic"), "1.0 / (1.0 + exp(-{0})) if {0} > -700.0 else exp({0})"
    ),
    "abs": "fabs({0})",
    "floor": "float(floor({0}))",
    "relu": "0.0 if {0} < 0.0 else {0}",
    "gauss": "exp(-{0} * {0})",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "pow": "pow({0}, {1})",
    "max": "{0} if {0} > {1} or {0} != {0} else {1}",
    "min": "{0} if {0} < {1} or {0} != {0} else {1}",
    "gt": "1.0 if {0} > {1} else 0.0",
    "eq": "1.0 if {0} == {1} else 0.0",
    "where": "{1} if {0} else {2}",
}
# For an array's last axis, and for a list of floats.
AGGREGATIONS: dict[str, tuple[Any, Any]] = {
    "sum": (np.sum, sum),
    "product": (np.prod, math.prod),
    "max": (np.max, _keeping_nan(max)),
    "min": (np.min, _keeping_nan(min)),
    "mean": (np.mean, lambda terms: sum(terms) / len(terms)),
}


def on_arrays(function: Function, z: np.ndarray) -> np.ndarray:
    """The function of each number."""
    if isinstance(function, str):
        return _ON_ARRAYS[function](z)
    values = {"v0": z}
    for operation, *operands in function:
        result = _ON_ARRAYS[operation](*(values.get(each, each) for each in operands))
        values[f"v{len(values)}"] = result
    return result


@functools.lru_cache(maxsize=256)
def on_floats(function: Function) -> Callable[[float], float] | None:
    """The function as Python's own, or None for the identity.

    Where NumPy would give NaN or infinity, it may raise `ArithmeticError` or `ValueError`.
    """
    if function in ("identity", "tanh", "sin"):
        return getattr(math, function, None)
    lines = ["def function(v0):"]
    for operation, *operands in [(function, "v0")] if isinstance(function, str) else function:
        # Only numbers get into the source, whatever a file held.
        written = (
            f"v{int(each[1:])}" if isinstance(each, str) else float(each) for each in operands
        )
        lines.append(f"    v{len(lines)} = {_ON_FLOATS[operation].format(*written)}")
    scope = dict(vars(math))
    exec("\n".join([*lines, f"    return v{len(lines) - 1}"]), scope)
    return scope["function"]
