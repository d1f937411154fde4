"""Evolve a front of sizes, refine and prune it, choose by validation error, and refit."""

import dataclasses
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from neuroevo_jax.algorithms import GASP, Algorithm
from neuroevo_jax.core.platform import kernel
from neuroevo_jax.core.pytree import concatenate, take
from neuroevo_jax.core.settings import check_count, check_number
from neuroevo_jax.engine.gradients import Lesson, Refinement, refine_population
from neuroevo_jax.engine.plan import check_refinable
from neuroevo_jax.engine.result import Result
from neuroevo_jax.engine.run import run
from neuroevo_jax.fitting.splits import Split, split_rows
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.model import Model
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.problems.rows import ScaledRows

if TYPE_CHECKING:
    import pandas as pd

# Each size is tried with each of these. The two have one length, so that they share a program.
WEIGHT_DECAYS = (0.3, 1.5, 6.0)
PRUNED_SHARES = (0.25, 0.5, 0.75)
_NUM_VALIDATION_BLOCKS = 5
_MAX_EVOLUTION_ROWS = 2048

_refine = kernel(refine_population)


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


def _evolve(algorithm: Algorithm, rows: ScaledRows, kept: np.ndarray, **options: Any) -> Result:
    sample = np.random.default_rng(options["seed"]).permutation(kept)
    size = min(_rounded_up(len(kept)), _MAX_EVOLUTION_ROWS)
    result = run(algorithm, _rows_at(rows, sample, size), **options)
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return result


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

    check_refinable(problem)
    algorithm, steps = algorithm or default_algorithm(), check_count("steps", steps)
    if getattr(algorithm, "recurrent", False):
        raise ValueError(
            "fit takes rows one by one; use ne.run and ne.refine for recurrent networks"
        )
    share = check_number("validation_share", validation_share, 0.01, 0.9)
    scaling, schema = problem.replace(scale=True).fit_scaling(), problem.schema
    parts = split_rows(problem, share, split, seed, _NUM_VALIDATION_BLOCKS)
    if len(parts.aside) == 0:
        raise ValueError(f"{len(problem.x)} sample(s) are too few to set any aside for validation")
    rows, _ = problem.absorb(scaling, schema)
    size, key = _rounded_up(len(problem.x)), jax.random.key(seed)
    validation = _rows_at(rows, parts.aside, _rounded_up(len(parts.aside)))

    def refined(genomes: Genome, numbers: np.ndarray, own_steps: Any, decays: Any) -> Genome:
        lesson = Lesson(
            *(np.resize(a, len(genomes)) for a in (np.int32(own_steps), np.float32(decays)))
        )
        own_rows = _rows_at(rows, numbers, size)
        return jax.device_get(_refine(Refinement(), genomes, own_rows, key, len(numbers), lesson))

    def validate(genomes: Genome) -> np.ndarray:
        losses = np.asarray(_row_losses(genomes, validation), np.float64)[:, : len(parts.aside)]
        return np.nan_to_num(losses, nan=1e100, posinf=1e100)

    result = _evolve(
        algorithm, rows, parts.kept, generations=generations, seed=seed, progress=progress
    )
    sizes = np.array(list(result.front_fitness))
    front, tries = take(result.champions.genomes, sizes), len(WEIGHT_DECAYS)
    each = np.arange(len(sizes))

    tried = refined(take(front, each.repeat(tries)), parts.kept, steps, WEIGHT_DECAYS)
    losses = validate(tried)
    best = losses.mean(axis=1).reshape(-1, tries).argmin(axis=1)
    decays, whole = np.array(WEIGHT_DECAYS)[best], tries * each + best

    pruned = _prune(take(tried, whole.repeat(tries)), np.tile(PRUNED_SHARES, len(sizes)))
    pruned = refined(pruned, parts.kept, -(-steps // 2), decays.repeat(tries))
    pool, losses = concatenate(tried, pruned), np.concatenate([losses, validate(pruned)])
    # For each size, the sparsest version that is no worse than the whole one.
    versions = np.column_stack(
        [len(tried) + np.arange(len(pruned)).reshape(-1, tries)[:, ::-1], whole]
    )
    means = losses.mean(axis=1)
    kept = versions[each, (means[versions] <= means[whole, None]).argmax(axis=1)]

    # Pruning can remove nodes, so the sizes are put in order again.
    hidden, links = np.asarray(pool.num_hidden), np.asarray(pool.num_links)
    order = np.lexsort((links[kept], hidden[kept]))
    kept, decays = kept[order], decays[order]
    good, errors = _as_good(losses[kept], parts)
    chosen = int(good.argmax())
    # As many copies as before, of which one takes steps, so that the program is the same.
    copies, own_steps = (
        take(pool, np.full(len(tried), kept[chosen])),
        steps * (np.arange(len(tried)) == 0),
    )
    final = refined(copies, np.arange(len(problem.x)), own_steps, decays[chosen])
    candidates = {
        "hidden": hidden[kept],
        "links": links[kept],
        "weight_decay": decays,
        "validation_loss": means[kept],
        "standard_error": errors,
        "chosen": each == chosen,
    }
    model = Model(jax.device_put(take(final, 0)), scaling, schema)
    return Fit(model, pd.DataFrame(candidates), parts)
