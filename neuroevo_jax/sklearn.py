"""`ne.fit` as scikit-learn estimators. Needs the `sklearn` extra."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd

from neuroevo_jax import fitting
from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.core.arrays import check_no_codes, missing_labels, with_nan_for_gaps
from neuroevo_jax.core.extras import require
from neuroevo_jax.core.settings import flat_settings
from neuroevo_jax.fitting.columns import MAX_CATEGORIES, Cells
from neuroevo_jax.fitting.starts import POPULATION_SIZE, default_algorithm, default_width
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems import Classification, Regression

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data  # noqa: E402

__all__ = ["NeuroevoClassifier", "NeuroevoRegressor"]


_FINITE_OR_NAN = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


def _categories(name: str, column: pd.Series) -> tuple[str, ...] | None:
    """Those of a column that is not numeric; None if it is just numbers and gaps, as text."""
    texts = column.astype(object).map(str)[column.notna()]
    levels = tuple(sorted(set(texts[~missing_labels(texts)])))
    if isinstance(column.dtype, pd.CategoricalDtype):
        return levels or None
    kind = Cells(texts.str.replace("\0", " ").str.strip().to_frame(name)).kind(name)
    if kind in ("number", "empty"):
        return None
    if kind == "date" or len(levels) > MAX_CATEGORIES:
        raise ValueError(
            f"column {name!r} is text with {len(levels)} values, such as {levels[-1]!r}; "
            'convert it to numbers, drop it, or mark it with astype("category")'
        )
    return levels


def _text_schema(X: Any) -> Schema | None:
    """How a DataFrame's text columns become numbers or categories; None if it has none."""
    if not isinstance(X, pd.DataFrame):
        return None
    texts = X.rename(columns=str).infer_objects().select_dtypes(["object", "string", "category"])
    columns = {
        name: _categories(name, texts[name]) if name in texts else None for name in map(str, X)
    }
    return None if texts.columns.empty else Schema.of_columns(columns)


class _Neuroevo(BaseEstimator):
    def __init__(
        self,
        *,
        max_hidden: int | None = None,
        max_layers: int = 3,
        population_size: int = POPULATION_SIZE,
        generations: int | None = None,
        steps: int = 1500,
        validation_share: float | None = None,
        split: str = "auto",
        weight_decay: Any = None,
        keep: Any = (),
        algorithm: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.max_hidden = max_hidden
        self.max_layers = max_layers
        self.population_size = population_size
        self.generations = generations
        self.steps = steps
        self.validation_share = validation_share
        self.split = split
        self.weight_decay = weight_decay
        self.keep = keep
        self.algorithm = algorithm
        self.random_state = random_state

    def _evolver(self, num_outputs: int = 1) -> Any:
        widest = default_width(num_outputs) if self.max_hidden is None else self.max_hidden
        return self.algorithm or default_algorithm(self.population_size, widest, self.max_layers)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings and, if `deep`, those of a given algorithm as `algorithm__name`."""
        own = super().get_params(deep)
        if deep and isinstance(self.algorithm, Algorithm):
            names = flat_settings(self.algorithm)
            own |= {f"algorithm__{name}": getattr(self.algorithm, name) for name in names}
        return own

    def set_params(self, **params: Any) -> Self:
        """Change settings. `algorithm__name` changes the algorithm's, or the default one's."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith("algorithm__")}
        super().set_params(**params)
        if nested:
            changes = {name.removeprefix("algorithm__"): value for name, value in nested.items()}
            try:
                self.algorithm = self._evolver().replace(**changes)
            except TypeError as error:
                raise ValueError(f"Invalid parameter: {error}") from error
        return self

    def _training_data(
        self, X: Any, y: Any, weights: Any, **checks: Any
    ) -> tuple[dict[str, Any], Any]:
        """The arguments that both kinds of problem take, and y."""
        self._text_schema, checks = _text_schema(X), checks | _FINITE_OR_NAN
        if self._text_schema is None:
            check_no_codes("X", X)
            X, y = validate_data(self, with_nan_for_gaps(X), y, ensure_min_samples=2, **checks)
            names = getattr(self, "feature_names_in_", None)
        else:
            validate_data(self, X, y, skip_check_array=True)
            X, y = check_X_y(self._text_schema.select_inputs(X.rename(columns=str)), y, **checks)
            names = self._text_schema.input_names
        if np.isscalar(weights):
            weights = np.full(len(X), weights)
        return {"x": X, "input_names": names, "weights": weights, "fill_gaps": True}, y

    def _fit(self, problem: Any) -> Self:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        found = fitting.fit(
            problem,
            self._evolver(problem.arity[1]) if self.generations else self.algorithm,
            self.generations,
            int(seed),
            steps=self.steps,
            validation_share=self.validation_share,
            split=self.split,
            weight_decay=self.weight_decay,
            max_hidden=self.max_hidden,
            max_layers=self.max_layers,
            keep=self.keep,
            progress=False,
        )
        schema = found.model.schema.replace(columns=(self._text_schema or Schema()).columns)
        self.model_, self.candidates_ = found.model.replace(schema=schema), found.candidates
        # A category has an input for each of its values.
        widths = [1 if levels is None else len(levels) for _, levels in schema.columns or ()]
        cells = problem.x[:, np.cumsum(widths) - 1] if widths else problem.x
        self.left_out_, self.strays_ = found.left_out, found.strays
        self.num_filled_ = found.num_filled - int(np.isnan(problem.x).sum() - np.isnan(cells).sum())
        return self

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        if self._text_schema is None:
            check_no_codes("X", X)
            return validate_data(self, with_nan_for_gaps(X), reset=False, **_FINITE_OR_NAN)
        validate_data(self, X, reset=False, skip_check_array=True)
        frame = pd.DataFrame(X).set_axis([name for name, _ in self._text_schema.columns], axis=1)
        # A rare category can fall wholly in the test fold, and must not end a search.
        return check_array(self._text_schema.select_inputs(frame, warnings.warn), **_FINITE_OR_NAN)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class NeuroevoRegressor(RegressorMixin, _Neuroevo):
    """`ne.fit` for X [rows, I] and y [rows] or [rows, O], whose settings it takes.

    A DataFrame's text columns become categories, and gaps in X are filled.

    Args:
        population_size: Genomes in a generation, if there are `generations` and no `algorithm`.
        random_state: The seed.

    Attributes:
        model_: The `ne.Model`, which can be saved and exported.
        candidates_: The networks that were compared.
        left_out_: As in `ne.Fit`, and so are `strays_` and `num_filled_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose a network for these rows."""
        check_no_codes("y", y)
        given, y = self._training_data(X, y, sample_weight, multi_output=True, y_numeric=True)
        self._is_vector = y.ndim == 1
        return self._fit(Regression(y=y, **given))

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose a network for these rows."""
        given, y = self._training_data(X, y, sample_weight)
        check_classification_targets(y)
        problem = Classification(labels=y, **given)
        self._fit(problem)
        # A class that has only rows without weight is not among the model's.
        known = self.model_.schema.classes or ()
        first = np.unique(problem.class_numbers(problem.classes), return_index=True)[1]
        self.classes_ = y[first[[label in known for label in problem.classes]]]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities [rows, classes], in the order of `classes_`."""
        inputs = self._inputs(X)
        return self.model_.probabilities(inputs)

    def predict(self, X: Any) -> np.ndarray:
        """Labels [rows]."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
