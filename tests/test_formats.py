"""Files written by every released format version still open, whole. Never rewrite these files."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne

FOLDER = Path(__file__).parent / "formats"
ROWS = ne.Regression([[0, 10], [1, 30], [2, 20], [3, 50]], [5, 7, 4, 9])


def test_a_version_1_classifier():
    model = ne.load(FOLDER / "v1_classifier.npz")
    table = pd.DataFrame({"size": [1.0, 4.0], "shop": ["north", "south"]})
    x = (np.array([[1, 1, 0], [4, 0, 1]]) - [2, 0.5, 0.5]) / [3, 0.5, 0.5]
    hidden = 1 / (1 + np.exp(-(x @ [1, -2, 0] + 0.5)))
    np.testing.assert_allclose(model(table), hidden[:, None] * [-1, 3])
    assert model.predict(table).tolist() == ["yes", "yes"]


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("gasp", ne.GASP(population_size=6, max_hidden=2, window=2)),
        ("neat", ne.DynNEAT(population_size=6, max_hidden=10, add_node_rate=0.8, recurrent=True)),
    ],
)
def test_version_1_checkpoints_open_and_go_on(name, algorithm, tmp_path):
    path = shutil.copy(FOLDER / f"v1_{name}_checkpoint.npz", tmp_path)
    saved = ne.load(path)
    assert saved.algorithm == algorithm
    assert ROWS.error(saved.best) == pytest.approx(saved.train_error)
    np.testing.assert_allclose(ne.evaluate(saved.population, ROWS), saved.fitness, rtol=1e-4)
    longer = ne.run(algorithm, ROWS, 10, checkpoint=path)
    pd.testing.assert_frame_equal(longer.history[:8], saved.history)


def test_a_version_1_study():
    study = ne.load(FOLDER / "v1_study.npz")
    assert study.table.seed.tolist() == [0, 1]
    assert ROWS.error(study["GASP"][1].best) == pytest.approx(study.table.train_error[1])
