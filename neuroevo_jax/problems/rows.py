"""What problems made of rows of data share."""

import abc
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.arrays import as_table, column_names
from neuroevo_jax.core.pytree import is_traced, static
from neuroevo_jax.genomes.base import Loss
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.genomes.scaling import Affine, Scaling
from neuroevo_jax.genomes.schema import Schema
from neuroevo_jax.problems.base import Problem


class ScaledRows(Problem):
    """Rows as kernels take them: float32, scaled, and with no names to cause a new compile."""

    x: Array  # [R, I]
    y: Array  # [R, Y]
    offset: Array  # [O], with `scale` the map from the outputs to the units of y
    scale: Array  # [O]
    loss: Loss = static()
    reciprocal: bool = static(default=False)
    is_likelihood: bool = static(default=False)  # whether the loss is minus a log-likelihood

    @property
    def arity(self) -> tuple[int, int]:
        return self.x.shape[1], len(self.scale)

    @property
    def stationary(self) -> bool:
        return True

    def row_loss(self, outputs: Array, target: Array) -> Array:
        """One row's loss, from the network's own outputs [O]."""
        return jnp.mean(self.loss(outputs * self.scale + self.offset, target))

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        loss = population.mean_loss(self.x, self.y, self.row_loss)
        if self.reciprocal:
            return jnp.where(jnp.isfinite(loss), 1 / (1 + loss), jnp.nan)
        return -loss


def scaled_rows(
    x: Any, y: Any, offset: Any, scale: Any, loss: Loss, reciprocal: bool = False
) -> ScaledRows:
    """`ScaledRows` from float64 arrays."""
    with np.errstate(over="ignore"):  # what overflows is reported as non-finite fitness
        arrays: list[Any] = [
            (a if is_traced(a) else np.asarray(a)).astype("f4") for a in (x, y, offset, scale)
        ]
    return ScaledRows(arrays[0], arrays[1], arrays[2], arrays[3], loss, reciprocal)


class RowProblem(Problem):
    """Inputs x [R, I] in the user's units, with a target for each row."""

    x: Any

    @abc.abstractmethod
    def absorb(self, scaling: Scaling, schema: Schema) -> tuple[ScaledRows, Scaling]: ...

    @property
    def stationary(self) -> bool:
        return True

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        rows, _ = self.absorb(population.scaling, population.schema)
        return rows.score(Model(population.genome), key, generation, state)

    def _store_table(self, field: str, names_field: str) -> None:
        given, names = getattr(self, field), getattr(self, names_field)
        table = as_table(field, given)
        names = column_names(given) if names is None else tuple(names)
        if names is not None and len(names) != table.shape[1]:
            raise ValueError(f"{field} has {table.shape[1]} columns but {len(names)} {names_field}")
        self._normalise(**{field: table, names_field: names})

    def _check_rows(self, name: str, targets: Any) -> None:
        if len(targets) != len(self.x):
            raise ValueError(f"x has {len(self.x)} rows but {name} has {len(targets)}")

    def _scaled_inputs(self, scaling: Scaling, schema: Schema) -> Any:
        check_columns("x", self.x, self.schema.input_names, schema.input_names, scaling.inputs)
        return scaling.encode(self.x)


def check_columns(
    name: str,
    table: Any,
    names: tuple[str, ...] | None,
    trained_on: tuple[str, ...] | None,
    affine: Affine | None,
) -> None:
    """Refuse a table whose columns are not the ones that a model was trained on."""
    if names and trained_on and names != trained_on:
        raise ValueError(f"{name} has the columns {names}, but the model has {trained_on}")
    if affine is not None and len(affine.scale) != table.shape[1]:
        raise ValueError(
            f"{name} has {table.shape[1]} columns, but the model has {len(affine.scale)}"
        )
