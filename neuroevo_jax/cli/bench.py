"""`neuroevo-jax bench`."""

import itertools
import json
from typing import Annotated, Any

from typer import Option

from neuroevo_jax.bench import ladder, report
from neuroevo_jax.cli import options

# The first and last population, and the runs of a sweep. A card is idle with a CPU's sizes.
_ON_A_CPU, _ON_A_CARD = (100, 10_000, 100), (10_000, 1_000_000, 1000)


def _by_device(meaning: str, index: int, low: int) -> Any:
    sizes = f"By default {_ON_A_CARD[index]:,} on a card, and {_ON_A_CPU[index]:,} on a CPU."
    return Option(min=low, help=f"{meaning} {sizes}")


def bench(
    algorithm: Annotated[str, Option(help="gasp, neat, or both with a comma.")] = "gasp,neat",
    min_population: Annotated[int | None, _by_device("The first population.", 0, 2)] = None,
    max_population: Annotated[int | None, _by_device("The last population.", 1, 2)] = None,
    runs: Annotated[int | None, _by_device("Runs in the sweep; 0 leaves it out.", 2, 0)] = None,
    rows: Annotated[int, Option(min=1, help="Rows of simulated data.")] = 1400,
    generations: Annotated[int, Option(min=1, help="Generations in each timed run.")] = 50,
    repeats: Annotated[int, Option(min=2, help="How often each case is timed.")] = 3,
    stages: Annotated[bool, Option("--stages", help="Time each stage of a generation.")] = False,
    out: options.OutFolder = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure this device's throughput on large populations and on a sweep."""
    from neuroevo_jax.cli import output

    names = [name.strip().upper() for name in algorithm.split(",")]
    if not set(names) <= {"GASP", "NEAT"}:
        raise ValueError(f"--algorithm must be gasp, neat or gasp,neat; got {algorithm!r}")
    if min_population and max_population and min_population > max_population:
        raise ValueError("--min-population must not be above --max-population")
    output.check_folder(out, ("bench.json", "bench.png"), overwrite)
    machine = ladder.in_fresh_process("matrix_product_rate")
    first, last, usual_runs = _ON_A_CPU if machine["platform"] == "cpu" else _ON_A_CARD
    first = min_population or first
    last = max_population or max(first, last)
    runs = usual_runs if runs is None else runs
    work = ladder.Work(rows, generations, repeats)
    print(report.preamble(machine, work), flush=True)

    cases = []
    for name in names:
        for case in itertools.chain(
            ladder.climb(name, first, last, work, stages), ladder.swept(name, runs, work)
        ):
            if isinstance(case, dict):
                rate = machine["multiply_adds_per_second"]
                case["share_of_product_rate"] = case["live_multiply_adds_per_second"] / rate
                cases.append(case)
            print(case if isinstance(case, str) else report.table_row(case), flush=True)
    rungs = [case for case in cases if not case["is_sweep"]]
    if not rungs:
        raise ValueError("no population fitted on this device")
    if stages:
        print(f"\n{report.stage_table(rungs)}")

    folder = output.make_folder(out, "bench")
    sweeps = [case for case in cases if case["is_sweep"]]
    figures = {"machine": machine, **work._asdict(), "rungs": rungs, "sweeps": sweeps}
    (folder / "bench.json").write_text(json.dumps(figures, indent=2) + "\n")
    output.write_figure(report.figure(rungs, sweeps, report.title(machine)), folder / "bench.png")
    print(f"\nWrote bench.json, bench.png to {folder}")
