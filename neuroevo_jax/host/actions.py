"""The action that a network's outputs stand for. It needs neither JAX nor Gymnasium."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# The name of a space's class, followed by what defines it, in tuples. Beside Gymnasium's there are
# "Clipped", a Box in which nothing is squashed, and ("Labels", labels), a choice among them.
Outline = tuple[Any, ...]
_LARGEST_INT64_AS_FLOAT = float(np.nextafter(2.0**63, 0))


class Ranges(NamedTuple):
    """A box's [O] values: `middle + reach * tanh(output)` if squashed; then rounded and clipped."""

    is_squashed: np.ndarray
    middle: np.ndarray
    reach: np.ndarray
    is_whole: bool
    low: np.ndarray
    high: np.ndarray


def ranges(box: Outline) -> Ranges:
    """Those of a "Box", in which each value with two bounds is squashed, or of a "Clipped" one."""
    kind, shape, dtype, *ends = box
    low, high = (np.resize(np.array(end, float), math.prod(shape)) for end in ends)
    is_squashed = np.isfinite(low) & np.isfinite(high) & (kind == "Box")
    lowest, highest = np.where(is_squashed, [low, high], 0)
    if dtype == "int64":
        high = np.minimum(high, _LARGEST_INT64_AS_FLOAT)
    is_whole = np.dtype(dtype).kind in "iub"
    return Ranges(
        is_squashed, lowest / 2 + highest / 2, highest / 2 - lowest / 2, is_whole, low, high
    )


def choices(multi_discrete: Outline) -> list[tuple[range, int]]:
    """For each choice, the outputs among which the largest makes it, and the first one's value."""
    _, shape, _, *counts = multi_discrete
    sizes, starts = (np.resize(each, math.prod(shape)).tolist() for each in counts)
    ends = np.cumsum([0, *sizes]).tolist()
    return list(zip(map(range, ends, ends[1:]), starts, strict=True))


def _shaped(values: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    if not isinstance(values, np.ndarray):
        # JAX has 64 bits only on request, and takes Python's types for the widest that it has.
        dtype = {"int64": int, "float64": float}.get(dtype, dtype)
    return values.astype(dtype).reshape(values.shape[:-1] + shape)


def _box(box: Outline) -> Callable[[Any], Any]:
    is_squashed, middle, reach, is_whole, low, high = ranges(box)

    def action(outputs: Any) -> Any:
        xp = outputs.__array_namespace__()
        values = xp.where(is_squashed, middle + reach * xp.tanh(outputs), outputs)
        values = xp.minimum(xp.maximum(values.round() if is_whole else values, low), high)
        return _shaped(values, *box[1:3])

    return action


def _discrete(start: int, dtype: str) -> Callable[[Any], Any]:
    def action(outputs: Any) -> Any:
        if outputs.ndim == 1 and type(outputs) is np.ndarray:
            return start + int(outputs.argmax())
        return _shaped(start + outputs.argmax(axis=-1, keepdims=True), (), dtype)

    return action


def _multi_discrete(space: Outline) -> Callable[[Any], Any]:
    each = choices(space)

    def action(outputs: Any) -> Any:
        picks = [start + outputs[..., own.start : own.stop].argmax(-1) for own, start in each]
        return _shaped(outputs.__array_namespace__().stack(picks, axis=-1), *space[1:3])

    return action


def _num_outputs(space: Outline) -> int:
    match space:
        case "Discrete", size, *_:
            return size
        case "MultiDiscrete", *_:
            return sum(len(own) for own, _ in choices(space))
        case "Tuple", *inner:
            return sum(map(_num_outputs, inner))
        case "Dict", *inner:
            return sum(_num_outputs(part) for _, part in inner)
    return math.prod(space[1])


def label(labels: tuple[Any, ...], outputs: Any) -> Any:
    """The one of the `labels` whose output [..., O] is the largest."""
    mixed = len({isinstance(each, str) for each in labels}) > 1
    table = outputs.__array_namespace__().asarray(labels, dtype=object if mixed else None)
    return table[outputs.argmax(axis=-1)]


@functools.lru_cache(64)
def actor(space: Outline) -> Callable[[Any], Any]:
    """The function from outputs [..., O], laid out as by Gymnasium's `flatten`, to actions.

    The arrays may be NumPy's or JAX's. A batch is laid out as a vector environment takes it.
    """
    match space:
        case "Box" | "Clipped", *_:
            return _box(space)
        case "Discrete", _, start, dtype:
            return _discrete(start, dtype)
        case "MultiDiscrete", *_:
            return _multi_discrete(space)
        case "MultiBinary", shape:
            return lambda outputs: _shaped(outputs > 0, shape, "int8")
        case "Dict", *inner:
            names, each = [name for name, _ in inner], actor(("Tuple", *(p for _, p in inner)))
            return lambda outputs: dict(zip(names, each(outputs), strict=True))
    ends = np.cumsum([0, *map(_num_outputs, space[1:])]).tolist()
    parts = list(zip(map(actor, space[1:]), map(slice, ends, ends[1:]), strict=True))
    return lambda outputs: tuple(act(outputs[..., own]) for act, own in parts)


def action(space: Outline | None, outputs: Any) -> Any:
    """What `outputs` stand for in a `space`, which a network without one lacks."""
    if space is None:
        raise ValueError(
            "this model has no action space, since it was not evolved on a control task; "
            "model.step gives its outputs"
        )
    # Labels are not cached, since 1 and True would be one key.
    return label(space[1], outputs) if space[0] == "Labels" else actor(space)(outputs)


def check_one_array(space: Outline | None, purpose: str) -> None:
    """Refuse actions in parts for a `purpose` that gives one array."""
    if space is not None and space[0] in ("Tuple", "Dict"):
        raise ValueError(
            f"{purpose} gives one array, and this controller's action is a {space[0]}; "
            "use model.act or model.plain().act"
        )
