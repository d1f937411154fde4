"""The graph genome's operators."""

import functools
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.random import (
    below,
    gene_bits,
    genome_seeds,
    normal,
    random_bits,
    redraw,
    split,
    uniforms,
    unit,
)
from neuroevo_jax.core.settings import (
    check_count,
    choice,
    count,
    number,
    rate,
    scaled,
    setting,
    settings_in_use,
)
from neuroevo_jax.core.tiling import in_tiles
from neuroevo_jax.genomes.activations import activation, check_aggregations
from neuroevo_jax.genomes.dense import DenseGenome
from neuroevo_jax.genomes.graph import markings, native, structure, variation
from neuroevo_jax.genomes.graph.first import first_links, unweighted
from neuroevo_jax.genomes.graph.genome import GraphGenome
from neuroevo_jax.genomes.operators import Operators, Overflows, first_near
from neuroevo_jax.kernels import recycling
from neuroevo_jax.kernels.choice import either
from neuroevo_jax.kernels.layouts import GraphRates


class _Orders(NamedTuple):
    """What each child is to be made of. It is drawn before the children are cut into tiles."""

    parents: Array  # [P]
    mates: Array  # [P]
    mutable: Array  # [P]
    gene_rate: Array  # [P], the chance that each of its weights changes
    step: Array  # [P], the standard deviation of such a change
    seeds: Array  # [P, 4, 2], for crossing, weights, toggling and growth


def _breed_tile(population: Any, rates: GraphRates, orders: _Orders) -> tuple[Any, Array]:
    for_crossing, for_weights, for_toggling, for_growth = jnp.unstack(orders.seeds, axis=1)
    pairs = population[orders.parents], population[orders.mates]
    children = variation.mutate_weights(
        for_weights,
        variation.cross(for_crossing, *pairs, rates.inherit_disabled_rate),
        gene_rate=orders.gene_rate,
        step=orders.step,
        redraw_rate=rates.redraw_rate,
        deviation=rates.initial_deviation,
        limit=rates.max_weight,
    )
    toggling = orders.mutable * rates.enable_rate, orders.mutable * rates.disable_rate
    children = variation.toggle_links(for_toggling, children, *toggling)
    # A number of 1 is below no rate.
    draws = jnp.where(orders.mutable[:, None], unit(gene_bits(for_growth, structure.NUM_DRAWS)), 1)
    return jax.vmap(structure.change, (0, 0, None))(children, draws, rates)


def _breed(population: Any, rates: GraphRates, orders: _Orders) -> tuple[Any, Array]:
    """The plain form of `native.breed`."""
    on_tile = functools.partial(_breed_tile, population, rates)
    return in_tiles(on_tile, orders, 4 * population.max_links)


def _assign_species(population: Any, old: Any, num_old: Any, threshold: Any, weight: Any) -> Any:
    """The plain form of `native.assign_species`."""

    def distance_from(each: Any, one: Any) -> Array:
        return markings.distance(each, one[None], weight)

    return first_near(distance_from, population, old, num_old, threshold)


def _with_options(genomes: GraphGenome, name: str, places: str, wanted: Any) -> GraphGenome:
    """The same networks with `wanted` as their setting `name`, if that has all of their options."""
    options = getattr(genomes, name)
    options, own = options if isinstance(options, tuple) else (options,), getattr(genomes, places)
    if not isinstance(wanted, tuple) or not set(options) <= set(wanted):
        return genomes
    new = jnp.array([wanted.index(each) for each in options], jnp.int32)
    own = jnp.zeros_like(genomes.hidden_ids) if own is None else own
    return genomes.replace(**{name: wanted, places: new.at[own].get(mode="clip")})


class GraphOperators(Operators, tag="graph-operators"):
    """NEAT's operators for `GraphGenome`s.

    Attributes:
        hidden_activation: The activation of hidden nodes, as a name or a JAX function. Give a tuple
            of up to 16, and each node has one of them.
        output_activation: The activation of the outputs.
        aggregation: How a hidden node joins its links: `'sum'`, `'product'`, `'max'`, `'min'` or
            `'mean'`. Give a tuple, and each node has one of them.
        recurrent: Whether links may run backwards, which gives the network memory.
        time_constants: Whether each hidden node has a time constant. It needs `recurrent=True`.
        max_hidden: The most hidden nodes. By default it is 46 plus the inputs and outputs, up to
            128.
        max_links: The most links, disabled ones included. By default it is the first genomes' links
            plus four times `max_hidden`.
        initial_hidden: A first genome links its inputs to its outputs, and also has from 0 to this
            many fully linked hidden nodes.
        initial_deviation: The standard deviation of first weights from the inputs and the bias, and
            of weights that are drawn anew.
        output_deviation: First weights from hidden nodes to outputs have this standard deviation,
            divided by the square root of the number of hidden nodes.
        scale_by_inputs: Whether first weights from the inputs are divided by the square root of
            their number. The outputs' biases then start at 0, and in a recurrent network all biases
            do.
        mutation_rate: The share of children whose weights mutate.
        weight_rate: In those children, the chance that each weight changes.
        weight_step: The standard deviation of a change, for the median child.
        step_spread: How much that step differs between children, as the standard deviation of its
            logarithm. Some children then tune and some jump.
        redraw_rate: The share of changes that draw the weight anew.
        max_weight: Mutation takes no weight beyond plus or minus this. A weight that is already
            larger is not pulled back.
        add_node_rate: The chance that a child gets a new node on one of its links, with a random
            activation.
        beside_rate: The share of new nodes that leave their link enabled, and start with a small
            weight out.
        bias_deviation: The standard deviation of a new node's bias. With 0, it gets no link from
            the bias.
        add_link_rate: The chance that a child looks for a new link. It tries 16 random pairs of
            nodes.
        link_deviation: The standard deviation of a new link's weight.
        delete_node_rate: The chance that a child loses a node is this times its number of hidden
            nodes.
        delete_link_rate: The chance that a child loses a link is this times its number of links
            beyond the direct ones. The weaker of two random links goes.
        activation_rate: The chance that one node of a child gets another activation.
        aggregation_rate: The chance that one node of a child gets another aggregation.
        time_constant_rate: The chance that one node of a child gets another time constant. It is
            multiplied by 2 to the power of a standard normal number.
        max_time_constant: A new node's time constant is drawn from 1 to this, evenly in its
            logarithm.
        enable_rate: The chance that each disabled link is enabled.
        disable_rate: The chance that each enabled link is disabled.
        inherit_disabled_rate: In a crossover, the chance that a link which one parent has disabled
            is disabled in the child.
        weight_coefficient: The distance between two genomes is their number of unmatched links,
            plus this times the mean difference of the matched weights.
    """

    _: KW_ONLY
    hidden_activation: Any = activation(("steep_tanh", "sin", "gauss"), several=True)
    output_activation: Any = activation("identity")
    aggregation: Any = setting("sum", check_aggregations, is_static=True)
    recurrent: bool = choice(False)
    time_constants: bool = choice(False)
    max_hidden: int | None = count(None)
    max_links: int | None = count(None)

    initial_hidden: int = count(4, low=0, high=64)
    initial_deviation: float = number(1.0)
    output_deviation: float = number(3.0)
    scale_by_inputs: bool = choice(True)
    mutation_rate: float = rate(1.0)
    weight_rate: float = rate(0.03)
    weight_step: float | None = scaled(number(0.2), 0.1)
    step_spread: float = number(1.0, high=5.0)
    redraw_rate: float = rate(0.01)
    max_weight: float = number(30.0)
    add_node_rate: float = rate(0.1)
    beside_rate: float = rate(0.5)
    bias_deviation: float = number(0.2)
    add_link_rate: float | None = scaled(rate(0.4), 0.9)
    link_deviation: float = number(0.3)
    delete_node_rate: float | None = scaled(rate(0.01), 0.003)
    delete_link_rate: float | None = scaled(rate(0.005), 0.001)
    activation_rate: float = rate(0.02)
    aggregation_rate: float = rate(0.02)
    time_constant_rate: float = rate(0.2)
    max_time_constant: float = number(100.0, low=1.0)
    enable_rate: float = rate(0.005)
    disable_rate: float = rate(0.0)
    inherit_disabled_rate: float = rate(0.75)
    weight_coefficient: float = number(2.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_constants and not self.recurrent:
            raise ValueError("time_constants needs recurrent=True, since a node keeps its value")

    def capacities(self, arity: tuple[int, int]) -> tuple[int, int]:
        """`max_hidden` and `max_links` for a problem with these numbers of inputs and outputs."""
        max_hidden = self.max_hidden or max(min(46 + sum(arity), 128), 2 * self.initial_hidden)
        most = self._num_first_genes(arity, min(self.initial_hidden, max_hidden))
        max_links = self.max_links or 16 * -(-(most + 4 * max_hidden) // 16)
        return max_hidden, check_count("max_links", max_links, self._num_first_genes(arity, 0))

    def _num_first_genes(self, arity: tuple[int, int], num_hidden: int) -> int:
        return first_links(arity, num_hidden, num_hidden, self.recurrent).shape[1]

    @property
    def _network_options(self) -> dict[str, Any]:
        names = "hidden_activation", "output_activation", "aggregation", "recurrent"
        return {name: getattr(self, name) for name in names}

    def distance_scale(self, arity: tuple[int, int]) -> Array | float:
        """The genes of two first genomes' hidden nodes, which drift apart, and a weight's gap."""
        if self.distance_fn:
            return 1.0
        num_genes = 1 + (sum(arity) + 1) * self.initial_hidden
        gap = self.initial_deviation * 2 / np.sqrt(np.pi).item()
        return num_genes + self.weight_coefficient * gap

    def _clipped(self, weights: Array) -> Array:
        return jnp.clip(weights, -self.max_weight, self.max_weight)

    def adopt(self, genomes: Any) -> GraphGenome:
        genomes = genomes.as_graphs() if isinstance(genomes, DenseGenome) else genomes
        if not isinstance(genomes, GraphGenome):
            raise ValueError(f"graph genomes cannot start from a {type(genomes).__name__}")
        genomes = _with_options(genomes, "hidden_activation", "activations", self.hidden_activation)
        genomes = _with_options(genomes, "aggregation", "aggregations", self.aggregation)
        for name, value in self._network_options.items():
            if getattr(genomes, name) != value:
                raise ValueError(f"start has {name}={getattr(genomes, name)!r}; set the same here")
        if genomes.time_constants is not None and not self.time_constants:
            raise ValueError("start has time_constants=True; set the same here")
        if genomes.time_constants is None and self.time_constants:
            genomes = genomes.replace(time_constants=jnp.ones(genomes.hidden_ids.shape, "float32"))
        max_hidden, max_links = self.capacities(genomes.arity)
        if not is_traced(genomes):
            check_count("max_hidden (for start)", max_hidden, int(np.max(genomes.num_hidden)))
            check_count("max_links (for start)", max_links, int(np.max(genomes.num_genes)))
        return genomes.tidied().resized(max_hidden, max_links)

    def first(self, key: Array, size: int, arity: tuple[int, int]) -> Any:
        if self.first_fn:
            return super().first(key, size, arity)
        (max_hidden, max_links), seeds = self.capacities(arity), genome_seeds(key, size)
        counts = range(min(self.initial_hidden, max_hidden) + 1)
        most = max(n for n in counts if self._num_first_genes(arity, n) <= max_links)
        num_hidden = below(unit(redraw(seeds[:, 0])), most + 1)
        genomes = unweighted(
            num_hidden, most, arity, (max_hidden, max_links), **self._network_options
        )
        weights = self._first_deviations(genomes) * normal(unit(gene_bits(seeds, max_links)))
        genomes = genomes.with_weights(jnp.where(genomes.present, self._clipped(weights), 0))
        return self._with_first_kinds(genomes, redraw(seeds))

    def _with_first_kinds(self, genomes: GraphGenome, seeds: Array) -> GraphGenome:
        """Random aggregations and time constants, if nodes have those."""
        is_live = jnp.arange(genomes.max_hidden) < genomes.num_hidden[:, None]
        kinds, times = jnp.split(unit(gene_bits(seeds, 2 * genomes.max_hidden)), 2, axis=1)
        drawn = is_live * self.max_time_constant**times if self.time_constants else None
        aggregations = is_live * below(kinds, len(genomes.kinds))
        return genomes.replace(aggregations=aggregations, time_constants=drawn)

    def _first_deviations(self, genomes: GraphGenome) -> Array:
        """The standard deviation [P, L] of each first weight."""
        bias, to_output = genomes.num_inputs, genomes.targets >= genomes.first_output
        width = jnp.maximum(genomes.num_hidden, 1)[:, None].astype(jnp.float32)
        outgoing = jnp.where(
            to_output, self.output_deviation / jnp.sqrt(width), self.link_deviation
        )
        incoming: Any = self.initial_deviation
        if self.scale_by_inputs:
            # An output's bias starts at zero, which is right for centred and for symmetric tasks.
            # In a recurrent network all do, since they would push it off its rest at every step.
            is_offset = (to_output | self.recurrent) & (genomes.sources == bias)
            incoming = jnp.where(is_offset, 0, incoming / genomes.num_inputs**0.5)
        return jnp.where(genomes.sources > bias, outgoing, incoming)

    def _orders(self, key: Array, parents: Array, mates: Array, mutable: Array) -> _Orders:
        cross_key, mutation_key, growth_key = split(split(key)[0], 3)
        size, (chance_key, step_key, weight_key, toggle_key) = len(mutable), split(mutation_key, 4)
        changes_weights = mutable & (uniforms(chance_key, size) < self.mutation_rate)
        step = settings_in_use(self, size)["weight_step"].value * jnp.exp(
            self.step_spread * normal(unit(random_bits(step_key, size)))
        )
        keys = jnp.stack([cross_key, weight_key, toggle_key, growth_key])
        seeds = jax.vmap(genome_seeds, (0, None), out_axes=1)(keys, size)
        return _Orders(parents, mates, mutable, changes_weights * self.weight_rate, step, seeds)

    def _make(self, population: Any, orders: _Orders, **where_to: Any) -> tuple[Any, Overflows]:
        """Cross and mutate in one pass."""
        settings = settings_in_use(self, len(orders.parents))
        rates = GraphRates(*(settings[name].value for name in GraphRates._fields))
        natively = functools.partial(native.breed, **where_to)
        children, held_back = either("breed", natively, _breed, population, rates, orders)
        nodes, links = held_back.sum(axis=0, dtype=jnp.int32)
        return children, {"max_hidden": nodes, "max_links": links}

    def cross(self, key: Array, population: Any, parents: Array, mates: Array) -> Any:
        """Children with their parent's structure, and each shared gene from either side."""
        if self.cross_fn:
            return super().cross(key, population, parents, mates)
        nobody = jnp.zeros(len(parents), bool)
        return self._make(population, self._orders(key, parents, mates, nobody))[0]

    def mutate(self, key: Array, children: Any, mutable: Array) -> tuple[Any, Overflows]:
        """Change weights, enable and disable links, delete and add nodes and links."""
        if self.mutate_fn:
            mutants, _ = super().mutate(key, children, mutable)
            full = {
                "max_hidden": mutants.num_hidden == mutants.max_hidden,
                "max_links": mutants.num_genes + 2 > mutants.max_links,  # a node takes two
            }
            return mutants, {name: (mutable & it).sum(dtype=jnp.int32) for name, it in full.items()}
        each = jnp.arange(len(children))
        return self._make(children, self._orders(key, each, each, mutable))

    def breed(
        self, key: Array, population: Any, parents: Array, mates: Array, mutable: Array
    ) -> tuple[Any, Overflows]:
        if self.cross_fn or self.mutate_fn or type(self) is not GraphOperators:
            return super().breed(key, population, parents, mates, mutable)
        return self._make(population, self._orders(key, parents, mates, mutable))

    def replace_by_children(
        self, key: Array, population: Any, parents: Array, mates: Array, mutable: Array, kept: Any
    ) -> tuple[Any, Overflows]:
        if recycling.runner() is None:
            return self.breed(key, population, parents, mates, mutable)
        read = [(each.weights, each.markings, each.num_genes) for each in kept if each is not None]
        orders = self._orders(key, recycling.after_reading(parents, read), mates, mutable)
        return self._make(population, orders, in_place=True)

    def mutants_over(
        self, old: Any, key: Array, sources: Any, parents: Array, mutable: Array
    ) -> tuple[Any, Overflows]:
        if recycling.runner() is None:
            return super().mutants_over(old, key, sources, parents, mutable)
        return self._make(sources, self._orders(key, parents, parents, mutable), over=old)

    def add_difference(
        self, children: Any, population: Any, plus: Array, minus: Array, scale: Array
    ) -> Any:
        arguments = children, population, plus, minus, scale, self.max_weight
        forms = native.add_difference, variation.add_difference
        return children.with_weights(either("add_difference", *forms, *arguments))

    @property
    def _has_other_distance(self) -> bool:
        return bool(self.distance_fn) or type(self).distance is not GraphOperators.distance

    def distance(self, first: Any, second: Any) -> Array:
        if self.distance_fn:
            return super().distance(first, second)
        return markings.distance(first, second, self.weight_coefficient)

    def distance_from(self, population: Any, other: Any) -> Array:
        if self._has_other_distance:
            return super().distance_from(population, other)
        return self.distance(population, other[None])

    def assign_species(
        self, population: Any, representatives: Any, num_old: Array, threshold: Array
    ) -> tuple[Array, Array]:
        arguments = population, representatives, num_old, threshold
        if type(self) is not GraphOperators or self.distance_fn:
            return super().assign_species(*arguments)
        numbers = jax.lax.stop_gradient((*arguments, self.weight_coefficient))
        return either("assign_species", native.assign_species, _assign_species, *numbers)
