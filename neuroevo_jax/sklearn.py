"""`ne.fit` as scikit-learn estimators. Needs the `sklearn` extra."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd

from neuroevo_jax import fitting
from neuroevo_jax.core.extras import require
from neuroevo_jax.fitting.choice import default_algorithm
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.tables.columns import MAX_CATEGORIES

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data  # noqa: E402

__all__ = ["NeuroevoClassifier", "NeuroevoRegressor"]


def _text_schema(X: Any) -> Schema | None:
    """How a DataFrame's text columns become categories; None if it has none."""
    if not isinstance(X, pd.DataFrame):
        return None
    texts = X.infer_objects().select_dtypes(["object", "string", "category"])
    columns = {str(name): None for name in X} | {
        str(name): tuple(sorted(set(map(str, texts[name].dropna())))) for name in texts
    }
    for name, levels in columns.items():
        if levels is None:
            continue
        is_number = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce").notna()
        declared = isinstance(texts.rename(columns=str)[name].dtype, pd.CategoricalDtype)
        if not declared and (len(levels) > MAX_CATEGORIES or is_number.mean() >= 0.5):
            raise ValueError(
                f"column {name!r} is text with {len(levels)} values, such as {levels[-1]!r}; "
                'convert it to numbers, drop it, or mark it with astype("category")'
            )
    return None if texts.columns.empty else Schema.of_columns(columns)


class _Neuroevo(BaseEstimator):
    def __init__(
        self,
        *,
        max_hidden: int = 14,
        population_size: int = 200,
        generations: int = 50,
        steps: int = 1500,
        validation_share: float = 0.25,
        split: str = "auto",
        algorithm: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.max_hidden = max_hidden
        self.population_size = population_size
        self.generations = generations
        self.steps = steps
        self.validation_share = validation_share
        self.split = split
        self.algorithm = algorithm
        self.random_state = random_state

    def _training_data(self, X: Any, y: Any, **checks: Any) -> tuple[np.ndarray, np.ndarray]:
        self._text_schema = _text_schema(X)
        if self._text_schema is None:
            return validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2, **checks)
        validate_data(self, X, y, skip_check_array=True)
        return check_X_y(self._text_schema.select_inputs(X.rename(columns=str)), y, **checks)

    def _fit(self, problem: Any) -> Self:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        found = fitting.fit(
            problem,
            self.algorithm or default_algorithm(self.population_size, self.max_hidden),
            self.generations,
            int(seed),
            steps=self.steps,
            validation_share=self.validation_share,
            split=self.split,
            progress=False,
        )
        names = getattr(self, "feature_names_in_", None)
        inputs = self._text_schema or Schema(None if names is None else tuple(names))
        schema = found.model.schema.replace(input_names=inputs.input_names, columns=inputs.columns)
        self.model_, self.candidates_ = found.model.replace(schema=schema), found.candidates
        return self

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        if self._text_schema is None:
            return validate_data(self, X, dtype=np.float64, reset=False)
        validate_data(self, X, reset=False, skip_check_array=True)
        frame = pd.DataFrame(X).set_axis([name for name, _ in self._text_schema.columns], axis=1)
        # A rare category can fall wholly in the test fold, and must not end a search.
        return check_array(self._text_schema.select_inputs(frame, on_unknown=warnings.warn))


class NeuroevoRegressor(RegressorMixin, _Neuroevo):
    """Evolves, refines, prunes and chooses a small network for X [rows, I], y [rows] or [rows, O].

    A DataFrame's text columns become categories.

    Args:
        max_hidden: The most hidden nodes that are tried.
        population_size: Genomes in a generation.
        generations: As for `ne.fit`.
        steps: As for `ne.fit`.
        validation_share: As for `ne.fit`.
        split: As for `ne.fit`.
        algorithm: Such as `ne.NEAT()`, in place of `max_hidden` and `population_size`.
        random_state: The seed.

    Attributes:
        model_: The `ne.Model`, which can be saved and exported.
        candidates_: The sizes that were compared.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Choose a network for these rows."""
        X, y = self._training_data(X, y, multi_output=True, y_numeric=True)
        self._is_vector = y.ndim == 1
        return self._fit(Regression(X, y))

    def predict(self, X: Any) -> np.ndarray:
        """Predictions, [rows] or [rows, O] as y was."""
        inputs = self._inputs(X)
        return self.model_(inputs)[:, 0] if self._is_vector else self.model_(inputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class NeuroevoClassifier(ClassifierMixin, _Neuroevo):
    """`NeuroevoRegressor`'s method and settings, for labels y [rows]."""

    def fit(self, X: Any, y: Any) -> Self:
        """Choose a network for these rows."""
        X, y = self._training_data(X, y)
        check_classification_targets(y)
        problem = Classification(X, y)
        self.classes_ = y[np.unique(problem.class_numbers(problem.classes), return_index=True)[1]]
        return self._fit(problem)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities [rows, classes], in the order of `classes_`."""
        inputs = self._inputs(X)
        return self.model_.probabilities(inputs)

    def predict(self, X: Any) -> np.ndarray:
        """Labels [rows]."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
