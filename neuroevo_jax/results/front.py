"""The best genome of each size."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree, where, zeros_like_rows
from neuroevo_jax.core.selection import finite_or_worst, membership
from neuroevo_jax.genomes.base import Genome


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
    members = membership(population.num_hidden, population.max_hidden + 1)
    scores = jnp.where(members, finite_or_worst(fitness), -jnp.inf)
    return scores.max(axis=1), scores.argmax(axis=1).astype(jnp.int32)


def update_front(front: Front, challengers: Front, is_fixed: Array, solved: Array | None) -> Front:
    """The front after a generation. Where fitness moves, old scores say nothing, and all go."""
    best = challengers.fitness
    replaced = jnp.where(is_fixed, best > front.fitness, jnp.isfinite(best).any())
    if solved is not None:  # the genome that solves the task wins, whatever others have scored
        replaced = replaced | (solved & (front.fitness >= best.max()))
    return where(replaced, challengers, front)
