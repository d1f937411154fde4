"""NEAT (Stanley and Miikkulainen, "Evolving Neural Networks through Augmenting Topologies") and
DynNEAT (Krčah, "Effects of Speciation on Evolution of Neural Networks in Highly Dynamic
Environments")."""

import warnings
from dataclasses import KW_ONLY
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.algorithms import defaults, differences, neat_python, offspring
from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.speciation import Species, no_species, speciate
from neuroevo_jax.algorithms.wrappers.restarting import Restarting
from neuroevo_jax.core import selection
from neuroevo_jax.core.pytree import Pytree, is_traced
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import choice, count, number, part, rate, scaled
from neuroevo_jax.files.paths import PathLike
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.graph.operators import GraphOperators
from neuroevo_jax.genomes.operators import Operators

_THRESHOLD_RANGE = (1e-6, 1e6)
# Species smaller than this on average would be all elites, and stand still.
_GENOMES_PER_SPECIES = 5
_SIZINGS = "top", "mean"
# Strong selection can afford more links and finer steps.
_FOR_ANY_SIZE = GraphOperators(
    weight_step=None, add_link_rate=None, delete_node_rate=None, delete_link_rate=None
)
# Small networks with larger steps, which can change their minds.
_FOR_MOVING_FITNESS = GraphOperators(
    hidden_activation="steep_tanh",
    initial_hidden=0,
    scale_by_inputs=False,
    weight_rate=0.08,
    weight_step=0.4,
    add_node_rate=0.05,
    beside_rate=0.0,
    add_link_rate=0.15,
    delete_node_rate=0.005,
    delete_link_rate=0.002,
)


class NEATState(Pytree):
    """The genomes to score next, and the species of the generation before."""

    population: Genome
    species: Species
    donors: Any = None  # with a `donor_age`, those of earlier generations


class Chosen(NamedTuple):
    """Indices of genomes for each of the P children, and for each of the S species."""

    parents: Array  # [P], the fitter of the two
    mates: Array  # [P]
    is_elite: Array  # [P], for a child that is a copy
    steps: differences.Differences
    representatives: Array  # [S], a random member; -1 for an empty slot


class NEAT(Algorithm, tag="neat"):
    """Grows `GraphGenome`s from a minimal network, in species of similar genomes.

    The defaults are chosen for solving problems; `ne.papers.dynneat_arms()` has the paper's.

    Attributes:
        operators: How genomes are made, crossed and mutated. The algorithm takes their settings as
            its own.
        crossover_rate: The share of children that draw on other genomes than their parent.
        difference_rate: The share of those children that take a difference step, on the links that
            parent and donors all have. The others cross with a second parent.
        difference_scale: A difference step adds this multiple of one donor's weights minus those of
            a worse donor.
        donor_rate: Donors are drawn from this top share of the population.
        donor_age: The donor that is subtracted comes from this many generations before, on average.
        survival_rate: This top share of the population breeds, rounded up. With `sizing='mean'` it
            is the top share of each species.
        num_elites: This many of each species' best genomes are copied unchanged.
        restart_after: On a problem with dead ends, such as the maze, the search begins again after
            this many generations without progress. `None` turns that off.
        speciation: Whether there are species. With `False`, all genomes breed in one pool.
        threshold: A genome joins a species if its distance from it is below this. It is the first
            generation's value.
        target_species: The threshold is steered to give this many species, but no more than a fifth
            of the population. `None` keeps the threshold fixed.
        threshold_step: The threshold changes by this share in a generation. With `sizing='top'`, it
            also rises by half when all slots for species are full.
        min_threshold: The threshold is not steered below this, where every new link would found a
            species.
        max_species: The number of slots for species.
        sizing: With `'top'`, a species gets children for each member that it has among the
            population's best. With `'mean'`, it gets them for its mean fitness.
        min_species_size: Each species gets at least this many children. With `sizing='mean'`, the
            worst has no such minimum once there are `target_species`.
        max_stagnation: A species gets no children after this many generations without a new highest
            fitness, unless it is one of the best two. `None` turns that off.
        window: A species is sized by the best that it did in this many generations, up to 64.
        raw_fitness: Whether species are sized in proportion to their raw mean fitness, whatever
            `sizing` says. Otherwise means count from the lowest in the window, so that shifting or
            scaling the fitness changes nothing.
        rounding: How the sizes of species become whole numbers: `'random'`, which is right on
            average, or `'largest_remainder'`.
    """

    _: KW_ONLY
    population_size: int = count(150, low=2)
    operators: Operators = part(Operators, _FOR_ANY_SIZE)

    crossover_rate: float = rate(1.0)
    difference_rate: float | None = scaled(rate(0.9), 0.6, is_default=True)
    difference_scale: float = number(0.7)
    donor_rate: float | None = defaults.top_share(0.15, growth=0.15)
    donor_age: int | None = defaults.donor_age(most=1)
    survival_rate: float | None = defaults.top_share(0.1, growth=0)
    num_elites: int = count(1, low=0)
    restart_after: int | None = count(10, optional=True, traced=True)

    speciation: bool = choice(True)
    threshold: float = number(10.0, *_THRESHOLD_RANGE)
    target_species: int | None = count(10, optional=True)
    threshold_step: float = number(0.1, high=0.5)
    min_threshold: float | None = scaled(number(4.0), 10.0, is_default=True)
    max_species: int = count(64)
    sizing: str = choice("top", _SIZINGS)
    min_species_size: int = count(2, low=0)
    max_stagnation: int | None = count(20, optional=True, traced=True)
    window: int = count(1, high=offspring.MAX_WINDOW, traced=True)
    raw_fitness: bool = choice(False)
    rounding: str = choice("random", ("random", "largest_remainder"))

    @classmethod
    def from_neat_python(cls, path: PathLike, **settings: Any) -> Self:
        """NEAT as a config file of neat-python sets it up, and then with these `settings`.

        One warning lists all that the file has and this class lacks.
        """
        found, unread = neat_python.read(path, settings.get("population_size"))
        try:
            algorithm = cls(**found | settings)
        except ValueError as error:
            raise ValueError(f"the settings of {path} cannot be used: {error}") from None
        if unread:
            listed = "".join(f"\n  {line}" for line in unread)
            warnings.warn(f"these settings of {path} have no counterpart:{listed}", stacklevel=2)
        return algorithm

    @property
    def ignores_offset(self) -> bool:
        """An offset can still move the clock of stagnation, but never who outranks whom."""
        has_no_window = not is_traced(self.window) and int(self.window) == 1
        return not self.raw_fitness and has_no_window

    @property
    def _sizes_by_mean(self) -> bool:
        return self.sizing == "mean" or self.raw_fitness

    @property
    def _wanted_species(self) -> int | None:
        most = max(1, self.population_size // _GENOMES_PER_SPECIES)
        return None if self.target_species is None else min(self.target_species, most)

    def for_goal(self) -> Algorithm:
        return self if self.restart_after is None else Restarting(self)

    def adopt(self, genomes: Any) -> Genome:
        return self.operators.adopt(genomes)

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> NEATState:
        population = start or self.operators.first(key, self.population_size, arity)
        num_slots = self.max_species if self.speciation else 1
        stagnates = self.max_stagnation is not None
        species = no_species(population, num_slots, self.threshold, stagnates)
        return NEATState(population, species, differences.first_donors(self, population))

    def next_state(self, key: Array, state: NEATState, fitness: Array) -> tuple[NEATState, Info]:
        select_key, breed_key, earlier_key = split(key, 3)
        population = state.population
        species, slots, num_unplaced = self.speciate(state.species, population)
        species, chosen = self.select(select_key, species, slots, fitness)
        representatives = species.representatives.refilled(population, chosen.representatives)
        donors, steps, earlier = differences.with_donors(
            earlier_key, self, population, chosen.steps, state.donors
        )
        orders = breed_key, population, chosen.parents, chosen.mates, ~chosen.is_elite
        kept = representatives, donors, earlier
        children, overflows = self.operators.replace_by_children(*orders, kept=kept)
        children = self.operators.add_difference(children, donors, *steps)
        info = Info(
            species_ids=species.ids,
            species_sizes=selection.species_sizes(slots, len(species.ids)),
            overflows=overflows | {"max_species": num_unplaced},
            parents=jnp.stack([chosen.parents, chosen.mates], axis=1),
        )
        return NEATState(children, species.replace(representatives=representatives), earlier), info

    def speciate(self, species: Species, population: Genome) -> tuple[Species, Array, Array]:
        """`speciation.speciate`, then a step of the threshold towards the target count."""
        if not self.speciation:
            one, slots = jnp.ones((), jnp.int32), jnp.zeros(len(population), jnp.int32)
            return species.replace(ids=one[None], num_created=one), slots, one - 1
        species, slots, num_unplaced = speciate(species, population, self.operators)
        if target := self._wanted_species:
            excess = jnp.sign((species.ids > 0).sum(dtype=jnp.int32) - target)
            threshold = species.threshold * (1 + self.threshold_step * excess)
            if not self._sizes_by_mean:  # a large population has outliers enough to fill any slots
                threshold = jnp.where(
                    (num_unplaced > 0) & (self.threshold_step > 0), 1.5 * threshold, threshold
                )
            threshold = jnp.maximum(
                threshold, jnp.minimum(species.threshold, self.in_use("min_threshold"))
            )
            species = species.replace(threshold=jnp.clip(threshold, *_THRESHOLD_RANGE))
        return species, slots, num_unplaced

    def select(
        self, key: Array, species: Species, slots: Array, fitness: Array
    ) -> tuple[Species, Chosen]:
        """The species with this generation on record, and who breeds."""
        tie_key, size_key, parent_key, representative_key, kind_key, donor_key = split(key, 6)
        size, num_slots = self.population_size, len(species.ids)
        overall = selection.best_first(tie_key, fitness)
        ranked, old = selection.group(overall, slots[overall], num_slots)
        species, num_fit = self.appraise(species, slots, fitness, overall)
        breeds = old.sizes > 0
        if self.max_stagnation is not None:
            species, stagnant = species.aged(slots, fitness, self.max_stagnation)
            breeds &= ~stagnant
        new = selection.blocks(self.num_children(size_key, species, breeds), size)

        chance, *picks = uniforms(parent_key, 3, size)
        first, second = (below(pick, num_fit[new.species]) for pick in picks)
        elite = new.offsets < jnp.minimum(self.num_elites, old.sizes[new.species])
        recombines = ~elite & (chance < self.crossover_rate)
        differs = recombines & (uniforms(kind_key, size) < self.in_use("difference_rate"))
        second = jnp.where(recombines & ~differs, second, first)
        parents, mates = (
            ranked[old.starts[new.species] + jnp.where(elite, new.offsets, rank)]
            for rank in (jnp.minimum(first, second), jnp.maximum(first, second))
        )
        steps = differences.draw(
            donor_key, overall, self.in_use("donor_rate"), differs * self.difference_scale
        )
        anyone = old.starts + below(uniforms(representative_key, num_slots), old.sizes)
        members = jnp.where(old.sizes > 0, ranked[jnp.minimum(anyone, size - 1)], -1)
        return species, Chosen(parents, mates, elite, steps, members)

    def appraise(
        self, species: Species, slots: Array, fitness: Array, ranked: Array
    ) -> tuple[Species, Array]:
        """The species with their merit on record, and how many [S] of each may be parents."""
        size, num_slots = len(slots), len(species.ids)
        survival_rate = self.in_use("survival_rate")
        if self._sizes_by_mean:
            num_fit = selection.top_count(survival_rate, selection.species_sizes(slots, num_slots))
            merit = fitness
        else:
            is_top = jnp.arange(size) < jnp.maximum(selection.top_count(survival_rate, size), 1)
            num_fit = selection.species_sizes(jnp.where(is_top, slots[ranked], -1), num_slots)
            merit = num_fit[slots].astype(fitness.dtype)
        history = offspring.remember(species.history, merit, slots, self.window)
        return species.replace(history=history), num_fit

    def num_children(self, key: Array, species: Species, breeds: Array) -> Array:
        """How many children [S] each species gets."""
        history, minimum = jnp.where(breeds, species.history, -jnp.inf), self.min_species_size
        share = offspring.shares(history, self.raw_fitness or not self._sizes_by_mean)
        if self._sizes_by_mean:
            # With enough species the worst gets no minimum, or an outlier's would never die.
            worst = (share == jnp.where(breeds, share, jnp.inf).min()) & (share < share.max())
            expendable = worst & (breeds.sum() >= (self._wanted_species or 2))
            minimum = jnp.where(expendable, 0, minimum)  # type: ignore[assignment]
        at_random = self.rounding == "random"
        return offspring.apportion(key, share, breeds, self.population_size, minimum, at_random)


class DynNEAT(NEAT, tag="dynneat"):
    """NEAT for fitness that moves: a species is sized by its best mean in the last `window`
    generations, 5 by default. It takes the same settings, with defaults that keep more
    species and take larger steps."""

    _: KW_ONLY
    operators: Operators = part(Operators, _FOR_MOVING_FITNESS)
    window: int = count(5, high=offspring.MAX_WINDOW, traced=True)
    sizing: str = choice("mean", _SIZINGS)
    min_species_size: int = count(5, low=0)
    max_stagnation: int | None = count(None, traced=True)
    restart_after: int | None = count(None, traced=True)
    crossover_rate: float = rate(0.75)
    difference_rate: float = rate(0.0)
    donor_rate: float = rate(0.15)
    donor_age: int = count(0, low=0)
    survival_rate: float = rate(0.1)
    threshold: float = number(3.0, *_THRESHOLD_RANGE)
    threshold_step: float = number(0.05, high=0.5)
    min_threshold: float = number(0.0)
