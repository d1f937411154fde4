"""Means, confidence intervals and tests between the arms of a study."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special  # scipy.stats takes a second to import

from neuroevo_jax.core.settings import check_number

# With more pairs than this, the signed-rank test takes the normal approximation, as SciPy's does.
_MAX_EXACT_PAIRS = 50


def _reach(standard_error: Any, count: Any, confidence: float) -> Any:
    """Half the width of Student's interval."""
    return special.stdtrit(count - 1, 0.5 + confidence / 2) * standard_error


def mean_interval(values: Any, confidence: float) -> tuple[Any, Any, Any]:
    """The mean down the rows of `values` and Student's interval around it. NaN is left out."""
    check_number("confidence", confidence, 0, 1)
    table = pd.DataFrame(values)
    mean = table.mean().to_numpy()
    reach = _reach(table.sem().to_numpy(), table.count().to_numpy(), confidence)
    return mean, mean - reach, mean + reach


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down correction. A test that could not be made, a NaN, does not count."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1 up. Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") + 1) / 2


@functools.lru_cache(256)
def _rank_sum_cdf(doubled_ranks: tuple[int, ...]) -> np.ndarray:
    """The distribution of twice the sum of the positive ranks, if each sign is a coin's toss."""
    chances = np.zeros(sum(doubled_ranks) + 1)
    chances[0] = 1
    for rank in doubled_ranks:
        chances[rank:] = chances[rank:] + chances[:-rank]
        chances /= 2
    return chances.cumsum()


def wilcoxon(differences: np.ndarray) -> float:
    """The two-sided p-value of the signed-rank test. Zeros are left out; ties share their ranks."""
    if not len(differences):
        return np.nan
    differences = differences[differences != 0]
    ranks = _ranks(np.abs(differences))
    lesser = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    if len(ranks) > _MAX_EXACT_PAIRS:
        return 2 * special.ndtr((2 * lesser - ranks.sum()) / np.sqrt((ranks**2).sum()))
    cdf = _rank_sum_cdf(tuple(np.sort(2 * ranks).astype(int).tolist()))
    return min(2 * cdf[int(2 * lesser)], 1.0)


def vargha_delaney(first: np.ndarray, second: np.ndarray) -> float:
    """A12: the chance that a value of `first` is above one of `second`. A tie counts half."""
    if not len(first) or not len(second):
        return np.nan
    ordered = np.sort(second)
    doubled = ordered.searchsorted(first, "left") + ordered.searchsorted(first, "right")
    return doubled.mean() / (2 * len(second))


def _t_test(mean: np.ndarray, standard_error: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Two-sided p-values for mean differences. Runs that all hit a ceiling have no spread."""
    t = np.where((mean == 0) & (standard_error == 0), 0, mean / standard_error)
    return 2 * special.stdtr(count - 1, -np.abs(t))


def _mcnemar(first: np.ndarray, second: np.ndarray) -> float:
    """The exact p-value for two arms' 0 and 1 for each seed."""
    wins, losses = (first > second).sum(), (first < second).sum()
    return min(2 * special.bdtr(min(wins, losses), wins + losses, 0.5), 1) if len(first) else np.nan


def _shared(values: pd.DataFrame, pairs: list[Any]) -> Iterator[np.ndarray]:
    """For each pair of arms, their values [2, seeds] on the seeds that count for both."""
    by_arm = dict(zip(values.columns, np.ascontiguousarray(values.to_numpy(float).T), strict=True))
    for pair in pairs:
        both = np.array([by_arm[arm] for arm in pair])
        yield both[:, ~np.isnan(both).any(axis=0)]


def _paired(first: np.ndarray, second: np.ndarray) -> tuple[float, ...]:
    """The pairs, their mean difference, its standard error, Wilcoxon's p-value, and A12."""
    differences = np.where(first == second, 0, first - second)  # also of equal infinities
    count = len(differences)
    mean = differences.sum() / count
    standard_error = np.sqrt(((differences - mean) ** 2).sum() / (count * (count - 1)))
    return count, mean, standard_error, wilcoxon(differences), vargha_delaney(first, second)


def summary(
    values: pd.DataFrame, confidence: float, solved: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row for each arm: its runs, mean, standard deviation and confidence interval.

    `values` has a row for each seed and a column for each arm, and NaN where a run does not count.
    `solved` is like it, with 1 where a run reached its target and 0 where it did not.
    """
    mean, low, high = mean_interval(values, confidence)
    columns = {"runs": values.count(), "mean": mean, "std": values.std(), "low": low, "high": high}
    if solved is not None:
        columns |= {"solved": solved.sum().astype(int), "success_rate": solved.mean()}
    return pd.DataFrame(columns).rename_axis("arm")


def pairwise(
    values: pd.DataFrame,
    confidence: float,
    baseline: str | None,
    solved: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """A row for each pair of arms, or for each arm against `baseline`. See `summary`."""
    if baseline is None:
        pairs = list(itertools.combinations(values.columns, 2))
    else:
        pairs = [(arm, baseline) for arm in values.columns if arm != baseline]
    table = pd.DataFrame(pairs, columns=["arm", "other"])
    each = summary(values, confidence, solved)
    for side, prefix in (("arm", ""), ("other", "other_")):
        for column in each.columns.intersection(["mean", "low", "high", "success_rate"]):
            table[prefix + column] = each[column][table[side]].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):  # too few pairs give NaN
        figures = np.array([_paired(*both) for both in _shared(values, pairs)]).reshape(-1, 5)
        count, difference, standard_error, p_wilcoxon, effect_size = figures.T
        p_value = _t_test(difference, standard_error, count)
        reach = _reach(standard_error, count, confidence)
        table = table.assign(difference=difference, p_value=p_value, p_holm=holm(p_value))
        if solved is not None:
            table["p_solved"] = np.array(
                [_mcnemar(*both) for both in _shared(solved, pairs)], float
            )
        return table.assign(
            difference_low=difference - reach,
            difference_high=difference + reach,
            pairs=count.astype(int),
            p_wilcoxon=p_wilcoxon,
            p_wilcoxon_holm=holm(p_wilcoxon),
            effect_size=effect_size,
        )
