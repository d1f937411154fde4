"""Finishing a population's weights by gradient descent, without touching its structure."""

import functools
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.platform import Form, by_platform
from neuroevo_jax.core.pytree import Pytree, static, where
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import Settings, count, number
from neuroevo_jax.core.tiling import map_population, tile_size
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.problems.rows import ScaledRows

# On a CPU a tile of narrow genomes is computed with only this many hidden slots.
_NARROW_WIDTHS = (4, 12)


class Refinement(Settings):
    """How weights are refined: Adam, with a learning rate that falls to zero along a cosine.

    Attributes:
        steps: Gradient steps; inside a run, for every genome in every generation.
        learning_rate: The rate at the first step.
        weight_decay: The precision of a Gaussian prior on the weights. It weighs less as rows
            get more numerous and residuals smaller.
        batch_size: With more rows than this, each step draws this many at random.
        optimizer: An optax transformation to use in place of Adam and its schedule.
    """

    steps: int = count(1000)
    _: KW_ONLY
    learning_rate: float = number(0.03)
    weight_decay: float = number(0.0)
    batch_size: int = count(2048)
    optimizer: Any = static(default=None)


class Lesson(Pytree):
    """What may differ between genomes, [P] each, without compiling again."""

    steps: Any
    weight_decay: Any


def _descend(
    settings: Refinement,
    rows: ScaledRows,
    num_rows: Any,
    key: Array,
    width: int,
    tile: Genome,
    lesson: Lesson,
) -> Array:
    """New weights for one tile, in which no genome has more than `width` hidden nodes."""
    import optax

    optimizer = settings.optimizer or optax.scale_by_adam()
    # A recurrent network reads its rows as one sequence.
    whole = len(rows.x) <= settings.batch_size or tile.recurrent

    def batch(step: Any) -> tuple[Array, Array, Array]:
        if whole:
            return rows.x, rows.y, (jnp.arange(len(rows.x)) < num_rows) / num_rows
        drawn = below(uniforms(key + jnp.uint32(step), settings.batch_size), num_rows)
        return rows.x[drawn], rows.y[drawn], jnp.full(len(drawn), 1 / len(drawn))

    def surrogate(weights: Array, decay: Array, data: Any) -> tuple[Array, tuple[Array, Array]]:
        genomes = tile.replace(weights=jnp.where(tile.enabled, weights, 0))
        outputs = genomes.narrowed(width).outputs(data[0])
        losses = jax.vmap(jax.vmap(rows.row_loss, (1, 0)), (1, None))(outputs, data[1])
        loss = (losses * data[2]).sum(axis=1)
        squares = (genomes.weights**2).reshape(len(tile), -1).sum(axis=1)
        prior = decay * squares / (2 * num_rows)
        # Dividing by the loss itself descends log(loss) / 2: a likelihood, and free of units.
        unit = 1 if rows.is_likelihood else 2 * lax.stop_gradient(jnp.abs(loss)) + 1e-36
        return (loss / unit + prior).sum(), (loss, prior)

    def update(step: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        weights, state = carry
        gradient, _ = jax.grad(surrogate, has_aux=True)(weights, lesson.weight_decay, batch(step))
        change, state = jax.vmap(optimizer.update)(gradient, state, weights)
        if settings.optimizer is None:
            rate = settings.learning_rate * (1 + jnp.cos(jnp.pi * step / lesson.steps)) / 2
            change = jax.vmap(jnp.multiply)(-rate, change)
        moved = jnp.where(tile.enabled, weights + change, weights).astype(weights.dtype)
        return where(step < lesson.steps, moved, weights), state

    start = tile.weights, jax.vmap(optimizer.init)(tile.weights)
    weights, _ = lax.fori_loop(0, lesson.steps.max(), update, start)
    judge = functools.partial(surrogate, decay=lesson.weight_decay, data=batch(0))
    loss, prior = lax.map(lambda w: judge(w)[1], jnp.stack([tile.weights, weights]))
    gain = loss[0] - loss[1]
    if not rows.is_likelihood:
        gain = jnp.where(loss.min(axis=0) > 0, jnp.log(loss[0] / loss[1]) / 2, gain)
    return where(gain + prior[0] - prior[1] > 0, weights, tile.weights)


def refine_population(
    settings: Refinement,
    population: Genome,
    rows: ScaledRows,
    key: Array,
    num_rows: Any = None,
    lesson: Lesson | None = None,
) -> Genome:
    """`population` with refined weights. A genome that would get worse stays as it is.

    Only the first `num_rows` rows count, if that is given.
    """
    size, key = len(population), split(key)[0]
    num_rows = len(rows.x) if num_rows is None else num_rows
    lesson = lesson or Lesson(jnp.full(size, settings.steps), jnp.full(size, settings.weight_decay))
    descend = functools.partial(_descend, settings, rows, num_rows, key)
    capacity = population.max_hidden

    def in_form(form: Form) -> Array:
        narrow = [w for w in _NARROW_WIDTHS if 4 * w <= capacity and form == "cpu"]
        branches = [functools.partial(descend, width) for width in (*narrow, capacity)]

        def on_tile(tile: tuple[Genome, Lesson]) -> Array:
            widest = tile[0].num_hidden.max()
            return lax.switch(sum(widest > width for width in narrow), branches, *tile)

        num_values = min(len(rows.x), settings.batch_size) * (capacity + population.arity[1])
        # The backward pass keeps the values of every node that the forward pass went through.
        limit = tile_size(form, num_values * (1 if form == "cpu" else 4 * capacity))
        order = population.narrow_first(form)
        return map_population(
            on_tile,
            (population, lesson),
            min(limit, 8 + size // 64) if form == "cpu" else limit,
            order,
        )

    return population.replace(weights=by_platform(in_form))
