"""Means, confidence intervals and tests between the arms of a study."""

import itertools
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from neuroevo_jax.core.settings import check_number


def mean_interval(values: Any, confidence: float) -> tuple[Any, Any, Any]:
    """The mean down the rows of `values` and Student's interval around it. NaN is left out."""
    check_number("confidence", confidence, 0, 1)
    table = pd.DataFrame(values)
    mean = table.mean().to_numpy()
    reach = stats.t.ppf(0.5 + confidence / 2, table.count() - 1) * table.sem().to_numpy()
    return mean, mean - reach, mean + reach


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down correction. A test that could not be made, a NaN, does not count."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _paired_t_test(pairs: pd.DataFrame) -> float:
    """The p-value for two columns with a row for each seed."""
    if len(pairs) < 2:
        return np.nan
    first, second = pairs.to_numpy().T
    if (first == second).all():
        return 1.0
    # scipy warns of samples without spread, which runs that all hit a ceiling give.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(stats.ttest_rel(first, second).pvalue)


def _mcnemar(pairs: pd.DataFrame) -> float:
    """The exact p-value for two columns of 0 and 1 with a row for each seed."""
    first, second = pairs.to_numpy().T
    if not (num_unlike := int((first != second).sum())):
        return 1.0 if len(pairs) else np.nan
    return float(stats.binomtest(int((first > second).sum()), num_unlike).pvalue)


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
    shared = [values[list(pair)].dropna() for pair in pairs]
    table["difference"] = np.array([(both.iloc[:, 0] - both.iloc[:, 1]).mean() for both in shared])
    table["p_value"] = np.array([_paired_t_test(both) for both in shared], float)
    table["p_holm"] = holm(table["p_value"].to_numpy())
    if solved is not None:
        table["p_solved"] = np.array([_mcnemar(solved[list(pair)].dropna()) for pair in pairs])
    return table
