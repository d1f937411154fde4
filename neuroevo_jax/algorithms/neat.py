"""NEAT (Stanley and Miikkulainen, "Evolving Neural Networks through Augmenting Topologies") and
DynNEAT (Krčah, "Effects of Speciation on Evolution of Neural Networks in Highly Dynamic
Environments")."""

from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms import offspring
from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.speciation import Species, no_species, speciate
from neuroevo_jax.core import selection
from neuroevo_jax.core.pytree import Pytree, is_traced
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import choice, count, number, part, rate
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.graph.operators import GraphOperators
from neuroevo_jax.genomes.operators import Operators

_THRESHOLD_RANGE = (1e-6, 1e6)
# Species smaller than this on average would be all elites, and stand still.
_GENOMES_PER_SPECIES = 5


class NEATState(Pytree):
    """The genomes to score next, and the species of the generation before."""

    population: Genome
    species: Species


class Chosen(NamedTuple):
    """Indices of genomes for each of the P children, and for each of the S species."""

    parents: Array  # [P], the fitter of the two
    mates: Array  # [P]
    is_elite: Array  # [P], for a child that is a copy
    representatives: Array  # [S], a random member


class NEAT(Algorithm, tag="neat"):
    """Grows `GraphGenome`s from a minimal network, in species of similar genomes.

    The defaults are chosen for solving problems; `ne.papers.dynneat_arms()` has the paper's.
    docs/settings.md explains every setting. Those of its `GraphOperators` can be given here too.
    """

    _: KW_ONLY
    population_size: int = count(150, low=2)
    operators: Operators = part(Operators, GraphOperators())

    crossover_rate: float = rate(0.75)
    survival_rate: float = rate(0.1)
    num_elites: int = count(1, low=0)

    speciation: bool = choice(True)
    threshold: float = number(3.0, *_THRESHOLD_RANGE)
    target_species: int | None = count(10, optional=True)
    threshold_step: float = number(0.05, high=0.5)
    max_species: int = count(64)
    min_species_size: int = count(5, low=0)
    window: int = count(1, high=offspring.MAX_WINDOW, traced=True)
    raw_fitness: bool = choice(False)
    rounding: str = choice("random", ("random", "largest_remainder"))

    @property
    def ignores_offset(self) -> bool:
        return not self.raw_fitness and not is_traced(self.window) and int(self.window) == 1

    @property
    def _wanted_species(self) -> int | None:
        most = max(1, self.population_size // _GENOMES_PER_SPECIES)
        return None if self.target_species is None else min(self.target_species, most)

    def adopt(self, genomes: Any) -> Genome:
        return self.operators.adopt(genomes)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> NEATState:
        population = start or self.operators.first(key, self.population_size, arity)
        num_slots = self.max_species if self.speciation else 1
        return NEATState(population, no_species(population, num_slots, self.threshold))

    def next_state(self, key: Array, state: NEATState, fitness: Array) -> tuple[NEATState, Info]:
        select_key, breed_key = split(key)
        population = state.population
        species, slots, num_unplaced = self.speciate(state.species, population)
        species, chosen = self.select(select_key, species, slots, fitness)
        children, overflows = self.operators.breed(
            breed_key, population, chosen.parents, chosen.mates, ~chosen.is_elite
        )
        info = Info(
            species_ids=species.ids,
            species_sizes=selection.species_sizes(slots, len(species.ids)),
            overflows=overflows | {"max_species": num_unplaced},
            parents=jnp.stack([chosen.parents, chosen.mates], axis=1),
        )
        species = species.replace(representatives=population[chosen.representatives])
        return NEATState(children, species), info

    def speciate(self, species: Species, population: Genome) -> tuple[Species, Array, Array]:
        """`speciation.speciate`, then a step of the threshold towards the target count."""
        if not self.speciation:
            one, slots = jnp.ones((), jnp.int32), jnp.zeros(len(population), jnp.int32)
            return species.replace(ids=one[None], num_created=one), slots, one - 1
        species, slots, num_unplaced = speciate(species, population, self.operators)
        if target := self._wanted_species:
            excess = jnp.sign((species.ids > 0).sum(dtype=jnp.int32) - target)
            threshold = species.threshold * (1 + self.threshold_step * excess)
            species = species.replace(threshold=jnp.clip(threshold, *_THRESHOLD_RANGE))
        return species, slots, num_unplaced

    def select(
        self, key: Array, species: Species, slots: Array, fitness: Array
    ) -> tuple[Species, Chosen]:
        """The species with this generation on record, and who breeds."""
        history = offspring.remember(species.history, fitness, slots, self.window)
        species = species.replace(history=history)
        tie_key, size_key, parent_key, representative_key = split(key, 4)
        size, num_slots = self.population_size, len(species.ids)
        ranked = selection.best_first(tie_key, fitness)
        ranked, old = selection.group(ranked, slots[ranked], num_slots)
        new = selection.blocks(self.num_children(size_key, species, old.sizes > 0), size)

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
        return species, Chosen(parents, mates, elite, ranked[jnp.minimum(anyone, size - 1)])

    def num_children(self, key: Array, species: Species, alive: Array) -> Array:
        """How many children [S] each species gets."""
        share = offspring.shares(species.history, self.raw_fitness)
        # With enough species, the worst gets no minimum, or a far-flung mutant's would never die.
        worst = share == jnp.where(alive, share, jnp.inf).min()
        expendable = worst & (share < share.max()) & (alive.sum() >= (self._wanted_species or 2))
        minimum = jnp.where(expendable, 0, self.min_species_size)
        at_random = self.rounding == "random"
        return offspring.apportion(key, share, alive, self.population_size, minimum, at_random)


class DynNEAT(NEAT, tag="dynneat"):
    """NEAT for fitness that moves: a species is sized by its best mean in the last `window`
    generations, 5 by default. It takes the same settings."""

    _: KW_ONLY
    window: int = count(5, high=offspring.MAX_WINDOW, traced=True)
