"""`neuroevo-jax bench`."""

import json
from typing import Annotated

from typer import Option

from neuroevo_jax.bench import ladder, report
from neuroevo_jax.cli import options


def bench(
    algorithm: Annotated[str, Option(help="gasp, neat, or both with a comma.")] = "gasp,neat",
    min_population: Annotated[int, Option(min=2, help="The ladder's first rung.")] = 100,
    max_population: Annotated[int, Option(min=2, help="The ladder's last rung.")] = 10**7,
    rows: Annotated[int, Option(min=1, help="Rows of simulated data.")] = 1400,
    generations: Annotated[int, Option(min=1, help="Generations in each timed run.")] = 5,
    repeats: Annotated[int, Option(min=2, help="Timed runs on each rung.")] = 3,
    out: options.OutFolder = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure throughput on this device, from 100 genomes up to what fits."""
    from neuroevo_jax.cli import output

    names = [name.strip().upper() for name in algorithm.split(",")]
    if not set(names) <= {"GASP", "NEAT"}:
        raise ValueError(f"--algorithm must be gasp, neat or gasp,neat; got {algorithm!r}")
    output.check_folder(out, ("bench.json", "bench.png"), overwrite)
    machine = ladder.in_fresh_process("matrix_product_rate")
    rate = machine["multiply_adds_per_second"]
    title = "{device}; {processor}, {cores} cores; JAX {jax}".format(**machine)
    print(f"{title}\nMatrix products: {rate / 1e9:,.0f} billion multiply-adds a second")
    print(f"The first {generations} generations on {rows:,} simulated rows; medians of {repeats}\n")
    print(report.HEADING, flush=True)
    rungs = []
    for name in names:
        for rung in ladder.climb(
            name, min_population, max_population, rows, generations, repeats, True
        ):
            if not isinstance(rung, str):
                rungs.append(
                    rung | {"share_of_product_rate": rung["live_multiply_adds_per_second"] / rate}
                )
            print(rung if isinstance(rung, str) else report.table_row(rungs[-1]), flush=True)
    if not rungs:
        raise ValueError("no population fitted on this device")

    print(f"\n{report.stage_table(rungs)}\n")
    folder = output.make_folder(out, "bench")
    figures = {"machine": machine, "generations": generations, "repeats": repeats, "rungs": rungs}
    (folder / "bench.json").write_text(json.dumps(figures, indent=2) + "\n")
    output.write_figure(report.figure(rungs, title), folder / "bench.png")
    print(f"Wrote bench.json, bench.png to {folder}")
