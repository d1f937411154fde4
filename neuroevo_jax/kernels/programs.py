"""The steps of a user's activation as the words that `Programs` in activations.h reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neuroevo_jax.kernels import layouts

# An operation and its operands. Here an operand is a float, or the int that numbers a value.
Step = tuple[Any, ...]

_COMMUTATIVE = "add", "mul", "max", "min", "eq"
_NEUTRAL = {"add": 0.0, "sub": 0.0, "mul": 1.0, "div": 1.0}
# Whole powers up to this one are products, which take no call of `pow` for each number.
_MAX_WHOLE_POWER = 8


def bits_of(number: float) -> int:
    """A float32 as the int32 in which it crosses to a kernel."""
    with np.errstate(over="ignore"):
        return int(np.float32(number).view(np.int32))


def _is_value(operand: Any) -> bool:
    return isinstance(operand, int)


def _cheaper(made: list[Step], operation: str, operands: list[Any]) -> Step:
    """A step that gives the same after the steps `made` so far."""
    first, *others = operands
    if operation in _COMMUTATIVE:  # the latest value goes first, since it is still in registers
        return operation, *sorted(operands, key=lambda each: -each if _is_value(each) else 1)
    if operation == "pow" and not _is_value(power := others[0]):
        if power in range(1, _MAX_WHOLE_POWER + 1):
            return "whole_power", first, power, first
        if power == -1:
            return "div", 1.0, first
    if operation == "where" and _is_value(first):
        match made[first]:
            case ("sub", float(1), int(truth)) if made[truth][0] in ("eq", "gt"):
                return operation, truth, *reversed(others)
    return operation, *operands


def _simplified(steps: Sequence[Step]) -> tuple[list[Step], Any]:
    """The steps that change something and repeat nothing, and their result.

    JAX's own functions, such as softplus, have many others.
    """
    made: list[Step] = [("argument",)]
    known: dict[str, int] = {}
    results: list[Any] = [0]
    for operation, *given in steps:
        operands = [results[int(each[1:])] if isinstance(each, str) else each for each in given]
        step = _cheaper(made, operation, operands)
        if not _is_value(step[-1]) and step[-1] == _NEUTRAL.get(operation):
            results.append(step[1])
            continue
        results.append(known.setdefault(repr(step), len(made)))
        if results[-1] == len(made):
            made.append(step)
    return made, results[-1]


def program(steps: Sequence[Step]) -> list[int]:
    """From steps whose operands are floats, or "v0" for the argument, "v1" and so on."""
    made, result = _simplified(steps)
    needed = {0, *filter(_is_value, [result])}
    for number in reversed(range(len(made))):
        if number in needed:
            needed.update(filter(_is_value, made[number][1:]))
    places = {number: place for place, number in enumerate(sorted(needed))}
    kept = [made[n] for n in sorted(needed)[1:]] if _is_value(result) else [("mul", result, 1.0)]
    read_later = {
        places[each]
        for place, (_, *operands) in enumerate(kept)
        for position, each in enumerate(operands)
        if _is_value(each) and (position, places[each]) != (0, place)
    }
    words = [len(kept)]
    for place, (operation, *operands) in enumerate(kept, 1):
        words += layouts.OPERATIONS.index(operation), int(place in read_later)
        for each in (*operands, 0, 0)[:3]:
            words += (places[each], 0) if _is_value(each) else (-1, bits_of(each))
    return words
