"""Gymnasium's spaces: as values that a file can hold, and as a network's inputs and outputs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo_jax.core.extras import require

# The name of a space's class, followed by what defines it, in tuples.
Outline = tuple[Any, ...]


def _spaces() -> Any:
    return require("gymnasium.spaces", "gymnasium")


def _compact(values: Any) -> tuple[Any, ...]:
    flat = np.ravel(values)
    return tuple((flat[:1] if (flat == flat[0]).all() else flat).tolist())


def outline(space: Any) -> Outline:
    """What `space` can be made again from."""
    kinds = _spaces()
    match space:
        case kinds.Box():
            return "Box", space.shape, space.dtype.name, _compact(space.low), _compact(space.high)
        case kinds.Discrete():
            return "Discrete", int(space.n), int(space.start), space.dtype.name
        case kinds.MultiDiscrete():
            counts = _compact(space.nvec), _compact(space.start)
            return "MultiDiscrete", space.shape, space.dtype.name, *counts
        case kinds.MultiBinary():
            return "MultiBinary", space.shape
        case kinds.Tuple():
            return "Tuple", *map(outline, space.spaces)
        case kinds.Dict():
            return "Dict", *((name, outline(part)) for name, part in space.spaces.items())
    raise ValueError(
        f"the environment has a {type(space).__name__} space, and a network can only have Box, "
        "Discrete, MultiDiscrete, MultiBinary, Tuple and Dict"
    )


def _space(parts: Outline) -> Any:
    def array(values: Any, shape: Any, dtype: str) -> np.ndarray:
        return np.resize(np.array(values, dtype), shape)

    kinds = _spaces()
    match parts:
        case "Box", shape, dtype, low, high:
            return kinds.Box(array(low, shape, dtype), array(high, shape, dtype), shape, dtype)
        case "Discrete", size, start, dtype:
            return kinds.Discrete(size, start=start, dtype=dtype)
        case "MultiDiscrete", shape, dtype, sizes, start:
            start = array(start, shape, dtype)
            return kinds.MultiDiscrete(array(sizes, shape, dtype), dtype, start=start)
        case "MultiBinary", shape:
            return kinds.MultiBinary(shape)
        case "Tuple", *inner:
            return kinds.Tuple(map(_space, inner))
        case _:
            return kinds.Dict([(name, _space(inner)) for name, inner in parts[1:]])


def _box_action(space: Any) -> Callable[[np.ndarray], Any]:
    low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
    is_bounded = np.isfinite(low) & np.isfinite(high)
    lowest, highest = np.where(is_bounded, [low, high], 0)
    middle, reach = lowest / 2 + highest / 2, highest / 2 - lowest / 2
    is_whole = space.dtype.kind != "f"

    def action(outputs: np.ndarray) -> Any:
        values = np.where(is_bounded, middle + reach * np.tanh(outputs), outputs)
        values = np.minimum(np.maximum(values.round() if is_whole else values, low), high)
        return values.astype(space.dtype).reshape(space.shape)

    return action


def _actor(space: Any) -> Callable[[np.ndarray], Any]:
    """The function from outputs, laid out as by Gymnasium's `flatten`, to an action."""
    kinds = _spaces()
    if isinstance(space, kinds.Box):
        return _box_action(space)
    if isinstance(space, kinds.Discrete):
        start = int(space.start)
        return lambda outputs: start + int(outputs.argmax())
    if isinstance(space, kinds.MultiBinary):
        return lambda outputs: kinds.unflatten(space, outputs > 0)
    if isinstance(space, kinds.MultiDiscrete):
        choices = zip(space.nvec.ravel().tolist(), space.start.ravel().tolist(), strict=True)
        each = _actor(kinds.Tuple(kinds.Discrete(size, start=start) for size, start in choices))
        return lambda outputs: np.array(each(outputs), space.dtype).reshape(space.shape)
    if isinstance(space, kinds.Dict):
        each = _actor(kinds.Tuple(space.spaces.values()))
        return lambda outputs: dict(zip(space.spaces, each(outputs), strict=True))
    ends = np.cumsum([0, *map(kinds.flatdim, space.spaces)])
    parts = list(zip(map(_actor, space.spaces), map(slice, ends, ends[1:]), strict=True))
    return lambda outputs: tuple(act(outputs[own]) for act, own in parts)


class Spaces:
    """An environment's two spaces.

    Attributes:
        inputs: The function from one observation to a network's inputs [I].
        action: The function from a network's outputs [O] to an action that the space contains.
    """

    def __init__(self, observations: Outline, actions: Outline) -> None:
        kinds = _spaces()
        self.observations, self.actions = _space(observations), _space(actions)
        self.arity = int(kinds.flatdim(self.observations)), int(kinds.flatdim(self.actions))
        self.inputs: Callable[[Any], Any] = functools.partial(kinds.flatten, self.observations)
        if observations[0] == "Box" and len(self.observations.shape) == 1:
            self.inputs = lambda observation: observation
        self.action = _actor(self.actions)

    def check_not_with_info(self, observation: Any) -> None:
        """Refuse the whole of what `reset` or `step` returned."""
        ends_in_info = (
            type(observation) is tuple and observation and isinstance(observation[-1], dict)
        )
        if ends_in_info and not isinstance(self.observations, _spaces().Tuple):
            raise ValueError("act takes the observation alone: observation, info = env.reset()")

    def all_inputs(self, observations: Any, size: int) -> np.ndarray:
        """`inputs` [size, I] for the observations of a vector environment."""
        vector = require("gymnasium.vector.utils", "gymnasium")
        each = vector.iterate(vector.batch_space(self.observations, size), observations)
        return np.array([self.inputs(observation) for observation in each])

    def all_actions(self, outputs: np.ndarray) -> Any:
        """The actions of a vector environment, for outputs [size, O]."""
        vector = require("gymnasium.vector.utils", "gymnasium")
        batch = vector.create_empty_array(self.actions, len(outputs))
        return vector.concatenate(self.actions, [self.action(own) for own in outputs], batch)


spaces_of = functools.lru_cache(8)(Spaces)
