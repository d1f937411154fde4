"""Gymnasium's spaces: as values that a file can hold, and as a network's inputs and outputs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from neuroevo_jax.core.extras import require
from neuroevo_jax.host.actions import Outline, actor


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
        self.action = actor(actions)

    def all_inputs(self, observation: Any, batch_shape: tuple[int, ...]) -> Any:
        """`inputs` for one observation or, given a `batch_shape`, for a vector environment's."""
        ends_in_info = (
            type(observation) is tuple and observation and isinstance(observation[-1], dict)
        )
        if ends_in_info and not isinstance(self.observations, _spaces().Tuple):
            raise ValueError("act takes the observation alone: observation, info = env.reset()")
        if not batch_shape:
            return self.inputs(observation)
        vector = require("gymnasium.vector.utils", "gymnasium")
        each = vector.iterate(vector.batch_space(self.observations, *batch_shape), observation)
        return np.array([self.inputs(own) for own in each])


spaces_of = functools.lru_cache(8)(Spaces)
