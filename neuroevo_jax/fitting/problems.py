"""From a table of texts to a problem, or to a model's inputs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuroevo_jax.fitting import screening
from neuroevo_jax.fitting.columns import MAX_CATEGORIES, Cells, alike_spellings, find_column
from neuroevo_jax.fitting.splits import Rows
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems import Classification, Regression
from neuroevo_jax.problems.supervised.classification import MAX_CLASSES

MIN_ROWS = 4
# `predict` names the inputs that are so many standard deviations from the training mean.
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
    codes: dict[str, tuple[float, ...]]  # by column, the numbers that stand for a gap
    coded: dict[str, pd.Series]  # by column and line, those that it has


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
    merge: Sequence[str] = ()
    missing: Sequence[float] = ()

    def found_in(self, table: pd.DataFrame) -> "Choices":
        """With each column under the name that the table has for it."""
        lists = {
            flag: _find_columns(table, getattr(self, flag), f"--{flag}")
            for flag in ("inputs", "ignore", "categories", "keep", "merge")
        }
        if not np.isfinite(self.missing).all():
            raise ValueError(f"--missing takes finite numbers, got {list(self.missing)}")
        target = find_column(table, self.target, "--target")
        if target in lists["inputs"]:
            raise ValueError(f"the target {target!r} cannot be one of --inputs")
        return dataclasses.replace(self, target=target, **lists)  # type: ignore[arg-type]


def _find_columns(table: pd.DataFrame, arguments: Sequence[str], flag: str) -> list[str]:
    """The columns in a flag's values, which are lists with commas unless one names a column."""
    names = [n for text in arguments for n in ([text] if text in table else text.split(","))]
    return list(dict.fromkeys(find_column(table, name, flag) for name in names if name.strip()))


def _read_target(cells: Cells, wanted: Choices) -> pd.Series:
    """Numbers, or labels of which no two may be one class by mistake."""
    name = wanted.target
    kind = "category" if name in wanted.categories else cells.kind(name)
    if kind == "number" or wanted.task == "regression":
        return cells.numbers(name)
    values = cells.labels(name, merge=name in wanted.merge)
    if name not in wanted.keep and (alike := alike_spellings(values.dropna())):
        raise ValueError(
            f"the target {name!r} has {' and '.join(map(repr, alike[0]))}, which may be one class "
            "or several; name the column in --keep to keep them apart, or in --merge"
        )
    return values


def _are_classes(values: pd.Series, task: str) -> bool:
    name, are_two = values.name, values.nunique() == 2
    classify = values.dtype != float or task == "classification" or (task == "auto" and are_two)
    if classify and values.nunique() > min(MAX_CLASSES, len(values) / 2):
        raise ValueError(
            f"the target {name!r} has {values.nunique()} different values in {len(values)} rows, "
            f"such as {values.dropna().iloc[0]!r}; classes may number {MAX_CLASSES}, "
            "with two rows for each"
        )
    return classify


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
        elif kind == "number":
            columns[name] = cells.numbers(name)
        else:
            columns[name] = cells.labels(name, merge=name in wanted.merge)
    return pd.DataFrame(columns, index=cells.table.index), left_out


def _gap_codes(table: pd.DataFrame, wanted: Choices) -> dict[str, tuple[float, ...]]:
    """For each column of numbers, the declared codes and the known ones outside its range."""
    codes = {}
    for name, column in table.select_dtypes(float).items():
        rest = column[~column.isin(wanted.missing)].to_numpy()
        codes[str(name)] = (
            *wanted.missing,
            *(() if name in wanted.keep else screening.gap_codes(rest)),
        )
    return codes


def _is_constant(column: pd.Series) -> bool:
    """A gap among numbers is filled, but one among labels is a value of its own."""
    if column.dtype == float:
        return not column.min() < column.max()
    return column.nunique(dropna=False) <= 1


def _useless(x: pd.DataFrame, y: pd.Series, asked_for: Sequence[str]) -> dict[str, str]:
    """The columns that say nothing of new rows, and why. One that may be an id is refused."""
    constant = [str(name) for name in x if _is_constant(x[name])]
    measured = x[~x.join(y).duplicated()].drop(columns=constant).select_dtypes(float).items()
    own = {str(name): values.to_numpy() for name, values in measured if name not in asked_for}
    ids = [name for name in own if screening.is_id(name, own[name])]
    unclear = [name for name in own if name not in ids and screening.may_be_id(name, own[name])]
    # The only input cannot be left out, so there is nothing to ask.
    if unclear and x.shape[1] - len(constant) - len(ids) > 1:
        raise ValueError(
            f"the whole numbers in {' and '.join(map(repr, unclear))} may measure something or "
            "just number the rows; name each such column in --keep or in --ignore"
        )
    return dict.fromkeys(constant, "the same in every row") | dict.fromkeys(
        ids, "an id; --keep takes it"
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
    y = _read_target(cells, wanted)
    x, left_out = _read_inputs(cells, wanted)
    cells.check_for_totals()
    good = cells.good_rows(wanted.drop_bad_rows)
    table = x.join(y)[good]
    codes = _gap_codes(table, wanted)
    coded = {name: table[name][table[name].isin(own)] for name, own in codes.items()}
    if y.dtype != float:
        values = cells.among_labels(wanted.target)[good]
        coded[wanted.target] = values[values.isin(wanted.missing)]
    for name, found in coded.items():
        table.loc[found.index, name] = np.nan
    has_target = table[wanted.target].notna()
    unlabelled = table.index[~has_target].tolist()
    x, y = table.loc[has_target, x.columns], table.loc[has_target, wanted.target]
    classify = _are_classes(y, wanted.task)
    if len(y) < MIN_ROWS:
        raise ValueError(f"there are {len(y)} rows with a target, and fitting needs {MIN_ROWS}")

    left_out |= _useless(x, y, [*wanted.inputs, *wanted.keep])
    x = x.drop(columns=[name for name in x if name in left_out])
    if x.empty or y.nunique() == 1:
        cause = (
            f"no column is left as an input ({left_out})" if x.empty else f"{y.name!r} never varies"
        )
        raise ValueError(f"there is nothing to fit: {cause}")
    problem, schema = _problem(x, y, classify)
    marks = cells.marks_to_remember(x.select_dtypes(float).columns)
    schema = schema.replace(decimal_marks=tuple(marks.items()))
    coded = {name: found for name, found in coded.items() if found.size and name not in left_out}
    dropped = dict(sorted(cells.faults.items()))
    return TableProblem(problem, schema, y, x, left_out, dropped, unlabelled, codes, coded)


def input_columns(model: Model) -> Sequence[tuple[str, tuple[str, ...] | None]]:
    """The columns that a model reads, each with its categories or None."""
    columns = model.schema.columns or [(name, None) for name in model.input_names]
    return [column for column in columns if column[0] not in model.schema.unread] or columns


def model_inputs(cells: Cells, model: Model, drop_bad_rows: bool) -> pd.DataFrame:
    """The model's columns, found by name, in the good rows."""
    wanted, columns = input_columns(model), {}
    names = {name: find_column(cells.table, name, "the model's input") for name, _ in wanted}
    for found in set(names.values()):
        if len(own := [name for name in names if names[name] == found]) > 1:
            raise ValueError(f"the model has the inputs {own}, and the table has only {found!r}")
    cells.usual_marks = {names[n]: mark for n, mark in model.schema.decimal_marks if n in names}
    each = model.scaling.inputs.codes if model.scaling.inputs else None
    codes = dict(zip(model.input_names, each or (), strict=False))
    for name, levels in wanted:
        found = names[name]
        values = cells.numbers(found) if levels is None else cells.labels(found, levels)
        values = values.mask(values.isin(codes.get(name, ())))
        if not model.scaling.fill:
            cells.blame(found, values.index[values.isna()], "is a gap, and this model fills none")
        columns[name] = values
    return pd.DataFrame(columns)[cells.good_rows(drop_bad_rows)]


def unmet_codes(x: pd.DataFrame, model: Model) -> dict[str, tuple[float, ...]]:
    """By column of `model_inputs`, the known codes for a gap that the model takes for numbers."""
    means = dict(zip(model.input_names, getattr(model.scaling.inputs, "offset", ()), strict=False))
    codes = {
        str(name): screening.gap_codes(np.append(values, means.get(str(name), np.nan)))
        for name, values in x.select_dtypes(float).items()
    }
    return {name: own for name, own in codes.items() if own}


def far_lines(x: pd.DataFrame, model: Model) -> list[int]:
    """Those of `model_inputs` with a value that is `FAR` from the training mean."""
    if model.scaling.inputs is None:
        return []
    raw = model.schema.select_inputs(x)
    is_far = (np.abs(model.scaling.encode(raw)) > FAR) & ~np.isin(raw, (0, 1))  # a rare flag is not
    return x.index[is_far.any(axis=1)].tolist()
