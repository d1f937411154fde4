"""Operators for the matrix genome that take Gaussian steps, and grow and shrink it."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.pytree import where
from neuroevo_jax.core.random import (
    below,
    genome_seeds,
    normal,
    random_bits,
    split,
    unit,
)
from neuroevo_jax.core.settings import label, number, rate
from neuroevo_jax.core.tiling import update_where
from neuroevo_jax.genomes.activations import activation
from neuroevo_jax.genomes.matrix import reshaping, stepping
from neuroevo_jax.genomes.matrix.operators import MatrixOperators
from neuroevo_jax.genomes.matrix.stepping import per_matrix
from neuroevo_jax.genomes.matrix.variation import chance_and_noise
from neuroevo_jax.genomes.operators import Overflows
from neuroevo_jax.kernels.layouts import StepRates


class AdaptiveOperators(MatrixOperators, tag="adaptive-operators"):
    """`AdaptiveGASP`'s operators.

    Attributes:
        activation: The activation of hidden nodes, as a name or a JAX function.
        initial_deviation: First weights into a hidden node have this standard deviation, divided by
            the square root of the number of inputs.
        output_deviation: First weights into an output have this standard deviation, divided by the
            square root of the number of hidden nodes.
        mutation_rate: The share of children whose weights take Gaussian steps.
        weight_rate: In those children, the chance that each weight takes a step.
        weight_step: The standard deviation of a step, for the median child.
        step_spread: How much that step differs between children, as the standard deviation of its
            logarithm.
        add_node_rate: The chance that a child gains a node.
        delete_node_rate: The chance that a child loses the node with the least weight on the
            outputs.
        link_deviation: The standard deviation of a new node's weights out, and of a newly enabled
            link's weight.
    """

    _: KW_ONLY
    activation: Any = activation("tanh")
    initial_link_rate: float = rate(1.0)
    initial_deviation: float = number(2.0, low=1e-6)
    output_deviation: float = number(4.0, low=1e-6)
    mutation_rate: float = rate(1.0)
    weight_rate: float = rate(0.02)
    weight_step: float = number(0.2)
    step_spread: float = number(1.0, high=5.0)
    add_node_rate: float = rate(0.05)
    delete_node_rate: float = rate(0.05)
    link_deviation: float = number(0.06, low=1e-6)

    def adopt(self, genomes: Any) -> Any:
        genomes = super().adopt(genomes)
        if genomes.activation != self.activation:
            raise ValueError(
                f"the genomes have activation={label(genomes.activation)}; set the same here"
            )
        return genomes

    def _fresh(self, genomes: Any, noise: Array, output_deviation: Any) -> Array:
        """New weights, with which a node's total has the same spread for any number of inputs."""
        if self.max_layers > 1:
            incoming = self.initial_deviation / jnp.sqrt(genomes.fan_in.clip(1).astype("f4"))
            return noise * jnp.where(genomes.output_rows, output_deviation, incoming[..., None])
        return stepping.fresh(genomes, noise, self._rates(genomes).new_deviation, output_deviation)

    def first(self, key: Array, size: int, arity: tuple[int, int]) -> Any:
        if self.first_fn:
            return super().first(key, size, arity)
        shape_key, weight_key = split(key)
        genomes = super().first(shape_key, size, arity)
        fan_in = (
            genomes.fan_in[..., None] if self.max_layers > 1 else per_matrix(genomes.num_hidden)
        )
        outgoing = self.output_deviation / jnp.sqrt(fan_in.clip(1).astype(jnp.float32))
        _, noise = chance_and_noise(genome_seeds(weight_key, size), genomes)
        weights = jnp.where(genomes.enabled, self._fresh(genomes, noise, outgoing), 0)
        return genomes.replace(weights=weights, activation=self.activation)

    def _rates(self, genomes: Any) -> StepRates:
        incoming = self.initial_deviation / genomes.arity[0] ** 0.5
        return StepRates(
            enable=self.enable_rate,
            disable=self.disable_rate,
            link_deviation=self.link_deviation,
            new_deviation=incoming,
        )

    def _steps(self, own: Array) -> tuple[Array, Array]:
        """For each child, the share of its weights that move and how far."""
        gene_rate = (own[0] < self.mutation_rate) * self.weight_rate
        return gene_rate, self.weight_step * jnp.exp(self.step_spread * normal(own[1]))

    def _resizing(self, chance: Array, width: Array) -> tuple[Array, Array]:
        """Masks of the layers that gain a node, and of those that lose one."""
        grows = (chance < self.add_node_rate) & (width < self.max_hidden)
        return grows, (1 - chance < self.delete_node_rate) & (width > self.min_hidden) & ~grows

    def _mutate_layers(self, key: Array, children: Any) -> Any:
        """The same in a layer that is picked at random, and then perhaps a change of depth."""
        own_key, gene_key, depth_key = split(key, 3)
        own = unit(random_bits(own_key, 4, len(children)))
        _, noise = draws = chance_and_noise(genome_seeds(gene_key, len(children)), children)
        layer = below(own[3], children.num_layers)
        chosen = jnp.arange(self.max_layers) == layer[:, None]
        width = (children.widths * chosen).sum(axis=1)
        grows, shrinks = self._resizing(own[2], width)
        # Of the padding, a new node's column is its links in, and its row its links out.
        is_outgoing = (children.row_layers > layer[:, None])[..., None]
        new = self._fresh(children, noise, self.link_deviation)
        new = jnp.where(is_outgoing, self.link_deviation * noise, new)
        moved = stepping.stepped(children, self._rates(children), draws, *self._steps(own))
        mutants = children.replace(
            weights=jnp.where(children.live, moved, new),
            widths=children.widths + (chosen & grows[:, None]),
        ).tidied()

        def shrink(some: Any, rows: Array) -> Any:
            return where(shrinks[rows], reshaping.without_weakest(some, layer[rows]), some)

        mutants = update_where(shrinks, shrink, mutants)
        return self._with_new_depths(depth_key, mutants)

    def mutate(self, key: Array, children: Any, mutable: Array) -> tuple[Any, Overflows]:
        """Take a few steps, and perhaps lose the weakest node or gain one that changes little."""
        if self.mutate_fn:
            return super().mutate(key, children, mutable)
        if self.max_layers > 1:
            return where(mutable, self._mutate_layers(key, children), children), {}
        own_key, gene_key = split(key)
        own, width = unit(random_bits(own_key, 3, len(children))), children.num_hidden
        grows, shrinks = self._resizing(own[2], width)
        draws = self._rates(children), genome_seeds(gene_key, len(children)), self._steps(own)
        return stepping.move(children, *draws, width + grows - shrinks, mutable), {}
