import jax
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from support import assert_same_run, python, small_regression

ALGORITHM = ne.GASP(population_size=31)


def test_a_target_vector_is_a_column():
    rows = small_regression()
    assert rows.y.shape == (40, 1)
    runs = [ne.run(ALGORITHM, ne.Regression(rows.x, y), 5) for y in (rows.y, rows.y[:, 0])]
    assert_same_run(*runs)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((5, 2)), np.ones(4), "x has 5 rows but y has 4"),
        (np.ones((0, 2)), np.ones(0), "not empty"),
        (np.ones((2, 2, 2, 2)), np.ones(2), r"\[rows, columns\]"),
        ([[1, 2], [3, np.nan]], [1, 2], "x has NaN at row 1, column 1"),
        ([[1], [2]], [np.inf, 2], "y has inf at row 0, column 0"),
        (pd.DataFrame({"a": [1, 2], "b": [None, 1]}), [1, 2], r"row 0, column 1 \('b'\)"),
        ([["low"], ["high"]], [1, 2], "table of numbers"),
    ],
)
def test_bad_tables_are_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        ne.Regression(x, y)


def test_columns_must_match_in_training_and_prediction():
    rows = small_regression()
    frame = pd.DataFrame(rows.x, columns=["a", "b", "c"])
    train, narrow = ne.Regression(frame, rows.y), ne.Regression(rows.x[:, :2], rows.y)
    best = ne.run(ALGORITHM, train, 5).best
    np.testing.assert_array_equal(best(frame[["c", "a", "b"]].assign(extra="text")), best(rows.x))
    backwards, renamed = ne.Regression(frame.iloc[:, ::-1], rows.y), frame.rename(columns=str.upper)
    assert backwards.error(best) == train.error(best)
    assert ne.evaluate(best, backwards) == ne.evaluate(best, train)
    for mistake, message in [
        (lambda: best(rows.x[:, :1]), "takes 3 inputs"),
        (lambda: best(frame[["a", "b"]]), r"lacks the columns \['c'\]"),
        (lambda: best(rows.x * np.nan), "NaN at row 0, column 0"),
        (lambda: ne.evaluate(best, narrow), "2 columns, but the model has 3"),
        (lambda: ne.evaluate(best.genome, narrow), "3 inputs and 1 outputs"),
        (lambda: ne.run(ALGORITHM, train, test=narrow), "test has 2 inputs"),
        (lambda: ne.run(ALGORITHM, train, test=ne.Regression(renamed, rows.y)), "has the columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()


def test_a_model_works_under_jit():
    rows = small_regression()
    best = ne.run(ALGORITHM, rows, 5).best
    np.testing.assert_allclose(jax.jit(lambda m, x: m(x))(best, rows.x), best(rows.x), atol=1e-5)


def test_targets_too_small_for_float32_are_refused():
    with pytest.raises(ValueError, match="change its units"):
        ne.run(ALGORITHM, ne.Regression([1, 2], [1e-30, 2e-30]))


@pytest.mark.slow
def test_runs_in_64_bit_mode():
    with jax.enable_x64(True):
        result = ne.run(ALGORITHM, small_regression(), 20)
    assert -result.best_fitness == pytest.approx(result.train_error, rel=1e-4)


def test_import_is_lazy():
    code = "import sys, neuroevo_jax.cli; print({'jax', 'numpy', 'pandas'} & set(sys.modules))"
    assert python(code).strip() == "set()"
