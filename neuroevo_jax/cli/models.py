"""`neuroevo-jax predict` and `neuroevo-jax export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import neuroevo_jax as ne
from neuroevo_jax.cli import options
from neuroevo_jax.cli.fit import print_merged
from neuroevo_jax.core.words import counted

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model, or a run's result.")]

_SUFFIXES = {"onnx": ".onnx", "formula": ".txt", "c": ".c", "python": ".py"}

Index = Annotated[int | None, Option(min=0, help="Which of several models, as in pareto.npz.")]


def _load_model(path: Path, index: int | None) -> Any:
    saved = ne.load(path)
    model = saved.best if isinstance(saved, ne.Result) else saved
    if not isinstance(model, ne.Model):
        raise ValueError(f"{path} holds a {type(saved).__name__}, not a model")
    if model.genome.is_population and (index is None or index >= len(model)):
        last = len(model) - 1
        raise ValueError(f"{path} holds {len(model)} models; pick one with --index, 0 to {last}")
    if index is not None and not model.genome.is_population:
        raise ValueError(f"--index picks one of several models, and {path} gives one")
    return model if index is None else model[index]


def predict(
    model_file: ModelFile,
    file: options.TableFile,
    out: Annotated[Path, Option(help="Where to write the predictions.")] = Path("predictions.csv"),
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = "utf-8",
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    drop_bad_rows: options.DropBadRows = False,
    index: Index = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Predict a row for every row of a table. Columns are matched by name."""
    import pandas as pd

    from neuroevo_jax.cli import output
    from neuroevo_jax.fitting import columns, problems, reading
    from neuroevo_jax.host.actions import check_one_array

    output.check_writable(out, overwrite, file, model_file)
    model = _load_model(model_file, index)
    check_one_array(model.schema.action_space, "predict")
    first_input = problems.input_columns(model)[0][0]
    table = reading.read_table(file, separator, encoding, header_row, sheet, first_input)
    cells = columns.Cells(table, decimal)
    x = problems.model_inputs(cells, model, drop_bad_rows)
    values = model.predict(x).reshape(len(x), -1)
    # Several outputs make each of a MultiDiscrete action's choices.
    is_for_each = values.shape[1] == len(model.output_names)
    parts = model.output_names if is_for_each else range(values.shape[1])
    names = ["prediction"] if values.shape[1] == 1 else [f"prediction_{part}" for part in parts]
    lines = cells.table.index.union(cells.table.attrs["empty_rows"])
    # As objects, so that whole-number labels stay whole beside empty cells.
    table = pd.DataFrame(values, x.index, names).astype(object).reindex(lines)
    output.write_csv(table, out)
    empty = f"; {len(table) - len(x):,} bad or empty rows have an empty one" * (len(x) < len(table))
    print(f"Wrote {counted(len(table), 'prediction')} to {out}{empty}")
    if num_gaps := x.isna().to_numpy().sum():
        print(f"Filled {counted(num_gaps, 'gap')} in the inputs from the training rows")
    print_merged(cells)
    for name, codes in problems.unmet_codes(x, model).items():
        print(
            f"Read {codes[0]:.12g} in {name!r} as a number, since it was no code for a gap in the "
            "training rows; if it is one, empty those cells"
        )
    if far := problems.far_lines(x, model):
        print(
            f"An input is over {problems.FAR} standard deviations from the training mean in "
            f"{counted(len(far), 'row')}, first on line {far[0]}"
        )


def export(
    model_file: ModelFile,
    out: Annotated[
        Path | None,
        Option(help="A .onnx, .c or .py file, or .txt for a formula. By default it is printed."),
    ] = None,
    kind: Annotated[
        str | None, Option("--format", help="onnx, c, python or formula; by default from --out.")
    ] = None,
    index: Index = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a model as ONNX, C, Python or a readable formula, with its scaling."""
    from neuroevo_jax.cli import output
    from neuroevo_jax.core.settings import check_choice
    from neuroevo_jax.files.paths import replacing

    suffix = out.suffix.lower() if out else ""
    kind = kind or next((name for name, own in _SUFFIXES.items() if own == suffix), "formula")
    if suffix not in ("", _SUFFIXES[check_choice("--format", kind, tuple(_SUFFIXES))]):
        raise ValueError(
            f"cannot write {out}: export writes {', '.join(_SUFFIXES.values())} files, "
            f"and no {suffix} files"
            if suffix not in _SUFFIXES.values()
            else f"cannot write {out}: --format {kind} needs a {_SUFFIXES[kind]} file"
        )
    if kind == "onnx":
        out = out or model_file.with_suffix(".onnx")
    model = _load_model(model_file, index)
    texts = {"formula": lambda: f"{model.formula()}\n", "c": model.to_c, "python": model.to_python}
    if out is None:
        print(texts[kind](), end="")
        return
    output.check_writable(out, overwrite, model_file)
    if kind == "onnx":
        element = model.to_onnx(out).graph.input[0].type.tensor_type.elem_type
        dtype = "float32" if element == 1 else "float64"
        print(
            f"Wrote {out}. Its input x is {dtype}, with the columns {', '.join(model.input_names)}"
        )
    else:
        text = texts[kind]()
        with replacing(out) as target:
            target.write(text.encode())
        print(f"Wrote {out}")
