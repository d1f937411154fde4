"""A maze in which the way to the goal leads away from it, with the robot of Lehman and Stanley,
"Abandoning Objectives: Evolution through the Search for Novelty Alone"."""

import math
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.settings import Settings, count
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.runtime.compiling import kernel

# The two ends of each wall. The first dead end lies just below the goal.
WALLS = np.array(
    [
        [(0, 0), (100, 0)],
        [(100, 0), (100, 100)],
        [(100, 100), (0, 100)],
        [(0, 100), (0, 0)],
        [(0, 74), (72, 74)],
        [(32, 74), (32, 26)],
        [(32, 26), (16, 40)],
        [(56, 0), (56, 50)],
        [(56, 50), (80, 34)],
        [(72, 74), (88, 50)],
        [(66, 74), (66, 88)],
        [(46, 100), (46, 86)],
        [(28, 74), (28, 88)],
    ],
    np.float32,
)
START, GOAL, REACH = (12.0, 10.0), (12.0, 88.0), 5.0
_RADIUS, _RANGE, _TOP_SPEED, _TOP_TURN = 2.0, 40.0, 1.5, 0.3
_RAYS = np.radians([90, 45, 0, -45, -90, 180], dtype=np.float32)
_NAMES = "left", "front left", "front", "front right", "right", "back"
_BEARINGS = "goal ahead", "goal left", "goal behind", "goal right"


class _Robot(NamedTuple):
    x: Array
    y: Array
    heading: Array
    memory: Array

    @property
    def distance(self) -> Array:
        return jnp.sqrt((self.x - GOAL[0]) ** 2 + (self.y - GOAL[1]) ** 2)


def _walls_from(x: Array, y: Array) -> list[tuple[Any, ...]]:
    """For each wall, the way to its first end, and from there to its second."""
    return [(a - x, b - y, c - a, d - b) for (a, b), (c, d) in WALLS.tolist()]


def _senses(robot: _Robot) -> Array:
    """The six ranges as shares of the longest, and in which quarter the goal lies."""
    across, up = jnp.cos(robot.heading), jnp.sin(robot.heading)
    ray_x = across * np.cos(_RAYS) - up * np.sin(_RAYS)
    ray_y = up * np.cos(_RAYS) + across * np.sin(_RAYS)
    ranges = jnp.full(len(_RAYS), _RANGE, jnp.float32)
    for to_x, to_y, along_x, along_y in _walls_from(robot.x, robot.y):
        slant = 1 / (ray_x * along_y - ray_y * along_x)
        reach, share = (
            (to_x * along_y - to_y * along_x) * slant,
            (to_x * ray_y - to_y * ray_x) * slant,
        )
        ranges = jnp.where(
            (reach > 0) & (reach < ranges) & (abs(share - 0.5) <= 0.5), reach, ranges
        )
    to_x, to_y = GOAL[0] - robot.x, GOAL[1] - robot.y
    ahead, left = to_x * across + to_y * up, to_y * across - to_x * up
    quarter = jnp.stack([ahead, left, -ahead, -left]).argmax()
    return jnp.concatenate([ranges / _RANGE, (jnp.arange(4) == quarter).astype(jnp.float32)])


def _is_clear(x: Array, y: Array) -> Any:
    is_clear: Any = True
    for to_x, to_y, along_x, along_y in _walls_from(x, y):
        share = jnp.clip(-(to_x * along_x + to_y * along_y) / (along_x**2 + along_y**2), 0, 1)
        is_clear &= (to_x + share * along_x) ** 2 + (to_y + share * along_y) ** 2 >= _RADIUS**2
    return is_clear


def _drive(network: Network, num_steps: int) -> tuple[_Robot, Array]:
    """Where the robot ends, and its places [steps, 2] on the way."""

    def step(robot: _Robot, _: None) -> tuple[_Robot, Array]:
        memory, outputs = network.step(robot.memory, _senses(robot))
        speed, turn = jnp.tanh(outputs).astype(jnp.float32)
        heading = robot.heading + _TOP_TURN * turn
        x = robot.x + _TOP_SPEED * speed * jnp.cos(heading)
        y = robot.y + _TOP_SPEED * speed * jnp.sin(heading)
        moves = _is_clear(x, y) & (robot.distance > REACH)
        x, y = jnp.where(moves, x, robot.x), jnp.where(moves, y, robot.y)
        return _Robot(x, y, heading, memory), jnp.stack([x, y])

    first = _Robot(*jnp.array([*START, math.pi / 2], jnp.float32), network.initial_state())  # type: ignore[call-arg]
    return lax.scan(step, first, length=num_steps)


@kernel
def _paths(population: Model, *, num_steps: int) -> Array:
    return population.map(lambda network, _: _drive(network, num_steps)[1])


class Maze(Settings, Problem):
    """Steer a robot to the goal of a deceptive maze. A run stops once one comes within 5 of it.

    The inputs are six ranges and the goal's quarter; the outputs are speed and turn. Fitness is
    minus the distance left in a maze of 100 by 100, and the behaviour is where the robot ends.

    Attributes:
        num_steps: How long a robot has. It moves up to 1.5 in a step, and not into a wall.
    """

    num_steps: int = count(400)
    has_dead_ends: ClassVar[bool] = True
    behaviour_bounds: ClassVar[Any] = (0.0, 100.0), (0.0, 100.0)

    @property
    def arity(self) -> tuple[int, int]:
        return len(_NAMES + _BEARINGS), 2

    @property
    def stationary(self) -> bool:
        return True

    @property
    def schema(self) -> Schema:
        bounds = (-_TOP_SPEED, -_TOP_TURN), (_TOP_SPEED, _TOP_TURN)
        return Schema(_NAMES + _BEARINGS, ("speed", "turn"), bounds=bounds)

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Evaluation:
        def evaluation(network: Network, _: None) -> Evaluation:
            robot = _drive(network, self.num_steps)[0]
            fitness = jnp.where(jnp.isfinite(robot.heading), -robot.distance, jnp.nan)
            return Evaluation(fitness, behaviour=jnp.stack([robot.x, robot.y]))

        return population.map(evaluation)

    def solved(self, champion: Model, fitness: Array) -> Array:
        return fitness >= -REACH

    def path(self, model: Model) -> np.ndarray:
        """One robot's places [steps + 1, 2], from the start."""
        model.single("a path").matching(*self.arity)
        return np.vstack([START, _paths(model[None], num_steps=self.num_steps)[0]])
