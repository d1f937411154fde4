"""Non-dominated genomes, and the measures of any set of objectives."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.algorithms.multiobjective import dominance
from neuroevo_jax.algorithms.multiobjective import hypervolume as volume
from neuroevo_jax.core.arrays import as_numbers
from neuroevo_jax.core.pytree import Pytree, is_traced
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.runtime.compiling import kernel


class Tradeoffs(Pytree, tag="tradeoffs"):
    """Slots for K non-dominated genomes, of which the first are in use.

    Attributes:
        genomes: K genomes.
        objectives: [K, M], and minus infinity in a slot that is not in use.
        reference: [M], the point from which the hypervolume is measured.
    """

    genomes: Genome
    objectives: Array
    reference: Array

    @classmethod
    def of_leading(cls, genomes: Genome, points: Array, number: Array, reference: Array) -> Any:
        """With the first `number` in use."""
        is_used = jnp.arange(len(points))[:, None] < number
        return cls(genomes, jnp.where(is_used, points, -jnp.inf), reference)

    @property
    def hypervolume(self) -> Array:
        """What the genomes dominate."""
        return volume.hypervolume(self.objectives, self.reference)

    def best_first(self) -> np.ndarray:
        """The slots in use, from the highest first objective down."""
        first = np.asarray(self.objectives)[:, 0]
        return np.argsort(-first, kind="stable")[: np.isfinite(first).sum()]


@kernel
def _ranks(points: Array) -> Array:
    return dominance.ranks(points)


@kernel
def _hypervolume(points: Array, reference: Array) -> Array:
    return volume.hypervolume(points, reference)


def _measured(function: Any, objectives: Any, *reference: Any) -> Any:
    """In float64 and as NumPy, unless under a trace."""
    given, traced = (objectives, *reference), is_traced((objectives, reference))
    points, *others = (
        jnp.asarray(a) * 1.0 if traced else as_numbers("objectives", a) for a in given
    )
    if points.ndim != 2 or not points.size:
        raise ValueError(
            f"objectives must be [points, objectives], one or more each; got shape {points.shape}"
        )
    if any(a.shape != points.shape[1:] or not (traced or np.isfinite(a).all()) for a in others):
        raise ValueError(
            f"reference must be {points.shape[1]} finite numbers, got {reference[0]!r}"
        )
    if traced:
        return function(points, *others)
    with jax.enable_x64(True):
        return np.asarray(function(points, *others))[()]


def pareto_ranks(objectives: Any) -> Any:
    """Each point's front [P], from 0 for those that none dominates, for objectives [P, M].

    Higher is better. Equal points share a front, and those that are not finite the last.
    """
    return _measured(_ranks, objectives)


def hypervolume(objectives: Any, reference: Any) -> Any:
    """The volume that points [P, M] dominate above `reference` [M]. Higher is better.

    It is exact for up to three objectives, and for more while P to the power M - 1 is at most 2²⁴.
    Otherwise it is an estimate, usually within a percent or two.
    """
    return _measured(_hypervolume, objectives, reference)
