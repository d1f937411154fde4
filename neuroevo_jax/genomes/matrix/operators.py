"""The matrix genome's operators."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_traced, where
from neuroevo_jax.core.settings import check_count, count, rate
from neuroevo_jax.genomes.matrix import distance, variation
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.genomes.operators import Operators, Overflows


class MatrixOperators(Operators, tag="matrix-operators"):
    """The operators of Foo, Goh and Li for `MatrixGenome`s. The defaults are the paper's.

    Attributes:
        min_hidden: The fewest hidden nodes.
        max_hidden: The most hidden nodes, and the matrix's width.
        initial_link_rate: The share of input links that the first generation has enabled.
        mutation_rate: The chance that an enabled weight is redrawn from [-1, 1].
        enable_rate: The chance that a disabled link of a live node is enabled.
        disable_rate: The chance that an enabled input link is disabled.
    """

    _: KW_ONLY
    min_hidden: int = count(1)
    max_hidden: int = count(14)
    initial_link_rate: float = rate(0.5)
    mutation_rate: float = rate(0.015)
    enable_rate: float = rate(0.01)
    disable_rate: float = rate(0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("min_hidden (at most max_hidden)", self.min_hidden, 1, self.max_hidden)

    @property
    def widths(self) -> range:
        return range(self.min_hidden, self.max_hidden + 1)

    def adopt(self, genomes: Any) -> MatrixGenome:
        if not isinstance(genomes, MatrixGenome):
            raise ValueError(f"matrix genomes cannot start from a {type(genomes).__name__}")
        if not is_traced(genomes.num_hidden):
            low, high = np.min(genomes.num_hidden), np.max(genomes.num_hidden)
            if low < self.min_hidden or high > self.max_hidden:
                raise ValueError(
                    f"start has {low} to {high} hidden nodes, outside min_hidden="
                    f"{self.min_hidden} and max_hidden={self.max_hidden}"
                )
        weights = genomes.tidied().weights[..., : self.max_hidden]
        padding = ((0, 0), (0, 0), (0, self.max_hidden - weights.shape[-1]))
        num_hidden = jnp.clip(genomes.num_hidden, self.min_hidden, self.max_hidden)
        return genomes.replace(weights=jnp.pad(weights, padding), num_hidden=num_hidden)

    def first(self, key: Array, size: int, arity: tuple[int, int]) -> Any:
        if self.first_fn:
            return super().first(key, size, arity)
        widths = self.min_hidden, self.max_hidden
        return variation.random_population(key, size, arity, *widths, self.initial_link_rate)

    def cross(self, key: Array, population: Any, parents: Array, mates: Array) -> Any:
        """Columns of the parent up to half the narrower one's width, then those of the mate."""
        if self.cross_fn:
            return super().cross(key, population, parents, mates)
        cut = jnp.minimum(population.num_hidden[parents], population.num_hidden[mates]) // 2
        return variation.splice(population, parents, mates, cut, cut)

    def join_halves(self, key: Array, population: Any, parents: Array, mates: Array) -> Any:
        """The left half of each parent, then the right half of its mate, whatever their widths."""
        if self.cross_fn:
            return super().cross(key, population, parents, mates)
        half = population.num_hidden // 2
        return variation.splice(population, parents, mates, half[parents], half[mates])

    def mutate(self, key: Array, children: Any, mutable: Array) -> tuple[Any, Overflows]:
        if self.mutate_fn:
            return super().mutate(key, children, mutable)
        rates = self.mutation_rate, self.enable_rate, self.disable_rate
        return where(mutable, variation.mutate(key, children, *rates), children), {}

    def breed(
        self, key: Array, population: Any, parents: Array, mates: Array, mutable: Array
    ) -> tuple[Any, Overflows]:
        if self.cross_fn or type(self).cross is not MatrixOperators.cross:
            return super().breed(key, population, parents, mates, mutable)
        # This crossover draws nothing, so the mutation has the key to itself.
        return self.mutate(key, self.cross(key, population, parents, mates), mutable)

    def distance(self, first: Any, second: Any) -> Array:
        if self.distance_fn:
            return super().distance(first, second)
        return distance.paired_distance(first, second)

    def all_distances(self, first: Any, second: Any) -> Array:
        if self.distance_fn or type(self).distance is not MatrixOperators.distance:
            return super().all_distances(first, second)
        return distance.all_distances(first, second)
