"""Gaussian steps of a matrix's weights, and a node more or less."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.pytree import where
from neuroevo_jax.genomes.matrix import native
from neuroevo_jax.genomes.matrix.genome import MatrixGenome
from neuroevo_jax.genomes.matrix.variation import Rate, chance_and_noise
from neuroevo_jax.kernels.layouts import StepRates


def per_matrix(values: Array) -> Array:
    """A value for each genome [P], to go with its matrix."""
    return values[:, None, None]


def stepped(genomes: Any, rates: StepRates, draws: Any, gene_rate: Array, step: Array) -> Array:
    """The weights after a `step` [P] for a `gene_rate` [P] of them, with links turned on or off."""
    chance, noise = draws
    moved = genomes.weights + jnp.where(chance < per_matrix(gene_rate), per_matrix(step) * noise, 0)
    is_disabled = (1 - chance < rates.disable) & genomes.source_rows
    new = jnp.where(chance < rates.enable, rates.link_deviation * noise, 0)
    return jnp.where(genomes.weights != 0, jnp.where(is_disabled, 0, moved), new)


def fresh(genomes: MatrixGenome, noise: Array, incoming: Rate, outgoing: Rate) -> Array:
    """New weights, with one deviation into the hidden nodes and another out of them."""
    is_outgoing = jnp.arange(noise.shape[1])[:, None] > genomes.arity[0]
    return noise * jnp.where(is_outgoing, outgoing, incoming)


def _without_weakest(genomes: MatrixGenome) -> MatrixGenome:
    """The last node takes the place of the one with the least weight on the outputs."""
    strength = jnp.abs(genomes.layers()[1]).sum(axis=1)
    weakest = jnp.where(genomes.live[:, 0], strength, jnp.inf).argmin(axis=1)
    last = jnp.take_along_axis(genomes.weights, per_matrix(genomes.num_hidden - 1), 2, mode="clip")
    is_weakest = jnp.arange(genomes.max_hidden) == per_matrix(weakest)
    return genomes.replace(weights=jnp.where(is_weakest, last, genomes.weights))


def _move(children: MatrixGenome, rates: StepRates, seeds: Array, *orders: Array) -> Array:
    gene_rate, step, widths, mutable = orders
    _, noise = draws = chance_and_noise(seeds, children)
    # The first padded column gets a new node, which counts only if the genome grows.
    new = fresh(children, noise, rates.new_deviation, rates.link_deviation)
    weights = jnp.where(children.live, stepped(children, rates, draws, gene_rate, step), new)
    mutants = children.with_weights(weights)
    mutants = where(widths < children.num_hidden, _without_weakest(mutants), mutants)
    return where(mutable, mutants.replace(num_hidden=widths).tidied().weights, children.weights)


def move(
    children: MatrixGenome,
    rates: StepRates,
    seeds: Array,
    steps: tuple[Array, Array],
    widths: Array,
    mutable: Array,
) -> MatrixGenome:
    """`children`, of which the `mutable` are `stepped` and get these `widths`, one off at most."""
    weights = native.either(native.move, _move, children, rates, seeds, *steps, widths, mutable)
    widths = jnp.where(mutable, widths, children.num_hidden)
    return children.replace(weights=weights, num_hidden=widths)
