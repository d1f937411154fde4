"""Simple predictors that an evolved network should beat."""

import numpy as np

from neuroevo_jax.models.scaling import Affine
from neuroevo_jax.problems import Classification, Regression


def _least_squares(x: np.ndarray, y: np.ndarray, x_new: np.ndarray) -> np.ndarray:
    standard = Affine.fit(x).to_network
    slopes = np.linalg.lstsq(standard(x), y - y.mean(axis=0), rcond=1e-10)[0]
    return standard(x_new) @ slopes + y.mean(axis=0)


def errors(
    train: Regression | Classification, test: Regression | Classification
) -> dict[str, float]:
    """The errors on `test` of the mean and of least squares, both fitted on `train`.

    For labels these are shares of wrong ones, from least squares on an indicator of each class.
    """
    if isinstance(train, Classification) and isinstance(test, Classification):
        wanted = test.class_numbers(train.classes)
        y = np.eye(len(train.classes))[train.class_numbers(train.classes)]
        guesses = {
            "linear baseline": _least_squares(train.x, y, test.x),
            "majority baseline": y.mean(axis=0),
        }
        return {name: float(np.mean(g.argmax(axis=-1) != wanted)) for name, g in guesses.items()}
    assert isinstance(train, Regression) and isinstance(test, Regression)
    guesses = {
        "linear baseline": _least_squares(train.x, train.y, test.x),
        "mean baseline": train.y.mean(axis=0),
    }
    return {name: float(np.mean((guess - test.y) ** 2)) for name, guess in guesses.items()}
