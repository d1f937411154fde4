"""A population's links as sets. A locus is a link that several genomes may have in common."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.sums import matmul, total
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Call, Run, shaped

# The level of a link that is not enabled, in `count_distinct`.
ABSENT = np.iinfo(np.int32).max


@dataclasses.dataclass(frozen=True)
class Links(abc.ABC):
    """What the diversity measures ask of a `population`."""

    population: Any

    @abc.abstractmethod
    def count(self, members: Array) -> tuple[Array, Array]:
        """How many distinct links the `members` [P] have, and how many in all."""

    @abc.abstractmethod
    def sketch(self, members: Array) -> tuple[Array, Array]:
        """The distinct links of the `members` [P] in bounded room, and each genome's number [P]."""

    @abc.abstractmethod
    def count_sketched(self, sketches: Array) -> Array:
        """How many distinct links some stacked sketches have together."""

    @abc.abstractmethod
    def sum_over_loci(self, term: Callable[[Array], Array]) -> Array:
        """The sum of `term(genomes with that link)`, which must be 0 for a count of 0."""

    @abc.abstractmethod
    def num_loci(self) -> Array | int:
        """The number of loci over which a measure is averaged."""

    @abc.abstractmethod
    def most_distinct(self) -> Array:
        """The most distinct links that genomes of these sizes could hold."""

    @abc.abstractmethod
    def differences_from(self, pivot: Any) -> Array:
        """The links in which a genome differs from the genome `pivot`, summed over the genomes."""

    @abc.abstractmethod
    def count_distinct(self, levels: Array) -> Array:
        """The distinct pairs of a locus and its level in int32 `levels` [P, links]."""

    def sizes(self) -> Array:
        """`num_links` [P], from what the other measures compute anyway."""
        return self.population.num_links

    def masses(self) -> tuple[Array, Array]:
        """The links at each locus, in the order of the loci, and the links of each genome."""
        raise ValueError("centre_of_mass needs matrix genomes, whose loci have an order")


def count_runs(levels: Array, *other_keys: Array) -> Array:
    """The distinct entries of sorted keys along the last axis, without those that are absent."""
    differ = (key[..., 1:] != key[..., :-1] for key in (levels, *other_keys))
    changes = functools.reduce(jnp.logical_or, differ)
    first = jnp.concatenate([jnp.ones_like(levels[..., :1], bool), changes], axis=-1)
    return total((first & (levels != ABSENT)).ravel())


def _count_bits(words: Array) -> Array:
    return lax.population_count(words).sum(axis=-1, dtype=jnp.int32)


def _packed(flags: Array) -> Array:
    bits = jnp.pad(flags, ((0, 0), (0, -flags.shape[1] % 16))).reshape(len(flags), -1, 16)
    powers = (2 ** np.arange(16)).astype(np.uint16)
    return jnp.where(bits, powers, 0).sum(axis=-1, dtype=jnp.uint16)


class FixedLinks(Links):
    """For genomes in which each place of `weights` always stands for the same link."""

    def num_loci(self) -> int:
        return math.prod(self.population.weights.shape[1:])

    @property
    def _tile(self) -> int:
        """Two million bits: as floats they fit a CPU's cache, and they still fill a card."""
        return max(1, 2**21 // self.num_loci())

    def _bit_sets(self) -> Array:
        """Each genome's enabled links, packed 16 to a word: uint16 [P, words]."""

        def flags(genomes: Any) -> Array:
            return genomes.enabled.reshape(len(genomes), -1).astype(bool)

        def natively(run: Run, genomes: Any) -> Array:
            size, num_loci = (every := flags(genomes)).shape
            words = shaped(size, -(-num_loci // 16), dtype=jnp.uint16)
            return run(Call("pack_bits", None, [every], [words]))[0]

        def plainly(genomes: Any) -> Array:
            return _packed(flags(genomes))

        return choice.either("pack_bits", natively, plainly, self.population)

    def _counts(self) -> Array:
        """For each locus, the genomes with that link: float32 [loci]."""
        sets, size = self._bit_sets(), min(len(self.population), self._tile)
        tiles = jnp.pad(sets, ((0, -len(sets) % size), (0, 0))).reshape(-1, size, sets.shape[1], 1)

        def count(words: Array) -> Array:
            bits = (words >> np.arange(16, dtype=np.uint16) & 1).reshape(size, -1)
            return matmul(jnp.ones(size, jnp.float32), bits.astype(jnp.float32))

        return total(lax.map(count, tiles).T)[: self.num_loci()]

    def count(self, members: Array) -> tuple[Array, Array]:
        union, each = self.sketch(members)
        return _count_bits(union), total(each)

    def sketch(self, members: Array) -> tuple[Array, Array]:
        sets = jnp.where(members[:, None], self._bit_sets(), 0)
        return lax.reduce_or(sets, (0,)), _count_bits(sets)

    def count_sketched(self, sketches: Array) -> Array:
        return _count_bits(lax.reduce_or(sketches, (0,)))

    def sum_over_loci(self, term: Callable[[Array], Array]) -> Array:
        return total(term(self._counts()))

    def most_distinct(self) -> Array:
        return jnp.minimum(total(self._counts()), self.num_loci())

    def differences_from(self, pivot: Any) -> Array:
        counts = self._counts()
        return total(jnp.where(pivot.enabled.ravel(), len(self.population) - counts, counts))

    def count_distinct(self, levels: Array) -> Array:
        return count_runs(jnp.sort(levels.T, stable=False))

    def sizes(self) -> Array:
        return _count_bits(self._bit_sets())

    def masses(self) -> tuple[Array, Array]:
        down_the_columns = self._counts().reshape(self.population.weights.shape[1:]).T.ravel()
        return down_the_columns, self.sizes().astype(jnp.float32)
