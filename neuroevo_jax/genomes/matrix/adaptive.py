"""Operators for the matrix genome that take Gaussian steps, and grow and shrink it."""

from dataclasses import KW_ONLY
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.platform import by_platform
from neuroevo_jax.core.pytree import where
from neuroevo_jax.core.random import (
    below,
    normal,
    random_bits,
    split,
    unit,
)
from neuroevo_jax.core.settings import label, number, rate
from neuroevo_jax.core.tiling import update_where
from neuroevo_jax.genomes.activations import activation
from neuroevo_jax.genomes.matrix import reshaping
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.genomes.matrix.operators import MatrixOperators
from neuroevo_jax.genomes.matrix.variation import chance_and_noise
from neuroevo_jax.genomes.operators import Overflows


def _rows(genomes: MatrixGenome) -> np.ndarray:
    return np.arange(genomes.weights.shape[1], dtype=np.int32)[:, None]


def _each(values: Array) -> Array:
    """A value for each genome [P], to go with its matrix."""
    return values[:, None, None]


def _without_weakest(genomes: MatrixGenome) -> MatrixGenome:
    """The last node takes the place of the one with the least weight on the outputs."""
    strength = jnp.abs(genomes.layers()[1]).sum(axis=1)
    weakest = jnp.where(genomes.live[:, 0], strength, jnp.inf).argmin(axis=1)
    last = jnp.take_along_axis(genomes.weights, _each(genomes.num_hidden - 1), axis=2, mode="clip")
    weights = jnp.where(jnp.arange(genomes.max_hidden) == _each(weakest), last, genomes.weights)
    return genomes.replace(weights=weights, num_hidden=genomes.num_hidden - 1)


class AdaptiveOperators(MatrixOperators, tag="adaptive-operators"):
    """`AdaptiveGASP`'s operators. docs/settings.md explains every setting."""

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
        num_inputs = genomes.arity[0]
        incoming = self.initial_deviation / num_inputs**0.5
        return noise * jnp.where(_rows(genomes) > num_inputs, output_deviation, incoming)

    def first(self, key: Array, size: int, arity: tuple[int, int]) -> Any:
        if self.first_fn:
            return super().first(key, size, arity)
        shape_key, weight_key = split(key)
        genomes = super().first(shape_key, size, arity)
        fan_in = genomes.fan_in[..., None] if self.max_layers > 1 else _each(genomes.num_hidden)
        outgoing = self.output_deviation / jnp.sqrt(fan_in.clip(1).astype(jnp.float32))
        weights = self._fresh(genomes, chance_and_noise(weight_key, genomes)[1], outgoing)
        weights = jnp.where(genomes.enabled, weights, 0)
        return genomes.replace(weights=weights, activation=self.activation)

    def _stepped(self, genomes: MatrixGenome, own: Array, chance: Array, noise: Array) -> Array:
        """The weights after their steps, and with links enabled and disabled."""
        gene_rate = _each(own[0] < self.mutation_rate) * self.weight_rate
        step = _each(self.weight_step * jnp.exp(self.step_spread * normal(own[1])))
        moved = genomes.weights + jnp.where(chance < gene_rate, step * noise, 0)
        is_disabled = (1 - chance < self.disable_rate) & genomes.source_rows
        new = jnp.where(chance < self.enable_rate, self.link_deviation * noise, 0)
        return jnp.where(genomes.weights != 0, jnp.where(is_disabled, 0, moved), new)

    def _mutate_layers(self, key: Array, children: Any) -> Any:
        """The same in a layer that is picked at random, and then perhaps a change of depth."""
        own_key, gene_key, depth_key = split(key, 3)
        own = unit(random_bits(own_key, 4, len(children)))
        chance, noise = chance_and_noise(gene_key, children)
        layer = below(own[3], children.num_layers)
        chosen = jnp.arange(self.max_layers) == layer[:, None]
        width = (children.widths * chosen).sum(axis=1)
        grows = (own[2] < self.add_node_rate) & (width < self.max_hidden)
        shrinks = (1 - own[2] < self.delete_node_rate) & (width > self.min_hidden) & ~grows
        # Of the padding, a new node's column is its links in, and its row its links out.
        is_outgoing = (children.row_layers > layer[:, None])[..., None]
        new = self._fresh(children, noise, self.link_deviation)
        new = jnp.where(is_outgoing, self.link_deviation * noise, new)
        mutants = children.replace(
            weights=jnp.where(children.live, self._stepped(children, own, chance, noise), new),
            widths=children.widths + (chosen & grows[:, None]),
        ).tidied()

        def shrink(some: Any, rows: Array) -> Any:
            return where(shrinks[rows], reshaping.without_weakest(some, layer[rows]), some)

        mutants = by_platform(lambda form: update_where(form, shrinks, shrink, mutants))
        return self._with_new_depths(depth_key, mutants)

    def mutate(self, key: Array, children: Any, mutable: Array) -> tuple[Any, Overflows]:
        """Take a few steps, and perhaps lose the weakest node or gain one that changes little."""
        if self.mutate_fn:
            return super().mutate(key, children, mutable)
        if self.max_layers > 1:
            return where(mutable, self._mutate_layers(key, children), children), {}
        own_key, gene_key = split(key)
        own, width = unit(random_bits(own_key, 3, len(children))), children.num_hidden
        chance, noise = chance_and_noise(gene_key, children)
        # The first padded column gets a new node, which counts only if the genome grows.
        weights = jnp.where(
            children.live,
            self._stepped(children, own, chance, noise),
            self._fresh(children, noise, self.link_deviation),
        )
        grows = (own[2] < self.add_node_rate) & (width < self.max_hidden)
        shrinks = (1 - own[2] < self.delete_node_rate) & (width > self.min_hidden) & ~grows
        mutants = children.replace(weights=weights, num_hidden=width + grows)
        mutants = where(shrinks, _without_weakest(mutants), mutants)
        return where(mutable, mutants.tidied(), children), {}
