"""The genomes in the cells, and how a generation's get in.

Axes: P genomes in a generation, C cells, B numbers in a behaviour.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core import sums
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree, put, static

Bounds = tuple[tuple[float, float], ...]

# An elite's mean gives its newest score at least this share, so that it follows fitness that moves.
_LEAST_WEIGHT = 1 / 16


def leaders(groups: Array, scores: Array, num_groups: int) -> Array:
    """A mask [P] of the first best of each group. One that is past `num_groups` has none.

    Maxima and minima do not depend on the order in which a card's threads take them.
    """
    size = len(groups)
    index = jnp.arange(size, dtype=jnp.int32)
    best = jnp.full(num_groups, -jnp.inf, scores.dtype).at[groups].max(scores, mode="drop")
    tied = jnp.where(scores == best.at[groups].get(mode="clip"), index, size)
    first = jnp.full(num_groups, size, jnp.int32).at[groups].min(tied, mode="drop")
    return first.at[groups].get(mode="fill", fill_value=size) == index


class Elites(Pytree, tag="elites"):
    """Each cell's genome. That of an empty cell only fills its place."""

    genomes: Any  # [C]
    fitness: Any  # [C], minus infinity in an empty cell
    num_scores: Any  # [C], in that mean; 0 while it is the score that won the cell by luck or not
    behaviour: Any  # [C, B]
    filled: Any  # [C], the cells in the order in which they were filled
    num_filled: Any
    floor: Any  # of the QD score; NaN until it is known
    centres: Any  # [C, B] in the unit cube, or None for a grid
    bounds: Bounds = static()
    shape: tuple[int, ...] = static()

    @classmethod
    def empty(
        cls, stand_ins: Any, floor: Any, centres: Any, bounds: Bounds, shape: Any
    ) -> "Elites":
        """With a cell for each of the `stand_ins`."""
        size, floats = len(stand_ins), default_float()
        return cls(
            genomes=stand_ins,
            fitness=jnp.full(size, -jnp.inf, floats),
            num_scores=jnp.zeros(size, jnp.int32),
            behaviour=jnp.zeros((size, len(bounds)), floats),
            filled=jnp.arange(size, dtype=jnp.int32),
            num_filled=jnp.int32(0),
            floor=jnp.asarray(jnp.nan if floor is None else floor, floats),
            centres=centres,
            bounds=bounds,
            shape=shape,
        )

    @property
    def qd_score(self) -> Array:
        """The sum of the fitness above the floor, without scores that may be luck."""
        return sums.total(jnp.where(self.num_scores > 0, self.fitness - self.floor, 0).clip(0))

    def with_floor(self, fitness: Array) -> "Elites":
        """Unless it is known: zero or, if that is lower, this generation's worst fitness."""
        worst = jnp.where(jnp.isfinite(fitness), fitness, jnp.inf).min()
        found = jnp.where(jnp.isfinite(worst), jnp.minimum(worst, 0), jnp.nan)
        return self.replace(floor=jnp.where(jnp.isnan(self.floor), found, self.floor))

    def rescored(self, cells: Array, scores: Array, mask: Array) -> "Elites":
        """With one more score for the distinct `cells` in the `mask`. A failure is the floor."""
        old, number = self.fitness[cells], self.num_scores[cells] + 1
        scores = jnp.where(jnp.isfinite(scores), scores, jnp.minimum(self.floor, old))
        weight = jnp.maximum(1 / number.astype(old.dtype), _LEAST_WEIGHT)
        new = (1 - weight) * old + weight * scores, number
        fitness, num_scores = put((self.fitness, self.num_scores), cells, new, mask)
        return self.replace(fitness=fitness, num_scores=num_scores)

    def entered(self, cells: Array, entries: tuple[Any, ...], mask: Array) -> "Elites":
        """With the `entries` in the `mask`, of the first four fields, in distinct `cells`."""
        is_new = mask & jnp.isneginf(self.fitness[cells])
        places = self.num_filled + jnp.cumsum(is_new, dtype=jnp.int32) - 1
        old = self.genomes, self.fitness, self.num_scores, self.behaviour
        genomes, fitness, num_scores, behaviour = put(old, cells, entries, mask)
        return self.replace(
            genomes=genomes,
            fitness=fitness,
            num_scores=num_scores,
            behaviour=behaviour,
            filled=put(self.filled, places, cells, is_new),
            num_filled=self.num_filled + is_new.sum(dtype=jnp.int32),
        )
