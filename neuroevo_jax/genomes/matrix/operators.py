"""The matrix genome's operators."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_traced, where
from neuroevo_jax.core.random import genome_seeds, redraw, split, uniforms
from neuroevo_jax.core.settings import check_count, count, rate
from neuroevo_jax.genomes.matrix import distance, native, reshaping, variation
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.genomes.matrix.layered import LayeredGenome
from neuroevo_jax.genomes.matrix.shapes import Shapes
from neuroevo_jax.genomes.matrix.stack import MAX_LAYERS
from neuroevo_jax.genomes.operators import Operators, Overflows


class MatrixOperators(Operators, tag="matrix-operators"):
    """The operators of Foo, Goh and Li for `MatrixGenome`s. The defaults are the paper's.

    Attributes:
        min_hidden: The fewest nodes in a hidden layer.
        max_hidden: The most nodes in a hidden layer, and the matrix's width.
        min_layers: The fewest hidden layers. Equal to `max_layers`, it fixes the depth.
        max_layers: The most hidden layers, up to 8. With more than 1, the genomes are
            `LayeredGenome`s.
        add_layer_rate: The chance that a child gains a layer that repeats its last.
        delete_layer_rate: The chance that a child loses its last layer.
        initial_link_rate: The share of input links that the first generation has enabled. Links
            from the bias and to the outputs always are.
        mutation_rate: The chance that an enabled weight is redrawn from [-1, 1].
        enable_rate: The chance that a disabled link of a live node is enabled.
        disable_rate: The chance that an enabled input link is disabled.
    """

    _: KW_ONLY
    min_hidden: int = count(1)
    max_hidden: int = count(14)
    min_layers: int = count(1)
    max_layers: int = count(1, high=MAX_LAYERS)
    add_layer_rate: float = rate(0.02)
    delete_layer_rate: float = rate(0.02)
    initial_link_rate: float = rate(0.5)
    mutation_rate: float = rate(0.015)
    enable_rate: float = rate(0.01)
    disable_rate: float = rate(0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("min_hidden (at most max_hidden)", self.min_hidden, 1, self.max_hidden)
        check_count("min_layers (at most max_layers)", self.min_layers, 1, self.max_layers)

    @property
    def _widths(self) -> range:
        return range(self.min_hidden, self.max_hidden + 1)

    @property
    def _depths(self) -> range:
        return range(self.min_layers, self.max_layers + 1)

    def shapes(self, population_size: int) -> Shapes:
        return Shapes.of(self._widths, self._depths, population_size)

    def _check_widths(self, widths: Any) -> None:
        """Refuse concrete widths [P, layers] that these operators could not have made."""
        if is_traced(widths):
            return
        widths = np.asarray(widths)
        used = np.r_[widths[:, 0], widths[widths > 0]]
        if used.min() < self.min_hidden or used.max() > self.max_hidden:
            raise ValueError(
                f"start has {used.min()} to {used.max()} hidden nodes in a layer, outside "
                f"min_hidden={self.min_hidden} and max_hidden={self.max_hidden}"
            )
        depths = (widths > 0).sum(axis=1)
        check_count("max_layers (for start)", self.max_layers, int(depths.max()))
        check_count("min_layers (for start)", self.min_layers, 1, int(depths.min()))

    def _adopt_layers(self, genomes: Any) -> Any:
        if isinstance(genomes, MatrixGenome):
            widths = genomes.num_hidden[:, None]
            genomes = LayeredGenome(genomes.weights, widths, genomes.arity[1], genomes.activation)
        self._check_widths(genomes.widths)
        genomes = genomes.tidied().resized(self.max_layers, self.max_hidden)
        is_used = (genomes.widths > 0).at[:, 0].set(True)
        genomes = genomes.replace(widths=is_used * genomes.widths.clip(self.min_hidden))
        if self.max_layers > 1:
            return genomes
        return MatrixGenome(
            genomes.weights, genomes.num_hidden, genomes.num_outputs, genomes.activation
        )

    def adopt(self, genomes: Any) -> Any:
        if not isinstance(genomes, MatrixGenome | LayeredGenome):
            raise ValueError(f"matrix genomes cannot start from a {type(genomes).__name__}")
        if self.max_layers > 1 or isinstance(genomes, LayeredGenome):
            return self._adopt_layers(genomes)
        self._check_widths(genomes.num_hidden[:, None])
        weights = genomes.tidied().weights[..., : self.max_hidden]
        padding = ((0, 0), (0, 0), (0, self.max_hidden - weights.shape[-1]))
        num_hidden = jnp.clip(genomes.num_hidden, self.min_hidden, self.max_hidden)
        return genomes.replace(weights=jnp.pad(weights, padding), num_hidden=num_hidden)

    def first(self, key: Array, size: int, arity: tuple[int, int]) -> Any:
        if self.first_fn:
            return super().first(key, size, arity)
        if self.max_layers > 1:
            shapes = self._widths, self._depths
            return variation.random_layers(key, size, arity, *shapes, self.initial_link_rate)
        widths = self.min_hidden, self.max_hidden
        return variation.random_population(key, size, arity, *widths, self.initial_link_rate)

    def cross(self, key: Array, population: Any, parents: Array, mates: Array) -> Any:
        """Columns of the parent up to half the narrower one's width, then those of the mate."""
        if self.cross_fn:
            return super().cross(key, population, parents, mates)
        widths = self._widths_of(population)
        cut = jnp.minimum(widths[parents], widths[mates]) // 2
        return self._splice(population, parents, mates, cut, cut)

    def join_halves(self, key: Array, population: Any, parents: Array, mates: Array) -> Any:
        """The left half of each parent, then the right half of its mate, whatever their widths."""
        if self.cross_fn:
            return super().cross(key, population, parents, mates)
        half = self._widths_of(population) // 2
        return self._splice(population, parents, mates, half[parents], half[mates])

    def _widths_of(self, population: Any) -> Array:
        return population.widths if self.max_layers > 1 else population.num_hidden

    def _splice(self, population: Any, parents: Array, mates: Array, *places: Array) -> Any:
        if self.max_layers > 1:
            return reshaping.splice(population[parents], population[mates], *places)
        return variation.splice(population, parents, mates, *places)

    def _with_new_depths(self, key: Array, mutants: Any) -> Any:
        if len(self._depths) == 1:
            return mutants
        chance_key, noise_key = split(redraw(split(key)[0]))
        chance = uniforms(chance_key, len(mutants))
        _, noise = variation.chance_and_noise(genome_seeds(noise_key, len(mutants)), mutants)
        adds, deletes = chance < self.add_layer_rate, 1 - chance <= self.delete_layer_rate
        deletes &= mutants.num_layers > self.min_layers
        return reshaping.change_depth(mutants, adds, deletes, noise)

    def mutate(self, key: Array, children: Any, mutable: Array) -> tuple[Any, Overflows]:
        if self.mutate_fn:
            return super().mutate(key, children, mutable)
        rates = self.mutation_rate, self.enable_rate, self.disable_rate
        mutants = self._with_new_depths(key, variation.mutate(key, children, *rates))
        return where(mutable, mutants, children), {}

    def breed(
        self, key: Array, population: Any, parents: Array, mates: Array, mutable: Array
    ) -> tuple[Any, Overflows]:
        if self.cross_fn or type(self).cross is not MatrixOperators.cross:
            return super().breed(key, population, parents, mates, mutable)
        # This crossover draws nothing, so the mutation has the key to itself.
        return self.mutate(key, self.cross(key, population, parents, mates), mutable)

    def add_difference(
        self, children: Any, population: Any, plus: Array, minus: Array, scale: Array
    ) -> Any:
        def plainly(*arguments: Any) -> Array:
            return Operators().add_difference(*arguments).weights

        arguments = children, population, plus, minus, scale
        return children.with_weights(native.either(native.subtract, plainly, *arguments))

    def distance(self, first: Any, second: Any) -> Array:
        if self.distance_fn:
            return super().distance(first, second)
        return distance.paired_distance(first, second)

    @property
    def distances_at_once(self) -> int:
        is_product = not self.distance_fn and type(self).distance is MatrixOperators.distance
        return 32 if is_product else 1

    def all_distances(self, first: Any, second: Any) -> Array:
        if self.distances_at_once == 1:
            return super().all_distances(first, second)
        return distance.all_distances(first, second)
