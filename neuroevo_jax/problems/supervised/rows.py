"""What problems made of rows of data share."""

import abc
import copy
import dataclasses
import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.arrays import as_table, check_finite, column_names
from neuroevo_jax.core.precision import check_survives_float32
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.settings import check_choice, check_count
from neuroevo_jax.core.tracing import is_ours
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Affine, Scaling, usual_values
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem, Scorer
from neuroevo_jax.problems.supervised import sequences
from neuroevo_jax.problems.supervised.scaled import RowBatches, ScaledRows

# Of models whose errors are worked out together. In float64, so many stay in the cache.
_MAX_OUTPUTS = 2**18


def as_float32(values: Any) -> Any:
    """What overflows here is later reported as non-finite fitness."""
    with np.errstate(over="ignore"):
        return (values if isinstance(values, jax.Array) else np.asarray(values)).astype("f4")


class RowProblem(Problem):
    """Inputs x [R, I] or [sequences, steps, I] in the user's units, with their targets."""

    x: Any
    # Only the copy of a subclass in a scorer has these.
    scaled_rows: Any = dataclasses.field(default=None, init=False)

    if TYPE_CHECKING:

        @property
        def weights(self) -> Any: ...
        @property
        def fill_gaps(self) -> bool: ...
        @property
        def batch_size(self) -> int | None: ...
        @property
        def input_names(self) -> Any: ...
        @property
        def mask(self) -> Any: ...
        @property
        def warmup(self) -> int: ...
        @property
        def lengths(self) -> Any: ...

    @abc.abstractmethod
    def scale_rows(self, scaling: Scaling, schema: Schema) -> ScaledRows:
        """The rows for models with this scaling and schema, scaled in float64."""

    @property
    def stationary(self) -> bool:
        return self.batch_size is None or self.batch_size >= len(self.x)

    def estimator(self, scorer: Scorer) -> Scorer | None:
        if self.batch_size is None or self.stationary:
            return None
        return Scorer(RowBatches(scorer.problem, self.batch_size))  # type: ignore[arg-type]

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

    def losses_of(self, outputs: np.ndarray, schema: Schema) -> np.ndarray:
        """What `error` averages [models, rows, ...], from models' outputs [models, rows, ...]."""
        raise NotImplementedError

    def errors(self, models: Model) -> np.ndarray:
        """The `error` of each model of a population."""
        outputs = models.each_alone(self._inputs_for(models.schema, None))
        return self._weighted_means(self.losses_of(outputs, models.schema))

    def error(self, model: Model) -> float:
        # As in `errors`, so that a run and a sweep give the same bits.
        outputs = model.each_alone(self._inputs_for(model.schema, None))
        return self.weighted_mean(self.losses_of(outputs[None], model.schema))

    def _store_table(self, field: str, names_field: str) -> None:
        given, names = getattr(self, field), getattr(self, names_field)
        table = as_table(field, given, field == "x" and self.fill_gaps)
        names = column_names(given) if names is None else tuple(names)
        if names is not None and len(names) != table.shape[-1]:
            raise ValueError(
                f"{field} has {table.shape[-1]} columns but {len(names)} {names_field}"
            )
        self._normalise(**{field: table, names_field: names}, scaled_rows=None)

    def _padded(self, name: str, values: Any, blank: Any) -> Any:
        """Targets or a mask, padded like x if they are listed with the sequences' own lengths."""
        if self.x.ndim < 3 or not sequences.is_ragged(values):
            return values
        if self.lengths is None:
            raise ValueError(f"the sequences of {name} differ in length, so pass lengths= for x")
        return sequences.along(name, values, self.lengths, self.x.shape[1], blank)

    @property
    def target_shape(self) -> tuple[int, ...]:
        """[rows], or [sequences, steps or 1]."""
        raise NotImplementedError

    @property
    def counts_all(self) -> bool:
        """Whether there is no mask, warm-up or padding."""
        return self.mask is None and self.lengths is None and not self.warmup

    def _check_counts(self) -> None:
        if self.mask is not None:
            mask = sequences.checked_mask(self._padded("mask", self.mask, 0.0), self.target_shape)
            self._normalise(mask=mask)
        if not self.counts_all and not self.target_weights.any():
            raise ValueError("no target counts: mask, warmup and weights leave out all of them")

    @property
    def counts(self) -> np.ndarray:
        """Which targets `mask`, `warmup` and the sequences' ends leave."""
        counts = sequences.after(self.warmup, self.target_shape, self.x.shape[-2], self.lengths)
        return counts if self.mask is None else counts & self.mask

    @property
    def target_weights(self) -> Any:
        """How much each row or sequence counts or, where that differs within one, each target."""
        if self.counts_all:
            return self.weights
        return (self.counts.T * (1.0 if self.weights is None else self.weights)).T

    def with_stand_ins(self, targets: Any) -> Any:
        """Those that do not count become copies of one that does, which any loss can take."""
        if self.counts_all:
            return targets
        targets, counts = targets.copy(), self.counts
        targets[~counts] = targets[counts][:1]
        return targets

    @property
    def _ends_differ(self) -> bool:
        """Whether each sequence has one target, for a last step of its own."""
        return self.lengths is not None and self.target_shape[1] < self.x.shape[1]

    def at_targets(self, outputs: Any) -> Any:
        """Of the outputs [..., rows or sequences, ..., O] for x, those that have a target."""
        if self._ends_differ:
            return outputs[..., np.arange(len(self.x)), self.lengths - 1, None, :]
        return outputs[..., -self.target_shape[1] :, :] if self.x.ndim == 3 else outputs

    def _weighted(self, rows: ScaledRows) -> ScaledRows:
        weights, steps = self.target_weights, self.x.shape[1]
        if self._ends_differ:
            rows = rows.replace(y=rows.y.repeat(steps, axis=1), needs_memory=True)
            weights = weights * (np.arange(steps) == self.lengths[:, None] - 1)
        return rows.weighted(weights)

    def _store_inputs(self) -> None:
        check_choice("fill_gaps", self.fill_gaps, (False, True))
        self._normalise(warmup=check_count("warmup", self.warmup, 0))
        x, lengths, names = sequences.inputs(self.x, self.lengths)
        self._normalise(
            x=x,
            lengths=lengths,
            input_names=names if self.input_names is None else self.input_names,
        )
        self._store_table("x", "input_names")
        if self.batch_size is not None:
            self._normalise(batch_size=check_count("batch_size", self.batch_size))
            if not is_ours(type(self)):
                raise ValueError(
                    f"{type(self).__name__} may read all its rows, so it takes no batch_size"
                )
        if self.weights is None:
            return
        weights = as_table("weights", self.weights)
        self._check_rows("weights", weights)
        if weights.shape[1:] != (1,):
            raise ValueError(f"weights must be one number for each row, got shape {weights.shape}")
        if not is_traced(weights) and (weights.min() < 0 or not weights.any()):
            raise ValueError(
                f"weights must be positive or zero, and not all zero; got {weights.min()}"
            )
        self._normalise(weights=weights[:, 0])

    def _input_map(self, standardise: bool) -> Affine | None:
        size, x, weights = self.x.shape[-1], self.x, self.weights
        if self.lengths is not None:
            x = x[sequences.within(self.lengths, x.shape[1])]
            weights = None if weights is None else weights.repeat(self.lengths)
        plain = Affine(
            (0.0,) * size,
            (1.0,) * size,
            usual_values(x, weights) if self.fill_gaps else None,
        )
        if standardise:
            return Affine.fit(plain.filled(x), weights).replace(fill=plain.fill)
        return plain if self.fill_gaps else None

    def _weighted_means(self, values: Any) -> np.ndarray:
        each = np.reshape(values, (len(values), -1)).astype(np.float64, copy=False)
        if (weights := self.target_weights) is None:
            return each.mean(axis=1)
        weights = np.repeat(weights, each.shape[1] // weights.size)
        return np.average(np.where(weights > 0, each, 0), axis=1, weights=weights)

    def weighted_mean(self, values: Any) -> float:
        """Of `values` that have as many entries for each row, in order."""
        return float(self._weighted_means(np.reshape(values, (1, -1)))[0])

    def _check_rows(self, name: str, targets: Any) -> None:
        if len(targets) != len(self.x):
            unit = "rows" if self.x.ndim == 2 else "sequences"
            raise ValueError(f"x has {len(self.x)} {unit} but {name} has {len(targets)}")

    @property
    def _size(self) -> str:
        shape = self.x.shape
        return f"{shape[0]} rows" if len(shape) == 2 else "{} sequences of {} steps".format(*shape)

    def _inputs_for(self, schema: Schema, affine: Affine | None) -> Any:
        x, names = self.x, self.schema.input_names
        if names and (absent := tuple(name for name in schema.unread if name not in names)):
            widths = [(0, 0)] * (x.ndim - 1) + [(0, len(absent))]
            x, names = (jnp if is_traced(x) else np).pad(x, widths), names + absent
        return in_order("x", x, names, schema.input_names, affine)

    def _scaled_inputs(self, scaling: Scaling, schema: Schema) -> Any:
        x = scaling.encode(self._inputs_for(schema, scaling.inputs))
        if self.lengths is not None:  # a zero in the user's units may be far out
            x = x * sequences.within(self.lengths, x.shape[1])[..., None]
        if self.fill_gaps and not is_traced(x):  # the model may fill none
            check_finite("x", x, schema.input_names)
        check_survives_float32("x", x, "use scale=True and a model that carries its scaling")
        return as_float32(x)


def winners_errors(problem: Problem, models: Model, is_wanted: np.ndarray, width: int) -> Any:
    """The `error` of each wanted model and NaN for the rest; None if the problem has no such thing.

    At most `width` models are taken at a time, and always as many, so that one program serves.
    """
    if type(problem).error is Problem.error:
        return None
    errors, wanted = np.full(len(models), np.nan), np.flatnonzero(is_wanted)
    if width == 1 or not (isinstance(problem, RowProblem) and is_ours(type(problem))):
        found = [problem.error(models[int(index)]) for index in wanted]
        errors[wanted] = np.array(found, float)
        return None if found and set(found) == {None} else errors
    num_outputs = math.prod(problem.x.shape[:-1]) * models.genome.arity[1]
    size = min(width, max(1, _MAX_OUTPUTS // num_outputs))
    for some in (wanted[start : start + size] for start in range(0, len(wanted), size)):
        errors[some] = problem.errors(models[np.resize(some, size)])[: len(some)]
    return errors


def check_not_sequences(purpose: str, problem: Any) -> None:
    """Refuse sequences for a `purpose` that takes each row alone."""
    if np.ndim(getattr(problem, "x", 0)) == 3:
        raise ValueError(f"{purpose} takes rows, and not sequences; ne.run takes both")
    if not getattr(problem, "counts_all", True):
        raise ValueError(f"{purpose} takes no mask or warmup; leave those rows out")


def has_own_score(problem: Problem) -> bool:
    """Whether a subclass has made the fitness something other than the rows' mean loss."""
    return type(problem).score not in (RowProblem.score, ScaledRows.score, RowBatches.score)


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
