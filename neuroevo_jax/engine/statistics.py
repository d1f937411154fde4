"""Means, confidence intervals and tests between the arms of a study."""

import itertools
import warnings
from collections.abc import Mapping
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


def _welch(first: np.ndarray, second: np.ndarray) -> float:
    if min(len(first), len(second)) < 2:
        return np.nan
    # scipy warns of samples without spread, which runs that all hit a ceiling give.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return float(stats.ttest_ind(first, second, equal_var=False).pvalue)


def summary(samples: Mapping[str, np.ndarray], confidence: float) -> pd.DataFrame:
    """A row for each arm: its runs, mean, standard deviation and confidence interval."""
    table = pd.DataFrame({arm: pd.Series(values, dtype=float) for arm, values in samples.items()})
    mean, low, high = mean_interval(table, confidence)
    columns = {"runs": table.count(), "mean": mean, "std": table.std(), "low": low, "high": high}
    return pd.DataFrame(columns).rename_axis("arm")


def pairwise(
    samples: Mapping[str, np.ndarray], confidence: float, baseline: str | None
) -> pd.DataFrame:
    """A row for each pair of arms, or for each arm against `baseline`."""
    if baseline is None:
        pairs = list(itertools.combinations(samples, 2))
    else:
        pairs = [(arm, baseline) for arm in samples if arm != baseline]
    table = pd.DataFrame(pairs, columns=["arm", "other"])
    each = summary(samples, confidence)
    for side, prefix in (("arm", ""), ("other", "other_")):
        for column in ("mean", "low", "high"):
            table[prefix + column] = each[column][table[side]].to_numpy()
    table["difference"] = table["mean"] - table["other_mean"]
    table["p_value"] = np.array([_welch(samples[a], samples[b]) for a, b in pairs], float)
    table["p_holm"] = holm(table["p_value"].to_numpy())
    return table
