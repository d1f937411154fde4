"""`neuroevo-jax fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import neuroevo_jax as ne
from neuroevo_jax.cli import options


def _print_reading(path: Path, read: Any) -> None:
    def account(column: Any) -> str:
        if column.dtype == float:
            return f"{column.min():.10g} to {column.max():.10g}"
        return "categories " + ", ".join(map(repr, sorted(column.unique())))

    print(f"Read {len(read.target):,} rows from {path}, with {read.inputs.shape[1]} input columns")
    task = "regression"
    if classes := read.schema.classes:
        task = f"classification into {len(classes)} classes"
    lines = [("target", read.target.name, f"{account(read.target)}; {task} (see --task)")]
    lines += [("input", name, account(column)) for name, column in read.inputs.items()]
    lines += [("left out", name, reason) for name, reason in read.left_out.items()]
    width = max(len(name) for _, name, _ in lines)
    for role, name, text in lines:
        print(f"  {role:9}{name:{width}}  {text}")
    if read.dropped:
        line, fault = next(iter(read.dropped.items()))
        print(f"Dropped {len(read.dropped):,} bad rows; the first is line {line}, {fault}")


def _print_split(parts: Any, classify: bool) -> None:
    rows = f"{len(parts.aside):,} rows" + " (a like share of each class)" * classify
    how = f"the last {rows}" if parts.kind == "blocks" else f"{rows} at random"
    print(f"Held out {how}: {parts.reason} (see --split)", flush=True)


def _print_errors(model: Any, train: Any, test: Any) -> None:
    from neuroevo_jax import baselines

    errors = {"network": test.error(model)} | baselines.errors(train, test)
    classify = isinstance(train, ne.Classification)
    print("Held-out share of wrong labels" if classify else "Held-out mean squared error")
    for name, error in errors.items():
        print(f"  {name:20}{error:.2%}" if classify else f"  {name:20}{error:.6g}")
    winner = min(errors, key=errors.__getitem__)
    if winner != "network":
        print(f"The {winner} beats the network on the held-out rows.")


def fit(
    file: options.TableFile,
    target: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[Path, Option(help="Where to save the model.")] = Path("model.npz"),
    inputs: Annotated[list[str] | None, Option(help="Use only these columns: A,B,C.")] = None,
    ignore: Annotated[list[str] | None, Option(help="Leave these columns out.")] = None,
    categories: Annotated[
        list[str] | None, Option(help="Read these columns as categories, numbers or not.")
    ] = None,
    task: Annotated[
        str, Option(help="regression, classification, or auto: classes if text or two values.")
    ] = "auto",
    split: Annotated[
        str, Option(help="blocks (the last rows), random, or auto: blocks for a series.")
    ] = "auto",
    holdout: Annotated[
        float, Option(min=0, max=0.9, help="The share of rows held out; 0 trains on all.")
    ] = 0.2,
    max_hidden: Annotated[int, Option(help="The most hidden nodes to try.")] = 14,
    generations: options.Generations = 50,
    steps: Annotated[int, Option(help="Gradient steps for each candidate.")] = 1500,
    seed: options.Seed = 0,
    separator: options.Separator = None,
    decimal: options.Decimal = ".",
    encoding: options.Encoding = "utf-8",
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    drop_bad_rows: options.DropBadRows = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a small network to a table, and compare it with simple baselines."""
    from neuroevo_jax.cli import output
    from neuroevo_jax.core.settings import check_choice
    from neuroevo_jax.fitting import choice, splits
    from neuroevo_jax.loop.experiment import check_seed
    from neuroevo_jax.tables import columns, problems, reading

    output.check_writable(out, overwrite, file)
    check_choice("--task", task, ("auto", "regression", "classification"))
    algorithm = choice.default_algorithm(max_hidden=max_hidden)
    cells = columns.Cells(reading.read_table(file, separator, encoding, header_row, sheet), decimal)
    chosen = inputs or (), ignore or (), categories or ()
    read = problems.make_problem(cells, target, *chosen, task, drop_bad_rows)
    parts = splits.split_rows(read.problem, holdout, split, check_seed(seed), num_blocks=1)
    _print_reading(file, read)
    if len(parts.aside):
        _print_split(parts, bool(read.schema.classes))

    train = splits.subset(read.problem, parts.kept)
    found = ne.fit(train, algorithm, generations, seed, steps=steps, split=parts.kind)
    model = found.model.replace(schema=read.schema)
    model.save(out)
    print(
        f"Chose {model.num_hidden} hidden nodes and {model.num_links} links on "
        f"{len(found.split.aside):,} validation rows, then refitted on all {len(train.x):,} kept"
    )
    if len(parts.aside):
        _print_errors(model, train, splits.subset(read.problem, parts.aside))
    print(f"Wrote {out}")
