"""Fitting rows of numbers."""

import inspect
from dataclasses import KW_ONLY
from typing import Any

import jax
import numpy as np
from jax import Array

from neuroevo_jax.core.arrays import as_numbers, as_table, column_names
from neuroevo_jax.core.precision import check_survives_float32
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.settings import check_choice
from neuroevo_jax.genomes.losses import Loss, squared_error
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Affine, Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.supervised import sequences
from neuroevo_jax.problems.supervised.rows import RowProblem, as_float32, in_order
from neuroevo_jax.problems.supervised.scaled import ScaledRows
from neuroevo_jax.runtime.compiling import kernel

_SPREAD_LIMITS = (1e-15, 1e15)


class _RowLoss(Pytree):
    function: Loss = static()


@kernel
def _losses(loss: _RowLoss, predictions: Array, y: Array) -> Array:
    return jax.lax.map(lambda prediction: jax.vmap(loss.function)(prediction, y), predictions)


class Regression(RowProblem):
    """Predict y from x. Fitness is minus the mean loss, in the units of y.

    Attributes:
        x: Inputs [rows, I], as an array or a DataFrame, or [sequences, steps, I], or a list of
            [steps, I] of any lengths. A recurrent network begins each sequence afresh, and reads
            plain rows as one.
        y: Targets [rows] or [rows, O], kept as [rows, O]. For sequences, [sequences, steps] or
            [sequences, steps, O]; for just their last steps, [sequences] or [sequences, 1, O].
        scale: Whether `run` fits a scaling on these rows. Its models carry that scaling.
        loss: A JAX function of one row's prediction [O] and target [O]. If it returns several
            values, they are averaged. Squared error if None.
        reciprocal: Use the GASP paper's fitness, `1 / (1 + mean loss)`. In float32 it cannot tell
            losses apart that differ by less than 1e-7.
        input_names: Names for the columns of x; by default a DataFrame's own.
        output_names: Names for the columns of y.
        weights: If given, how much each row counts, [rows]. A weight of 2 is the row twice.
        fill_gaps: Whether x may have NaN. Models then put the training rows' median in its place.
        batch_size: If given, a run scores each generation on so many fresh rows or sequences. Its
            winner is chosen and scored on all of them, and so is whatever `evaluate` is given.
        mask: If given, which targets count, [sequences, steps] or [rows]. The others may be NaN.
        warmup: The first steps of each sequence, whose targets do not count.
        lengths: If x is padded, the steps of each sequence. A list of sequences needs none.
    """

    y: Any
    scale: bool = static(default=True)
    loss: Loss | None = static(default=None)
    reciprocal: bool = static(default=False)
    input_names: tuple[str, ...] | None = static(default=None)
    output_names: tuple[str, ...] | None = static(default=None)
    weights: Any = None
    fill_gaps: bool = static(default=False)
    batch_size: int | None = static(default=None)
    _: KW_ONLY
    mask: Any = None
    warmup: int = static(default=0)
    lengths: Any = None

    def __post_init__(self) -> None:
        check_choice("scale", self.scale, (False, True))
        check_choice("reciprocal", self.reciprocal, (False, True))
        if self.loss is not None and not callable(self.loss):
            raise ValueError(f"loss must be a function of (prediction, target), got {self.loss!r}")
        self._store_inputs()
        y, names = self._padded("y", self.y, np.nan), self.output_names
        table = as_table("y", y) if self.counts_all else as_numbers("y", y)
        if names is None and self.x.ndim == 3 and isinstance(self.y, list | tuple):
            names = sequences.shared_names("y", self.y)
        elif names is None and (self.x.ndim == 2 or table.shape[1:] in ((), (1,))):
            names = column_names(y)  # or else they name steps
        table = table[:, None] if table.ndim == 1 else table
        table = table[..., None] if self.x.ndim == 3 and table.ndim == 2 else table
        self._check_shape(table)
        self._normalise(y=table, output_names=names)
        self._check_counts()
        self._normalise(y=self.with_stand_ins(table))  # so that only what counts is checked
        self._store_table("y", "output_names")
        self._normalise(y=table)

    def _check_shape(self, y: Any) -> None:
        if y.ndim != self.x.ndim:
            raise ValueError(f"y must be [rows] or [rows, columns], got {y.shape}")
        self._check_rows("y", y)
        if self.x.ndim == 3 and y.shape[1] not in (1, self.x.shape[1]):
            raise ValueError(
                f"x has {self.x.shape[1]} steps but y has {y.shape[1]}; several outputs "
                "for the last step alone are [sequences, 1, outputs]"
            )

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.y.shape[:-1]

    @property
    def arity(self) -> tuple[int, int]:
        return self.x.shape[-1], self.y.shape[-1]

    @property
    def schema(self) -> Schema:
        return Schema(self.input_names, self.output_names)

    def fit_scaling(self) -> Scaling:
        y, weights = self.with_stand_ins(self.y), self.target_weights
        spread = np.ptp(y.reshape(-1, self.arity[1]), axis=0).max()
        if spread > 0 and not _SPREAD_LIMITS[0] < spread < _SPREAD_LIMITS[1]:
            raise ValueError(
                f"y spans {spread:g}, and its squared errors would not fit float32; "
                "change its units so that it spans {:g} to {:g}".format(*_SPREAD_LIMITS)
            )
        if np.ndim(weights) == 2:
            y, weights = y.reshape(weights.size, -1), weights.ravel()
        outputs = Affine.fit(y, weights) if self.scale else None
        return Scaling(self._input_map(self.scale), outputs)

    def targets(self, schema: Schema, affine: Affine | None = None) -> Any:
        """y with its columns in the order of a model's outputs."""
        return in_order(
            "y", self.with_stand_ins(self.y), self.output_names, schema.output_names, affine
        )

    def scale_rows(self, scaling: Scaling, schema: Schema) -> ScaledRows:
        x, y = self._scaled_inputs(scaling, schema), self.targets(schema, scaling.outputs)
        offset, scale = np.zeros(y.shape[-1]), np.ones(y.shape[-1])
        if scaling.outputs is not None:
            scaling.outputs.check_precision(y, "outputs")
            offset, scale = np.array(scaling.outputs.offset), np.array(scaling.outputs.scale)
        if self.loss is None:
            # Only the difference counts, so a large offset is taken out before rounding to float32.
            y, offset = y - offset, np.zeros_like(offset)
        elif jax.enable_x64.value:
            rows = ScaledRows(x, y, offset, scale, self.loss, self.reciprocal)  # type: ignore[arg-type]
            return self._weighted(rows)
        remedy = "subtract an offset from them first, or use scale=True and the default loss"
        check_survives_float32("y", y, remedy)
        y, offset, scale = map(as_float32, (y, offset, scale))
        loss = self.loss or squared_error
        return self._weighted(ScaledRows(x, y, offset, scale, loss, self.reciprocal))

    def predictions_and_targets(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """A row [O] of each for every target that counts."""
        y = self.targets(model.schema)
        prediction = self.at_targets(self.outputs(model))
        return prediction[self.counts], y[self.counts]

    def losses_of(self, outputs: np.ndarray, schema: Schema) -> np.ndarray:
        y = self.targets(schema)
        prediction = self.at_targets(outputs)
        if self.loss is None:
            return (prediction - y) ** 2
        prediction, y = (
            prediction.reshape(len(outputs), -1, y.shape[-1]),
            y.reshape(-1, y.shape[-1]),
        )
        with jax.enable_x64(True):
            return np.asarray(_losses(_RowLoss(self.loss), prediction, y))

    @property
    def metric(self) -> str:
        if self.loss in (None, squared_error):
            return "mean squared error"
        function: Any = getattr(self.loss, "func", self.loss)
        name = getattr(function, "__name__", type(function).__name__)
        if name == "<lambda>":
            name = f"lambda on line {function.__code__.co_firstlineno}"
        settings = getattr(self.loss, "keywords", {})
        if inspect.isfunction(function):
            settings = dict(inspect.getclosurevars(function).nonlocals) | settings
        given = "".join(
            f", {key}={value!r}" for key, value in settings.items() if np.isscalar(value)
        )
        return f"mean loss by {name}{given}"

    def __repr__(self) -> str:
        return "Regression({}, {} inputs, {} outputs)".format(self._size, *self.arity)
