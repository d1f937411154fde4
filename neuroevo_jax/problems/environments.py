"""The two protocols of environments that are written in JAX: gymnax's and Brax's."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.extras import require
from neuroevo_jax.core.tracing import reading
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.episodes import Simulator, Transition

# What Brax's and MuJoCo Playground's own trainers use.
_EPISODE_LENGTH = 1000


@functools.cache
def _make(name: str) -> Any:
    gymnax = require("gymnax", "control")
    if name not in gymnax.registered_envs:
        raise ValueError(
            f"gymnax has no {name!r}: for a Gymnasium task use ne.problems.Gymnasium({name!r}), "
            f"or choose from {', '.join(gymnax.registered_envs)}"
        )
    return gymnax.make(name)[0]


def _as_arrays(params: dict[str, Any]) -> dict[str, Any]:
    """Lists and NumPy's arrays as JAX's, which an environment can index while it is traced."""
    with reading(0), jax.ensure_compile_time_eval():
        return {
            name: jnp.asarray(value) if isinstance(value, list | np.ndarray) else value
            for name, value in params.items()
        }


def _gymnax(env: Any, changes: dict[str, Any], max_steps: int | None) -> tuple[Simulator, Schema]:
    if unknown := changes.keys() - vars(env.default_params).keys():
        known = ", ".join(vars(env.default_params))
        raise ValueError(f"params has no {', '.join(sorted(unknown))}; choose from {known}")
    limit = {} if max_steps is None else {"max_steps_in_episode": max_steps}
    params = env.default_params.replace(**_as_arrays(changes) | limit)
    with reading(0), jax.ensure_compile_time_eval():
        space = env.action_space(params)
    if hasattr(space, "n"):
        schema = Schema(classes=tuple(range(space.n)))
    else:
        dtype = jax.dtypes.canonicalize_dtype(getattr(space, "dtype", "float32")).name
        schema = Schema.of_box(space.shape, dtype, space.low, space.high)

    def act(key: Array, state: Any, outputs: Array) -> Transition:
        observation, state, reward, ended, cut, _ = env.step(
            key, state, schema.action(outputs), params
        )
        return Transition(observation, state, reward, ended | cut)

    return Simulator(lambda key: env.reset(key, params), act, params.max_steps_in_episode), schema


def _brax(env: Any, changes: dict[str, Any], max_steps: int | None) -> tuple[Simulator, Schema]:
    if changes:
        raise ValueError("params is for gymnax; give this environment its settings as you make it")
    schema = Schema.of_box((int(env.action_size),), "float32", -1.0, 1.0)
    own_limit = getattr(getattr(env, "_config", None), "episode_length", _EPISODE_LENGTH)

    def reset(key: Array) -> tuple[Any, Any]:
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), env.reset(key))
        return state.obs, state

    def act(key: Array, state: Any, outputs: Array) -> Transition:
        # These environments write into the dicts of the state that they get.
        after = env.step(jax.tree.map(lambda leaf: leaf, state), schema.action(outputs))
        return Transition(after.obs, after, after.reward, after.done != 0)

    return Simulator(reset, act, max_steps or getattr(env, "episode_length", own_limit)), schema


def _is_gymnasium(environment: Any) -> bool:
    kind = environment if isinstance(environment, type) else type(environment)
    return any(base.__module__.partition(".")[0] == "gymnasium" for base in kind.__mro__)


def adapt(environment: Any, params: Any, max_steps: int | None) -> tuple[Simulator, Schema]:
    """An environment or its name in gymnax, as a simulator with the schema of its actions."""
    env = _make(environment) if isinstance(environment, str) else environment
    if _is_gymnasium(env):
        raise ValueError(
            "this is a Gymnasium environment, not one in JAX: use ne.problems.Gymnasium"
        )
    if not isinstance(env, type) and hasattr(env, "default_params"):
        return _gymnax(env, dict(params), max_steps)
    if not isinstance(env, type) and hasattr(env, "action_size"):
        return _brax(env, dict(params), max_steps)
    raise ValueError(
        f"Control takes an environment in JAX, as gymnax and Brax have, and got {env!r:.80}; "
        "for one in plain Python use ne.problems.Gymnasium or ne.PythonObjective"
    )
