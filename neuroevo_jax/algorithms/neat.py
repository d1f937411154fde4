"""NEAT (Stanley and Miikkulainen, "Evolving Neural Networks through Augmenting Topologies") and
DynNEAT (Krčah, "Effects of Speciation on Evolution of Neural Networks in Highly Dynamic
Environments")."""

from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.algorithms import shares
from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.speciation import Species, no_species, speciate
from neuroevo_jax.core import selection
from neuroevo_jax.core.platform import Form, by_platform
from neuroevo_jax.core.pytree import Pytree, is_traced
from neuroevo_jax.core.random import below, gene_bits, normal, random_bits, split, uniforms, unit
from neuroevo_jax.core.settings import check_count, choice, count, number, rate
from neuroevo_jax.core.tiling import map_tiles, tile_size, update_where
from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.genomes.graph import structure, variation
from neuroevo_jax.genomes.graph.genome import GraphGenome

_THRESHOLD_RANGE = (1e-6, 1e6)
# Species smaller than this on average would be all elites, and stand still.
_GENOMES_PER_SPECIES = 5


class NEATState(Pytree):
    """The genomes to score next, and the species of the generation before."""

    population: GraphGenome
    species: Species


class NEAT(Algorithm):
    """Grows `GraphGenome`s from a minimal network, in species of similar genomes.

    The defaults are chosen for solving problems; `ne.papers.dynneat_arms()` has the paper's.
    docs/settings.md explains every setting. Any of them can be given by name.
    """

    _: KW_ONLY
    population_size: int = count(150, low=2)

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

    crossover_rate: float = rate(0.75)
    inherit_disabled_rate: float = rate(0.75)
    survival_rate: float = rate(0.1)
    num_elites: int = count(1, low=0)

    speciation: bool = choice(True)
    threshold: float = number(3.0, *_THRESHOLD_RANGE)
    target_species: int | None = count(10, optional=True)
    threshold_step: float = number(0.05, high=0.5)
    weight_coefficient: float = number(2.0)
    max_species: int = count(64)
    min_species_size: int = count(5, low=0)
    window: int = count(1, high=shares.MAX_WINDOW, traced=True)
    raw_fitness: bool = choice(False)
    rounding: str = choice("random", ("random", "largest_remainder"))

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
    def _wanted_species(self) -> int | None:
        most = max(1, self.population_size // _GENOMES_PER_SPECIES)
        return None if self.target_species is None else min(self.target_species, most)

    def clipped(self, weights: Array) -> Array:
        """New weights, kept within `max_weight`."""
        return jnp.clip(weights, -self.max_weight, self.max_weight)

    def adopt(self, genomes: Any) -> GraphGenome:
        if not isinstance(genomes, GraphGenome):
            raise ValueError(f"{type(self).__name__} cannot start from a {type(genomes).__name__}")
        for name, value in self._network_options.items():
            if getattr(genomes, name) != value:
                raise ValueError(f"start has {name}={getattr(genomes, name)!r}; set the same here")
        max_hidden, max_links = self.capacities(genomes.arity)
        if not is_traced(genomes):
            check_count("max_hidden (for start)", max_hidden, int(np.max(genomes.num_hidden)))
            check_count("max_links (for start)", max_links, int(np.max(genomes.num_genes)))
        return genomes.resized(max_hidden, max_links)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> NEATState:
        bits = gene_bits(key, self.population_size, (arity[0] + 1) * arity[1])
        weights = self.clipped(self.initial_deviation * normal(unit(bits)))
        population = start or structure.minimal_population(
            weights, arity, *self.capacities(arity), **self._network_options
        )
        num_slots = self.max_species if self.speciation else 1
        return NEATState(population, no_species(population, num_slots, self.threshold))

    def next_state(self, key: Array, state: NEATState, fitness: Array) -> tuple[NEATState, Info]:
        select_key, breed_key = split(key)
        population = state.population
        species, slots, num_unplaced = self.speciate(state.species, population)
        species, parents, mates, elite, members = self.select(select_key, species, slots, fitness)
        children, overflows = self.breed(breed_key, population, parents, mates, elite)
        sizes = selection.species_sizes(slots, len(species.ids))
        info = Info(species.ids, sizes, overflows | {"max_species": num_unplaced})
        return NEATState(children, species.replace(representatives=population[members])), info

    def speciate(self, species: Species, population: GraphGenome) -> tuple[Species, Array, Array]:
        """`speciation.speciate`, then a step of the threshold towards the target count."""
        if not self.speciation:
            one, slots = jnp.ones((), jnp.int32), jnp.zeros(len(population), jnp.int32)
            return species.replace(ids=one[None], num_created=one), slots, one - 1
        species, slots, num_unplaced = speciate(species, population, self.weight_coefficient)
        if target := self._wanted_species:
            excess = jnp.sign((species.ids > 0).sum(dtype=jnp.int32) - target)
            threshold = species.threshold * (1 + self.threshold_step * excess)
            species = species.replace(threshold=jnp.clip(threshold, *_THRESHOLD_RANGE))
        return species, slots, num_unplaced

    def select(self, key: Array, species: Species, slots: Array, fitness: Array) -> tuple[Any, ...]:
        """The species with this generation on record; each child's fitter parent, other parent
        and elite flag [P]; and a random member [S] of each species."""
        history = shares.remember(species.history, fitness, slots, self.window)
        species = species.replace(history=history)
        tie_key, size_key, parent_key, representative_key = split(key, 4)
        size, num_slots = self.population_size, len(species.ids)
        ranked = selection.best_first(tie_key, fitness)
        ranked, old = selection.group(ranked, slots[ranked], num_slots)
        new = selection.blocks(self.offspring(size_key, species, old.sizes > 0), size)

        # Less a little, because 0.2 * 15 is just over 3 in float32.
        num_fit = jnp.ceil(self.survival_rate * old.sizes - 1e-3).astype(jnp.int32)[new.species]
        chance, first, second = uniforms(parent_key, 3, size)
        first, second = below(first, num_fit), below(second, num_fit)
        second = jnp.where(chance < self.crossover_rate, second, first)
        elite = new.offsets < jnp.minimum(self.num_elites, old.sizes[new.species])
        parents, mates = (
            ranked[old.starts[new.species] + jnp.where(elite, new.offsets, rank)]
            for rank in (jnp.minimum(first, second), jnp.maximum(first, second))
        )
        anyone = old.starts + below(uniforms(representative_key, num_slots), old.sizes)
        return species, parents, mates, elite, ranked[jnp.minimum(anyone, size - 1)]

    def offspring(self, key: Array, species: Species, alive: Array) -> Array:
        """How many children [S] each species gets."""
        share = shares.shares(species.history, self.raw_fitness)
        # With enough species, the worst gets no minimum, or a far-flung mutant's would never die.
        worst = share == jnp.where(alive, share, jnp.inf).min()
        expendable = worst & (share < share.max()) & (alive.sum() >= (self._wanted_species or 2))
        minimum = jnp.where(expendable, 0, self.min_species_size)
        at_random = self.rounding == "random"
        return shares.apportion(key, share, alive, self.population_size, minimum, at_random)

    def breeding_tile(self, form: Form, population: GraphGenome) -> int:
        """How many children are made at once."""
        return tile_size(form, 4 * population.max_links)

    def breed(
        self, key: Array, population: GraphGenome, parents: Array, mates: Array, elite: Array
    ) -> tuple[GraphGenome, dict[str, Array]]:
        """The children, and how often each capacity prevented a mutation."""

        def in_form(form: Form) -> tuple[GraphGenome, dict[str, Array]]:
            def on_tile(tile: tuple[Array, ...]) -> tuple[GraphGenome, dict[str, Array]]:
                keys, parents, mates, elite = tile
                cross_key, mutation_key, growth_key = split(keys[0], 3)
                pairs = population[parents], population[mates]
                children = variation.cross(form, cross_key, *pairs, self.inherit_disabled_rate)
                return self.grow(
                    form, growth_key, self.mutate(mutation_key, children, ~elite), ~elite
                )

            items = random_bits(key, len(parents), 2), parents, mates, elite
            return map_tiles(on_tile, items, self.breeding_tile(form, population))

        children, blocked = by_platform(in_form)
        return children, {name: flags.sum(dtype=jnp.int32) for name, flags in blocked.items()}

    def mutate(self, key: Array, children: GraphGenome, mutable: Array) -> GraphGenome:
        """Mutate the weights and enable flags of the children in the mask `mutable` [P]."""
        chance_key, step_key, weight_key, toggle_key = split(key, 4)
        mutated = mutable & (uniforms(chance_key, len(children)) < self.mutation_rate)
        children = variation.mutate_weights(
            weight_key,
            children,
            gene_rate=mutated * self.weight_rate,
            step=self.weight_step
            * jnp.exp(self.step_spread * normal(unit(random_bits(step_key, len(children))))),
            redraw_rate=self.redraw_rate,
            deviation=self.initial_deviation,
            limit=self.max_weight,
        )
        rates = mutable * self.enable_rate, mutable * self.disable_rate
        return variation.toggle_links(toggle_key, children, *rates)

    def grow(
        self, form: Form, key: Array, children: GraphGenome, mutable: Array
    ) -> tuple[GraphGenome, dict[str, Array]]:
        """Add nodes and links. Also returns, for each capacity, the children that it held back."""
        numbers = unit(gene_bits(key, len(children), 4 + structure.NUM_PICKS))
        rates = jnp.array([self.add_node_rate, self.add_link_rate], jnp.float32)
        wanted = mutable[:, None] & (numbers[:, :2] < rates)

        def grow_some(items: tuple[GraphGenome, Array], rows: Array) -> tuple[GraphGenome, Array]:
            deviations = jnp.array([self.bias_deviation, self.link_deviation], jnp.float32)
            weights = self.clipped(deviations * normal(numbers[rows, 2:4]))
            return jax.vmap(structure.grow)(items[0], wanted[rows], numbers[rows, 4:], weights)

        items = children, jnp.zeros_like(wanted)
        children, blocked = update_where(form, wanted.any(axis=1), grow_some, items)
        return children, {"max_hidden": blocked[:, 0], "max_links": blocked[:, 1]}


class DynNEAT(NEAT):
    """NEAT for fitness that moves: a species is sized by its best mean in the last `window`
    generations, 5 by default. It takes the same settings."""

    _: KW_ONLY
    window: int = count(5, high=shares.MAX_WINDOW, traced=True)
