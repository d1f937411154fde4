"""The two protocols of environments that are written in JAX: gymnax's and Brax's."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.extras import require
from neuroevo_jax.core.settings import check_count
from neuroevo_jax.core.tracing import reading
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.environments.episodes import Simulator, Transition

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


def _num_values(space: Any) -> int:
    if not hasattr(space, "spaces"):
        return math.prod(space.shape)
    parts = space.spaces.values() if isinstance(space.spaces, dict) else space.spaces
    return sum(map(_num_values, parts))


def _declared_size(env: Any, params: Any) -> int | None:
    """That of an observation, if the environment has a space like gymnax's; it need not."""
    try:
        return _num_values(env.observation_space(params))
    except (AttributeError, NotImplementedError, TypeError):
        return None


def _gymnax(env: Any, changes: dict[str, Any], max_steps: int | None) -> tuple[Simulator, Schema]:
    if unknown := changes.keys() - vars(env.default_params).keys():
        known = ", ".join(vars(env.default_params))
        raise ValueError(f"params has no {', '.join(sorted(unknown))}; choose from {known}")
    has_limit = max_steps is not None and hasattr(env.default_params, "max_steps_in_episode")
    limit = {"max_steps_in_episode": max_steps} if has_limit else {}
    params = env.default_params.replace(**_as_arrays(changes) | limit)
    with reading(0), jax.ensure_compile_time_eval():
        space, declared = env.action_space(params), _declared_size(env, params)
    if hasattr(space, "n"):
        schema = Schema(classes=tuple(range(space.n)))
    else:
        dtype = jax.dtypes.canonicalize_dtype(getattr(space, "dtype", "float32")).name
        schema = Schema.of_box(space.shape, dtype, space.low, space.high)

    def check(method: str, observation: Any) -> None:
        size = sum(map(np.size, jax.tree.leaves(observation)))
        if declared not in (None, size):
            raise ValueError(
                f"{method} gives an observation of {size} values, but the environment's "
                f"observation_space has {declared}; correct the space or the observation"
            )

    def reset(key: Array) -> tuple[Any, Any]:
        observation, state = env.reset(key, params)
        check("reset", observation)
        return observation, state

    def act(key: Array, state: Any, outputs: Array) -> Transition:
        outcome = env.step(key, state, schema.action(outputs), params)
        if len(outcome) not in (5, 6):
            raise ValueError(
                "step must return observation, state, reward, done and info, or terminated and "
                f"truncated in place of done, as in gymnax; got {len(outcome)} values"
            )
        observation, state, reward, *ends, _ = outcome
        check("step", observation)
        return Transition(observation, state, jnp.asarray(reward), jnp.any(jnp.array(ends)))

    length = max_steps or getattr(params, "max_steps_in_episode", _EPISODE_LENGTH)
    return Simulator(reset, act, length), schema


def _refuse_warp(env: Any) -> None:
    """Warp keeps all worlds' contacts in one buffer, so episodes cannot be taken apart."""
    model = getattr(env, "mjx_model", None) or getattr(env, "_config", None)
    back_end = getattr(model, "impl", None)
    if getattr(back_end, "value", back_end) == "warp":
        raise ValueError(
            "Control cannot play on MuJoCo's Warp back end, whose episodes share their memory; "
            'make the environment on the JAX one: registry.load(name, config_overrides={"impl": '
            '"jax"})'
        )


def _brax(env: Any, changes: dict[str, Any], max_steps: int | None) -> tuple[Simulator, Schema]:
    if changes:
        raise ValueError("params is for gymnax; give this environment its settings as you make it")
    _refuse_warp(env)
    schema = Schema.of_box((int(env.action_size),), "float32", -1.0, 1.0)
    config = getattr(env, "_config", None)
    own_limit = getattr(env, "episode_length", getattr(config, "episode_length", _EPISODE_LENGTH))
    # Playground leaves repeating to its trainers, unless it is in Brax's wrapper that does so.
    repeat = 1 if hasattr(env, "action_repeat") else getattr(config, "action_repeat", 1)
    num_steps = check_count("action_repeat", repeat)
    num_actions = -(-(max_steps or own_limit) // num_steps)

    def reset(key: Array) -> tuple[Any, Any]:
        state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), env.reset(key))
        return state.obs, state

    def step(state: Any, action: Array) -> Any:
        # These environments write into the dicts of the state that they get.
        return env.step(jax.tree.map(lambda leaf: leaf, state), action)

    def act(key: Array, state: Any, outputs: Array) -> Transition:
        action = schema.action(outputs)
        if num_steps == 1:
            after = step(state, action)
            return Transition(after.obs, after, after.reward, after.done != 0)

        def once(before: Any, _: None) -> tuple[Any, tuple[Array, Array]]:
            after = step(before, action)
            return after, (after.reward.reshape(()), after.done.reshape(()) != 0)

        after, (rewards, ends) = jax.lax.scan(once, state, length=num_steps)
        had_ended = jnp.cumsum(ends) > ends
        return Transition(after.obs, after, jnp.where(had_ended, 0, rewards).sum(), ends.any())

    return Simulator(reset, act, num_actions), schema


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
