"""What problems made of rows of data share."""

import abc
import copy
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core import sums
from neuroevo_jax.core.arrays import as_table, column_names
from neuroevo_jax.core.precision import check_survives_float32
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.tracing import is_ours
from neuroevo_jax.genomes.losses import Loss, ScaledLoss
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Affine, Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem, Scorer


def at_targets(outputs: Any, targets: Any) -> Any:
    """The `outputs` that have `targets`: of sequences, that may be the last step's alone."""
    return outputs[:, -targets.shape[1] :] if outputs.ndim == 3 else outputs


class ScaledRows(Problem):
    """Rows as kernels take them: float32, scaled, and with no names to cause a new compile."""

    x: Array  # [R, I], or [R, steps, I] where each row is a sequence
    y: Array  # [R, Y], or [R, steps or 1, Y] for all steps or the last
    offset: Array  # [O], with `scale` the map from the outputs to the units of y
    scale: Array  # [O]
    loss: Loss = static()
    reciprocal: bool = static(default=False)
    is_likelihood: bool = static(default=False)  # whether the loss is minus a log-likelihood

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
        return ScaledLoss(self.loss, self.scale, self.offset)

    def losses(self, network: Network, x: Array, y: Array) -> Array:
        """One network's loss [R] on each of some rows."""
        if x.ndim == 2:
            return jax.vmap(self.row_loss)(network(x), y)
        if y.shape[1] < x.shape[1] and not network.genome.recurrent:
            raise ValueError(
                "x is [sequences, steps, inputs] with a target for the last step, and this network "
                "has no memory; use ne.NEAT(recurrent=True), or flatten x to [rows, columns]"
            )
        return jax.vmap(jax.vmap(self.row_loss))(at_targets(network(x), y), y).mean(axis=1)

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        if self.x.ndim == 2:
            loss = population.mean_loss(self.x, self.y, self.row_loss)
        else:
            loss = population.map(lambda own, _: sums.mean(self.losses(own, self.x, self.y)))
        if self.reciprocal:
            return jnp.where(jnp.isfinite(loss), 1 / (1 + loss), jnp.nan)
        return -loss


def as_float32(values: Any) -> Any:
    """What overflows here is later reported as non-finite fitness."""
    with np.errstate(over="ignore"):
        return (values if isinstance(values, jax.Array) else np.asarray(values)).astype("f4")


class RowProblem(Problem):
    """Inputs x [R, I] or [sequences, steps, I] in the user's units, with their targets."""

    x: Any
    # Only the copy of a subclass in a scorer has these.
    scaled_rows: Any = dataclasses.field(default=None, init=False)

    @abc.abstractmethod
    def scale_rows(self, scaling: Scaling, schema: Schema) -> ScaledRows:
        """The rows for models with this scaling and schema, scaled in float64."""

    @property
    def stationary(self) -> bool:
        return True

    def scorer(self, scaling: Scaling, schema: Schema) -> Scorer:
        rows = self.scale_rows(scaling, schema)
        if is_ours(type(self)):
            return Scorer(rows)  # so that other data, names and scalings share one program
        ready = copy.copy(self)
        ready._normalise(scaled_rows=rows)
        return Scorer(ready, scaling, schema)

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Any:
        rows = self.scaled_rows or self.scale_rows(population.scaling, population.schema)
        return rows.score(Model(population.genome), key, generation, state)

    def outputs(self, model: Model) -> Any:
        """The model's outputs for these rows."""
        return model(self._inputs_for(model.schema, None))

    def _store_table(self, field: str, names_field: str) -> None:
        given, names = getattr(self, field), getattr(self, names_field)
        table = as_table(field, given)
        names = column_names(given) if names is None else tuple(names)
        if names is not None and len(names) != table.shape[-1]:
            raise ValueError(
                f"{field} has {table.shape[-1]} columns but {len(names)} {names_field}"
            )
        self._normalise(**{field: table, names_field: names}, scaled_rows=None)

    def _check_rows(self, name: str, targets: Any) -> None:
        if len(targets) != len(self.x):
            unit = "rows" if self.x.ndim == 2 else "sequences"
            raise ValueError(f"x has {len(self.x)} {unit} but {name} has {len(targets)}")

    @property
    def _size(self) -> str:
        shape = self.x.shape
        return f"{shape[0]} rows" if len(shape) == 2 else "{} sequences of {} steps".format(*shape)

    def _inputs_for(self, schema: Schema, affine: Affine | None) -> Any:
        return in_order("x", self.x, self.schema.input_names, schema.input_names, affine)

    def _scaled_inputs(self, scaling: Scaling, schema: Schema) -> Any:
        x = scaling.encode(self._inputs_for(schema, scaling.inputs))
        check_survives_float32("x", x, "use scale=True and a model that carries its scaling")
        return as_float32(x)


def check_not_sequences(purpose: str, problem: Any) -> None:
    """Refuse sequences for a `purpose` that takes each row alone."""
    if np.ndim(getattr(problem, "x", 0)) == 3:
        raise ValueError(f"{purpose} takes rows, and not sequences; ne.run takes both")


def has_own_score(problem: Problem) -> bool:
    """Whether a subclass has made the fitness something other than the rows' mean loss."""
    return type(problem).score not in (RowProblem.score, ScaledRows.score)


def in_order(
    name: str,
    table: Any,
    names: tuple[str, ...] | None,
    trained_on: tuple[str, ...] | None,
    affine: Affine | None,
) -> Any:
    """`table` with the columns that a model was trained on, in its order, or an error."""
    if names and trained_on and names != trained_on:
        if sorted(names) != sorted(trained_on) or len(set(names)) < len(names):
            raise ValueError(f"{name} has the columns {names}, but the model has {trained_on}")
        table = table[..., [names.index(wanted) for wanted in trained_on]]
    if affine is not None and len(affine.scale) != table.shape[-1]:
        raise ValueError(
            f"{name} has {table.shape[-1]} columns, but the model has {len(affine.scale)}"
        )
    return table
