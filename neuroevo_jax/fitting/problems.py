"""From a table of texts to a problem, or to a model's inputs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuroevo_jax.fitting import numbering, screening
from neuroevo_jax.fitting.columns import MAX_CATEGORIES, Cells, find_column
from neuroevo_jax.fitting.splits import Rows
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.problems.classification import MAX_CLASSES

MIN_ROWS = 4
# No value that `fit` would leave out as a stray is nearer to the mean, in standard deviations.
FAR = 15
_LEFT_OUT = {
    "empty": "empty",
    "date": "dates or times; give the parts that matter columns of their own",
    "text": f"text or codes of too many values (over {MAX_CATEGORIES}, or one for every two rows); "
    "--keep reads leading zeros as numbers",
}


@dataclasses.dataclass(frozen=True)
class TableProblem:
    """A problem, with an account of how it was read."""

    problem: Rows
    schema: Schema
    target: pd.Series
    inputs: pd.DataFrame
    left_out: dict[str, str]  # by column, why
    dropped: dict[int, str]  # by line, what is wrong
    unlabelled: list[int]  # the lines without a target
    strays: dict[int, str]  # by line, which value


@dataclasses.dataclass(frozen=True)
class Choices:
    """The flags of `neuroevo-jax fit` that say what to read."""

    target: str
    inputs: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    keep: Sequence[str] = ()
    task: str = "auto"
    drop_bad_rows: bool = False

    def found_in(self, table: pd.DataFrame) -> "Choices":
        """With each column under the name that the table has for it."""
        lists = {
            flag: _find_columns(table, getattr(self, flag), f"--{flag}")
            for flag in ("inputs", "ignore", "categories", "keep")
        }
        target = find_column(table, self.target, "--target")
        if target in lists["inputs"]:
            raise ValueError(f"the target {target!r} cannot be one of --inputs")
        return dataclasses.replace(self, target=target, **lists)  # type: ignore[arg-type]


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
            f"such as {values.dropna().iloc[0]!r}; classes may number {MAX_CLASSES}, "
            "with two rows for each"
        )
    return values, classify


def _read_inputs(cells: Cells, wanted: Choices) -> tuple[pd.DataFrame, dict[str, str]]:
    """The inputs, and why each other column is left out."""
    columns, left_out = {}, {}
    for name in cells.table.columns.drop(wanted.target):
        if name in wanted.ignore or (wanted.inputs and name not in wanted.inputs):
            left_out[name] = "in --ignore" if name in wanted.ignore else "not in --inputs"
        elif not name:
            left_out["(first column)"] = "row labels without a name"
        elif (
            kind := "category"
            if name in wanted.categories
            else cells.kind(name, name not in wanted.keep)
        ) in _LEFT_OUT:
            if name in wanted.inputs:
                raise ValueError(f"--inputs {name!r} cannot be used: it is {_LEFT_OUT[kind]}")
            left_out[name] = _LEFT_OUT[kind]
        else:
            columns[name] = cells.numbers(name) if kind == "number" else cells.labels(name)
    return pd.DataFrame(columns, index=cells.table.index), left_out


def _useless(x: pd.DataFrame, y: pd.Series, asked_for: Sequence[str]) -> dict[str, str]:
    """The columns that say nothing of new rows, and why."""
    constant = [str(n) for n in x if x[n].nunique() + (x[n].dtype != float and x[n].hasnans) <= 1]
    is_first = ~x.join(y).duplicated()
    measured = x[is_first].select_dtypes(float).items()
    own = {str(name): values.to_numpy() for name, values in measured if name not in asked_for}
    advice = "name it in --keep or in --ignore"
    running = numbering.running_numbers(own, x.shape[1] - len(constant), y[is_first], advice)
    return dict.fromkeys(constant, "the same in every row") | dict.fromkeys(
        running, "a running number; --keep takes it"
    )


def _problem(x: pd.DataFrame, y: pd.Series, classify: bool) -> tuple[Rows, Schema]:
    levels = {
        str(n): None if x[n].dtype == float else tuple(sorted(x[n].dropna().unique())) for n in x
    }
    schema = Schema.of_columns(levels)
    given = {"x": schema.select_inputs(x), "input_names": schema.input_names, "fill_gaps": True}
    problem: Rows
    if classify:
        problem = Classification(
            labels=y.astype(int) if y.dtype == float and (y % 1 == 0).all() else y, **given
        )
    else:
        problem = Regression(y=y.to_numpy(), output_names=(str(y.name),), **given)
    return problem, problem.schema.replace(columns=schema.columns)


def make_problem(cells: Cells, choices: Choices) -> TableProblem:
    """Choose the columns and the rows, and read them."""
    wanted = choices.found_in(cells.table)
    y, classify = _read_target(
        cells, wanted.target, wanted.task, wanted.target in wanted.categories
    )
    x, left_out = _read_inputs(cells, wanted)
    cells.check_for_totals()
    good = cells.good_rows(wanted.drop_bad_rows)
    unlabelled = y.index[good & y.isna()].tolist()
    x, y = x[good & y.notna()], y[good & y.notna()]
    if len(y) < MIN_ROWS:
        raise ValueError(f"there are {len(y)} rows with a target, and fitting needs {MIN_ROWS}")

    left_out |= _useless(x, y, [*wanted.inputs, *wanted.keep])
    x = x.drop(columns=[name for name in x if name in left_out])
    if x.empty or y.nunique() == 1:
        cause = (
            f"no column is left as an input ({left_out})" if x.empty else f"{y.name!r} never varies"
        )
        raise ValueError(f"there is nothing to fit: {cause}")
    measured = (x if classify else x.join(y)).select_dtypes(float).items()
    found = screening.stray_rows(
        [(str(n), c.to_numpy()) for n, c in measured if n not in wanted.keep],
        y if classify else None,
    )
    strays = {int(y.index[row]): what for row, what in found.items()}
    x, y = x.drop(index=list(strays)), y.drop(index=list(strays))
    classify |= wanted.task == "auto" and y.nunique() == 2
    dropped = dict(sorted(cells.faults.items()))
    return TableProblem(*_problem(x, y, classify), y, x, left_out, dropped, unlabelled, strays)


def input_columns(model: Model) -> Sequence[tuple[str, tuple[str, ...] | None]]:
    """The columns that a model reads, each with its categories or None."""
    columns = model.schema.columns or [(name, None) for name in model.input_names]
    return [column for column in columns if column[0] not in model.schema.unread] or columns


def model_inputs(cells: Cells, model: Model, drop_bad_rows: bool) -> pd.DataFrame:
    """The model's columns, found by name, in the good rows."""
    columns = {}
    for name, levels in input_columns(model):
        found = find_column(cells.table, name, "the model's input")
        values = cells.numbers(found) if levels is None else cells.labels(found, levels)
        if not model.scaling.fill:
            cells.blame(found, values.index[values.isna()], "is a gap, and this model fills none")
        columns[name] = values
    return pd.DataFrame(columns)[cells.good_rows(drop_bad_rows)]


def far_lines(x: pd.DataFrame, model: Model) -> list[int]:
    """Those of `model_inputs` with a value that is `FAR` from the training mean."""
    if model.scaling.inputs is None:
        return []
    raw = model.schema.select_inputs(x)
    is_far = (np.abs(model.scaling.encode(raw)) > FAR) & ~np.isin(raw, (0, 1))  # a rare flag is not
    return x.index[is_far.any(axis=1)].tolist()
