import numpy as np
import pytest

import neuroevo_jax as ne
from support import random_matrices


def blobs(labels, seed=0):
    numbers = np.arange(90) % 3
    x = 1000 + 4 * np.eye(3)[numbers, :2] + np.random.default_rng(seed).normal(0, 0.5, (90, 2))
    return x, [labels[number] for number in numbers]


@pytest.mark.slow
@pytest.mark.parametrize("labels", [("pear", "apple", "fig"), (7, -1, 30), (0.5, "x", 2)])
def test_any_labels_come_back_from_a_saved_model(labels, tmp_path):
    x, wanted = blobs(labels, seed=1)
    partial = ne.Classification(x[1::3], wanted[1::3])
    result = ne.run(ne.GASP(), ne.Classification(*blobs(labels)), 60, test=partial)
    result.best.save(tmp_path / "net.npz")
    model = ne.load(tmp_path / "net.npz")
    assert model.predict(x).tolist() == wanted
    assert result.train_error == result.test_error == 0
    columns = [model.schema.classes.index(label) for label in wanted]
    entropy = -np.log(model.probabilities(x)[np.arange(90), columns]).mean()
    assert -ne.evaluate(model, ne.Classification(x, wanted)) == pytest.approx(entropy, rel=1e-5)
    with pytest.raises(ValueError, match="not 'new'"):
        ne.evaluate(model, ne.Classification(x[:1], ["new"]))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", None], "no value at row 1"),
        ([1, np.nan], "row 1"),
        ([1], "has 1"),
        ([1, 1], "one class"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        ne.run(ne.GASP(), ne.Classification([[1], [2]], labels))


@pytest.mark.parametrize("kind", [ne.Regression, ne.Classification])
def test_a_weight_counts_as_that_many_rows(kind, form):
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(50, 3)), random.integers(0, 4, 50)
    y = x[:, 0] > 0 if kind is ne.Classification else x[:, :2] ** 2
    weighted, repeated = (
        kind(x, y, weights=weights),
        kind(x.repeat(weights, 0), y.repeat(weights, 0)),
    )
    genomes = ne.MatrixGenome(*random_matrices(0, 9, 3, 2), 2)
    np.testing.assert_allclose(*(ne.evaluate(genomes, p) for p in (weighted, repeated)), rtol=1e-5)
    model = ne.Model(genomes[0], repeated.fit_scaling(), repeated.schema)
    assert weighted.error(model) == pytest.approx(repeated.error(model))
    np.testing.assert_allclose(weighted.fit_scaling().encode(x), model.scaling.encode(x), atol=1e-6)
    for bad in (-weights, 0 * weights, weights[1:], weights + np.nan):
        with pytest.raises(ValueError, match="weights"):
            kind(x, y, weights=bad)
