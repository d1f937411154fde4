"""`ne.fit` with its defaults beside other methods. Needs the `sklearn` extra and the real data."""

import os
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine

# Splits of each set. In a small one, a test label or two would otherwise decide.
BUNDLED = {
    "iris": 50,
    "wine": 50,
    "breast_cancer": 50,
    "digits": 10,
    "diabetes": 50,
    "linnerud": 50,
}
SEEDS = range(10)


def ours(name, train, test, **options):
    rows = []
    for seed in SEEDS:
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


def mlp(seed, classify=False):
    kind = MLPClassifier if classify else MLPRegressor
    network = make_pipeline(StandardScaler(), kind(max_iter=2000, random_state=seed))
    return (
        network if classify else TransformedTargetRegressor(network, transformer=StandardScaler())
    )


def building():
    print(f"Building: median test MSE of {len(SEEDS)} seeds")
    train, test = ne.datasets.building()
    ours("ne.fit", train, test)
    ours("ne.fit from evolved networks", train, test, generations=20, steps=1000)
    alone = ne.sweep(
        ne.GASP(), train, 100, SEEDS, test=test, progress=False
    ).table.test_error.median()
    print(f"{'GASP alone, as in the paper':34}{alone:.5f}")
    others = {
        "least squares": lambda seed: LinearRegression(),
        "scikit-learn MLP, 100 nodes": mlp,
        "gradient boosting": lambda seed: HistGradientBoostingRegressor(random_state=seed),
    }
    for name, make in others.items():
        guesses = [make(seed).fit(train.x, train.y[:, 0]).predict(test.x) for seed in SEEDS]
        print(f"{name:34}{np.median(((guesses - test.y[:, 0]) ** 2).mean(axis=1)):.5f}")


def cancer():
    data = ne.datasets.read_proben1(Path(os.environ.get("NEUROEVO_JAX_DATA", "."), "cancer1.dt"))
    x, labels = data.x, data.y.argmax(axis=1)
    print("cancer1, trained on rows 1-525: median share of wrong test labels")
    ours(
        "ne.fit", ne.Classification(x[:525], labels[:525]), ne.Classification(x[525:], labels[525:])
    )


def bundled(name, seed):
    """Our error and size and the MLP's error, on a random quarter of the rows."""
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    classify = y.dtype.kind == "i"
    x, new_x, y, new_y = train_test_split(x, y, random_state=seed, stratify=y if classify else None)
    kind = ne.Classification if classify else ne.Regression
    model, guesses = (
        ne.fit(kind(x, y), seed=seed).model,
        mlp(seed, classify).fit(x, y).predict(new_x),
    )
    theirs = np.mean(guesses != new_y if classify else (guesses - new_y) ** 2)
    return kind(new_x, new_y).error(model), model.num_hidden, theirs


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(describe_machine())
    building()
    cancer()
    print("| Mean | `ne.fit` | Hidden nodes | MLP | Difference, with its standard error |")
    for name, number in BUNDLED.items():
        figures = np.array([bundled(name, seed) for seed in range(number)])
        gaps = figures[:, 0] - figures[:, 2]
        gap = f"{gaps.mean():+.3g} ± {gaps.std(ddof=1) / number**0.5:.2g}"
        print(
            "| {} | {:.4g} | {:.0f} | {:.4g} | {} |".format(name, *figures.mean(axis=0), gap),
            flush=True,
        )
