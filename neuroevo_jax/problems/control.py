"""Control tasks from gymnax."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.extras import require
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, check_count
from neuroevo_jax.core.tracing import reading
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.models.spaces import Box
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.episodes import Simulator, Transition, mean_returns
from neuroevo_jax.problems.observations import random_play, scaling_for
from neuroevo_jax.runtime.compiling import kernel


@functools.cache
def _make(name: str) -> Any:
    gymnax = require("gymnax", "control")
    if name not in gymnax.registered_envs:
        raise ValueError(f"gymnax has no {name!r}; it has {', '.join(gymnax.registered_envs)}")
    return gymnax.make(name)[0]


def _as_arrays(params: dict[str, Any]) -> dict[str, Any]:
    """Lists and NumPy's arrays as JAX's, which an environment can index while it is traced."""
    with reading(0), jax.ensure_compile_time_eval():
        return {
            name: jnp.asarray(value) if isinstance(value, list | np.ndarray) else value
            for name, value in params.items()
        }


class Control(Problem):
    """A gymnax environment. Fitness is the mean return of a few episodes.

    A generation's genomes all face the same episodes, and every generation gets new ones. The
    inputs are the flattened observation. The largest output picks a discrete action; continuous
    ones are squashed into their range by tanh. `Model.act` does the same.

    Attributes:
        environment: A name such as "CartPole-v1", or an environment of your own.
        episodes: Episodes for each genome and generation.
        max_steps: Where an episode is cut; by default the environment's own limit.
        params: The environment's `EnvParams`, or changes to its default ones by name.
        scale: Whether `run` fits a scaling on the observations of random play. Its models carry it.
    """

    environment: Any = static()
    episodes: int = static(default=16)
    max_steps: int | None = static(default=None)
    params: Any = static(default=())
    scale: bool = static(default=True)

    def __post_init__(self) -> None:
        given = vars(self.params) if dataclasses.is_dataclass(self.params) else dict(self.params)
        params = tuple((name, given[name]) for name in sorted(given))
        self._normalise(episodes=check_count("episodes", self.episodes), params=params)
        check_choice("scale", self.scale, (False, True))
        if self.max_steps is not None:
            self._normalise(max_steps=check_count("max_steps", self.max_steps))
        if unknown := dict(params).keys() - vars(self._env.default_params).keys():
            known = ", ".join(vars(self._env.default_params))
            raise ValueError(f"params has no {', '.join(sorted(unknown))}; choose from {known}")

    @property
    def _env(self) -> Any:
        return _make(self.environment) if isinstance(self.environment, str) else self.environment

    @property
    def _params(self) -> Any:
        limit = {} if self.max_steps is None else {"max_steps_in_episode": self.max_steps}
        return self._env.default_params.replace(**_as_arrays(dict(self.params)) | limit)

    @property
    def _action_space(self) -> Any:
        with reading(0), jax.ensure_compile_time_eval():
            return self._env.action_space(self._params)

    @property
    def arity(self) -> tuple[int, int]:
        observation = jax.eval_shape(lambda: self._env.reset(jax.random.key(0), self._params)[0])
        space = self._action_space
        num_outputs = int(space.n) if hasattr(space, "n") else math.prod(space.shape)
        return sum(leaf.size for leaf in jax.tree.leaves(observation)), num_outputs

    @property
    def schema(self) -> Schema:
        space = self._action_space
        if hasattr(space, "n"):
            return Schema(classes=tuple(range(space.n)))
        low, high = (
            np.broadcast_to(b, space.shape).ravel().tolist() for b in (space.low, space.high)
        )
        dtype = jax.dtypes.canonicalize_dtype(getattr(space, "dtype", "float32")).name
        box = Box(tuple(space.shape), dtype, tuple(low), tuple(high))
        return Schema(
            bounds=(box.low, box.high) if np.isfinite([low, high]).all() else None, box=box
        )

    @property
    def _simulator(self) -> Simulator:
        env, params, schema = self._env, self._params, self.schema

        def act(key: Array, state: Any, outputs: Array) -> Transition:
            observation, state, reward, ended, cut, _ = env.step(
                key, state, schema.action(outputs), params
            )
            return Transition(observation, state, reward, ended | cut)

        return Simulator(lambda key: env.reset(key, params), act, params.max_steps_in_episode)

    def fit_scaling(self) -> Scaling:
        if not self.scale:
            return Scaling()
        return scaling_for(*map(np.asarray, _random_play(self)))

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        return mean_returns(self._simulator, population, jax.random.split(key, self.episodes))


@kernel
def _random_play(task: Control) -> tuple[Array, Array]:
    return random_play(task._simulator, task.arity)
