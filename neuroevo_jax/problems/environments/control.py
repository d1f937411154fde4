"""Control tasks that are written in JAX."""

import dataclasses
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, check_count
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.environments.episodes import Simulator, mean_returns
from neuroevo_jax.problems.environments.observations import random_play, scaling_for
from neuroevo_jax.problems.environments.protocols import adapt
from neuroevo_jax.runtime.compiling import kernel


class Control(Problem):
    """An environment in JAX. Fitness is the mean return of a few episodes.

    A generation's genomes all face the same episodes, and every generation gets new ones. The
    inputs are the flattened observation. The largest output picks a discrete action; continuous
    ones are squashed into their range by tanh. `Model.act` does the same.

    Attributes:
        environment: A gymnax name such as "CartPole-v1", or an environment with the protocol of
            gymnax, or of Brax and MuJoCo Playground.
        episodes: Episodes for each genome and generation.
        max_steps: Where an episode is cut; by default the environment's own limit, or 1,000.
        params: A gymnax environment's `EnvParams`, or changes to its default ones by name.
        scale: Whether `run` fits a scaling on the observations of random play. Its models carry it.
    """

    scales_by_play: ClassVar[bool] = True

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
        adapt(self.environment, self.params, self.max_steps)

    @property
    def _simulator(self) -> Simulator:
        return adapt(self.environment, self.params, self.max_steps)[0]

    @property
    def is_solitary(self) -> bool:
        return type(self).score is Control.score

    @property
    def schema(self) -> Schema:
        return adapt(self.environment, self.params, self.max_steps)[1]

    @property
    def arity(self) -> tuple[int, int]:
        observation = jax.eval_shape(lambda: self._simulator.reset(jax.random.key(0))[0])
        schema = self.schema
        num_outputs = len(schema.box.low if schema.box else schema.classes or ())
        return sum(leaf.size for leaf in jax.tree.leaves(observation)), num_outputs

    def fit_scaling(self) -> Scaling:
        if not self.scale:
            return Scaling()
        return scaling_for(*map(np.asarray, _random_play(self)))

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        return mean_returns(self._simulator, population, jax.random.split(key, self.episodes))


@kernel
def _random_play(task: Control) -> tuple[Array, Array]:
    return random_play(task._simulator, task.arity)
