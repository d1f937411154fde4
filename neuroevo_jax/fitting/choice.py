"""Evolve a front of sizes, refine and prune it, choose by validation error, and refit."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from neuroevo_jax.algorithms import GASP, Algorithm
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.fitting.splits import Split, split_rows, subset
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.loop.run import run
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.problems.base import Scorer
from neuroevo_jax.problems.evaluation import evaluate
from neuroevo_jax.problems.rows import ScaledRows, check_not_sequences, has_own_score
from neuroevo_jax.refinement.descent import Budgets, Refinement, check_refinable, refine_population
from neuroevo_jax.results.result import StopReason
from neuroevo_jax.runtime.compiling import kernel
from neuroevo_jax.runtime.signals import restore_termination

if TYPE_CHECKING:
    import pandas as pd

# Each size is tried with each of these. The two have one length, so that they share a program.
WEIGHT_DECAYS = (0.3, 1.5, 6.0)
PRUNED_SHARES = (0.25, 0.5, 0.75)
_NUM_VALIDATION_BLOCKS = 5
_MAX_EVOLUTION_ROWS = 2048


@dataclasses.dataclass(frozen=True)
class Fit:
    """What `fit` hands back.

    Attributes:
        model: The chosen network, refitted on all the rows.
        candidates: A row for each network of the front: `hidden`, `links`, `weight_decay`,
            `validation_loss`, the `standard_error` of its gap to the lowest, and `chosen`.
        split: The rows that were `kept` for training and set `aside` for validation, and why.
    """

    model: Model
    candidates: "pd.DataFrame"
    split: Split

    def __repr__(self) -> str:
        rows = f"{len(self.split.aside)} validation rows ({self.split.kind}: {self.split.reason})"
        return f"Fit of {self.model!r}\n  chosen among {len(self.candidates)} sizes on {rows}"


def default_algorithm(population_size: int = 200, max_hidden: int = 14) -> GASP:
    """GASP with every link enabled at first: refinement enables none, and pruning comes later."""
    return GASP(population_size=population_size, max_hidden=max_hidden, initial_link_rate=1.0)


def _rounded_up(num_rows: int) -> int:
    """A size that like numbers of rows share, so that the folds of a search compile once."""
    unit = max(128, 2 ** (num_rows.bit_length() - 2))
    return -(-num_rows // unit) * unit


def _rows_at(rows: ScaledRows, numbers: np.ndarray, size: int) -> ScaledRows:
    numbers = np.resize(numbers, size)
    return rows.replace(x=rows.x[numbers], y=rows.y[numbers])


def _prune(population: Genome, shares: np.ndarray) -> Genome:
    """Disable each genome's share [P] of links with the smallest weights."""
    sizes = np.where(population.enabled, np.abs(population.weights), np.inf)
    ranks = sizes.reshape(len(sizes), -1).argsort(axis=1).argsort(axis=1)
    weak = ranks < (shares * np.asarray(population.num_links)).astype(int)[:, None]
    return population.without(weak.reshape(sizes.shape))


@kernel
def _row_losses(population: Genome, rows: ScaledRows) -> jax.Array:
    return population.map(lambda network, _: jax.vmap(rows.row_loss)(network(rows.x), rows.y))


def _as_good(losses: np.ndarray, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Which candidates' `losses` [candidates, rows] are within a standard error of the lowest mean,
    and those standard errors."""
    differences = samples = losses - losses[losses.mean(axis=1).argmin()]
    if split.kind == "blocks":
        # Neighbouring rows are not independent, but the means of stretches nearly are.
        stretches = np.array_split(
            differences, min(4 * _NUM_VALIDATION_BLOCKS, len(split.aside)), 1
        )
        samples = np.column_stack([stretch.mean(axis=1) for stretch in stretches])
    errors = samples.std(axis=1) / np.sqrt(max(1, samples.shape[1] - 1))
    return differences.mean(axis=1) <= errors, errors


class _Candidates(NamedTuple):
    """Networks, each with its weight decay and its losses [networks, validation rows]."""

    genomes: Genome
    decays: np.ndarray
    losses: np.ndarray

    @property
    def means(self) -> np.ndarray:
        return self.losses.mean(axis=1)


class _Trainer:
    """Evolves, refines and validates networks on the parts of a problem's rows."""

    def __init__(self, problem: Regression | Classification, split: Split, seed: int) -> None:
        self.problem, self.split, self.seed = problem.replace(scale=True), split, seed
        # A subclass's own score is of whole problems, so it gets one for each part of the rows.
        self._has_own_score = has_own_score(problem)
        scaled_on = subset(self.problem, split.kept) if self._has_own_score else self.problem
        self.scaling, self.schema = scaled_on.fit_scaling(), problem.schema
        self._rows = problem.scale_rows(self.scaling, self.schema)

    def evolve(self, algorithm: Algorithm, generations: int, progress: bool | None) -> Genome:
        """The best network of each size."""
        sample = np.random.default_rng(self.seed).permutation(self.split.kept)
        size = min(_rounded_up(len(sample)), _MAX_EVOLUTION_ROWS)
        own = subset(self.problem, self.split.kept) if self._has_own_score else None
        problem = own or _rows_at(self._rows, sample, size)
        result = run(algorithm, problem, generations, self.seed, progress=progress)
        if result.stop_reason == StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        return take(result.champions.genomes, np.array(list(result.front_fitness)))

    def refine(self, genomes: Genome, numbers: np.ndarray, steps: Any, decays: Any) -> Genome:
        """`genomes` after their `steps` on the rows with these numbers."""
        if self._has_own_score:
            scorer = subset(self.problem, numbers).scorer(self.scaling, self.schema)
        else:
            scorer = Scorer(_rows_at(self._rows, numbers, _rounded_up(len(self.problem.x))))
        budgets = Budgets(
            *(np.resize(a, len(genomes)) for a in (np.int32(steps), np.float32(decays)))
        )
        key = jax.random.key(self.seed)
        refined = refine_population(Refinement(), genomes, scorer, key, len(numbers), budgets)
        return jax.device_get(refined)

    def candidates(self, genomes: Genome, steps: int, decays: np.ndarray) -> _Candidates:
        """`genomes`, refined on the kept rows and tried on the others."""
        genomes, aside = self.refine(genomes, self.split.kept, steps, decays), self.split.aside
        rows = _rows_at(self._rows, aside, _rounded_up(len(aside)))
        losses = np.asarray(_row_losses(genomes, rows), np.float64)[:, : len(aside)]
        if self._has_own_score:
            fitness = evaluate(
                Model(genomes, self.scaling, self.schema), subset(self.problem, aside)
            )
            losses -= (np.asarray(fitness) + losses.mean(axis=1))[:, None]
        return _Candidates(genomes, decays, np.nan_to_num(losses, nan=1e100, posinf=1e100))


def _with_best_decay(trainer: _Trainer, front: Genome, steps: int) -> _Candidates:
    """Each network, refined with the weight decay that validates best."""
    each, tries = np.arange(len(front)), len(WEIGHT_DECAYS)
    tried = trainer.candidates(
        take(front, each.repeat(tries)), steps, np.tile(WEIGHT_DECAYS, len(each))
    )
    return take(tried, tries * each + tried.means.reshape(-1, tries).argmin(axis=1))


def _sparsest_as_good(trainer: _Trainer, whole: _Candidates, steps: int) -> _Candidates:
    """Of each network, the sparsest pruned version that validates no worse; the smallest first."""
    each, tries = np.arange(len(whole.decays)), len(PRUNED_SHARES)
    copies = take(whole, each.repeat(tries))
    pruned = _prune(copies.genomes, np.tile(PRUNED_SHARES, len(each)))
    pool = jax.tree.map(
        lambda *parts: np.concatenate(parts),
        trainer.candidates(pruned, steps, copies.decays),
        whole,
    )
    sparsest_first = np.arange(len(pruned)).reshape(-1, tries)[:, ::-1]
    versions = np.column_stack([sparsest_first, len(pruned) + each])
    kept = take(pool, versions[each, (pool.means[versions] <= whole.means[:, None]).argmax(axis=1)])
    # Pruning can remove nodes, so the sizes are put in order again.
    return take(kept, np.lexsort((np.asarray(kept.genomes.num_links), kept.genomes.num_hidden)))


def _refit(trainer: _Trainer, candidates: _Candidates, chosen: int, steps: int) -> Genome:
    """The chosen network, refined on all the rows."""
    # As many copies as before, of which one takes steps, so that the program is the same.
    size = len(candidates.decays) * len(WEIGHT_DECAYS)
    copies, own_steps = (
        take(candidates.genomes, np.full(size, chosen)),
        steps * (np.arange(size) == 0),
    )
    every_row = np.arange(len(trainer.problem.x))
    return take(trainer.refine(copies, every_row, own_steps, candidates.decays[chosen]), 0)


def fit(
    problem: Regression | Classification,
    algorithm: Algorithm | None = None,
    generations: int = 50,
    seed: int = 0,
    *,
    steps: int = 1500,
    validation_share: float = 0.25,
    split: str = "auto",
    progress: bool | None = None,
) -> Fit:
    """A small, accurate model: evolution proposes networks, and gradient descent finishes them.

    The best network of each size is refined and pruned. The smallest one whose validation loss is
    within a standard error of the lowest is then refitted on all the rows. The data are always
    standardised.

    Args:
        problem: The training rows.
        algorithm: By default GASP with 200 genomes of up to 14 hidden nodes, fully linked.
        generations: Generations to evolve. With 1, the candidates are random networks.
        seed: The same seed gives the same model.
        steps: Gradient steps for each candidate.
        validation_share: The share of the rows on which candidates are compared.
        split: "blocks" of neighbouring rows, "random" rows, or "auto": blocks where the target is
            serially correlated.
        progress: As for `run`.
    """
    import pandas as pd

    restore_termination()
    check_refinable(problem)
    check_not_sequences("fit", problem)
    algorithm, steps = algorithm or default_algorithm(), check_count("steps", steps)
    if getattr(algorithm, "recurrent", False):
        raise ValueError(
            "fit takes rows one by one; use ne.run and ne.refine for recurrent networks"
        )
    share = check_number("validation_share", validation_share, 0.01, 0.9)
    parts = split_rows(problem, share, split, seed, _NUM_VALIDATION_BLOCKS)
    if len(parts.aside) == 0:
        raise ValueError(f"{len(problem.x)} sample(s) are too few to set any aside for validation")

    trainer = _Trainer(problem, parts, seed)
    whole = _with_best_decay(trainer, trainer.evolve(algorithm, generations, progress), steps)
    candidates = _sparsest_as_good(trainer, whole, -(-steps // 2))
    good, errors = _as_good(candidates.losses, parts)
    chosen = int(good.argmax())
    table = {
        "hidden": candidates.genomes.num_hidden,
        "links": np.asarray(candidates.genomes.num_links),
        "weight_decay": candidates.decays,
        "validation_loss": candidates.means,
        "standard_error": errors,
        "chosen": np.arange(len(good)) == chosen,
    }
    genome = jax.device_put(_refit(trainer, candidates, chosen, steps))
    return Fit(Model(genome, trainer.scaling, trainer.schema), pd.DataFrame(table), parts)
