"""Graph genomes' links as sets. Their loci are the markings that are enabled in some genome."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.live import highest
from neuroevo_jax.core.random import mix, redraw
from neuroevo_jax.core.selection import ascending
from neuroevo_jax.core.sums import total
from neuroevo_jax.genomes.graph import native
from neuroevo_jax.genomes.links import Links, count_runs
from neuroevo_jax.kernels import choice

# A sketch holds so many links. More are estimated from those, with a standard error of 0.55%.
SKETCH_SIZE = 2**15


def _starts_of_runs(markings: Array) -> Array:
    """A mask of the first of each distinct link in sorted markings."""
    return (markings != 0) & (markings != jnp.pad(markings[:-1], (1, 0)))


def _lowest_distinct(hashes: Array, room: int) -> Array:
    """The `room` lowest of the uint32 `hashes` that are not 0, once each, padded with 0."""
    hashes = ascending(hashes)
    is_first = _starts_of_runs(hashes)
    places = jnp.where(is_first, jnp.cumsum(is_first, dtype=jnp.int32) - 1, room)
    return jnp.zeros(room, jnp.uint32).at[places].set(hashes, mode="drop")


def _counted(population: Any, members: Any = True) -> Array:
    """The markings [P, L] of the links of the `members` [P], padded with 0."""
    return jnp.where(jnp.asarray(members)[..., None] & population.linked, population.markings, 0)


def _count_distinct(markings: Array) -> Array:
    """Those that are not 0. In each round one wins each place of a table, and the rest go on."""
    size = len(markings)

    def play(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        salt, left, count = loop
        places = jnp.where(left == 0, size, mix(left ^ salt) % size)
        table = jnp.zeros_like(left).at[places].max(left, mode="drop")
        left = jnp.where(table.at[places].get(mode="clip") == left, 0, left)
        return redraw(salt), left, count + jnp.count_nonzero(table).astype(jnp.int32)

    start = jnp.uint32(0), markings.astype(jnp.uint32), jnp.int32(0)
    return lax.while_loop(lambda loop: highest(loop[1] != 0), play, start)[2]


def _count_links(population: Any, members: Array) -> tuple[Array, Array]:
    distinct = _count_distinct(_counted(population, members).ravel())
    return distinct, jnp.where(members, population.num_links, 0)


def _sketch(population: Any, members: Array, room: int) -> tuple[Array, Array]:
    # Most slots are empty for most of a run.
    markings, size = _counted(population, members), -(-population.max_links // 3)

    def add_block(block: Array, lowest: Array) -> Array:
        own = lax.dynamic_slice_in_dim(markings, block * size, size, axis=1)
        return _lowest_distinct(jnp.concatenate([lowest, mix(own.astype("u4")).ravel()]), room)

    num_blocks = -(-highest(population.num_genes.clip(0, population.max_links)) // size)
    lowest = lax.fori_loop(0, num_blocks, add_block, jnp.zeros(room, jnp.uint32))
    return lowest, jnp.where(members, population.num_links, 0)


class MarkedLinks(Links):
    """Counting takes a table or a sort, since a link may be at any place in a genome."""

    def count(self, members: Array) -> tuple[Array, Array]:
        arguments = lax.stop_gradient(self.population), members
        distinct, each = choice.either("count_links", native.count_links, _count_links, *arguments)
        return distinct, total(each)

    def sketch(self, members: Array) -> tuple[Array, Array]:
        room = min(SKETCH_SIZE, self.population.markings.size)
        forms = (functools.partial(form, room=room) for form in (native.sketch_links, _sketch))
        return choice.either("sketch_links", *forms, lax.stop_gradient(self.population), members)

    def count_sketched(self, sketches: Array) -> Array:
        room = min(SKETCH_SIZE, sketches.size)
        lowest = sketches[0] if len(sketches) == 1 else _lowest_distinct(sketches.ravel(), room)
        number = (lowest != 0).sum(dtype=jnp.int32)
        estimate = (SKETCH_SIZE - 1) * 2.0**32 / lowest[-1].astype(jnp.float32)
        return jnp.where(number < SKETCH_SIZE, number, estimate)

    def sum_over_loci(self, term: Callable[[Array], Array]) -> Array:
        markings = ascending(_counted(self.population).ravel())
        place = jnp.arange(len(markings), dtype=jnp.int32)
        start = lax.cummax(jnp.where(_starts_of_runs(markings), place, 0))
        is_last = _starts_of_runs(markings[::-1])[::-1]
        return total(term(jnp.where(is_last, place - start + 1, 0).astype(jnp.float32)))

    def num_loci(self) -> Array:
        return self.sum_over_loci(lambda count: count > 0)

    def most_distinct(self) -> Array:
        return total(self.population.num_links)

    def differences_from(self, pivot: Any) -> Array:
        markings, own = (
            ascending(_counted(self.population).ravel()),
            pivot.markings.astype(jnp.uint32),
        )
        first, end = (jnp.searchsorted(markings, own, side) for side in ("left", "right"))
        counts = jnp.where(pivot.linked, end - first, 0)
        lacking = total(jnp.where(pivot.linked, len(self.population) - counts, 0))
        return lacking + (total(self.population.num_links) - total(counts))

    def count_distinct(self, levels: Array) -> Array:
        return count_runs(*lax.sort((levels.ravel(), self.population.markings.ravel()), num_keys=2))
