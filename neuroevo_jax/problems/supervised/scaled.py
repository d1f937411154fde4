"""Rows as the kernels take them, whole or in batches."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core import sums
from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.losses import Loss, ScaledLoss
from neuroevo_jax.genomes.native import is_built_in
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.kernels import choice
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem


class ScaledRows(Problem):
    """Rows as kernels take them: float32, scaled, and with no names to cause a new compile."""

    x: Array  # [R, I], or [R, steps, I] where each row is a sequence
    y: Array  # [R, Y], or [R, steps or 1, Y] for all steps or the last
    offset: Array  # [O], with `scale` the map from the outputs to the units of y
    scale: Array  # [O]
    loss: Loss = static()
    reciprocal: bool = static(default=False)
    is_likelihood: bool = static(default=False)  # whether the loss is minus a log-likelihood
    is_weighted: bool = static(default=False)  # whether y ends in weights, whose mean is 1
    needs_memory: bool = static(default=False)  # whether just each sequence's last step counts

    @property
    def arity(self) -> tuple[int, int]:
        return self.x.shape[-1], len(self.scale)

    @property
    def stationary(self) -> bool:
        return True

    @property
    def scaled_rows(self) -> "ScaledRows":
        """Itself, as a `RowProblem` in a scorer has its own."""
        return self

    @property
    def row_loss(self) -> ScaledLoss:
        """One row's loss, from the network's own outputs [O] and its target."""
        return ScaledLoss(self.loss, self.scale, self.offset, self.is_weighted)

    def weighted(self, weights: Any) -> "ScaledRows":
        """These rows with `weights`, [R] or one for each target, if there are any."""
        if weights is None:
            return self
        xp: Any = jnp if is_traced((self.y, weights)) else np
        column = (weights / weights.mean()).reshape(
            *weights.shape, *[1] * (self.y.ndim - weights.ndim)
        )
        column = xp.broadcast_to(column, (*self.y.shape[:-1], 1)).astype(self.y.dtype)
        return self.replace(y=xp.concatenate([self.y, column], axis=-1), is_weighted=True)

    def scores_each_apart(self, population: Genome) -> bool:
        """Whether one CPU kernel gives each genome the same bits, whatever others it is among."""
        is_native = population.has_native_network and not population.recurrent and self.x.ndim == 2
        has_kernel = choice.is_on_cpu() and choice.runner("loss") is not None
        return is_native and has_kernel and is_built_in(self.row_loss, self.y, len(self.scale))

    def losses(self, network: Network, x: Array, y: Array) -> Array:
        """One network's loss [R] on each of some rows."""
        if x.ndim == 2:
            return jax.vmap(self.row_loss)(network(x), y)
        if (self.needs_memory or y.shape[1] < x.shape[1]) and not network.genome.recurrent:
            raise ValueError(
                "x is [sequences, steps, inputs] with a target for the last step, and this network "
                "has no memory; use ne.NEAT(recurrent=True), or flatten x to [rows, columns]"
            )
        return jax.vmap(jax.vmap(self.row_loss))(network(x)[:, -y.shape[1] :], y).mean(axis=1)

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        if self.x.ndim == 2:
            loss = population.mean_loss(self.x, self.y, self.row_loss)
        else:
            loss = population.map(lambda own, _: sums.mean(self.losses(own, self.x, self.y)))
        if self.reciprocal:
            return jnp.where(jnp.isfinite(loss), 1 / (1 + loss), jnp.nan)
        return -loss


class RowBatches(Problem):
    """Scores each generation on a fresh batch of rows, which all its genomes share."""

    scaled_rows: ScaledRows
    size: int = static()

    @property
    def arity(self) -> tuple[int, int]:
        return self.scaled_rows.arity

    def _drawn(self, key: Array) -> Array:
        """One row from each of `size` stretches, which all turn by one random step.

        So no row comes twice, each is as likely, and the cost does not grow with the table.
        """
        total, (own_key, turn_key) = len(self.scaled_rows.x), jax.random.split(key)
        edges = (np.arange(self.size + 1, dtype=np.int64) * total // self.size).astype(np.int32)
        rows = jax.random.randint(own_key, (self.size,), edges[:-1], edges[1:])
        return (rows - jax.random.randint(turn_key, (), 0, total)) % total

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        rows, drawn = self.scaled_rows, self._drawn(key)
        if rows.x.ndim == 2 and population.genome.recurrent:
            raise ValueError(
                "a recurrent network reads rows as one sequence, which batch_size would break up; "
                "give x as [sequences, steps, inputs], and a batch is of whole sequences"
            )
        batch = rows.replace(x=jnp.asarray(rows.x)[drawn], y=jnp.asarray(rows.y)[drawn])
        return batch.score(population, key, generation, state)
