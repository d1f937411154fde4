"""`ne.fit` with its defaults beside other methods. Needs the `sklearn` extra and the real data."""

import os
import time
from pathlib import Path

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine


def ours(name, train, test, seeds, **options):
    rows = []
    for seed in range(seeds):
        started = time.perf_counter()
        model = ne.fit(train, seed=seed, progress=False, **options).model
        rows.append(
            (test.error(model), model.num_hidden, model.num_links, time.perf_counter() - started)
        )
    errors, hidden, links, seconds = np.transpose(rows)
    print(
        f"{name:34}{np.median(errors):.5f} ({errors.min():.5f}-{errors.max():.5f}), "
        f"{np.median(hidden):g} hidden nodes ({hidden.min():g}-{hidden.max():g}), "
        f"{np.median(links):g} links, "
        f"{seconds[0]:.1f} s at first and then {np.median(seconds[1:]):.1f} s",
        flush=True,
    )


def mlp(seed):
    network = make_pipeline(StandardScaler(), MLPRegressor(max_iter=2000, random_state=seed))
    return TransformedTargetRegressor(network, transformer=StandardScaler())


if __name__ == "__main__":
    print(f"{describe_machine()}\nBuilding: median test MSE of 5 seeds")
    train, test = ne.datasets.building()
    ours("ne.fit", train, test, 5)
    ours("ne.fit from random networks", train, test, 5, generations=1)
    alone = ne.sweep(ne.GASP(), train, 100, 5, test=test, progress=False).table.test_error.median()
    print(f"{'GASP alone, as in the paper':34}{alone:.5f}")
    others = {
        "least squares": lambda seed: LinearRegression(),
        "scikit-learn MLP, 100 nodes": mlp,
        "gradient boosting": lambda seed: HistGradientBoostingRegressor(random_state=seed),
    }
    for name, make in others.items():
        guesses = [make(seed).fit(train.x, train.y[:, 0]).predict(test.x) for seed in range(5)]
        print(f"{name:34}{np.median(((guesses - test.y[:, 0]) ** 2).mean(axis=1)):.5f}")

    cancer = Path(os.environ.get("NEUROEVO_JAX_DATA", "."), "cancer1.dt")
    data = ne.datasets.read_proben1(cancer)
    x, labels = data.x, data.y.argmax(axis=1)
    print("cancer1, trained on rows 1-525: median share of wrong test labels of 10 seeds")
    ours(
        "ne.fit",
        ne.Classification(x[:525], labels[:525]),
        ne.Classification(x[525:], labels[525:]),
        10,
    )
