import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neuroevo_jax.sweeps import statistics, tables

NAN = np.nan


def compared(first, second):
    values = pd.DataFrame({"a": first, "b": second}, dtype=float)
    return statistics.pairwise(values, 0.95, None).iloc[0]


def by_every_choice_of_signs(differences):
    differences = differences[differences != 0]
    ranks = stats.rankdata(abs(differences))
    sums = np.array(list(itertools.product([-1, 1], repeat=len(ranks)))) @ ranks
    return (abs(sums) >= abs(np.sign(differences) @ ranks)).mean()


@pytest.mark.parametrize("seed", range(8))
def test_the_rank_test_and_effect_size_with_ties_zeros_and_gaps(seed):
    first, second = np.random.default_rng(seed).integers([[1], [0]], 5, (2, 12))
    row = compared([*first, NAN, 99], [*second, -99, NAN])
    assert row.pairs == 12
    assert row.p_wilcoxon == pytest.approx(by_every_choice_of_signs(first - second))
    wins = [(a > b) + (a == b) / 2 for a, b in itertools.product(first, second)]
    assert row.effect_size == pytest.approx(np.mean(wins))
    t_test = stats.ttest_rel(first, second)
    assert row.p_value == pytest.approx(t_test.pvalue)
    assert (row.difference_low, row.difference_high) == pytest.approx(t_test.confidence_interval())


@pytest.mark.parametrize(("size", "digits"), [(50, 12), (51, 12), (400, 0), (100_000, 1)])
def test_the_rank_test_agrees_with_scipy(size, digits):
    differences = np.random.default_rng(0).normal(2 / size**0.5, 1, size).round(digits)
    assert statistics.wilcoxon(differences) == pytest.approx(stats.wilcoxon(differences).pvalue)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([2], [1], (NAN, 1, 1)),
        ([1, NAN], [NAN, 2], (NAN, NAN, NAN)),
        ([1, 2], [1, 2], (1, 1, 0.5)),
        ([0] * 6, [1] * 6, (0, 2 / 2**6, 0)),
    ],
)
def test_one_seed_no_pairs_and_no_spread(first, second, expected):
    row = compared(first, second)
    assert (row.p_value, row.p_wilcoxon, row.effect_size) == pytest.approx(expected, nan_ok=True)


def test_the_rank_tests_are_corrected_for_the_rows_that_have_one():
    values = pd.DataFrame({"base": 0.0, "up": range(1, 7), "mixed": [-1, 2, 3, 4, 5, 6], "no": NAN})
    table = statistics.pairwise(values, 0.95, "base")
    np.testing.assert_allclose(table.p_wilcoxon, [2 / 64, 4 / 64, NAN])
    np.testing.assert_allclose(table.p_wilcoxon_holm, [4 / 64, 4 / 64, NAN])
    assert statistics.pairwise(values[["base"]], 0.95, None).empty


def test_statistics_do_without_scipy_stats():
    code = "import sys, neuroevo_jax.sweeps.statistics; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def summary(columns, format, solved=None):
    def summarise(name):
        return statistics.summary(pd.DataFrame(columns[name]), 0.95, solved)

    return tables.summary(list(columns), summarise, 0.95, format)


COLUMNS = {
    "test_error": {"A": [1.0, 2, 3], "B": [1e-7, 1.1e-7, 1.2e-7]},
    "evaluations": {"A": [1000.0, 1100, 1200], "B": [500, NAN, NAN]},
}


def test_several_columns():
    table = summary(COLUMNS, None)
    assert table["evaluations"]["mean"].to_dict() == {"A": 1100, "B": 500}
    solved = pd.DataFrame({"A": [1.0, 1, 1], "B": [1.0, 0, 0]})
    assert summary(COLUMNS, "markdown", solved).splitlines() == [
        "| Arm |   Solved | Runs | test_error, mean ± 95% CI | Runs | evaluations, mean ± 95% CI |",
        "| --- | -------: | ---: | ------------------------: | ---: | -------------------------: |",
        "| A   | 3 (100%) |    3 |                 2.0 ± 2.5 |    3 |                 1100 ± 250 |",
        "| B   |  1 (33%) |    3 |          (1.10 ± 0.25)e-7 |    1 |                        500 |",
    ]
    assert summary({"test_error": COLUMNS["test_error"]}, "latex").splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\hline",
        r"Arm & Runs &                      test\_error \\",
        r"    &      &               mean $\pm$ 95\% CI \\",
        r"\hline",
        r"A   &    3 &                    $2.0 \pm 2.5$ \\",
        r"B   &    3 & $(1.10 \pm 0.25) \times 10^{-7}$ \\",
        r"\hline",
        r"\end{tabular}",
    ]
    with pytest.raises(ValueError, match="format must be one of None, 'markdown', 'latex'"):
        summary(COLUMNS, "html")


@pytest.mark.parametrize(
    ("mean", "reach", "text"),
    [
        (0.123456, 0.00996, "0.123 ± 0.010"),
        (-0.001, 1.234, "0.0 ± 1.2"),
        (0.1, 2e-17, "0.1 ± 0"),
        (150_150, 0, "150150 ± 0"),
        (0, 0, "0 ± 0"),
        (1.23456e9, 4e6, "(1.2346 ± 0.0040)e9"),
        (1.23456e-9, NAN, "1.235e-9"),
        (-np.inf, NAN, "-∞"),
        (NAN, NAN, "n/a"),
    ],
)
def test_a_mean_is_rounded_by_its_interval(mean, reach, text):
    row = pd.DataFrame({"runs": [2], "mean": mean, "high": mean + reach})
    last = tables.summary("x", lambda _: row, 0.95, "markdown").split("|")[-2]
    assert last.strip() == text


@pytest.mark.parametrize(
    ("format", "name", "escaped"),
    [
        ("markdown", "a|b\n*c* _d_e <i> [f](g)", r"a\|b \*c\* \_d_e \<i\> \[f\](g)"),
        ("markdown", "$`~&\\", r"\$\`\~\&\\"),
        ("latex", "[a_b] & 5% #$ {--}", r"{[}a\_b{]} \& 5\% \#\$ \{-{}-\}"),
        ("latex", r"\x^<", r"\textbackslash{}x\textasciicircum{}\textless{}"),
    ],
)
def test_names_stay_text(format, name, escaped):
    values = {name: [1, 2], "other": [3, 5]}
    assert summary({name: values}, format).count(escaped) == 2
    table = statistics.pairwise(pd.DataFrame(values), 0.95, None)
    assert tables.comparison(name, lambda _: table, 0.95, format).count(escaped) == 2


def test_a_comparison_as_text():
    values = pd.DataFrame({"A": np.arange(10.0) * 1.1 + 1, "B": np.arange(10.0)})
    table = statistics.pairwise(values, 0.95, None)
    head, _, last = tables.comparison("x", lambda _: table, 0.95, "markdown").splitlines()
    assert head.startswith("| Arm, against B | Pairs | x, mean diff. ± 95% CI |")
    cells = [cell.strip() for cell in last.strip("|").split("|")]
    assert cells == ["A", "10", "1.45 ± 0.22", "< 0.001", "0.00195", "0.64"]
