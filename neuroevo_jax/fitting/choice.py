"""Refine networks of many shapes, choose by validation error, prune, and refit."""

import dataclasses
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from neuroevo_jax.algorithms import Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import check_choice, check_count, check_number
from neuroevo_jax.fitting import comparing, screening, splits, starts
from neuroevo_jax.fitting.splits import Split
from neuroevo_jax.fitting.training import Candidates, Trainer, joined
from neuroevo_jax.genomes.matrix.stack import MAX_LAYERS
from neuroevo_jax.loop.experiment import check_seed
from neuroevo_jax.loop.reporting import EvolutionWarning
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.problems.rows import check_not_sequences, has_own_score
from neuroevo_jax.refinement.descent import check_refinable
from neuroevo_jax.runtime.signals import restore_termination

if TYPE_CHECKING:
    import pandas as pd

WEIGHT_DECAYS = (0.01, 0.3, 1.5, 6.0)
# Without validation the least would always win. This smooths, and still lets all rows be fitted.
UNVALIDATED_DECAY = 0.1
_NUM_VALIDATION_BLOCKS = 5


@dataclasses.dataclass(frozen=True)
class Fit:
    """What `fit` hands back.

    Attributes:
        model: The chosen network, refitted on all the rows.
        candidates: A row for each shape: `hidden` nodes, `layers`, `links`, `weight_decay`,
            `validation_loss`, the `standard_error` of its gap to the lowest, and `chosen`.
        split: The rows that were `kept` for training and set `aside` for validation, and why.
        left_out: The inputs that the model ignores because they number the rows.
        strays: The rows that were left out, each with its value that lies far beyond all others.
        num_filled: The gaps in the inputs.
    """

    model: Model
    candidates: "pd.DataFrame"
    split: Split
    left_out: tuple[str, ...] = ()
    strays: dict[int, str] = dataclasses.field(default_factory=dict)
    num_filled: int = 0

    def __repr__(self) -> str:
        rows = f"{len(self.split.aside)} validation rows ({self.split.kind}: {self.split.reason})"
        if not len(self.split.aside):
            rows = f"the training rows ({self.split.reason})"
        lines = [f"Fit of {self.model!r}", f"chosen among {len(self.candidates)} sizes on {rows}"]
        lines += _remarks(self.left_out, self.strays)
        return "\n  ".join(lines + [f"filled {self.num_filled:,} gaps"] * bool(self.num_filled))


def _remarks(left_out: tuple[str, ...], strays: dict[int, str]) -> list[str]:
    remarks = [f"left out {name!r}, which numbers the rows" for name in left_out]
    if strays:
        row, what = next(iter(strays.items()))
        remarks.append(
            f"left out {len(strays):,} row(s) with a value far beyond all others, such as row "
            f"{row}, where {what}"
        )
    return remarks


def _split(problem: splits.Rows, share: float | None, kind: str, seed: int) -> Split:
    check_choice("split", kind, splits.KINDS)
    reason = screening.needs_every_row(problem) if share is None else None
    share = 0.25 if share is None else check_number("validation_share", share, 0, 0.9)
    parts = splits.split_rows(problem, 0 if reason else share, kind, seed, _NUM_VALIDATION_BLOCKS)
    if len(parts.aside):
        return parts
    return parts._replace(reason=reason or ("there are too few" if share else "as asked"))


def _decays(given: Any, parts: Split) -> tuple[float, ...]:
    if given is None:
        return WEIGHT_DECAYS if len(parts.aside) else (UNVALIDATED_DECAY,)
    if not np.size(given):
        raise ValueError("weight_decay must be a number, or some to try; got none")
    return tuple(check_number("weight_decay", each, 0) for each in np.ravel(given).tolist())


def _table(candidates: Candidates, errors: np.ndarray, chosen: int) -> "pd.DataFrame":
    import pandas as pd

    hidden, links = comparing.sizes(candidates.genomes)
    columns = {"hidden": hidden}
    if hasattr(candidates.genomes, "widths"):
        columns["layers"] = np.count_nonzero(candidates.genomes.widths, axis=1)
    return pd.DataFrame(columns).assign(
        links=links,
        weight_decay=candidates.decays,
        validation_loss=candidates.means,
        standard_error=errors,
        chosen=np.arange(len(hidden)) == chosen,
    )


def _choose(trainer: Trainer, whole: Candidates, is_series: bool, steps: int) -> tuple[Any, ...]:
    """The candidates with the chosen one pruned, their standard errors, and its place."""
    good, errors = comparing.as_good(whole, is_series)
    if trainer.aside is trainer.kept:
        # The rows are fitted if next to nothing is left of a constant's loss.
        good |= whole.means <= 1e-5 * whole.gains.mean(axis=1)
        if isinstance(trainer.problem, Classification):  # or if every label is right by far
            good |= whole.losses.max(axis=1) < 0.1
    place = int(good.argmax())
    pruned = comparing.sparsest_as_good(trainer, take(whole, slice(place, place + 1)), steps)
    before, after = take(whole, slice(place)), take(whole, slice(place + 1, None))
    return joined(before, pruned, after), errors, place


class _Search(NamedTuple):
    """How candidates are made and trained."""

    algorithm: Algorithm | None
    generations: int | None
    limits: tuple[int, int]  # the most nodes in a layer, and layers
    steps: int
    weight_decay: Any
    progress: bool | None

    def candidates(self, trainer: Trainer, parts: Split) -> Candidates:
        """One of each shape, with its best weight decay; the smallest first."""
        decays = _decays(self.weight_decay, parts)
        if self.algorithm is None and self.generations is None:
            # Each try has first weights of its own, so one decay gets as many as several do.
            decays *= -(-len(WEIGHT_DECAYS) // len(decays))
            widths = starts.shapes(*self.limits).repeat(len(decays), 0)
            genomes = starts.random_networks(trainer, widths)
        else:
            algorithm = self.algorithm or starts.default_algorithm(
                starts.POPULATION_SIZE, *self.limits
            )
            generations = starts.GENERATIONS if self.generations is None else self.generations
            genomes = starts.evolved_networks(trainer, algorithm, generations, self.progress)
            genomes = take(genomes, np.arange(len(genomes)).repeat(len(decays)))
        tried = trainer.candidates(genomes, self.steps, np.resize(decays, len(genomes)))
        return comparing.best_of_each(tried, len(decays))

    def finds_a_pattern(self, trainer: Trainer) -> bool:
        """Whether the largest network fits all rows far better than any that are shuffled.

        Two spirals have such a pattern, but too few rows to show it once some are set aside.
        """
        problem, random = trainer.problem, np.random.default_rng(trainer.seed)
        every, widths = _split(problem, 0, "random", 0), starts.shapes(*self.limits)[[-1] * 4]

        def unexplained(order: np.ndarray) -> float:
            rows = splits.subset(problem, order).replace(x=problem.x)
            own = Trainer(rows, every, trainer.seed)
            decays = np.full(len(widths), UNVALIDATED_DECAY)
            tried = own.candidates(starts.random_networks(own, widths), self.steps, decays)
            return (tried.means / (tried.means + tried.gains.mean(axis=1) + 1e-300)).min()

        least = max(0.02, 4 * unexplained(every.kept))
        return least < 1 and all(
            unexplained(random.permutation(every.kept)) > least for _ in range(3)
        )


def _warn(message: str) -> None:
    warnings.warn(message, EvolutionWarning, stacklevel=3)


def fit(
    problem: Regression | Classification,
    algorithm: Algorithm | None = None,
    generations: int | None = None,
    seed: int = 0,
    *,
    steps: int = 1500,
    validation_share: float | None = None,
    split: str = "auto",
    weight_decay: Any = None,
    max_hidden: int = 14,
    max_layers: int = 3,
    keep: Any = (),
    progress: bool | None = None,
) -> Fit:
    """A small, accurate model: networks of many shapes are trained, and compared on other rows.

    The smallest one whose validation loss is within a standard error of the lowest is pruned, and
    refitted on all the rows. The data are always standardised. A column that numbers the rows, and
    rows with a value far beyond all others, are left out with a warning.

    Args:
        problem: The training rows.
        algorithm: Evolves the networks to start from. Without it or `generations` they are random.
        generations: How long it does; 20 by default. Alone, it takes `Pareto` of `AdaptiveGASP`.
        seed: The same seed gives the same model.
        steps: Gradient steps for each candidate.
        validation_share: The share of the rows on which candidates are compared. By default a
            quarter, or 0 for a truth table and under 8 rows. With 0 the training rows decide.
        split: "blocks" of neighbouring rows, "random" rows, or "auto": blocks where the target is
            serially correlated.
        weight_decay: One to use, or several to try. By default four, or 0.1 without validation.
        max_hidden: The most nodes in a layer, unless there is an `algorithm`.
        max_layers: The most hidden layers, likewise.
        keep: The names of columns to take as they are, or True for all.
        progress: As for `run`, while networks evolve.
    """
    restore_termination()
    check_refinable(problem)
    check_not_sequences("fit", problem)
    if getattr(algorithm, "recurrent", False):
        raise ValueError(
            "fit takes rows one by one; use ne.run and ne.refine for recurrent networks"
        )
    seed, steps = check_seed(seed), check_count("steps", steps)
    limits = (
        check_count("max_hidden", max_hidden),
        check_count("max_layers", max_layers, 1, MAX_LAYERS),
    )

    screened = screening.screen(problem, keep, merge=not has_own_score(problem))
    left_out = screened.running_numbers
    for remark in _remarks(left_out, screened.strays):
        _warn(f"fit {remark}; see keep=")
    parts = _split(screened.problem, validation_share, split, seed)
    search = _Search(algorithm, generations, limits, steps, weight_decay, progress)

    def choose(parts: Split) -> tuple[Any, ...]:
        trainer = Trainer(screened.problem, parts, seed)
        whole = search.candidates(trainer, parts)
        return trainer, *_choose(trainer, whole, parts.kind == "blocks", -(-steps // 2))

    trainer, candidates, errors, place = choose(parts)
    if not comparing.beats_a_constant(
        take(candidates, slice(place, place + 1)), parts.kind == "blocks"
    ):
        num_rows = np.isin(screened.places, trainer.aside).sum()
        rows = f"{num_rows:,} {'validation' if len(parts.aside) else 'training'} rows"
        # A series is easier to fit than its shuffled rows, whatever it says of later ones.
        may_use_all = validation_share is None and parts.kind == "random" and len(parts.aside)
        if may_use_all and search.finds_a_pattern(trainer):
            reason = (
                f"no network beat a constant on {rows}, but they fit far better than shuffled ones"
            )
            parts = _split(screened.problem, 0, "random", seed)._replace(reason=reason)
            trainer, candidates, errors, place = choose(parts)
            _warn(f"the model is fitted to all rows, and is not validated: {reason}")
        else:
            _warn(
                f"the model is not clearly better than a constant on the {rows}"
                + "; validation_share=0 fits all rows as closely as it can" * bool(len(parts.aside))
            )
    chosen = take(candidates, slice(place, place + 1))
    genome = trainer.refine(chosen.genomes, trainer.every, steps, chosen.decays)
    model = Model(jax.device_put(take(genome, 0).plainest()), trainer.scaling, trainer.schema)

    kept, aside = (np.flatnonzero(np.isin(screened.places, rows)) for rows in parts[:2])
    table, num_filled = _table(candidates, errors, place), int(np.isnan(problem.x).sum())
    parts = parts._replace(kept=kept, aside=aside)
    return Fit(model, table, parts, left_out, screened.strays, num_filled)
