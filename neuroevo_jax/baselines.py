"""Simple predictors that an evolved network should beat."""

import numpy as np

from neuroevo_jax.genomes.scaling import Affine


def mean_prediction(y: np.ndarray, x_new: np.ndarray) -> np.ndarray:
    """The mean of y [rows, O], for each row of `x_new`."""
    return np.tile(y.mean(axis=0), (len(x_new), 1))


def linear_prediction(x: np.ndarray, y: np.ndarray, x_new: np.ndarray) -> np.ndarray:
    """Least squares of y [rows, O] on x [rows, I], applied to `x_new`."""
    standard = Affine.fit(x).to_network
    slopes = np.linalg.lstsq(standard(x), y - y.mean(axis=0), rcond=1e-10)[0]
    return standard(x_new) @ slopes + y.mean(axis=0)
