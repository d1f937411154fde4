"""Which of the refined networks to keep: the smallest that validates about as well as any."""

import jax
import jax.numpy as jnp
import numpy as np

from neuroevo_jax.core.pytree import take
from neuroevo_jax.fitting.training import Candidates, Trainer, joined, on_folds
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.runtime.compiling import kernel

PRUNED_SHARES = (0.75, 0.5, 0.25)
_NUM_STRETCHES = 20


def standard_errors(differences: np.ndarray, is_series: bool) -> np.ndarray:
    """Of the mean of each of these [candidates, rows]."""
    if is_series:
        # Neighbouring rows are not independent, but the means of stretches nearly are.
        stretches = np.array_split(differences, min(_NUM_STRETCHES, differences.shape[1]), axis=1)
        differences = np.column_stack([stretch.mean(axis=1) for stretch in stretches])
    return differences.std(axis=1) / np.sqrt(max(1, differences.shape[1] - 1))


def best_of_each(tried: Candidates, num_tries: int) -> Candidates:
    """Of every `num_tries` neighbours, the one that validates best; the smallest network first."""
    best = tried.means.reshape(-1, num_tries).argmin(axis=1)
    kept = take(tried, num_tries * np.arange(len(best)) + best)
    return take(kept, np.argsort(sizes(kept.genomes)[0], stable=True))


def as_good(candidates: Candidates, is_series: bool) -> tuple[np.ndarray, np.ndarray]:
    """Which are within a standard error of the lowest loss, and those standard errors."""
    differences = candidates.losses - candidates.losses[candidates.means.argmin()]
    errors = standard_errors(differences, is_series)
    return differences.mean(axis=1) <= errors, errors


def beats_a_constant(one: Candidates, is_series: bool) -> bool:
    """By two standard errors or, as a rare class leaves no more certainty, by half of its loss."""
    margin = min(2 * standard_errors(one.gains, is_series)[0], one.means[0])
    return bool(one.gains.mean() > margin)


@kernel
def _sizes(genomes: Genome) -> tuple[jax.Array, ...]:
    return genomes.num_hidden, genomes.num_links


def sizes(genomes: Genome) -> tuple[np.ndarray, ...]:
    """Each network's hidden nodes and links."""
    return jax.device_get(_sizes(genomes))


@kernel
def _without_weakest(genomes: Genome, shares: jax.Array) -> Genome:
    strengths = jnp.where(genomes.enabled, abs(genomes.weights), np.inf)
    ranks = strengths.reshape(len(genomes), -1).argsort(axis=1).argsort(axis=1)
    is_weak = ranks < (shares * genomes.num_links).astype("int32")[:, None]
    return genomes.without(is_weak.reshape(strengths.shape))


def sparsest_as_good(trainers: list[Trainer], whole: Candidates, steps: int) -> Candidates:
    """Of one candidate and its pruned versions, the sparsest that validates no worse."""
    copies = take(whole, np.zeros(len(PRUNED_SHARES), int))
    shares = np.array(PRUNED_SHARES, np.float32)
    pruned = [_without_weakest(own, shares) for own in (copies.genomes, *copies.twins)]
    versions = joined(on_folds(trainers, pruned, steps, copies.decays), whole)
    return take(versions, (versions.means <= whole.means).argmax(0, keepdims=True))
