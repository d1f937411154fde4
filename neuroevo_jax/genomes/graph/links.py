"""Graph genomes' links as sets. Their loci are the markings that are enabled in some genome."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.platform import Form, by_platform, highest, is_native
from neuroevo_jax.core.random import mix
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.sums import total
from neuroevo_jax.genomes.graph import native
from neuroevo_jax.genomes.links import Links, count_runs

# A sketch holds so many links. More are estimated from those, with a standard error of 0.55%.
SKETCH_SIZE = 2**15


def _starts_of_runs(markings: Array) -> Array:
    """A mask of the first of each distinct link in sorted markings."""
    return (markings != 0) & (markings != jnp.pad(markings[:-1], (1, 0)))


def _lowest_distinct(hashes: Array, room: int) -> Array:
    """The `room` lowest of the uint32 `hashes` that are not 0, once each, padded with 0."""
    hashes = hashes[stable_order(hashes)]
    is_first = _starts_of_runs(hashes)
    places = jnp.where(is_first, jnp.cumsum(is_first, dtype=jnp.int32) - 1, room)
    return jnp.zeros(room, jnp.uint32).at[places].set(hashes, mode="drop")


class MarkedLinks(Links):
    """Counting takes a sort, since a link may be at any place in a genome."""

    def _on_sorted(self, function: Callable[[Array], Array], members: Any = True) -> Array:
        return self._on_markings(lambda every: function(jnp.sort(every, stable=False)), members)

    def _on_markings(self, function: Callable[[Array], Array], members: Any) -> Array:
        """`function` of the markings of the links of `members` [P], padded with 0."""
        population = self.population
        counted = jnp.asarray(members)[..., None] & population.enabled
        markings = jnp.where(counted, population.markings, 0)

        def on_first(width: int) -> Array:
            return function(markings[:, :width].ravel())

        # Most slots are empty for most of a run.
        short = population.max_links // 4 + 1
        fits = highest(population.num_genes) <= short
        return lax.cond(fits, lambda: on_first(short), lambda: on_first(population.max_links))

    def count(self, members: Array) -> tuple[Array, Array]:
        def in_form(form: Form) -> tuple[Array, Array]:
            if is_native(form):
                return native.count_links(self.population, members)
            distinct = self._on_sorted(lambda m: _starts_of_runs(m).sum(dtype="int32"), members)
            return distinct, jnp.where(members, self.population.num_links, 0)

        distinct, each = by_platform(in_form)
        return distinct, total(each)

    def sketch(self, members: Array) -> tuple[Array, Array]:
        room = min(SKETCH_SIZE, self.population.markings.size)
        lowest = self._on_markings(lambda m: _lowest_distinct(mix(m.astype("u4")), room), members)
        return lowest, self.population.num_links

    def count_sketched(self, sketches: Array) -> Array:
        room = min(SKETCH_SIZE, sketches.size)
        lowest = sketches[0] if len(sketches) == 1 else _lowest_distinct(sketches.ravel(), room)
        number = (lowest != 0).sum(dtype=jnp.int32)
        estimate = (SKETCH_SIZE - 1) * 2.0**32 / lowest[-1].astype(jnp.float32)
        return jnp.where(number < SKETCH_SIZE, number, estimate)

    def sum_over_loci(self, term: Callable[[Array], Array]) -> Array:
        def add_up(markings: Array) -> Array:
            place = jnp.arange(len(markings), dtype=jnp.int32)
            start = lax.cummax(jnp.where(_starts_of_runs(markings), place, 0))
            is_last = _starts_of_runs(markings[::-1])[::-1]
            return total(term(jnp.where(is_last, place - start + 1, 0).astype(jnp.float32)))

        return self._on_sorted(add_up)

    def num_loci(self) -> Array:
        return self.sum_over_loci(lambda count: count > 0)

    def most_distinct(self) -> Array:
        return total(self.population.num_links)

    def differences_from(self, pivot: Any) -> Array:
        def differences(markings: Array) -> Array:
            first = jnp.searchsorted(markings, pivot.markings, "left")
            end = jnp.searchsorted(markings, pivot.markings, "right")
            counts = jnp.where(pivot.enabled, end - first, 0)
            lacking = total(jnp.where(pivot.enabled, len(self.population) - counts, 0))
            return lacking + (total(self.population.num_links) - total(counts))

        return self._on_sorted(differences)

    def count_distinct(self, levels: Array) -> Array:
        return count_runs(*lax.sort((levels.ravel(), self.population.markings.ravel()), num_keys=2))
