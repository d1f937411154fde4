"""Playing episodes of a Gymnasium environment."""

import contextlib
import inspect
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.core.extras import require
from neuroevo_jax.host.spaces import Outline, Spaces, spaces_of

# An environment without a time limit may never end for a good network.
MAX_STEPS = 1_000_000


def own_registrations() -> dict[str, Any]:
    """The environments that were registered in this process, which a worker would not know."""
    registry = require("gymnasium", "gymnasium").registry
    return {
        name: spec
        for name, spec in registry.items()
        if not str(spec.entry_point).startswith("gymnasium.")
        and not getattr(spec.entry_point, "__module__", "").startswith("gymnasium.")
    }


def _takes(function: Any, name: str) -> bool:
    return name in inspect.signature(function).parameters


def _seed_spaces(env: Any, seed: int) -> None:
    """`reset` seeds no space, and wrappers such as sticky or random actions draw from them."""
    gymnasium, layers = require("gymnasium", "gymnasium"), [env]
    while isinstance(inner := vars(layers[-1]).get("env"), gymnasium.Env):
        layers.append(inner)
    spaces = {
        id(value): value
        for layer in layers
        for value in (layer.action_space, layer.observation_space, *vars(layer).values())
        if isinstance(value, gymnasium.Space)
    }
    # With the episode's own seed, a space would repeat the environment's random numbers.
    seeds = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(len(spaces))
    for space, own in zip(spaces.values(), seeds.tolist(), strict=True):
        space.seed(own)


def _inputs(spaces: Spaces, observation: Any) -> np.ndarray:
    """A network's inputs, for an observation that has the layout of its space."""
    try:
        inputs = np.asarray(spaces.inputs(observation), float)
        if inputs.shape == spaces.arity[:1]:
            return inputs
        reason = f"it gives inputs of the shape {inputs.shape}, not {spaces.arity[:1]}"
    except (ValueError, TypeError, LookupError) as error:
        reason = f"{type(error).__name__}: {error}"
    raise ValueError(
        f"the observation {observation!r:.200} does not fit the environment's observation_space, "
        f"{spaces.observations} ({reason}); correct the space or the observation"
    )


class Recipe(NamedTuple):
    """How an environment is made."""

    environment: Any  # a name or a factory
    options: dict[str, Any]
    max_steps: int | None
    registrations: dict[str, Any]

    def make(self, rendered: bool = False) -> Any:
        """A new environment, which draws pictures if it is to be `rendered`."""
        gymnasium = require("gymnasium", "gymnasium")
        gymnasium.registry.update(self.registrations)
        options = self.options | ({"render_mode": "rgb_array"} if rendered else {})
        if isinstance(self.environment, str):
            usual = {"max_episode_steps": self.max_steps, "disable_env_checker": True}
            return gymnasium.make(self.environment, **usual | options)
        if rendered and not _takes(self.environment, "render_mode"):
            env = self.environment(**self.options)
            env.unwrapped.render_mode = "rgb_array"
            return env
        return self.environment(**options)


class Player(NamedTuple):
    """The fitness function of a Gymnasium task."""

    recipe: Recipe
    spaces: tuple[Outline, Outline]
    episodes: int

    def rewards(self, env: Any, network: Any, seed: int) -> Iterator[float]:
        """Those of one episode. It ends with a NaN if the network's outputs are not finite."""
        spaces, state = spaces_of(*self.spaces), network.initial_state()
        _seed_spaces(env, seed)
        if not (isinstance(start := env.reset(seed=seed), tuple | list) and len(start) == 2):
            raise ValueError(
                f"reset must return observation and info, as in Gymnasium; got {start!r:.200}"
            )
        observation = start[0]
        for _ in range(self.recipe.max_steps or MAX_STEPS):
            state, outputs = network.step(state, _inputs(spaces, observation))
            if not math.isfinite(sum(outputs.tolist())):
                yield math.nan
                return
            if len(outcome := env.step(spaces.action(outputs))) != 5:
                raise ValueError(
                    "step must return observation, reward, terminated, truncated and info, as in "
                    f"Gymnasium; got {len(outcome)} values"
                )
            observation, reward, terminated, truncated, _ = outcome
            yield float(reward)
            if terminated or truncated:
                return
        if self.recipe.max_steps is None:
            raise ValueError(f"an episode has not ended in {MAX_STEPS:,} steps; pass max_steps")

    def __call__(self, network: Any, rng: np.random.Generator, generation: int) -> float:
        # A new one for each genome, since a used simulator may remember who played before.
        with contextlib.closing(self.recipe.make()) as env:
            seeds = rng.integers(2**31, size=self.episodes).tolist()
            return sum(sum(self.rewards(env, network, seed)) for seed in seeds) / self.episodes
