"""Branke's Moving Peaks benchmark ("Memory Enhanced Evolutionary Algorithms for Changing
Optimization Problems")."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core import sums
from neuroevo_jax.core.pytree import Pytree, where
from neuroevo_jax.core.selection import finite_or_worst
from neuroevo_jax.core.settings import Settings, count, number, rate
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.operators import Operators
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem

_PLACES, _HEIGHTS, _WIDTHS = (0.0, 100.0), (30.0, 70.0), (1.0, 12.0)
_FIRST_HEIGHT = 50.0
_STEP = 0.002  # the median, of half the landscape's side


class Landscape(Pytree):
    """K cones in D dimensions, and the record of the search so far."""

    centres: Array  # [K, D]
    directions: Array  # [K, D], of the last shift
    heights: Array  # [K]
    widths: Array  # [K], the slopes
    best: Array  # the highest fitness since the last change
    offline_error: Array


def _reflect(values: Array, low: float, high: float) -> Array:
    return high - jnp.abs((values - low) % (2 * (high - low)) - (high - low))


def _unit(vectors: Array) -> Array:
    return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def _first_point(key: Array, num_inputs: int, num_outputs: int) -> GraphGenome:
    """A network of just the outputs' biases, whose point is uniform in the landscape."""
    weights = jnp.arctanh(jax.random.uniform(key, (num_outputs,), "float32", -0.999, 0.999))
    links = np.arange(num_outputs)
    genes = links * 0 + num_inputs, num_inputs + 1 + links, links >= 0, 1 + links
    fields: Any = weights, 0, num_outputs, *genes, np.zeros(0), num_inputs, num_outputs
    return GraphGenome(*fields)


def _mixed_point(key: Array, parent: Any, mate: Any) -> GraphGenome:
    is_own = jax.random.bernoulli(key, shape=parent.weights.shape)
    return parent.with_weights(jnp.where(is_own, parent.weights, mate.weights))


def _moved_point(key: Array, genome: Any) -> GraphGenome:
    """A step of the same size anywhere in the landscape, which tanh would shrink at its edges."""
    size, *noise = jax.random.normal(key, (1 + len(genome.weights),), "float32")
    step = _STEP * jnp.exp(size) * jnp.stack(noise)
    return genome.with_weights(jnp.arctanh((jnp.tanh(genome.weights) + step).clip(-0.999, 0.999)))


def _gap_between_points(first: Any, second: Any) -> Array:
    """1 for the mean squared gap between two uniform points."""
    return jnp.sqrt(1.5 * jnp.mean((jnp.tanh(first.weights) - jnp.tanh(second.weights)) ** 2))


class MovingPeaks(Settings, Problem):
    """Find the highest of some cones that move and change. The defaults are Branke's scenario 2.

    The network's outputs for the input 1, squashed by tanh into [0, 100], are the point; a model's
    `predict([1.0])` gives it. Heights stay in [30, 70] and start at 50; slopes stay in [1, 12].
    The history gains `offline_error`: the highest peak less the best fitness since the last change,
    averaged over every evaluation so far.

    Attributes:
        num_dimensions: The number of coordinates, and so of outputs.
        num_peaks: The number of cones.
        change_every: Generations between changes. The scenario's 5,000 evaluations are 50
            generations of 100 genomes; otherwise set 5,000 over the genomes that `ask` gives.
        shift: How far each cone moves in a change.
        correlation: The weight of a cone's last direction in its next.
        height_severity: The standard deviation of a change in height.
        width_severity: The standard deviation of a change in slope.
    """

    key_scope: ClassVar[Any] = "run"
    replayable: ClassVar[bool] = True

    _: KW_ONLY
    num_dimensions: int = count(5)
    num_peaks: int = count(10)
    change_every: int = count(50, traced=True)
    shift: float = number(1.0, high=100.0)
    correlation: float = rate(0.0)
    height_severity: float = number(7.0)
    width_severity: float = number(1.0)

    @property
    def arity(self) -> tuple[int, int]:
        return 1, self.num_dimensions

    @property
    def schema(self) -> Schema:
        size = self.num_dimensions
        return Schema(bounds=((_PLACES[0],) * size, (_PLACES[1],) * size))

    @property
    def operators(self) -> Operators:
        """For searching the coordinates directly, as published methods do."""
        return Operators(
            first_fn=_first_point,
            cross_fn=_mixed_point,
            mutate_fn=_moved_point,
            distance_fn=_gap_between_points,
        )

    def _uniform(self, key: Array, low: float, high: float) -> Array:
        return jax.random.uniform(key, (self.num_peaks, self.num_dimensions), "float32", low, high)

    def init(self, key: Array) -> Landscape:
        centre_key, direction_key, width_key = jax.random.split(jax.random.fold_in(key, 0), 3)
        return Landscape(
            centres=self._uniform(centre_key, *_PLACES),
            directions=_unit(self._uniform(direction_key, -1, 1)),
            heights=jnp.full(self.num_peaks, _FIRST_HEIGHT, jnp.float32),
            widths=self._uniform(width_key, *_WIDTHS)[:, 0],
            best=jnp.float32(-jnp.inf),
            offline_error=jnp.float32(0),
        )

    def advance(self, state: Landscape, key: Array, generation: Array) -> Landscape:
        shift_key, size_key = jax.random.split(jax.random.fold_in(key, generation))
        fresh = _unit(self._uniform(shift_key, -1, 1))
        directions = _unit((1 - self.correlation) * fresh + self.correlation * state.directions)
        moved = state.centres + self.shift * directions
        noise = jax.random.normal(size_key, (2, self.num_peaks), "float32")
        changed = state.replace(
            centres=_reflect(moved, *_PLACES),
            directions=jnp.where(
                (moved < _PLACES[0]) | (moved > _PLACES[1]), -directions, directions
            ),
            heights=_reflect(state.heights + self.height_severity * noise[0], *_HEIGHTS),
            widths=_reflect(state.widths + self.width_severity * noise[1], *_WIDTHS),
            best=jnp.float32(-jnp.inf),
        )
        return where((generation > 1) & ((generation - 1) % self.change_every == 0), changed, state)

    def redraw(self, state: Landscape, key: Array, generation: Array) -> Landscape:
        return state  # the landscape is no luck

    def score(self, population: Model, key: Array, generation: Array, state: Landscape) -> Array:
        def height(network: Any, _: None) -> Array:
            point = self.schema.decide(network(jnp.ones(1, jnp.float32)))
            return (
                state.heights - state.widths * jnp.linalg.norm(point - state.centres, axis=1)
            ).max()

        return population.map(height)

    def observe(
        self, state: Landscape, fitness: Array, generation: Array
    ) -> tuple[Landscape, dict[str, Array]]:
        best = jnp.maximum(jax.lax.cummax(finite_or_worst(fitness.astype(jnp.float32))), state.best)
        error = sums.masked_mean(state.heights.max() - best, jnp.isfinite(best))
        offline = state.offline_error + jnp.nan_to_num(error - state.offline_error) / generation
        return state.replace(best=best[-1], offline_error=offline), {"offline_error": offline}
