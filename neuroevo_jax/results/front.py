"""The best genome of each size."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree, zeros_like_rows
from neuroevo_jax.core.selection import finite_or_worst, membership
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.choice import by_platform, is_on_cpu


class Front(Pytree, tag="front"):
    """Entry h is the champion with h hidden nodes; its fitness is -inf if there is none."""

    genomes: Genome
    fitness: Any
    generation: Any  # when it was scored
    index: Any  # its place in that generation


def empty_front(population: Genome) -> Front:
    """A front without champions, for genomes like these."""
    size = population.max_hidden + 1
    genomes = zeros_like_rows(population, size)
    zeros = jnp.zeros(size, jnp.int32)
    return Front(genomes, jnp.full(size, -jnp.inf, default_float()), zeros, zeros)


def best_of_each_size(population: Genome, fitness: Array) -> tuple[Array, Array]:
    """For each number of hidden nodes, the highest fitness or -inf, and who has it."""
    sizes, num_sizes = population.num_hidden, population.max_hidden + 1
    fitness = finite_or_worst(fitness)

    def on_platform() -> tuple[Array, Array]:
        if not is_on_cpu():  # whose threads would all wait for the same few places
            scores = jnp.where(membership(sizes, num_sizes), fitness, -jnp.inf)
            return scores.max(axis=1), scores.argmax(axis=1).astype(jnp.int32)
        best = jnp.full(num_sizes, -jnp.inf, fitness.dtype).at[sizes].max(fitness)
        everyone = jnp.arange(len(sizes), dtype=jnp.int32)
        leaders = jnp.where(fitness == best[sizes], everyone, len(sizes))
        first = jnp.full(num_sizes, len(sizes), jnp.int32).at[sizes].min(leaders)
        return best, jnp.where(jnp.isfinite(best), first, 0)

    return by_platform(on_platform)


def replaced(front: Front, best: Array, is_fixed: Array, solved: Array | None) -> Array:
    """A mask of the champions that give way to a generation's `best` of each size.

    Where fitness moves, old scores say nothing, and all go.
    """
    go = jnp.where(is_fixed, best > front.fitness, jnp.isfinite(best).any())
    if solved is None:
        return go
    # The genome that solves the task wins, whatever others have scored.
    return go | (solved & (front.fitness >= best.max()))
