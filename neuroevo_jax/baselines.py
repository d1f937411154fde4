"""Simple predictors that an evolved network should beat."""

import numpy as np

from neuroevo_jax.problems import Classification, Regression


def errors(
    train: Regression | Classification, test: Regression | Classification
) -> dict[str, float]:
    """The errors on `test` of the mean and of least squares, both fitted on `train`.

    For labels these are shares of wrong ones, from least squares on an indicator of each class.
    """
    y = (
        train.y
        if isinstance(train, Regression)
        else np.eye(len(train.classes))[train.class_numbers(train.classes)]
    )
    standard, mean = train.replace(scale=True).fit_scaling().encode, np.average(y, 0, train.weights)
    roots = 1 if train.weights is None else np.sqrt(train.weights)[:, None]
    slopes = np.linalg.lstsq(roots * standard(train.x), roots * (y - mean), rcond=1e-10)[0]

    def error(guess: np.ndarray) -> float:
        if isinstance(test, Regression):
            return test.weighted_mean((guess - test.y) ** 2)
        return test.weighted_mean(
            guess.argmax(axis=-1) != test.class_numbers(train.schema.classes or ())
        )

    constant = "mean baseline" if isinstance(train, Regression) else "majority baseline"
    return {"linear baseline": error(standard(test.x) @ slopes + mean), constant: error(mean)}
