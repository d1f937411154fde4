"""Several populations that evolve apart, and pass their best around a ring."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.algorithms.base import Info
from neuroevo_jax.algorithms.multiobjective import dominance
from neuroevo_jax.algorithms.multiobjective.tradeoffs import Tradeoffs
from neuroevo_jax.algorithms.wrappers.base import Wrapper
from neuroevo_jax.algorithms.wrappers.ring import Ring, dealt_to, joined
from neuroevo_jax.core import sums
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree
from neuroevo_jax.core.random import below, jax_keys, uniforms
from neuroevo_jax.core.settings import MAX_COUNT, check_count, count
from neuroevo_jax.core.tracing import holds_user_code
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels.recycling import after_reading
from neuroevo_jax.models.model import Model


class IslandsState(Pytree):
    """Every array has an entry for each island."""

    inner: Any
    age: Array  # generations


class _Migrants(NamedTuple):
    genomes: Genome
    origins: Array  # their indices among all genomes; -1 for those that stay at home


def _set(items: Any, slots: Array, new: Any) -> Any:
    return jax.tree.map(lambda old, own: old.at[slots].set(own, mode="drop"), items, new)


class Islands(Wrapper, tag="islands"):
    """Populations of `algorithm`, each of its `population_size`, spread over all devices.

    `ask` gives one island's genomes after another. In a run, a device holds only its own islands.

    Attributes:
        num_islands: The number of populations. Each has `population_size` genomes.
        migrate_every: The number of generations between migrations.
        num_migrants: This many of an island's fittest genomes, up to half of it, are copied to the
            next island. With 0 the islands never meet.
    """

    num_islands: int = count(8, high=2**16)
    _: KW_ONLY
    migrate_every: int = count(10, traced=True)
    num_migrants: int = count(2, low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        # Some algorithms score twice their size, and every genome has an int32 index.
        most = MAX_COUNT // (2 * self.num_islands)
        check_count("population_size", self.population_size, 2, most)

    @property
    def is_outermost(self) -> bool:
        return True

    @property
    def ring(self) -> Ring:
        """The islands as the device that is being traced sees them."""
        return Ring(self.num_islands, dealt_to.value)

    def _each(self, function: Callable[[Any], Any], islands: Any) -> Any:
        if holds_user_code(jax.tree.structure(self.algorithm)):
            return self.ring.each(function, islands)
        return self.ring.in_groups(function, islands, self.population_size)

    def _keys(self, key: Array) -> Array:
        return jax_keys(key, self.num_islands)[self.ring.numbers % self.num_islands]

    def starting_genomes(self, start: Genome | Model | None, arity: tuple[int, int]) -> Any:
        """They are dealt out in order, and again from the first until all islands are full."""
        room = self.num_islands * self.population_size
        return None if start is None else self._adopted(start, arity, room)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> IslandsState:
        ring, size = self.ring, self.population_size

        def begin(island: tuple[Array, Array]) -> Any:
            own = start and start[(island[1] * size + jnp.arange(size)) % len(start)]
            return self._first_inner(island[0], arity, own)

        inner = self._each(begin, (self._keys(key), ring.numbers))
        return IslandsState(inner, jnp.zeros(ring.num_own, jnp.int32))

    def ask(self, state: IslandsState) -> Genome:
        return joined(jax.vmap(self.algorithm.ask)(state.inner))

    def with_population(self, state: IslandsState, population: Any) -> IslandsState:
        changed = jax.vmap(self.algorithm.with_population)
        return state.replace(inner=changed(state.inner, self.ring.parted(population)))

    def _breed(self, island: tuple[Any, ...]) -> tuple[Any, Info, _Migrants | None]:
        key, state, evaluation, number = island
        asked, leaving = self.algorithm.ask(state.inner), None
        first = number * len(asked)
        if self.num_migrants and self.num_islands > 1:
            most = min(self.num_migrants, self.population_size // 2)
            fitness, fittest = lax.top_k(evaluation.fitness, most)
            leaves = jnp.isfinite(fitness) & (state.age % self.migrate_every == 0)
            leaving = _Migrants(asked[fittest], jnp.where(leaves, first + fittest, -1))
            evaluation = after_reading(evaluation, leaving)
        inner, info = self.algorithm.tell(key, state.inner, evaluation.simplified())
        if info.parents is not None:
            info = info.replace(parents=jnp.where(info.parents < 0, -1, first + info.parents))
        return inner, info, leaving

    def _welcome(self, key: Array, inner: Any, parents: Any, arriving: _Migrants) -> Any:
        children, size = self.algorithm.ask(inner), self.population_size
        slots = (below(uniforms(key), size) + jnp.arange(len(arriving.origins))) % size
        slots = jnp.where(arriving.origins < 0, len(children), slots)
        inner = self.algorithm.with_population(inner, _set(children, slots, arriving.genomes))
        return inner, None if parents is None else _set(parents, slots, arriving.origins[:, None])

    def respond(self, key: Array, state: Any, evaluation: Evaluation) -> tuple[IslandsState, Info]:
        ring, (breed_key, slot_key) = self.ring, jax_keys(key, 2)
        state = state.replace(age=state.age + 1)
        islands = self._keys(breed_key), state, ring.parted(evaluation), ring.numbers
        inner, info, leaving = self._each(self._breed, islands)
        parents = info.parents
        if leaving is not None:
            arriving = ring.from_neighbours(leaving)
            inner, parents = jax.vmap(self._welcome)(self._keys(slot_key), inner, parents, arriving)
        info = _merged(ring, info, getattr(self.algorithm, "max_front", None))
        return state.replace(inner=inner), info.replace(parents=joined(parents))


def num_islands(algorithm: Any) -> int:
    """Those of any algorithm, also of one that stands in for a saved one."""
    return getattr(algorithm, "num_islands", 1)


def _merged_tradeoffs(ring: Ring, own: Tradeoffs, max_front: int | None) -> Tradeoffs:
    points, references = ring.gathered((own.objectives, own.reference))
    order, num_leading = dominance.best_first(joined(points))
    leading = order[: max_front or points.shape[1]]
    genomes = ring.fetched(joined(own.genomes), leading)
    reference = jnp.nanmin(references, axis=0)
    return Tradeoffs.of_leading(genomes, joined(points)[leading], num_leading, reference)


def _merged(ring: Ring, own: Info, max_front: int | None) -> Info:
    """One report of all islands. Species of a width are joined, and any others numbered apart."""
    info = ring.gathered(own.replace(parents=None, tradeoffs=None))
    ids, sizes = info.species_ids, info.species_sizes
    if info.by_width:
        ids, sizes = ids[0], sizes.sum(axis=0, dtype=jnp.int32)
    elif ids is not None:
        number = jnp.arange(1, 1 + len(ids), dtype=jnp.int32)[:, None]
        ids, sizes = joined((jnp.where(ids > 0, (ids - 1) * len(ids) + number, 0), sizes))
    return info.replace(
        species_ids=ids,
        species_sizes=sizes,
        overflows={name: each.sum(dtype=jnp.int32) for name, each in info.overflows.items()},
        metrics={name: sums.mean(jnp.moveaxis(a, 0, -1)) for name, a in info.metrics.items()},
        tradeoffs=own.tradeoffs and _merged_tradeoffs(ring, own.tradeoffs, max_front),
    )
