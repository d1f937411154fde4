"""NEAT's species: sorting genomes by their distance from representatives."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms.offspring import empty_history
from neuroevo_jax.core import selection
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import Pytree, zeros_like_rows
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.operators import Operators

_NUM_SPARED = 2


class Species(Pytree):
    """The living species fill the first of S slots, the oldest first."""

    ids: Array  # [S], counted from 1; 0 in an empty slot
    representatives: Genome  # [S], a member from the last generation
    history: Array  # [rows, S], mean fitness; see `offspring.remember`
    num_created: Array
    threshold: Array
    # Only where stagnation counts: [S], the highest fitness so far and the generations since.
    best: Any = None
    num_idle: Any = None

    def aged(self, slots: Array, fitness: Array, limit: Array | int) -> tuple["Species", Array]:
        """These a generation older, and a mask [S] of those idle for `limit` but the best two."""
        members, slot = selection.membership(slots, len(self.ids)), jnp.arange(len(self.ids))
        now = jnp.where(members, fitness, -jnp.inf).max(axis=1).astype(self.best.dtype)
        num_idle = jnp.where(now > self.best, 0, self.num_idle + 1)
        ahead = (now > now[:, None]) | ((now == now[:, None]) & (slot < slot[:, None]))
        stagnant = (num_idle >= limit) & (ahead.sum(axis=1) >= _NUM_SPARED)
        return self.replace(best=jnp.maximum(now, self.best), num_idle=num_idle), stagnant


def no_species(
    population: Genome, num_slots: int, threshold: Array | float, stagnates: bool = False
) -> Species:
    """The state before any genome is sorted."""
    return Species(
        ids=jnp.zeros(num_slots, jnp.int32),
        representatives=zeros_like_rows(population, num_slots),
        history=empty_history(num_slots),
        num_created=jnp.zeros((), jnp.int32),
        threshold=jnp.asarray(threshold, jnp.float32),
        best=jnp.full(num_slots, -jnp.inf, default_float()) if stagnates else None,
        num_idle=jnp.zeros(num_slots, jnp.int32) if stagnates else None,
    )


def speciate(
    species: Species, population: Genome, operators: Operators
) -> tuple[Species, Array, Array]:
    """Put each genome in the first species whose representative is nearer than the threshold.

    A genome that matches none founds a species, which later genomes can join. Once the slots are
    full it joins the nearest species instead. Returns the species, which need new representatives,
    each genome's slot [P], and how many genomes found the slots full.
    """
    num_old = (species.ids > 0).sum(dtype=jnp.int32)
    slots, placed = operators.assign_species(
        population, species.representatives, num_old, species.threshold
    )
    alive = selection.species_sizes(slots, len(species.ids)) > 0
    founded = alive & (species.ids == 0)
    ids = jnp.where(
        founded, species.num_created + jnp.cumsum(founded, dtype=jnp.int32), species.ids
    )
    survivors = selection.stable_order(~alive)

    def carried(values: Array, blank: float) -> Any:
        kept = alive & ~founded
        return None if values is None else jnp.where(kept, values, blank)[..., survivors]

    species = species.replace(
        best=carried(species.best, -jnp.inf),
        num_idle=carried(species.num_idle, 0),
        ids=jnp.where(alive, ids, 0)[survivors],
        history=carried(species.history, -jnp.inf),
        num_created=species.num_created + founded.sum(dtype=jnp.int32),
    )
    return species, (jnp.cumsum(alive, dtype=jnp.int32) - 1)[slots], (~placed).sum(dtype=jnp.int32)
