"""Control tasks from Gymnasium."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from neuroevo_jax.core.extras import require
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, check_count, label
from neuroevo_jax.host.playing import Player, Recipe, own_registrations
from neuroevo_jax.host.spaces import outline, spaces_of
from neuroevo_jax.host.workers import Job, call_here
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Scene
from neuroevo_jax.problems.environments import observations
from neuroevo_jax.problems.python import PlainProblem, check_workers


class _RandomNetwork:
    """Stands for a network in random play, and keeps the inputs that it gets."""

    def __init__(self, num_outputs: int, rng: np.random.Generator) -> None:
        self._num_outputs, self._rng = num_outputs, rng
        self.seen: list[np.ndarray] = []

    def initial_state(self) -> np.ndarray:
        return np.zeros(self._num_outputs)

    def step(self, state: np.ndarray, x: Any) -> tuple[np.ndarray, np.ndarray]:
        self.seen.append(np.array(x))
        outputs = observations.drift(state, self._rng.standard_normal(self._num_outputs))
        return outputs, outputs


class Gymnasium(PlainProblem):
    """A Gymnasium environment, played on several processes. Fitness is the mean return.

    A generation's genomes all face the same episodes, and every generation gets new ones. The
    inputs are the flattened observation, in which a discrete value is one-hot. The largest output
    picks each discrete action; continuous ones are squashed into their range by tanh. `Model.act`
    does the same.

    Attributes:
        environment: A name such as "LunarLander-v3", or a function that makes an environment.
        episodes: Episodes for each genome and generation.
        max_steps: Where an episode is cut; by default the environment's own limit.
        workers: As for `PythonObjective`.
        options: Keyword arguments for `gymnasium.make`, or for the function.
        scale: Whether `run` fits a scaling on the observations of random play. Its models carry it.
    """

    scales_by_play: ClassVar[bool] = True

    environment: Any = static()
    episodes: int = static(default=4)
    _: KW_ONLY
    max_steps: int | None = static(default=None)
    workers: int | None = static(default=None, incidental=True)
    options: Any = static(default=())
    scale: bool = static(default=True)
    spaces: Any = dataclasses.field(default=None, init=False, metadata={"static": True})

    def __post_init__(self) -> None:
        gymnasium = require("gymnasium", "gymnasium")
        if not isinstance(self.environment, str) and not callable(self.environment):
            raise ValueError(
                "environment must be a name, or a function that makes one for each genome, such as "
                f"lambda: gymnasium.make(...); got {self.environment!r}"
            )
        self._normalise(
            episodes=check_count("episodes", self.episodes),
            workers=check_workers(self.workers),
            options=tuple(sorted(dict(self.options).items())),
            scale=check_choice("scale", self.scale, (False, True)),
        )
        if self.max_steps is not None:
            self._normalise(max_steps=check_count("max_steps", self.max_steps))
        try:
            env = self._recipe.make()
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(str(error)) from error
        except gymnasium.error.Error as error:
            raise ValueError(str(error)) from error
        if not isinstance(env, gymnasium.Env):
            raise ValueError(f"environment must make one gymnasium.Env, and made {env!r}")
        with contextlib.closing(env):
            self._normalise(spaces=(outline(env.observation_space), outline(env.action_space)))

    @property
    def _recipe(self) -> Recipe:
        return Recipe(self.environment, dict(self.options), self.max_steps, own_registrations())

    def function(self) -> Any:
        return Player(self._recipe, self.spaces, self.episodes)

    @property
    def arity(self) -> tuple[int, int]:
        return spaces_of(*self.spaces).arity

    @property
    def schema(self) -> Schema:
        actions, schema = spaces_of(*self.spaces).actions, Schema()
        if self.spaces[1][0] == "Discrete":
            schema = Schema(classes=tuple(range(actions.start, actions.start + actions.n)))
        elif self.spaces[1][0] == "Box":
            schema = Schema.of_box(actions.shape, actions.dtype.name, actions.low, actions.high)
        return schema.replace(spaces=self.spaces)

    def fit_scaling(self) -> Scaling:
        def random_play(player: Player, rng: np.random.Generator, _: int) -> np.ndarray:
            network = _RandomNetwork(self.arity[1], rng)
            with contextlib.closing(player.recipe.make()) as env:
                for seed in range(observations.NUM_EPISODES):
                    rewards = player.rewards(env, network, seed)
                    sum(itertools.islice(rewards, observations.MAX_STEPS))
            return np.array(network.seen)

        if not self.scale:
            return Scaling()
        (seen,) = call_here(random_play, [Job(self.function(), np.zeros(2, np.uint32), 0)])
        return observations.scaling_for(seen, np.ones(len(seen), bool))

    def scenes(self, model: Model, seed: int) -> Generator[Scene, None, None]:
        player = self.function()
        with contextlib.closing(player.recipe.make(rendered=True)) as env:
            seconds = 1 / env.metadata.get("render_fps", 30)
            for _ in player.rewards(env, model.plain(), seed):
                yield Scene(seconds, env.render)

    def __repr__(self) -> str:
        cut = f", max_steps={self.max_steps}" * (self.max_steps is not None)
        return f"Gymnasium({label(self.environment)}, episodes={self.episodes}{cut})"
