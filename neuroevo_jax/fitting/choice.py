"""Refine networks of many shapes, choose by validation error, prune, and refit."""

import dataclasses
import warnings
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from neuroevo_jax.algorithms import Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.core.words import counted
from neuroevo_jax.fitting import comparing, screening, splits, starts
from neuroevo_jax.fitting.search import Choice, Search
from neuroevo_jax.fitting.splits import Split
from neuroevo_jax.genomes.matrix.stack import MAX_LAYERS
from neuroevo_jax.loop.experiment import check_seed
from neuroevo_jax.loop.reporting import EvolutionWarning
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.problems.supervised.rows import check_not_sequences, has_own_score
from neuroevo_jax.refinement.descent import check_refinable
from neuroevo_jax.runtime.signals import restore_termination

if TYPE_CHECKING:
    import pandas as pd

_NUM_VALIDATION_BLOCKS, _VALIDATION_SHARE = 5, 0.25
# A quarter of a small table says too little, so more are validated in turn, up to so many rows.
_ENOUGH_VALIDATED = 700


@dataclasses.dataclass(frozen=True)
class Fit:
    """What `fit` hands back.

    Attributes:
        model: The chosen network, refitted on all the rows.
        candidates: A row for each shape: `hidden` nodes, `layers`, `links`, `weight_decay`,
            `input_noise`, `validation_loss`, the `standard_error` of its gap to the lowest, and
            `chosen`.
        split: The rows that were `kept` for training and set `aside` in the first fold, and why.
        left_out: The inputs that the model ignores because they are ids.
        strays: The rows that were left out because their target is a code for a gap, such as -999.
        num_filled: The gaps in the inputs, with such codes.
    """

    model: Model
    candidates: "pd.DataFrame"
    split: Split
    left_out: tuple[str, ...] = ()
    strays: dict[int, str] = dataclasses.field(default_factory=dict)
    num_filled: int = 0

    def __repr__(self) -> str:
        rows = f"folds of {len(self.split.aside)} rows ({self.split.kind}: {self.split.reason})"
        if not len(self.split.aside):
            rows = f"the training rows ({self.split.reason})"
        lines = [f"Fit of {self.model!r}", f"chosen among {len(self.candidates)} sizes on {rows}"]
        lines += _remarks(self.left_out, self.strays)
        return "\n  ".join(
            lines + [f"filled {counted(self.num_filled, 'gap')}"] * bool(self.num_filled)
        )


def _remarks(left_out: tuple[str, ...], strays: dict[int, str]) -> list[str]:
    remarks = [f"left out {name!r}, which is an id" for name in left_out]
    if strays:
        row, what = next(iter(strays.items()))
        remarks.append(
            f"left out {counted(len(strays), 'row')} whose target is a code for a gap, such as "
            f"row {row}, where {what}"
        )
    return remarks


def _folds(search: Search, share: float | None, kind: str) -> list[Split]:
    problem, is_default = search.problem, share is None
    reason = screening.needs_every_row(problem) if is_default else None
    share = _VALIDATION_SHARE if share is None else check_number("validation_share", share, 0, 0.9)
    how = 0 if reason else share, kind, search.seed, _NUM_VALIDATION_BLOCKS
    first = splits.split_rows(problem, *how)
    if not len(first.aside):
        return [first._replace(reason=reason or ("there are too few" if share else "as asked"))]
    # Evolution has seen the other folds' rows, and a score of the user's has a scaling for each.
    if not is_default or search.evolves or has_own_score(problem):
        return [first]
    number = min(_ENOUGH_VALIDATED // len(first.aside), round(1 / share))
    return [first, *(splits.split_rows(problem, *how, fold) for fold in range(1, number))]


def _table(choice: Choice) -> "pd.DataFrame":
    import pandas as pd

    trainer, candidates, errors, chosen = choice
    hidden, links = comparing.sizes(candidates.genomes)
    columns = {"hidden": hidden}
    if hasattr(candidates.genomes, "widths"):
        columns["layers"] = np.count_nonzero(candidates.genomes.widths, axis=1)
    return pd.DataFrame(columns).assign(
        links=links,
        weight_decay=candidates.decays,
        input_noise=trainer.noise or 0.0,
        validation_loss=candidates.means,
        standard_error=errors,
        chosen=np.arange(len(hidden)) == chosen,
    )


def with_gap_codes(model: Model, codes: dict[str, tuple[float, ...]]) -> Model:
    """A model that fills gaps, made to fill these values of the named inputs too."""
    each = tuple(codes.get(name, ()) for name in model.input_names)
    if model.scaling.inputs is None or not any(each):
        return model
    inputs = model.scaling.inputs.replace(codes=each)
    return model.replace(scaling=model.scaling.replace(inputs=inputs))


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
    max_hidden: int | None = None,
    max_layers: int = 3,
    keep: Any = (),
    progress: bool | None = None,
) -> Fit:
    """A small, accurate model: networks of many shapes are trained, and compared on other rows.

    The smallest one whose validation loss is within a standard error of the lowest is pruned, and
    refitted on all the rows. The data are always standardised. A column of distinct whole numbers
    that is named like `id` is left out. A code such as -999 outside the range of its column is a
    gap: an input is filled, and a row without a target is left out. Each gives a warning.

    Args:
        problem: The training rows.
        algorithm: Evolves the networks to start from. Without it or `generations` they are random.
        generations: How long it does; 20 by default. Alone, it takes `Pareto` of `AdaptiveGASP`.
        seed: The same seed gives the same model.
        steps: Gradient steps for each candidate.
        validation_share: The share of the rows on which candidates are compared. By default a
            quarter, and in a small table each quarter in turn; but 0 for a truth table and under 8
            rows. With 0 the training rows decide.
        split: "blocks" of neighbouring rows, "random" rows, or "auto": blocks where the target is
            serially correlated.
        weight_decay: One to use, or several to try. By default four, or 0.1 without validation.
            Giving it also turns off the noise on the inputs that is tried for classes.
        max_hidden: The most nodes in a layer of a random network. By default four
            for each class or output, from 14 to 64.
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
    widest = starts.default_width(problem.arity[1]) if max_hidden is None else max_hidden
    limits = (
        check_count("max_hidden", widest),
        check_count("max_layers", max_layers, 1, MAX_LAYERS),
    )

    screened = screening.screen(problem, keep, merge=not has_own_score(problem))
    left_out, strays = screened.ids, screened.unlabelled
    for remark in _remarks(left_out, strays):
        _warn(f"fit {remark}; see keep=")
    search = Search(
        screened.problem, seed, algorithm, generations, limits, steps, weight_decay, progress
    )
    folds = _folds(search, validation_share, split)
    parts, choice = folds[0], search.choose(folds)
    if not comparing.beats_a_constant(choice.chosen, parts.kind == "blocks"):
        rows = "the validation rows" if len(parts.aside) else "the training rows"
        # A series is easier to fit than its shuffled rows, whatever it says of later ones.
        may_use_all = validation_share is None and parts.kind == "random" and len(parts.aside)
        if may_use_all and search.finds_a_pattern():
            reason = f"no network beat a constant on {rows}, but rows fit far better than shuffled"
            parts = _folds(search, 0, "random")[0]._replace(reason=reason)
            choice = search.choose([parts])
            _warn(f"the model is fitted to all rows, and is not validated: {reason}")
        else:
            _warn(
                f"the model is not clearly better than a constant on {rows}"
                + "; a validation share of 0 fits all rows as closely as it can"
                * bool(len(parts.aside))
            )
    trainer, chosen = choice.trainer, choice.chosen
    genome = take(trainer.refine(chosen.genomes, trainer.every, steps, chosen.decays), 0)
    schema = trainer.schema.replace(unread=left_out if problem.input_names else ())
    model = Model(jax.device_put(genome.plainest()), trainer.scaling, schema)
    model = with_gap_codes(model, screened.codes)

    num_filled = int(np.isnan(problem.x).sum())
    for name, codes in screened.codes.items():
        number = int(np.isin(problem.x[:, model.input_names.index(name)], codes).sum())
        num_filled += number
        listed = " and ".join(f"{code:.12g}" for code in codes)
        _warn(f"fit filled {counted(number, 'gap')} written as {listed} in {name!r}; see keep=")
    kept, aside = (np.flatnonzero(np.isin(screened.places, rows)) for rows in parts[:2])
    parts = parts._replace(kept=kept, aside=aside)
    return Fit(model, _table(choice), parts, left_out, strays, num_filled)
