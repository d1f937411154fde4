"""Finishing a population's weights by gradient descent, without touching its structure."""

import functools
import math
from dataclasses import KW_ONLY
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.pytree import Pytree, static, take, where
from neuroevo_jax.core.random import below, split, uniforms
from neuroevo_jax.core.settings import Settings, count, number
from neuroevo_jax.core.tiling import bounded, map_population, tile_size
from neuroevo_jax.genomes import native
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Run
from neuroevo_jax.problems.base import Scorer
from neuroevo_jax.problems.evaluation import replay_state
from neuroevo_jax.problems.supervised.rows import RowProblem, has_own_score
from neuroevo_jax.problems.supervised.scaled import ScaledRows
from neuroevo_jax.runtime.compiling import kernel

_TINY = 1e-36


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


class Budgets(Pytree):
    """The settings that may differ between genomes, [P] each, without compiling again."""

    steps: Any
    weight_decay: Any


def check_refinable(problem: Any) -> None:
    """Refuse a problem that has no gradient to descend."""
    if not isinstance(problem, RowProblem | ScaledRows):
        raise ValueError(
            f"refinement needs a Regression or a Classification, got {type(problem).__name__}"
        )


class _Descent(NamedTuple):
    """Gradient descent on tiles of genomes."""

    settings: Refinement
    scorer: Scorer
    num_rows: Any  # the rows after these are padding
    key: Array
    noise: Array | None
    run: Run | None  # of the kernel that has the gradient

    @property
    def rows(self) -> ScaledRows:
        return self.scorer.problem.scaled_rows  # type: ignore[attr-defined]

    def batch(self, step: Any, recurrent: bool) -> tuple[Array, Array, Array]:
        """A step's inputs and targets, and each row's share of the loss."""
        x, y, size = self.rows.x, self.rows.y, self.settings.batch_size
        if len(x) <= size or (recurrent and x.ndim == 2):  # whose rows are one sequence
            return self._blurred(x, step), y, (jnp.arange(len(x)) < self.num_rows) / self.num_rows
        drawn = below(uniforms(self.key + jnp.uint32(step), size), self.num_rows)
        return self._blurred(x[drawn], step), y[drawn], jnp.full(size, 1 / size)

    def _blurred(self, x: Array, step: Any) -> Array:
        if self.noise is None:
            return x
        return x + lax.dynamic_slice_in_dim(self.noise, step % (len(self.noise) - len(x)), len(x))

    def loss(self, genomes: Genome, step: Any) -> Array:
        """Each genome's loss [T] on a step's rows, or minus the score that a subclass gives it."""
        if has_own_score(self.scorer.problem):
            key, generation = jax.random.wrap_key_data(self.key, impl="threefry2x32"), jnp.int32(1)
            state = replay_state(self.scorer, genomes, key, generation)
            return -self.scorer.score(genomes, key, generation, state).fitness
        x, y, shares = self.batch(step, genomes.recurrent)
        if x.ndim == 3 or genomes.recurrent:
            losses = jax.vmap(lambda genome: self.rows.losses(genome.fast_network(), x, y))
            return (losses(genomes) * shares).sum(axis=1)
        if self.run:
            return native.summed_loss(self.run, genomes, x, y, shares, self.rows.row_loss)
        by_genome_and_row = jax.vmap(jax.vmap(self.rows.row_loss, (1, 0)), (1, None))
        return (by_genome_and_row(genomes.outputs(x), y) * shares).sum(axis=1)

    def loss_and_prior(
        self, tile: Genome, weights: Array, decay: Array, step: Any
    ) -> tuple[Array, Array]:
        """The two terms [T] of the objective, with these weights on the tile's enabled links."""
        weights = jnp.where(tile.enabled, weights, 0)
        squares = (weights**2).reshape(len(tile), -1).sum(axis=1)
        return self.loss(tile.with_weights(weights), step), decay * squares / (2 * self.num_rows)

    def objective(self, tile: Genome, weights: Array, decay: Array, step: Any) -> Array:
        """What is descended [T]. Half the logarithm of an error is a likelihood, free of units."""
        loss, prior = self.loss_and_prior(tile, weights, decay, step)
        if self.rows.is_likelihood:
            return loss + prior
        return jnp.sign(loss) * jnp.log(jnp.abs(loss) + _TINY) / 2 + prior

    def change(
        self, tile: Genome, budgets: Budgets, step: Array, weights: Array, state: Any
    ) -> Any:
        """One step's change of the weights, and the optimizer's next state."""
        import optax

        decay = budgets.weight_decay
        value, pull_back = jax.vjp(lambda w: self.objective(tile, w, decay, step), weights)
        (gradient,) = pull_back(jnp.ones_like(value))
        if self.settings.optimizer is None:
            direction, state = jax.vmap(optax.scale_by_adam().update)(gradient, state)
            rate = self.settings.learning_rate * (1 + jnp.cos(jnp.pi * step / budgets.steps)) / 2
            return jax.vmap(jnp.multiply)(-rate, direction), state

        def update(genome: Genome, own_decay: Array, value: Array, grad: Array, *rest: Any) -> Any:
            def value_fn(trial: Array) -> Array:  # for line searches
                return self.objective(*take((genome, trial, own_decay), None), step)[0]

            optimizer = optax.with_extra_args_support(self.settings.optimizer)
            return optimizer.update(grad, *rest, value=value, grad=grad, value_fn=value_fn)

        return jax.vmap(update)(tile, decay, value, gradient, state, weights)

    def improves(self, tile: Genome, weights: Array, decay: Array) -> Array:
        """Whether `weights` are better [T] than the tile's own."""
        both = jnp.stack([tile.weights, weights])
        loss, prior = lax.map(lambda each: self.loss_and_prior(tile, each, decay, 0), both)
        gain = loss[0] - loss[1]
        if not self.rows.is_likelihood:
            gain = jnp.where(loss.min(axis=0) > 0, jnp.log(loss[0] / loss[1]) / 2, gain)
        return gain + prior[0] - prior[1] > 0

    def descend(self, tile: Genome, budgets: Budgets) -> Array:
        """The tile's new weights."""
        import optax

        def take_step(step: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
            weights = carry[0]
            change, state = self.change(tile, budgets, step, *carry)
            moved = jnp.where(tile.enabled, weights + change, weights).astype(weights.dtype)
            return where(step < budgets.steps, moved, weights), state

        optimizer = self.settings.optimizer or optax.scale_by_adam()
        start = tile.weights, jax.vmap(optimizer.init)(tile.weights)
        weights, _ = lax.fori_loop(0, budgets.steps.max(), take_step, start)
        return where(self.improves(tile, weights, budgets.weight_decay), weights, tile.weights)


@kernel
def refine_population(
    settings: Refinement,
    population: Genome,
    scorer: Scorer,
    key: Array,
    num_rows: Any = None,
    budgets: Budgets | None = None,
    noise: Array | None = None,
) -> Genome:
    """`population` with refined weights. A genome that would get worse stays as it is.

    Only the first `num_rows` of the scorer's rows count, if that is given. `noise` [N, I] has more
    rows than a batch, and each step adds another stretch of it to the inputs.
    """
    size = len(population)
    rows: ScaledRows = scorer.problem.scaled_rows  # type: ignore[attr-defined]
    num_rows = len(rows.x) if num_rows is None else num_rows
    descent = functools.partial(_Descent, settings, scorer, num_rows, split(key)[0], noise)
    same = Budgets(jnp.full(size, settings.steps), jnp.full(size, settings.weight_decay))

    is_known = population.has_native_gradient(rows.x, rows.y, rows.row_loss)

    def on_platform() -> Array:
        run = choice.runner("gradient") if is_known and not has_own_score(scorer.problem) else None
        items = population, budgets or same

        def on_tile(tile: tuple[Genome, Budgets]) -> Array:
            return descent(run).descend(*tile)

        if run:
            return map_population(
                on_tile, items, max(64, tile_size(8 * population.weights[0].size))
            )
        num_steps = min(len(rows.x), settings.batch_size) * math.prod(rows.x.shape[1:-1])
        num_values = num_steps * (population.max_hidden + population.arity[1])
        if choice.is_on_cpu():  # small tiles, so that narrow genomes have their own
            limit = min(tile_size(num_values), 8 + size // 64)
        else:  # the backward pass keeps a few values of every node
            limit = min(tile_size(num_values := 8 * num_values), size)
        order = population.narrow_first()
        return bounded(lambda: map_population(on_tile, items, limit, order), limit * num_values)

    return population.with_weights(choice.by_platform(on_platform))
