"""`neuroevo-jax reproduce`."""

import importlib
from typing import Annotated

from typer import Argument, Option

from neuroevo_jax.cli import options

_FILES = {
    "gasp": ("table1.csv", "fig7.png", "fig8.png", "fig9.png", "fig10.png"),
    "dynneat": ("runs.csv", "fig1.png", "fig2.png", "fig3.png"),
}


def reproduce(
    paper: Annotated[str, Argument(help="gasp or dynneat.")],
    out: options.OutFolder = None,
    runs: Annotated[int | None, Option(help="Runs of each arm; by default the paper's.")] = None,
    generations: Annotated[int | None, Option(help="By default the paper's.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Rebuild a paper's tables and figures, with its numbers beside ours."""
    from neuroevo_jax.cli import output

    paper = paper.lower()
    if paper not in _FILES:
        raise ValueError(f"unknown paper {paper!r}; choose gasp or dynneat")
    output.check_folder(out, ("comparison.csv", *_FILES[paper]), overwrite)
    sizes = {"runs": runs, "generations": generations}
    given = {name: size for name, size in sizes.items() if size is not None}
    report = importlib.import_module(f"neuroevo_jax.papers.{paper}").reproduce(**given)

    folder = output.make_folder(out, paper)
    for name, table in ({"comparison": report.comparison} | report.tables).items():
        output.write_csv(table, folder / f"{name}.csv")
    for name, figure in report.figures.items():
        output.write_figure(figure, folder / f"{name}.png")
    print(report.comparison.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    print(f"Wrote comparison.csv, {', '.join(_FILES[paper])} to {folder}")
