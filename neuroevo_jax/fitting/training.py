"""Refining and validating networks on the parts of a table's rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.fitting.splits import Rows, Split, by_value, subset
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem, Scorer
from neuroevo_jax.problems.evaluation import evaluate
from neuroevo_jax.problems.supervised.rows import has_own_score
from neuroevo_jax.problems.supervised.scaled import ScaledRows
from neuroevo_jax.refinement.descent import Budgets, Refinement, refine_population
from neuroevo_jax.runtime.compiling import kernel

# An input that never varies gets this scale, and is zero to a network whatever its value.
_IGNORED = 1e30
_MAX_EVOLUTION_ROWS = 2048


class Candidates(NamedTuple):
    """Networks with their weight decays and, [networks, validation rows], how they did."""

    genomes: Genome
    decays: np.ndarray
    losses: np.ndarray
    gains: np.ndarray  # over a constant's losses
    twins: tuple[Genome, ...] = ()  # the same networks as trained on further folds

    @property
    def means(self) -> np.ndarray:
        """Each network's validation loss."""
        return self.losses.mean(axis=1)


def joined(*parts: Candidates) -> Candidates:
    """One list of candidates whose genomes have one shape."""
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _rounded_up(num_rows: int) -> int:
    """A size that like numbers of rows share, so that the folds of a search compile once."""
    unit = max(64, 2 ** (num_rows.bit_length() - 4))
    return -(-num_rows // unit) * unit


def _judged(rows: ScaledRows, outputs: jax.Array) -> jax.Array:
    """The loss of `outputs` [R, O] on each row. For classes it is Brier's score.

    Cross-entropy would let one confident mistake outweigh many rows that are right.
    """
    if not rows.is_likelihood:
        return jax.vmap(rows.row_loss)(outputs, rows.y)
    targets, weights = rows.row_loss.parted(rows.y)
    return weights * ((jax.nn.softmax(outputs) - targets) ** 2).sum(axis=1)


@kernel
def _row_losses(population: Genome, rows: ScaledRows, constant: jax.Array) -> Any:
    """Each network's [P, R], and those of `constant` outputs."""
    each = population.map(lambda network, _: _judged(rows, network(rows.x)))
    return each, _judged(rows, jnp.broadcast_to(constant, (len(rows.x), len(constant))))


class Trainer:
    """A table that is scaled and split. Without rows set aside, it validates on the others.

    In training, the inputs get `noise` of so many standard deviations, if that is given.
    """

    def __init__(self, problem: Rows, split: Split, seed: int, noise: float | None = None) -> None:
        self.problem, self.seed, self.noise = problem.replace(scale=True), seed, noise
        # Sums round by their order, and shuffled rows should give the same model.
        self.every = np.arange(len(problem.x)) if split.kind == "blocks" else by_value(problem)
        self.kept, aside = (self.every[np.isin(self.every, rows)] for rows in split[:2])
        self.aside = aside if len(aside) else self.kept
        # A subclass's own score is of whole problems, so it gets one for each part of the rows.
        self._has_own_score = has_own_score(problem)
        scaled_on = subset(self.problem, self.kept) if self._has_own_score else self.problem
        scaling, self.schema = scaled_on.fit_scaling(), problem.schema
        assert scaling.inputs is not None
        self.is_ignored = np.ptp(scaling.inputs.filled(scaled_on.x), axis=0) == 0
        scales = tuple(np.where(self.is_ignored, _IGNORED, scaling.inputs.scale).tolist())
        self.scaling = scaling.replace(inputs=scaling.inputs.replace(scale=scales))
        rows = problem.replace(weights=None).scale_rows(self.scaling, self.schema)
        self._rows = rows.replace(x=np.where(self.is_ignored, 0, rows.x))

    def _rows_at(self, numbers: np.ndarray, size: int) -> ScaledRows:
        """Those rows, repeated to fill `size`. Without the repeats, weights have a mean of 1."""
        weights, filled = self.problem.weights, np.resize(numbers, size)
        rows = self._rows.replace(x=self._rows.x[filled], y=self._rows.y[filled])
        if weights is None:
            return rows
        column = (weights[filled] / weights[numbers].mean()).astype(rows.y.dtype)
        return rows.replace(y=np.column_stack([rows.y, column]), is_weighted=True)

    def _noise_table(self) -> np.ndarray | None:
        if self.noise is None:
            return None
        table = np.zeros((2 * Refinement().batch_size, len(self.is_ignored)), np.float32)
        # An ignored input draws no numbers, so the fit is that of a table without it.
        random, used = np.random.default_rng(self.seed), ~self.is_ignored
        if self.noise:
            for block in np.array_split(table, 16):  # which bounds the float64 copy
                block[:, used] = random.normal(size=(len(block), used.sum()))
            table *= self.noise
        return table

    def for_evolution(self) -> Problem:
        """A sample of the kept rows, on which bare genomes are what this trainer takes."""
        if self._has_own_score:
            return subset(self.problem, self.kept)
        sample = np.random.default_rng(self.seed).permutation(self.kept)
        return self._rows_at(sample, min(_rounded_up(len(sample)), _MAX_EVOLUTION_ROWS))

    def refine(self, genomes: Genome, numbers: np.ndarray, steps: int, decays: Any) -> Genome:
        """`genomes` after their `steps` on the rows with these numbers."""
        if self._has_own_score:
            scorer = subset(self.problem, numbers).scorer(self.scaling, self.schema)
        else:
            scorer = Scorer(self._rows_at(numbers, _rounded_up(len(numbers))))
        size, key = len(genomes), jax.random.key(self.seed)
        budgets = Budgets(np.full(size, steps, np.int32), np.resize(np.float32(decays), size))
        refined = refine_population(
            Refinement(), genomes, scorer, key, len(numbers), budgets, self._noise_table()
        )
        return jax.device_get(refined)

    def _constant(self) -> np.ndarray:
        """The outputs that give the mean or the classes' shares: of all rows, like the scaling."""
        mean = np.average(self._rows.y, axis=0, weights=self.problem.weights)
        if self._rows.is_likelihood:
            return np.log(mean + 1e-30).astype(np.float32)
        return np.asarray((mean - self._rows.offset) / self._rows.scale, np.float32)

    def candidates(self, genomes: Genome, steps: int, decays: np.ndarray) -> Candidates:
        """`genomes`, refined on the kept rows and tried on the others."""
        genomes, aside = self.refine(genomes, self.kept, steps, decays), self.aside
        found = _row_losses(
            genomes, self._rows_at(aside, _rounded_up(len(aside))), self._constant()
        )
        losses, constant = (np.asarray(a, np.float64)[..., : len(aside)] for a in found)
        gains = constant - losses
        if self._has_own_score:
            model = Model(genomes, self.scaling, self.schema)
            fitness = np.asarray(evaluate(model, subset(self.problem, aside)))
            losses -= (fitness + losses.mean(axis=1))[:, None]
        return Candidates(genomes, decays, np.nan_to_num(losses, nan=1e100, posinf=1e100), gains)


def on_folds(
    trainers: list[Trainer], genomes: list[Genome], steps: int, decays: np.ndarray
) -> Candidates:
    """The `candidates` of each trainer's genomes, with all their validation rows together."""
    each = [t.candidates(own, steps, decays) for t, own in zip(trainers, genomes, strict=True)]
    return each[0]._replace(
        losses=np.hstack([own.losses for own in each]),
        gains=np.hstack([own.gains for own in each]),
        twins=tuple(own.genomes for own in each[1:]),
    )
