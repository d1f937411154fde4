"""Sorting rows into classes."""

import functools
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from neuroevo_jax.core.arrays import missing_labels
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, python_scalar
from neuroevo_jax.genomes.losses import cross_entropy
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.supervised.rows import RowProblem
from neuroevo_jax.problems.supervised.scaled import ScaledRows

MAX_CLASSES = 1000


def _storable(label: Any) -> Any:
    """A label as a file can hold it."""
    label = python_scalar(label) if isinstance(label, np.number | np.bool_ | np.str_) else label
    return label if isinstance(label, int | float | str | None) else str(label)


class Classification(RowProblem):
    """Predict a label from x. The network has an output for each class.

    Fitness is minus the mean cross-entropy, and a result's errors are shares of wrong labels.
    `Model.predict` gives labels and `Model.probabilities` their probabilities.

    Attributes:
        x: Inputs [rows, I], as an array or a DataFrame, or [sequences, steps, I], or a list of
            [steps, I] of any lengths.
        labels: A number or a text for each row, [rows]. For sequences, [sequences, steps], or
            [sequences] for their last steps.
        scale: Whether `run` fits a scaling on x. Its models carry that scaling.
        input_names: Names for the columns of x; by default a DataFrame's own.
        weights: If given, how much each row counts, [rows]. A weight of 2 is the row twice.
        fill_gaps: Whether x may have NaN. Models then put the training rows' median in its place.
        batch_size: If given, a run scores each generation on so many fresh rows or sequences. Its
            winner is chosen and scored on all of them, and so is whatever `evaluate` is given.
        mask: If given, which targets count, [sequences, steps] or [rows]. The others may be None.
        warmup: The first steps of each sequence, whose targets do not count.
        lengths: If x is padded, the steps of each sequence. A list of sequences needs none.
    """

    labels: Any = static()
    scale: bool = static(default=True)
    input_names: tuple[str, ...] | None = static(default=None)
    weights: Any = None
    fill_gaps: bool = static(default=False)
    batch_size: int | None = static(default=None)
    _: KW_ONLY
    mask: Any = None
    warmup: int = static(default=0)
    lengths: Any = None

    def __post_init__(self) -> None:
        import pandas as pd

        check_choice("scale", self.scale, (False, True))
        self._store_inputs()
        labels = np.asarray(self._padded("labels", self.labels, None), dtype=object)
        if labels.shape[1:] not in ((), (1,), self.x.shape[1:-1]) or labels.ndim == 0:
            wanted = "[rows]" if self.x.ndim == 2 else "[sequences] or [sequences, steps]"
            raise ValueError(f"labels must be {wanted}, one for each; got shape {labels.shape}")
        self._check_rows("labels", labels)
        labels = labels.reshape(len(labels), -1)
        is_missing = pd.isna(labels) | missing_labels(labels)
        each = [tuple(map(_storable, row)) for row in np.where(is_missing, np.array(None), labels)]
        self._normalise(labels=tuple(row if len(row) > 1 else row[0] for row in each))
        self._check_counts()
        if (missing := np.argwhere(is_missing & self.counts.reshape(labels.shape))).size:
            raise ValueError(
                f"labels has no value at row {missing[0, 0]}, counting from 0, but "
                f"{labels[tuple(missing[0])]!r}; drop such rows, or give that class another name"
            )
        if len(self.classes) > MAX_CLASSES:
            raise ValueError(f"labels has {len(self.classes)} classes; the limit is {MAX_CLASSES}")

    @property
    def _labels(self) -> np.ndarray:
        """[rows], or [sequences, steps or 1]."""
        return self.with_stand_ins(np.array(self.labels, object).reshape(self.target_shape))

    @property
    def target_shape(self) -> tuple[int, ...]:
        first = self.labels[0]
        return (len(self.labels), len(first) if isinstance(first, tuple) else 1)[: self.x.ndim - 1]

    @functools.cached_property
    def classes(self) -> tuple[Any, ...]:
        """The distinct labels, sorted: one for each output."""
        return tuple(
            sorted(set(self._labels.flat), key=lambda label: (isinstance(label, str), label))
        )

    @property
    def arity(self) -> tuple[int, int]:
        rows = self.scaled_rows
        return rows.arity if rows else (self.x.shape[-1], len(self.classes))

    @property
    def schema(self) -> Schema:
        return Schema(self.input_names, tuple(map(str, self.classes)), self.classes)

    def fit_scaling(self) -> Scaling:
        if len(self.classes) < 2:
            raise ValueError(f"labels has one class, {self.classes[0]!r}; training needs two")
        return Scaling(self._input_map(self.scale))

    def class_numbers(self, classes: tuple[Any, ...]) -> np.ndarray:
        """Each label's place in `classes`."""
        number = {label: index for index, label in enumerate(classes)}
        if unknown := [label for label in self.classes if label not in number]:
            raise ValueError(f"the model knows the classes {classes}, and not {unknown[0]!r}")
        return np.vectorize(number.get, otypes=[int])(self._labels)

    def scale_rows(self, scaling: Scaling, schema: Schema) -> ScaledRows:
        # Test rows need not hold every class, so the model's classes decide the outputs.
        classes = schema.classes or self.classes
        one_hot = np.eye(len(classes), dtype=np.float32)[self.class_numbers(classes)]
        ones: Any = np.ones(len(classes), np.float32)
        x = self._scaled_inputs(scaling, schema)
        return self._weighted(
            ScaledRows(x, one_hot, 0 * ones, ones, cross_entropy, is_likelihood=True)
        )

    def losses_of(self, outputs: np.ndarray, schema: Schema) -> np.ndarray:
        wanted = self.class_numbers(schema.classes or self.classes)
        labels = self.at_targets(outputs).argmax(axis=-1)
        return labels != wanted

    def recall(self, model: Model) -> dict[Any, float]:
        """For each class of these rows, the share of them that the model gets right."""
        classes = model.schema.classes or self.classes
        wanted = self.class_numbers(classes)
        is_right = self.at_targets(self.outputs(model)).argmax(axis=-1) == wanted
        shares = {label: self.weighted_mean(wanted == n) for n, label in enumerate(classes)}
        return {
            label: self.weighted_mean(is_right & (wanted == n)) / shares[label]
            for n, label in enumerate(classes)
            if shares[label]
        }

    @property
    def metric(self) -> str:
        return "share of wrong labels"

    def __repr__(self) -> str:
        return "Classification({}, {} inputs, {} classes)".format(self._size, *self.arity)
