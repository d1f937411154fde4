"""Fitting rows of numbers."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice
from neuroevo_jax.genomes.base import Loss
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.genomes.scaling import Affine, Scaling
from neuroevo_jax.genomes.schema import Schema
from neuroevo_jax.problems.rows import RowProblem, ScaledRows, check_columns, scaled_rows

_SPREAD_LIMITS = (1e-15, 1e15)


def squared_error(prediction: Array, target: Array) -> Array:
    """The default loss."""
    return (prediction - target) ** 2


class Regression(RowProblem):
    """Predict y from x. Fitness is minus the mean loss, in the units of y.

    Attributes:
        x: Inputs [rows, I]; an array or a DataFrame.
        y: Targets [rows] or [rows, O], kept as [rows, O].
        scale: Whether `run` fits a scaling on these rows. Its models carry that scaling.
        loss: A JAX function of one row's prediction [O] and target [O]. If it returns several
            values, they are averaged. Squared error if None.
        reciprocal: Use the GASP paper's fitness, `1 / (1 + mean loss)`. In float32 it cannot tell
            losses apart that differ by less than 1e-7.
        input_names: Names for the columns of x; by default a DataFrame's own.
        output_names: Names for the columns of y.
    """

    y: Any
    scale: bool = static(default=True)
    loss: Loss | None = static(default=None)
    reciprocal: bool = static(default=False)
    input_names: tuple[str, ...] | None = static(default=None)
    output_names: tuple[str, ...] | None = static(default=None)

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, (False, True))
        check_choice("reciprocal", self.reciprocal, (False, True))
        if self.loss is not None and not callable(self.loss):
            raise ValueError(f"loss must be a function of (prediction, target), got {self.loss!r}")
        self._store_table("x", "input_names")
        self._store_table("y", "output_names")
        self._check_rows("y", self.y)

    @property
    def arity(self) -> tuple[int, int]:
        return self.x.shape[1], self.y.shape[1]

    @property
    def schema(self) -> Schema:
        return Schema(self.input_names, self.output_names)

    def fit_scaling(self) -> Scaling:
        spread = np.ptp(self.y, axis=0).max()
        if spread > 0 and not _SPREAD_LIMITS[0] < spread < _SPREAD_LIMITS[1]:
            raise ValueError(
                f"y spans {spread:g}, and its squared errors would not fit float32; "
                "change its units so that it spans {:g} to {:g}".format(*_SPREAD_LIMITS)
            )
        if not self.scale:
            return Scaling()
        return Scaling(Affine.fit(self.x), Affine.fit(self.y))

    def absorb(self, scaling: Scaling, schema: Schema) -> tuple[ScaledRows, Scaling]:
        check_columns("y", self.y, self.output_names, schema.output_names, scaling.outputs)
        x, y = self._scaled_inputs(scaling, schema), self.y
        offset, scale = np.zeros(y.shape[1]), np.ones(y.shape[1])
        if scaling.outputs is not None:
            offset, scale = np.array(scaling.outputs.offset), np.array(scaling.outputs.scale)
        if self.loss is None:
            # Only the difference counts, so a large offset is taken out before rounding to float32.
            y, offset = y - offset, np.zeros_like(offset)
        rows = scaled_rows(x, y, offset, scale, self.loss or squared_error, self.reciprocal)
        return rows, Scaling()

    def error(self, model: Model) -> float:
        prediction = model(self.x)
        if self.loss is None:
            return float(np.mean((prediction - self.y) ** 2))
        with jax.enable_x64(True):
            return float(jnp.mean(jax.vmap(self.loss)(prediction, self.y)))

    def __repr__(self) -> str:
        return "Regression({} rows, {} inputs, {} outputs)".format(len(self.x), *self.arity)
