"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from neuroevo_jax.cli.catalogue import ALGORITHMS, PROBLEMS

ALGORITHM_HELP = (
    f"One of {', '.join(ALGORITHMS)}; with islands:, pareto:, novelty: or map-elites: "
    "in front to wrap it."
)

Problem = Annotated[str, Option(help=f"One of {', '.join(PROBLEMS)}.")]
Generations = Annotated[int, Option(help="Generations to evolve.")]
Seed = Annotated[int, Option(help="The random seed.")]
PopulationSize = Annotated[
    int | None, Option("--population-size", "--population", help="Genomes in a generation.")
]
MutationRate = Annotated[float | None, Option(help="The chance that weights mutate.")]
CrossoverRate = Annotated[float | None, Option(help="The chance that parents cross.")]
MinHidden = Annotated[int | None, Option(help="The fewest hidden nodes.")]
MaxHidden = Annotated[int | None, Option(help="The most hidden nodes.")]
TargetFitness = Annotated[float | None, Option(help="Stop once a genome is this fit.")]
Patience = Annotated[
    int | None, Option(help="Stop after this many generations without a new highest fitness.")
]
MaxSeconds = Annotated[float | None, Option(help="Stop a run once it has evolved for so long.")]
Episodes = Annotated[int | None, Option(help="Episodes for each genome, in a control task.")]
MaxSteps = Annotated[int | None, Option(help="Where an episode is cut, in a control task.")]
Workers = Annotated[
    int | None, Option(help="Processes for a Gymnasium task; by default one for each core.")
]
Paper = Annotated[bool, Option("--paper", help="Start from the paper's settings.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any setting; may be repeated.")
]
OutFolder = Annotated[
    Path | None, Option("--out", help="The folder to write to; by default a new one in results/.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Checkpoint = Annotated[
    Path | None, Option(help="A file to save progress to; the same command goes on from it.")
]
CheckpointEvery = Annotated[
    int | None, Option(help="Generations between saves; by default a save every minute.")
]

Distributed = Annotated[
    bool, Option("--distributed", help="Join the job's other processes, as under SLURM.")
]
TableFile = Annotated[Path, Argument(metavar="FILE", help="A CSV, TSV, aligned or xlsx table.")]
Separator = Annotated[
    str | None,
    Option("--separator", "--sep", help="A character, tab or space; by default the header's."),
]
Decimal = Annotated[str | None, Option(help="The decimal mark; by default what the cells show.")]
Encoding = Annotated[str, Option(help="The text's encoding, such as cp1252 or utf-16.")]
HeaderRow = Annotated[
    int | None, Option(min=0, help="The line with the column names, from 1; 0 if there is none.")
]
Sheet = Annotated[str | None, Option(help="The workbook's sheet, if several have data.")]
DropBadRows = Annotated[
    bool, Option("--drop-bad-rows", help="Leave out rows with a stray word or an unknown label.")
]
Record = Annotated[
    list[str] | None, Option(help="A measure of ne.diversity for the history; may be repeated.")
]
