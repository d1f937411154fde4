"""Tables through the library and the estimators, and every command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import neuroevo_jax as ne
from cases.common import building, case

MLP = "scikit-learn's MLP, for each of 12 shapes"
SHAPES = [*((width,) for width in (1, 2, 3, 4, 5, 7, 9, 11, 14)), (7, 7), (14, 14), (14, 14, 14)]


def frame(num_rows):
    """Twelve columns of numbers, one of categories, and the target y."""
    rows = building(num_rows)
    table = pd.DataFrame(rows.x[:, :12].round(4)).add_prefix("x")
    return table.assign(shop=np.where(rows.x[:, 12] > 0, "north", "south"), y=rows.y[:, 0].round(5))


def search_with_mlps(x, y):
    from sklearn.neural_network import MLPRegressor

    def score(shape):
        # Without its stopping rule, which ends before such small networks have learnt.
        mlp = MLPRegressor(
            hidden_layer_sizes=shape, activation="tanh", batch_size=2048, max_iter=1, tol=0
        )
        num_epochs = 1500 // -(-len(x) // 2048)
        mlp.set_params(max_iter=num_epochs, n_iter_no_change=num_epochs)
        return mlp.fit(x[: -len(x) // 4], y[: -len(x) // 4]).score(x, y)

    return max(SHAPES, key=score)


@case("Reading a CSV of **100,000** rows and 14 columns", "`pandas.read_csv`")
def read_csv(scale):
    from neuroevo_jax.fitting import columns, problems, reading

    frame(100_000 * scale).to_csv(path := Path("table.csv"), index=False)

    def ours():
        cells = columns.Cells(reading.read_table(path, name="y"))
        return problems.make_problem(cells, problems.Choices("y"))

    return ours, lambda: pd.read_csv(path)


@case("`ne.fit` on **1,400** rows", MLP)
def fit(scale):
    rows = building(1400 * scale)
    return lambda: ne.fit(rows, progress=False), lambda: search_with_mlps(rows.x, rows.y[:, 0])


@case("`NeuroevoRegressor.fit` on a DataFrame of **1,400** rows", "`ne.fit`")
def estimator_fit(scale):
    from neuroevo_jax.sklearn import NeuroevoRegressor

    x = frame(1400 * scale)
    y = x.pop("y")
    rows = ne.Regression(pd.get_dummies(x).to_numpy(float), y)
    return lambda: NeuroevoRegressor().fit(x, y), lambda: ne.fit(rows, progress=False)


@case("Its `predict` on **10,000** rows", "A pipeline of `OneHotEncoder` and an MLP")
def estimator_predict(scale):
    from sklearn import compose, neural_network, pipeline, preprocessing

    from neuroevo_jax.sklearn import NeuroevoRegressor

    x = frame(10_000 * scale)
    y = x.pop("y")
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["shop"]), remainder=preprocessing.StandardScaler()
    )
    theirs = pipeline.make_pipeline(
        encoder, neural_network.MLPRegressor(hidden_layer_sizes=(14,), activation="tanh")
    )
    models = [each.fit(x[:1400], y[:1400]) for each in (NeuroevoRegressor(steps=200), theirs)]
    return tuple((lambda model=model: model.predict(x)) for model in models)


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def command(line):
    return python("-m", "neuroevo_jax", *line.split(), "--overwrite")


def script(text):
    start = "import neuroevo_jax as ne\ntrain, test = ne.datasets.simulated_building()\n"
    return python("-c", start + text)


@case("`neuroevo-jax run`, **1,000** genomes", "A script that calls `ne.run`")
def command_run(scale):
    size = 1000 * scale
    return (
        command(f"run --population-size {size} --generations 20 --out run"),
        script(f"ne.run(ne.AdaptiveGASP(population_size={size}), train, 20).best.save('m.npz')"),
    )


@case("`neuroevo-jax sweep`, **20** seeds", "A script that calls `ne.sweep`")
def command_sweep(scale):
    return (
        command(f"sweep --algorithm gasp --generations 20 --seeds {20 * scale} --out sweep"),
        script(f"ne.sweep(ne.GASP(), train, 20, {20 * scale}).save('study.npz')"),
    )


@case("`neuroevo-jax fit`, **10,000** rows", "A script of pandas and `ne.fit`")
def command_fit(scale):
    frame(10_000 * scale).to_csv("table.csv", index=False)
    by_hand = (
        "import pandas as pd\nx = pd.get_dummies(pd.read_csv('table.csv')).astype(float)\n"
        "y = x.pop('y')\nne.fit(ne.Regression(x, y)).model.save('m.npz')"
    )
    return command("fit table.csv --target y"), script(by_hand)


def saved_model(num_rows):
    table = frame(num_rows).drop(columns="shop")
    table.to_csv("table.csv", index=False)
    y = table.pop("y")
    return ne.run(ne.AdaptiveGASP(), ne.Regression(table[:1400], y[:1400]), 20, progress=False).best


@case("`neuroevo-jax predict`, **10,000** rows", "A script of pandas and the model")
def command_predict(scale):
    saved_model(10_000 * scale).save("model.npz")
    by_hand = (
        "import pandas as pd\noutputs = ne.load('model.npz')(pd.read_csv('table.csv'))\n"
        "pd.DataFrame(outputs).to_csv('plain.csv')"
    )
    return command("predict model.npz table.csv"), script(by_hand)


@case("`neuroevo-jax export`, **14** nodes as C", "A script that calls `to_c`")
def command_export(scale):
    from cases.models import dense_model

    dense_model(14 * scale)[0].save("model.npz")
    return command("export model.npz --out model.c"), script("ne.load('model.npz').to_c('m.c')")
