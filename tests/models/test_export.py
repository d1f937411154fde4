import math

import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.models.schema import Schema
from support import grown_population, random_matrices

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"wind speed": RANDOM.normal(5, 2, 30), "h1": RANDOM.normal(size=30), "t": np.arange(30.0)}
)
MATRIX = ne.MatrixGenome(*random_matrices(0, 1, 3, 2), 2)[0]


def models():
    graph = grown_population(12, recurrent=False)[0][3]
    for genome in (MATRIX, graph, graph.replace(hidden_activation="relu", output_activation="sin")):
        for frame in (FRAME, FRAME.assign(t=FRAME.t + 1.7e9)):
            rows = ne.Regression(frame, RANDOM.normal(500, 30, (30, 2)), output_names=("a", "b"))
            yield ne.Model(genome, rows.fit_scaling(), rows.schema), frame
    scaling, names = ne.Regression(FRAME, FRAME.t).fit_scaling().replace(outputs=None), tuple(FRAME)
    for meaning in (
        {"classes": ("no", "it's")},
        {"classes": (3, 7)},
        {"bounds": ((-1, 0), (1, 9))},
    ):
        yield ne.Model(graph, scaling, Schema(names, ("a", "b"), **meaning)), FRAME


def assert_predicts_the_same(model, frame, predictions):
    if model.schema.classes:
        assert list(predictions) == model.predict(frame).tolist()
    else:
        np.testing.assert_allclose(predictions, model.predict(frame), rtol=1e-5, atol=1e-4)


def test_the_formula_computes_the_model():
    functions = vars(math) | {
        "sigmoid": lambda z: 1 / (1 + math.exp(-z)),
        "gauss": lambda z: math.exp(-z * z),
        "relu": lambda z: max(z, 0),
    }
    for model, frame in models():
        formula, predictions = model.formula(), []
        for row in frame.to_dict("records"):
            scope = functions | {"row": row, "t": row["t"]}
            exec(formula, scope)
            predictions.append(scope.get("prediction") or [scope["a"], scope["b"]])
        assert_predicts_the_same(model, frame, predictions)


def test_the_formula_fills_the_gaps_that_the_model_does():
    schema = Schema.of_columns({"size": None, "sign": ("+", "-")})
    frame = pd.DataFrame({"size": ["1", "-", " ? ", "7", None], "sign": ["+", "-", "NA", "-", "+"]})
    rows = ne.Regression(schema.select_inputs(frame), np.ones((5, 2)), fill_gaps=True)
    model = ne.Model(MATRIX.replace(activation="tanh"), rows.fit_scaling(), schema)
    predictions = []
    for size, sign in zip([1, "-", " ? ", 7, None], ["+", "-", pd.NA, "-", "+"], strict=True):
        exec(model.formula(), scope := vars(math) | {"size": size, "sign": sign})
        predictions.append([scope["y0"], scope["y1"]])
    assert_predicts_the_same(model, frame, predictions)
    with pytest.raises(AssertionError, match="unknown category"):
        exec(model.formula(), vars(math) | {"size": 1, "sign": "plus"})


def test_onnxruntime_computes_the_model(tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    for model, frame in models():
        onnx.checker.check_model(model.to_onnx(tmp_path / "net.onnx"), full_check=True)
        session = runtime.InferenceSession(
            tmp_path / "net.onnx", providers=["CPUExecutionProvider"]
        )
        x = frame.to_numpy(np.float64 if frame.t[0] else np.float32)
        outputs = session.run(None, {"x": x})
        assert_predicts_the_same(model, frame, outputs[0])
        if model.schema.classes:
            np.testing.assert_allclose(outputs[1], model.probabilities(frame), atol=1e-5)


def test_populations_and_recurrent_networks_are_refused():
    with pytest.raises(ValueError, match="one network"):
        ne.Model(MATRIX[None]).formula()
    with pytest.raises(ValueError, match="recurrent"):
        ne.Model(grown_population(1, recurrent=True)[0][0]).formula()
