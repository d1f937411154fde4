"""How genomes are made, crossed, mutated and compared: a value that an algorithm holds."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.live import highest
from neuroevo_jax.core.pytree import put, take, where
from neuroevo_jax.core.random import jax_keys, split
from neuroevo_jax.core.settings import Settings, function
from neuroevo_jax.genomes.base import Genome

# For each capacity, by the name of its setting, how often it prevented a mutation.
Overflows = dict[str, Array]


def check_alike(name: str, genomes: Any, like: Genome) -> None:
    """Refuse genomes of another type or shape."""

    def shapes(tree: Any) -> list[Any]:
        return [jnp.shape(leaf) for leaf in jax.tree.leaves(tree)]

    if type(genomes) is not type(like) or shapes(genomes) != shapes(like):
        raise ValueError(f"{name} must be shaped like {like!r}, got {genomes!r}")


def first_near(
    distance_from: Callable[[Any, Any], Array],
    population: Any,
    representatives: Any,
    num_old: Array,
    threshold: Array,
) -> tuple[Array, Array]:
    """`Operators.assign_species` for this distance."""

    def goes_on(loop: tuple[Array, Array, Array]) -> Array:
        return (loop[0] < len(representatives)) & highest(loop[2] >= threshold)

    def compare(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        slot, slots, nearest = loop
        placed = nearest < threshold
        other = where(slot < num_old, representatives[slot], population[placed.argmin()])
        gap = distance_from(population, other)
        closer = ~placed & (gap < nearest)
        return slot + 1, jnp.where(closer, slot, slots), jnp.where(closer, gap, nearest)

    size = len(population)
    start = jnp.int32(0), jnp.zeros(size, jnp.int32), jnp.full(size, jnp.inf, jnp.float32)
    _, slots, nearest = lax.while_loop(goes_on, compare, start)
    return slots, nearest < threshold


class Operators(Settings, tag="operators"):
    """Operators for any genome type, from functions of single genomes that are written in JAX.

    `MatrixOperators` and `GraphOperators` have operators of their own, and a function that is
    given takes the place of one. An algorithm calls the methods, which work on populations.

    Attributes:
        first_fn: `first_fn(key, num_inputs, num_outputs)` makes a first genome in your own way.
        cross_fn: `cross_fn(key, parent, mate)` replaces the crossover.
        mutate_fn: `mutate_fn(key, genome)` replaces all mutation, so its rates no longer apply.
        distance_fn: `distance_fn(a, b)` replaces the distance. It should be 0 for clones and about
            1 for unrelated genomes.
    """

    _: KW_ONLY
    first_fn: Callable[..., Any] | None = function()
    cross_fn: Callable[..., Any] | None = function()
    mutate_fn: Callable[..., Any] | None = function()
    distance_fn: Callable[..., Any] | None = function()

    def shapes(self, population_size: int) -> Any:
        """The genomes' `Shapes`, if those can serve as species; otherwise None."""
        return None

    def distance_scale(self, arity: tuple[int, int]) -> Array | float:
        """About the distance between two unrelated genomes."""
        return 1.0

    def adopt(self, genomes: Any) -> Any:
        """A population from elsewhere with these operators' capacities, or an error."""
        return genomes.tidied()

    def first(self, key: Array, size: int, arity: tuple[int, int]) -> Any:
        """A random population."""
        make = self._needed("first_fn")
        genomes = jax.vmap(lambda own_key: make(own_key, *arity))(jax_keys(key, size))
        if not isinstance(genomes, Genome):
            raise ValueError(f"first_fn must return a genome, got {type(genomes).__name__}")
        return self.adopt(genomes.matching(*arity))

    def cross(self, key: Array, population: Any, parents: Array, mates: Array) -> Any:
        """A child for each pair of indices. A parent that is its own mate is copied."""
        pairs = population[parents], population[mates]
        return self._where_wanted("cross_fn", key, parents != mates, *pairs)

    def mutate(self, key: Array, children: Any, mutable: Array) -> tuple[Any, Overflows]:
        """`children`, with those in the mask `mutable` [P] mutated."""
        return self._where_wanted("mutate_fn", key, mutable, children), {}

    def breed(
        self, key: Array, population: Any, parents: Array, mates: Array, mutable: Array
    ) -> tuple[Any, Overflows]:
        """`cross`, then `mutate`."""
        cross_key, mutation_key = split(key)
        return self.mutate(mutation_key, self.cross(cross_key, population, parents, mates), mutable)

    def replace_by_children(
        self, key: Array, population: Any, parents: Array, mates: Array, mutable: Array, kept: Any
    ) -> tuple[Any, Overflows]:
        """`breed`, for a population of which nothing is needed after but the genomes in `kept`."""
        return self.breed(key, population, parents, mates, mutable)

    def mutants_over(
        self, old: Any, key: Array, sources: Any, parents: Array, mutable: Array
    ) -> tuple[Any, Overflows]:
        """`old`, with a copy of `sources[parents[i]]` at each place i whose parent is not negative.

        The `mutable` copies mutate. Nothing else is needed of `old` after.
        """
        copied = parents.clip(0)
        children, overflows = self.breed(key, sources, copied, copied, mutable)
        return put(children, jnp.arange(len(parents)), old, parents < 0), overflows

    def add_difference(
        self, children: Any, population: Any, plus: Array, minus: Array, scale: Array
    ) -> Any:
        """`children`, each moved by its `scale` times the weights of `plus` less those of `minus`.

        Those two index `population`. Only weights that all three have are moved.
        """
        added, taken = population[plus], population[minus]
        shared = children.enabled & added.enabled & taken.enabled
        gaps = jnp.where(shared, added.weights - taken.weights, 0)
        moved = children.weights + jax.vmap(jnp.multiply)(scale, gaps)
        return children.with_weights(where(scale != 0, moved, children.weights))

    def distance(self, first: Any, second: Any) -> Array:
        """The distance [P] between the genomes at each index of two populations."""
        return jax.vmap(self._needed("distance_fn"))(first, second).astype(jnp.float32)

    def distance_from(self, population: Any, other: Any) -> Array:
        """The distance [P] of each genome from one `other`."""
        return self.distance(population, take(other[None], jnp.zeros(len(population), int)))

    def all_distances(self, first: Any, second: Any) -> Array:
        """The distance [P, Q] between every two genomes."""
        return lax.map(lambda genome: self.distance_from(second, genome), first)

    @property
    def distances_at_once(self) -> int:
        """`all_distances` from so many genomes costs about what `distance_from` one does."""
        return 1

    def assign_species(
        self, population: Any, representatives: Any, num_old: Array, threshold: Array
    ) -> tuple[Array, Array]:
        """Each genome's slot [P], and whether it is within `threshold` of that slot's genome.

        A genome takes the first slot that is so near. The first `num_old` have `representatives`.
        In each later one the first genome that is still unplaced is the founder. A genome that is
        near to none takes the nearest.
        """
        return first_near(self.distance_from, population, representatives, num_old, threshold)

    def _needed(self, name: str) -> Callable[..., Any]:
        if (given := getattr(self, name)) is None:
            raise ValueError(f"this algorithm needs operators with a {name}")
        return given

    def _where_wanted(self, name: str, key: Array, wanted: Array, genomes: Any, *more: Any) -> Any:
        made = jax.vmap(self._needed(name))(jax_keys(key, len(genomes)), genomes, *more)
        check_alike(f"the genomes from {name}", made, genomes)
        made = self.adopt(made.matching(*genomes.arity))
        made = jax.tree.map(lambda new, old: new.astype(old.dtype), made, genomes)
        return where(wanted, made, genomes)
