"""`neuroevo-jax fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import neuroevo_jax as ne
from neuroevo_jax.cli import options
from neuroevo_jax.core.words import counted


def _lines(numbers: Any) -> str:
    listed = ", ".join(map(str, list(numbers)[:8])) + ", ..." * (len(numbers) > 8)
    return f"line {listed}" if len(numbers) == 1 else f"lines {listed}"


def print_merged(cells: Any) -> None:
    """Say which spellings were read as another."""
    for name, merged in cells.merged.items():
        pairs = ", ".join(f"{spelling!r} as {label!r}" for spelling, label in merged.items())
        print(f"Merged spellings in {name!r}: read {pairs}")


def _print_reading(path: Path, read: Any) -> None:
    from neuroevo_jax.fitting.columns import alike_spellings

    def account(column: Any) -> str:
        gaps = f"; {counted(column.isna().sum(), 'gap')}" * column.hasnans
        if column.dtype == float:
            return f"{column.min():.10g} to {column.max():.10g}{gaps}"
        return "categories " + ", ".join(map(repr, sorted(column.dropna().unique()))) + gaps

    inputs = counted(read.inputs.shape[1], "input column")
    print(f"Read {len(read.target):,} rows from {path}, with {inputs}")
    task = "regression"
    if classes := read.schema.classes:
        task = f"classification into {len(classes)} classes"
    lines = [("target", read.target.name, f"{account(read.target)}; {task} (see --task)")]
    lines += [("input", name, account(column)) for name, column in read.inputs.items()]
    lines += [("left out", name, reason) for name, reason in read.left_out.items()]
    width = max(len(name) for _, name, _ in lines)
    for role, name, text in lines:
        print(f"  {role:9}{name:{width}}  {text}")
    for name, found in read.coded.items():
        codes = " and ".join(f"{code:.12g}" for code in found.unique())
        print(
            f"Found {counted(len(found), 'gap')} written as {codes} in {name!r} "
            f"(see --keep and --missing): {_lines(found.index)}"
        )
    for name, levels in read.schema.columns:
        for group in alike_spellings(levels or ()):
            print(f"Kept {' and '.join(map(repr, group))} apart in {name!r} (see --merge)")
    if num_gaps := read.inputs.isna().to_numpy().sum():
        print(
            f"Filled {counted(num_gaps, 'gap')} in the inputs from the training rows; "
            "the model does the same"
        )
    if read.unlabelled:
        print(
            f"Left out {counted(len(read.unlabelled), 'row')} with a missing target: "
            f"{_lines(read.unlabelled)}"
        )
    if read.dropped:
        line, fault = next(iter(read.dropped.items()))
        print(f"Dropped {counted(len(read.dropped), 'bad row')}; the first is line {line}, {fault}")


def _print_split(parts: Any, classify: bool) -> None:
    rows = f"{len(parts.aside):,} rows" + " (a like share of each class)" * classify
    how = f"the last {rows}" if parts.kind == "blocks" else f"{rows} at random"
    print(f"Held out {how}: {parts.reason} (see --split)", flush=True)


def _print_errors(model: Any, train: Any, test: Any, rows: str) -> None:
    from neuroevo_jax import baselines

    others, error = baselines.errors(train, test), test.error(model)
    classify = isinstance(train, ne.Classification)
    print(f"{rows.capitalize()} {test.metric}")
    for name, each in ({"network": error} | others).items():
        print(f"  {name:20}{each:.2%}" if classify else f"  {name:20}{each:.6g}")
    if classify:
        print(f"{rows.capitalize()} recall: the share of each class that the network finds")
        recall = test.recall(model)
        for label in train.classes:
            count = test.labels.count(label)
            print(
                f"  {label!s:19} " + (f"{recall[label]:.2%} of {count:,}" if count else "no rows")
            )
    if others[winner := min(others, key=others.__getitem__)] < error:
        print(f"The {winner} beats the network on the {rows} rows.")
    elif error == others.get("majority baseline"):
        print(f"The network is no better than the majority baseline on the {rows} rows.")


def fit(
    file: options.TableFile,
    target: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[Path, Option(help="Where to save the model.")] = Path("model.npz"),
    inputs: Annotated[list[str] | None, Option(help="Use only these columns: A,B,C.")] = None,
    ignore: Annotated[list[str] | None, Option(help="Leave these columns out.")] = None,
    categories: Annotated[
        list[str] | None, Option(help="Read these columns as categories, numbers or not.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(help="Take these columns as they are: no ids, and -999 is a number."),
    ] = None,
    missing: Annotated[
        list[float] | None,
        Option(help="A number that stands for a gap among numbers or classes; may be repeated."),
    ] = None,
    merge: Annotated[
        list[str] | None,
        Option(help="In these columns, labels that differ only in case or spacing are one."),
    ] = None,
    task: Annotated[
        str, Option(help="regression, classification, or auto: classes if text or two values.")
    ] = "auto",
    split: Annotated[
        str, Option(help="blocks (the last rows), random, or auto: blocks for a series.")
    ] = "auto",
    holdout: Annotated[
        float | None,
        Option(
            min=0, max=0.9, help="The share of rows held out; 0 trains on all.", show_default="0.2"
        ),
    ] = None,
    validation_share: Annotated[
        float | None,
        Option(help="The share of the others on which sizes are compared.", show_default="0.25"),
    ] = None,
    weight_decay: Annotated[
        float | None,
        Option(help="One to use; by default several are tried, and noise for classes."),
    ] = None,
    max_hidden: Annotated[
        int | None,
        Option(help="The most nodes to try in a layer; by default 14, or more for many classes."),
    ] = None,
    max_layers: Annotated[int, Option(help="The most hidden layers to try.")] = 3,
    generations: Annotated[
        int | None, Option(help="Evolve the candidates for so long; by default they are random.")
    ] = None,
    steps: Annotated[int, Option(help="Gradient steps for each candidate.")] = 1500,
    seed: options.Seed = 0,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = "utf-8",
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    drop_bad_rows: options.DropBadRows = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Fit a small network to a table, and compare it with simple baselines."""
    from neuroevo_jax.cli import output
    from neuroevo_jax.core.settings import check_choice
    from neuroevo_jax.fitting import columns, problems, reading, screening, splits
    from neuroevo_jax.fitting.choice import with_gap_codes
    from neuroevo_jax.loop.experiment import check_seed

    output.check_writable(out, overwrite, file)
    check_choice("--task", task, ("auto", "regression", "classification"))
    table = reading.read_table(file, separator, encoding, header_row, sheet, target)
    lists = inputs or (), ignore or (), categories or (), keep or ()
    choices = problems.Choices(target, *lists, task, drop_bad_rows, merge or (), missing or ())
    cells = columns.Cells(table, decimal)
    read = problems.make_problem(cells, choices)
    needs_all = screening.needs_every_row(read.problem)
    share = (0 if needs_all else 0.2) if holdout is None else holdout
    parts = splits.split_rows(read.problem, share, split, check_seed(seed), num_blocks=1)
    _print_reading(file, read)
    print_merged(cells)
    if len(parts.aside):
        _print_split(parts, bool(read.schema.classes))
    elif holdout is None and needs_all:
        print(f"Held out no rows: {needs_all}")

    train = splits.subset(read.problem, parts.kept)
    found = ne.fit(
        train,
        None,
        generations,
        seed,
        steps=steps,
        validation_share=validation_share,
        split=parts.kind,
        weight_decay=weight_decay,
        max_hidden=max_hidden,
        max_layers=max_layers,
        keep=True,
    )
    model = with_gap_codes(found.model.replace(schema=read.schema), read.codes)
    model.save(out)
    how = "validation rows, then refitted on " * bool(len(found.split.aside))
    print(
        f"Chose {counted(model.num_hidden, 'hidden node')} and {counted(model.num_links, 'link')} "
        f"on {how}all {len(train.x):,} kept"
    )
    if len(parts.aside):
        _print_errors(model, train, splits.subset(read.problem, parts.aside), "held-out")
    else:
        _print_errors(model, train, train, "training")
    print(f"Wrote {out}")
