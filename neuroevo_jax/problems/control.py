"""Control tasks from gymnax."""

import copy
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
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.models.spaces import Box, flat_observation
from neuroevo_jax.problems.base import Problem


@functools.cache
def _make(name: str) -> Any:
    gymnax = require("gymnax", "control")
    if name not in gymnax.registered_envs:
        raise ValueError(f"gymnax has no {name!r}; it has {', '.join(gymnax.registered_envs)}")
    return gymnax.make(name)[0]


def _as_arrays(params: dict[str, Any]) -> dict[str, Any]:
    """Lists and NumPy's arrays as JAX's, which an environment can index while it is traced."""
    with jax.ensure_compile_time_eval():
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
    """

    environment: Any = static()
    episodes: int = static(default=16)
    max_steps: int | None = static(default=None)
    params: Any = static(default=())

    def __post_init__(self) -> None:
        given = vars(self.params) if dataclasses.is_dataclass(self.params) else dict(self.params)
        params = tuple((name, given[name]) for name in sorted(given))
        self._normalise(episodes=check_count("episodes", self.episodes), params=params)
        if self.max_steps is not None:
            self._normalise(max_steps=check_count("max_steps", self.max_steps))
        if unknown := dict(params).keys() - vars(self._env.default_params).keys():
            known = ", ".join(vars(self._env.default_params))
            raise ValueError(f"params has no {', '.join(sorted(unknown))}; choose from {known}")

    @property
    def _env(self) -> Any:
        if isinstance(self.environment, str):
            return _make(self.environment)
        # gymnax compiles `step` for each object, and would miss a change to its attributes.
        return copy.copy(self.environment)

    @property
    def _params(self) -> Any:
        limit = {} if self.max_steps is None else {"max_steps_in_episode": self.max_steps}
        return self._env.default_params.replace(**_as_arrays(dict(self.params)) | limit)

    @property
    def _action_space(self) -> Any:
        with jax.ensure_compile_time_eval():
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

    def _episode_return(self, network: Network, key: Array) -> Array:
        env, params, schema = self._env, self._params, self.schema

        def step(carry: tuple[Any, ...], key: Array) -> tuple[tuple[Any, ...], None]:
            observation, state, memory, running, total = carry
            x = flat_observation(observation, network.genome.arity[0], ())
            memory, outputs = network.step(memory, x.astype(jnp.float32))
            action = schema.action(outputs)
            observation, state, reward, ended, cut, _ = env.step(key, state, action, params)
            reward = jnp.where(jnp.isfinite(outputs).all(), reward.reshape(()), jnp.nan)
            total = total + jnp.where(running, reward, 0).astype(jnp.float32)
            return (observation, state, memory, running & ~(ended | cut).reshape(()), total), None

        keys = jax.random.split(key, 1 + params.max_steps_in_episode)
        start: tuple[Any, ...] = (
            *env.reset(keys[0], params),
            network.initial_state(),
            True,
            jnp.float32(0),
        )
        return jax.lax.scan(step, start, keys[1:])[0][-1]

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        keys = jax.random.split(key, self.episodes)
        returns = jax.vmap(self._episode_return, in_axes=(None, 0))
        return population.map(lambda network, _: returns(network, keys).mean())
