"""The boxes task of Stanley, D'Ambrosio and Gauci, "A Hypercube-Based Encoding for Evolving
Large-Scale Neural Networks"."""

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.settings import Settings, choice
from neuroevo_jax.genomes.substrate import Substrate
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem

_SIZE, _NUM_UNSEEN = 11, 200


def _training() -> np.ndarray:
    """The centres [75, 2, 2] of the small and the big box."""
    places = np.array(list(itertools.product(range(1, _SIZE, 2), repeat=2)))
    small = places.repeat(3, axis=0)
    big = (small + np.tile([[0, 5], [5, 0], [5, 5]], (len(places), 1))) % _SIZE
    return np.stack([small, big.clip(1, _SIZE - 2)], axis=1)


def _unseen() -> np.ndarray:
    """Other placements, in which the boxes do not touch."""
    ranges = *[range(_SIZE)] * 2, *[range(1, _SIZE - 1)] * 2
    every = np.reshape(list(itertools.product(*ranges)), (-1, 2, 2))
    are_apart = np.abs(every[:, 0] - every[:, 1]).max(axis=1) > 2
    are_known = (every[:, None] == _training()).all(axis=(2, 3)).any(axis=1)
    return np.random.default_rng(0).permutation(every[are_apart & ~are_known])[:_NUM_UNSEEN]


class Boxes(Settings, Problem):
    """Point at the larger of two boxes in an image: the most active output should be its centre.

    Fitness is minus the mean squared distance, and a result's errors are mean distances, in cells.

    Attributes:
        size: The image's side: 11, where the boxes are 1 and 3 cells wide, or the same scene at
            33 or 55.
        unseen: Whether to use 200 other placements in place of the 75 for training.
    """

    size: int = choice(11, (11, 33, 55))
    unseen: bool = choice(False)

    @property
    def arity(self) -> tuple[int, int]:
        return self.size**2, self.size**2

    @property
    def stationary(self) -> bool:
        return True

    @property
    def substrate(self) -> Substrate:
        """Two sheets of the image's size."""
        cells = Substrate.grid(self.size, self.size)
        return Substrate(cells, cells, bias=False)

    def trials(self) -> tuple[np.ndarray, np.ndarray]:
        """The images [trials, cells], and the row and column [trials, 2] to point at."""
        zoom, centres = self.size // _SIZE, _unseen() if self.unseen else _training()
        cells = np.indices((self.size, self.size)).reshape(2, -1).T // zoom
        gaps = np.abs(cells - centres[:, :, None]).max(axis=-1)
        images = (gaps[:, 0] == 0) | (gaps[:, 1] <= 1)
        return images.astype(np.float32), centres[:, 1] * zoom + zoom // 2

    def _squared_misses(self, outputs: Any, centres: np.ndarray) -> Any:
        row, column = divmod(outputs.argmax(axis=-1), self.size)
        return (row - centres[:, 0]) ** 2 + (column - centres[:, 1]) ** 2

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        images, centres = self.trials()

        def fitness(network: Any, _: None) -> Array:
            outputs = network.step(network.initial_state((len(images),)), images)[1]
            error = self._squared_misses(outputs, centres).astype(jnp.float32).mean()
            return jnp.where(jnp.isfinite(outputs).all(), -error, jnp.nan)

        return population.map(fitness)

    def error(self, model: Model) -> float:
        images, centres = self.trials()
        outputs = model.step(model.initial_state((len(images),)), images)[1]
        return float(np.sqrt(self._squared_misses(outputs, centres)).mean())

    @property
    def metric(self) -> str:
        return "mean miss in cells"
