"""The species of matrix genomes: their shapes, in groups if there are too many to populate."""

import itertools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

_GENOMES_PER_SPECIES, _MAX_SPECIES = 5, 256


class Shapes(NamedTuple):
    """For each depth, every layer's `widths` are cut into `num_bins` ranges of about equal size."""

    widths: range
    num_bins: tuple[int, ...]

    @classmethod
    def of(cls, widths: range, depths: range, population_size: int) -> "Shapes":
        """With one layer each width is a species, as in the paper. Depths share the rest evenly."""
        room, num_bins = (
            min(population_size // _GENOMES_PER_SPECIES, _MAX_SPECIES),
            [0] * (depths[0] - 1),
        )
        for depth in depths:
            share = room / (depths.stop - depth) if depths[-1] > 1 else len(widths)
            num_bins.append(int(np.clip(max(share, 0) ** (1 / depth) + 1e-9, 1, len(widths))))
            room -= num_bins[-1] ** depth
        return cls(widths, tuple(num_bins))

    @property
    def _counts(self) -> list[int]:
        return [bins**depth for depth, bins in enumerate(self.num_bins, 1)]

    @property
    def num_species(self) -> int:
        """S."""
        return sum(self._counts)

    def species(self, population: Any) -> Array:
        """Each genome's species [P], from 0."""
        if len(self.num_bins) == 1:
            return population.num_hidden - self.widths.start
        last = population.num_layers - 1
        bins, number = jnp.array(self.num_bins, jnp.int32)[last], jnp.zeros_like(last)
        for width in jnp.unstack(population.widths, axis=1):
            own = (width - self.widths.start) * bins // len(self.widths)
            number = jnp.where(width > 0, number * bins + own, number)
        return jnp.array(np.cumsum([0, *self._counts]), jnp.int32)[last] + number

    def listed(self) -> list[tuple[range, ...]]:
        """For each species, the widths that each of its layers can have."""

        def ranges(bins: int) -> list[range]:
            ends = [-(-number * len(self.widths) // bins) for number in range(bins + 1)]
            return [self.widths[start:end] for start, end in itertools.pairwise(ends)]

        return [
            shape
            for depth, bins in enumerate(self.num_bins, 1)
            if bins
            for shape in itertools.product(ranges(bins), repeat=depth)
        ]
