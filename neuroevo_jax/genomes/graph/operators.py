"""The graph genome's operators."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.platform import Form, by_platform
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.random import (
    gene_bits,
    genome_seeds,
    normal,
    random_bits,
    split,
    uniforms,
    unit,
)
from neuroevo_jax.core.settings import check_count, choice, count, number, rate
from neuroevo_jax.core.tiling import map_tiles, tile_size, update_where
from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.genomes.graph import markings, structure, variation
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.operators import Operators, Overflows


class _Draws(NamedTuple):
    """Each child's own randomness. It is drawn before the children are cut into tiles."""

    mutable: Array  # [P]
    changes_weights: Array  # [P]
    step_noise: Array  # [P], standard normal
    weight_seeds: Array  # [P, 2]
    toggle_seeds: Array  # [P, 2]
    growth_seeds: Array  # [P, 2]


def _minimal_population(
    weights: Array, arity: tuple[int, int], max_hidden: int, max_links: int, **options: Any
) -> GraphGenome:
    """Genomes that link every input and the bias to every output, with weights [P, (I + 1) O]."""
    (size, num_genes), first_hidden = weights.shape, arity[0] + 1
    output, source = np.divmod(np.arange(num_genes, dtype=np.int32), first_hidden)

    def genes(values: Any) -> Array:
        values = jnp.broadcast_to(values, weights.shape)
        return jnp.pad(values, ((0, 0), (0, max_links - num_genes)))

    return GraphGenome(
        weights=genes(weights),
        num_hidden=jnp.zeros(size, jnp.int32),
        num_genes=jnp.full(size, num_genes, jnp.int32),
        sources=genes(source),
        targets=genes(first_hidden + max_hidden + output),
        active=genes(True),
        markings=genes(
            markings.link_marking(jnp.asarray(source), jnp.asarray(first_hidden + output))
        ),
        hidden_ids=jnp.zeros((size, max_hidden), jnp.int32),
        num_inputs=arity[0],
        num_outputs=arity[1],
        **options,
    )


def _in_tiles(function: Any, items: Any, max_links: int) -> Any:
    """`function(form, tile)` over the children, a tile of `items` at a time."""

    def in_form(form: Form) -> Any:
        return map_tiles(lambda tile: function(form, tile), items, tile_size(form, 4 * max_links))

    return by_platform(in_form)


def _count_overflows(blocked: Array) -> Overflows:
    nodes, links = blocked.sum(axis=0, dtype=jnp.int32)
    return {"max_hidden": nodes, "max_links": links}


class GraphOperators(Operators, tag="graph-operators"):
    """NEAT's operators for `GraphGenome`s. docs/settings.md explains every setting."""

    _: KW_ONLY
    hidden_activation: str = choice("steep_tanh", ACTIVATIONS)
    output_activation: str = choice("identity", ACTIVATIONS)
    recurrent: bool = choice(False)
    max_hidden: int | None = count(None)
    max_links: int | None = count(None)

    initial_deviation: float = number(1.0)
    mutation_rate: float = rate(1.0)
    weight_rate: float = rate(0.08)
    weight_step: float = number(0.4)
    step_spread: float = number(1.0, high=5.0)
    redraw_rate: float = rate(0.01)
    max_weight: float = number(30.0)
    add_node_rate: float = rate(0.05)
    bias_deviation: float = number(0.2)
    add_link_rate: float = rate(0.15)
    link_deviation: float = number(0.3)
    enable_rate: float = rate(0.005)
    disable_rate: float = rate(0.0)
    inherit_disabled_rate: float = rate(0.75)
    weight_coefficient: float = number(2.0)

    def capacities(self, arity: tuple[int, int]) -> tuple[int, int]:
        """`max_hidden` and `max_links` for a problem with these numbers of inputs and outputs."""
        initial = (arity[0] + 1) * arity[1]
        max_hidden = self.max_hidden or min(46 + sum(arity), 128)
        max_links = self.max_links or 16 * -(-(initial + 4 * max_hidden) // 16)
        return max_hidden, check_count("max_links", max_links, low=initial)

    @property
    def _network_options(self) -> dict[str, Any]:
        names = "hidden_activation", "output_activation", "recurrent"
        return {name: getattr(self, name) for name in names}

    @property
    def distance_scale(self) -> Array | float:
        """A gene that only one has, and the mean gap between two first weights."""
        if self.distance_fn:
            return 1.0
        return 1 + self.weight_coefficient * self.initial_deviation * 2 / np.sqrt(np.pi).item()

    def _clipped(self, weights: Array) -> Array:
        return jnp.clip(weights, -self.max_weight, self.max_weight)

    def adopt(self, genomes: Any) -> GraphGenome:
        if not isinstance(genomes, GraphGenome):
            raise ValueError(f"graph genomes cannot start from a {type(genomes).__name__}")
        for name, value in self._network_options.items():
            if getattr(genomes, name) != value:
                raise ValueError(f"start has {name}={getattr(genomes, name)!r}; set the same here")
        max_hidden, max_links = self.capacities(genomes.arity)
        if not is_traced(genomes):
            check_count("max_hidden (for start)", max_hidden, int(np.max(genomes.num_hidden)))
            check_count("max_links (for start)", max_links, int(np.max(genomes.num_genes)))
        return genomes.tidied().resized(max_hidden, max_links)

    def first(self, key: Array, size: int, arity: tuple[int, int]) -> Any:
        if self.first_fn:
            return super().first(key, size, arity)
        bits = gene_bits(genome_seeds(key, size), (arity[0] + 1) * arity[1])
        weights = self._clipped(self.initial_deviation * normal(unit(bits)))
        return _minimal_population(weights, arity, *self.capacities(arity), **self._network_options)

    def _cross_tile(self, form: Form, population: Any, tile: tuple[Array, ...]) -> Any:
        seeds, parents, mates = tile
        pairs = population[parents], population[mates]
        return variation.cross(form, seeds, *pairs, self.inherit_disabled_rate)

    def _draw(self, key: Array, growth_key: Array, mutable: Array) -> _Draws:
        size, (chance_key, step_key, weight_key, toggle_key) = len(mutable), split(key, 4)
        return _Draws(
            mutable,
            mutable & (uniforms(chance_key, size) < self.mutation_rate),
            normal(unit(random_bits(step_key, size))),
            *(genome_seeds(each, size) for each in (weight_key, toggle_key, growth_key)),
        )

    def _mutate_tile(self, form: Form, children: Any, draws: _Draws) -> tuple[Any, Array]:
        """The mutants, and whether each capacity held each back [T, 2]."""
        children = variation.mutate_weights(
            draws.weight_seeds,
            children,
            gene_rate=draws.changes_weights * self.weight_rate,
            step=self.weight_step * jnp.exp(self.step_spread * draws.step_noise),
            redraw_rate=self.redraw_rate,
            deviation=self.initial_deviation,
            limit=self.max_weight,
        )
        rates = draws.mutable * self.enable_rate, draws.mutable * self.disable_rate
        return self._grow(form, variation.toggle_links(draws.toggle_seeds, children, *rates), draws)

    def _grow(self, form: Form, children: Any, draws: _Draws) -> tuple[Any, Array]:
        numbers = unit(gene_bits(draws.growth_seeds, 4 + structure.NUM_PICKS))
        rates = jnp.array([self.add_node_rate, self.add_link_rate], jnp.float32)
        wanted = draws.mutable[:, None] & (numbers[:, :2] < rates)

        def grow_some(items: tuple[Any, Array], rows: Array) -> tuple[Any, Array]:
            deviations = jnp.array([self.bias_deviation, self.link_deviation], jnp.float32)
            weights = self._clipped(deviations * normal(numbers[rows, 2:4]))
            return jax.vmap(structure.grow)(items[0], wanted[rows], numbers[rows, 4:], weights)

        return update_where(form, wanted.any(axis=1), grow_some, (children, jnp.zeros_like(wanted)))

    def cross(self, key: Array, population: Any, parents: Array, mates: Array) -> Any:
        """Children with their parent's structure, and each shared gene from either side."""
        if self.cross_fn:
            return super().cross(key, population, parents, mates)
        return _in_tiles(
            lambda form, tile: self._cross_tile(form, population, tile),
            (genome_seeds(key, len(parents)), parents, mates),
            population.max_links,
        )

    def mutate(self, key: Array, children: Any, mutable: Array) -> tuple[Any, Overflows]:
        """Change weights, enable and disable links, and add nodes and links."""
        if self.mutate_fn:
            return super().mutate(key, children, mutable)
        mutation_key, growth_key = split(key)
        children, blocked = _in_tiles(
            lambda form, tile: self._mutate_tile(form, *tile),
            (children, self._draw(mutation_key, growth_key, mutable)),
            children.max_links,
        )
        return children, _count_overflows(blocked)

    def breed(
        self, key: Array, population: Any, parents: Array, mates: Array, mutable: Array
    ) -> tuple[Any, Overflows]:
        """Our own two steps go through each tile together, while it is in the cache."""
        if self.cross_fn or self.mutate_fn or type(self) is not GraphOperators:
            return super().breed(key, population, parents, mates, mutable)
        cross_key, mutation_key, growth_key = split(split(key)[0], 3)

        def on_tile(form: Form, tile: tuple[Any, _Draws]) -> tuple[Any, Array]:
            return self._mutate_tile(form, self._cross_tile(form, population, tile[0]), tile[1])

        pairs = genome_seeds(cross_key, len(parents)), parents, mates
        draws = self._draw(mutation_key, growth_key, mutable)
        children, blocked = _in_tiles(on_tile, (pairs, draws), population.max_links)
        return children, _count_overflows(blocked)

    def distance(self, first: Any, second: Any) -> Array:
        if self.distance_fn:
            return super().distance(first, second)
        weight = self.weight_coefficient
        return by_platform(lambda form: markings.distance(form, first, second, weight))

    def distance_from(self, population: Any, other: Any) -> Array:
        if self.distance_fn or type(self).distance is not GraphOperators.distance:
            return super().distance_from(population, other)
        return self.distance(population, other[None])
