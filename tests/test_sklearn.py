import pickle

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("sklearn", reason='needs pip install ".[sklearn]"')

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_estimator

import neuroevo_jax as ne
from neuroevo_jax.sklearn import NeuroevoClassifier, NeuroevoRegressor

SMALL = {"max_hidden": 4, "max_layers": 1, "steps": 300}
pytestmark = pytest.mark.filterwarnings("ignore::neuroevo_jax.EvolutionWarning")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [NeuroevoRegressor, NeuroevoClassifier])
def test_check_estimator(kind):
    outcomes = check_estimator(kind(**SMALL), on_skip=None, on_fail=None)
    assert len(outcomes) > 40
    assert [(o["check_name"], o["exception"]) for o in outcomes if o["status"] == "failed"] == []


def test_a_dataframe_with_text_in_a_search_and_a_pickle():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.normal(size=91), "colour": random.choice(["red", "blue"], 91)})
    y = 2 * X["size"] + 5 * (X.colour == "red")
    search = GridSearchCV(
        Pipeline([("net", NeuroevoRegressor(**SMALL))]), {"net__steps": [1, 500]}, cv=2
    )
    best = pickle.loads(pickle.dumps(search.fit(X, y).best_estimator_))
    assert search.best_params_ == {"net__steps": 500}
    assert best.score(X, y) > 0.98
    np.testing.assert_array_equal(
        best["net"].model_(X[["colour", "size"]])[:, 0], search.predict(X)
    )
    with pytest.warns(UserWarning, match="unknown 'green'"):
        best.predict(X.assign(colour="green"))
    with pytest.raises(ValueError, match=r"'size'.*'hot'"):
        best.fit(X.assign(size=["1", "2", "hot", *["3"] * 88]), y)


@pytest.mark.slow
def test_a_search_reaches_the_algorithms_settings():
    x = np.random.default_rng(0).normal(size=(60, 2))
    estimator = NeuroevoRegressor(algorithm=ne.GASP(population_size=8), generations=2, steps=100)
    search = GridSearchCV(estimator, {"algorithm__mutation_rate": [0.2, 0.3]}, cv=2).fit(x, x[:, 0])
    assert search.best_estimator_.algorithm.mutation_rate in (0.2, 0.3)
    assert estimator.get_params()["algorithm__mutation_rate"] == 0.015
    with pytest.raises(ValueError, match="mutation_rat"):
        estimator.set_params(algorithm__mutation_rat=0.1)


def test_gaps_that_are_spelt_out_in_an_array():
    X = np.random.default_rng(0).normal(size=(91, 3))
    y, spelt = X.sum(axis=1), X.astype(object)
    X[[3, 8], 1], spelt[[3, 8], 1] = np.nan, ["?", "NA"]
    np.testing.assert_array_equal(
        NeuroevoRegressor(**SMALL).fit(spelt, y).predict(spelt),
        NeuroevoRegressor(**SMALL).fit(X, y).predict(X),
    )


def test_codes_are_never_taken_for_quantities():
    codes, numbers = np.resize(["007", "010", "012"], 30).astype(object), np.arange(30.0)
    with pytest.raises(ValueError, match="X has the code '007'"):
        NeuroevoRegressor().fit(codes[:, None], numbers)
    with pytest.raises(ValueError, match="y has the code '007'"):
        NeuroevoRegressor().fit(numbers[:, None], codes)
