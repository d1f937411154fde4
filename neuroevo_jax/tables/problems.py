"""From a table of texts to a problem, or to a model's inputs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuroevo_jax.models.model import Model
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.problems.classification import MAX_CLASSES
from neuroevo_jax.tables.columns import MAX_CATEGORIES, Cells, find_column

MIN_ROWS = 10
_LEFT_OUT = {
    "empty": "empty",
    "date": "dates or times; give the parts that matter columns of their own",
    "text": f"text with too many values (over {MAX_CATEGORIES}, or over one for every two rows)",
}


@dataclasses.dataclass(frozen=True)
class TableProblem:
    """A problem, with an account of how it was read."""

    problem: Regression | Classification
    schema: Schema
    target: pd.Series
    inputs: pd.DataFrame
    left_out: dict[str, str]  # by column, why
    dropped: dict[int, str]  # by line, why


def _find_columns(table: pd.DataFrame, arguments: Sequence[str], flag: str) -> list[str]:
    """The columns in a flag's values, which are lists with commas unless one names a column."""
    names = [n for text in arguments for n in ([text] if text in table else text.split(","))]
    return list(dict.fromkeys(find_column(table, name, flag) for name in names if name.strip()))


def _read_target(cells: Cells, name: str, task: str, as_labels: bool) -> tuple[pd.Series, bool]:
    """The target's values, and whether they are classes."""
    kind = "category" if as_labels else cells.kind(name)
    if kind == "number" or task == "regression":
        values = cells.numbers(name)
        classify = task == "classification" or (task == "auto" and values.nunique() == 2)
    else:
        values, classify = cells.labels(name), True
    if classify and values.nunique() > min(MAX_CLASSES, len(values) / 2):
        raise ValueError(
            f"the target {name!r} has {values.nunique()} different values in {len(values)} rows, "
            f"such as {values.iloc[0]!r}; classes may number {MAX_CLASSES}, with two rows for each"
        )
    return values, classify


def make_problem(
    cells: Cells,
    target: str,
    inputs: Sequence[str],
    ignore: Sequence[str],
    categories: Sequence[str],
    task: str,
    drop_bad_rows: bool,
) -> TableProblem:
    """Choose the columns, and read them. The arguments are the flags of `neuroevo-jax fit`."""
    table = cells.table
    target, chosen = (
        find_column(table, target, "--target"),
        _find_columns(table, inputs, "--inputs"),
    )
    ignored, as_labels = (
        _find_columns(table, ignore, "--ignore"),
        _find_columns(table, categories, "--categories"),
    )
    if target in chosen:
        raise ValueError(f"the target {target!r} cannot be one of --inputs")
    y, classify = _read_target(cells, target, task, target in as_labels)

    columns, left_out = {}, {}
    for name in table.columns.drop(target):
        if name in ignored or (chosen and name not in chosen):
            left_out[name] = "in --ignore" if name in ignored else "not in --inputs"
        elif not name:
            left_out["(first column)"] = "row labels without a name"
        elif (kind := "category" if name in as_labels else cells.kind(name)) in _LEFT_OUT:
            if name in chosen:
                raise ValueError(f"--inputs {name!r} cannot be used: it is {_LEFT_OUT[kind]}")
            left_out[name] = _LEFT_OUT[kind]
        else:
            columns[name] = cells.numbers(name) if kind == "number" else cells.labels(name)
    cells.check_for_totals()
    good = cells.good_rows(drop_bad_rows)
    x, y = pd.DataFrame(columns, index=table.index)[good], y[good]
    if len(y) < MIN_ROWS:
        raise ValueError(f"there are {len(y)} rows of data, and fitting needs {MIN_ROWS}")
    left_out |= {str(name): "the same in every row" for name in x if x[name].nunique() == 1}
    x = x.drop(columns=[name for name in x if name in left_out])
    if x.empty or y.nunique() == 1:
        cause = (
            f"no column is left as an input ({left_out})" if x.empty else f"{target!r} never varies"
        )
        raise ValueError(f"there is nothing to fit: {cause}")

    levels = {str(n): None if x[n].dtype == float else tuple(sorted(x[n].unique())) for n in x}
    schema = Schema.of_columns(levels)
    numbers = schema.select_inputs(x)
    problem: Regression | Classification = (
        Classification(numbers, y.astype(int) if y.dtype == float and (y % 1 == 0).all() else y)
        if classify
        else Regression(numbers, y.to_numpy(), output_names=(target,))
    )
    schema = problem.schema.replace(input_names=schema.input_names, columns=schema.columns)
    return TableProblem(problem, schema, y, x, left_out, dict(sorted(cells.faults.items())))


def model_inputs(
    cells: Cells, model: Model, drop_bad_rows: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """The model's columns, found by name, in the good rows; and a mask of those rows."""
    wanted = model.schema.columns or [(name, None) for name in model.input_names]
    columns = {}
    for name, levels in wanted:
        found = find_column(cells.table, name, "the model's input")
        columns[name] = cells.numbers(found) if levels is None else cells.labels(found, levels)
    good = cells.good_rows(drop_bad_rows)
    return pd.DataFrame(columns)[good], good
