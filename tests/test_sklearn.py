import pickle

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("sklearn", reason='needs pip install ".[sklearn]"')

from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import check_estimator

from neuroevo_jax.sklearn import NeuroevoClassifier, NeuroevoRegressor

SMALL = {"max_hidden": 4, "population_size": 20, "generations": 2, "steps": 300}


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
    with pytest.raises(ValueError, match="'size' is text"):
        best.fit(X.assign(size=["1", "2", "n/a", *["3"] * 88]), y)
