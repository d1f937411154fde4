"""`neuroevo-jax sweep`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import neuroevo_jax as ne
from neuroevo_jax.cli import catalogue, options

_FILES = ("study.npz", "runs.csv", "histories.csv", "comparison.csv", "curves.png")


def _write(study: Any, out: Path | None, is_search: bool) -> None:
    from matplotlib.figure import Figure

    from neuroevo_jax.cli import output

    folder = output.make_folder(out, "sweep")
    study.save(folder / "study.npz")
    output.write_csv(study.table, folder / "runs.csv")
    print(study)
    if (study.table.status == "finished").any():
        output.write_csv(study.histories, folder / "histories.csv")
        # A search may have thousands of arms, and so millions of pairs.
        means = study.summary()["mean"].dropna()
        baseline = means.idxmax() if is_search and len(means) else None
        output.write_csv(study.compare(baseline=baseline), folder / "comparison.csv")
        figure = Figure((11, 5.5), layout="constrained")
        ne.plot.curves(study, ax=figure.subplots())
        output.write_figure(figure, folder / "curves.png")
    print(f"Wrote {', '.join(name for name in _FILES if (folder / name).exists())} to {folder}")


def _arms(
    bases: list[Any],
    grid: list[str] | None,
    random: list[str] | None,
    num_arms: int | None,
    seed: int | None,
) -> dict[str, Any]:
    """The grid, with the same random draws at each of its points."""
    lists = catalogue.parse_assignments("--grid", grid)
    drawn = catalogue.parse_assignments("--random", random)
    if both := sorted(lists.keys() & drawn.keys()):
        raise ValueError(f"{both[0]} is given to both --grid and --random")
    arms = ne.grid(bases, **{name: catalogue.parse_list(text) for name, text in lists.items()})
    if not drawn and num_arms is None and seed is None:
        return arms
    if not drawn or num_arms is None:
        raise ValueError("a random search needs both --random and --num-arms")
    sources = {name: catalogue.parse_source(text) for name, text in drawn.items()}
    return ne.random_search(arms, num_arms, seed or 0, **sources)


def sweep(
    algorithm: Annotated[
        list[str] | None, Option(help=f"{options.ALGORITHM_HELP} May be repeated; gasp by default.")
    ] = None,
    problem: options.Problem = "simulated-building",
    grid: Annotated[
        list[str] | None,
        Option("--grid", metavar="NAME=A,B,...", help="A setting's values; may be repeated."),
    ] = None,
    random: Annotated[
        list[str] | None,
        Option(
            "--random",
            metavar="NAME=FROM",
            help="Draw a setting from uniform:LOW:HIGH, log-uniform:LOW:HIGH or A,B,...; "
            "may be repeated.",
        ),
    ] = None,
    num_arms: Annotated[
        int | None, Option(help="Arms that --random draws for each algorithm and grid point.")
    ] = None,
    search_seed: Annotated[int | None, Option(help="Chooses those draws; 0 by default.")] = None,
    seeds: Annotated[int, Option(help="Runs of each arm.")] = 10,
    first_seed: Annotated[int, Option(help="The seeds count up from this one.")] = 0,
    out: options.OutFolder = None,
    generations: options.Generations = 100,
    population_size: options.PopulationSize = None,
    target_fitness: options.TargetFitness = None,
    patience: options.Patience = None,
    max_seconds: options.MaxSeconds = None,
    episodes: options.Episodes = None,
    max_steps: options.MaxSteps = None,
    workers: options.Workers = None,
    paper: options.Paper = False,
    assignments: options.Assignments = None,
    record: options.Record = None,
    checkpoint: options.Checkpoint = None,
    checkpoint_every: options.CheckpointEvery = None,
    batch_size: Annotated[int | None, Option(help="Runs in flight on each device.")] = None,
    distributed: options.Distributed = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Run algorithms and settings with many seeds, and compare them."""
    import jax

    from neuroevo_jax.cli import output
    from neuroevo_jax.core.settings import check_count

    output.check_folder(out, _FILES, overwrite)
    if distributed:
        catalogue.join_the_job()
    bases = [
        catalogue.make_algorithm(name.strip(), paper, assignments, population_size=population_size)
        for names in algorithm or ["gasp"]
        for name in names.split(",")
    ]
    arms = _arms(bases, grid, random, num_arms, search_seed)
    train, test = catalogue.make_problem(problem, workers, episodes=episodes, max_steps=max_steps)
    arms = {name: catalogue.suited(arm, train) for name, arm in arms.items()}
    study = ne.sweep(
        arms,
        train,
        generations,
        range(first_seed, first_seed + check_count("seeds", seeds)),
        test=test,
        target_fitness=target_fitness,
        patience=patience,
        max_seconds=max_seconds,
        record=record or (),
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
        batch_size=batch_size,
    )
    # With a checkpoint, --out stays empty until the end, so that the same command can go on.
    if jax.process_index() == 0 and not (checkpoint and study.interrupted):
        print(f"Device: {output.describe_devices()}; problem: {problem}")
        _write(study, out, is_search=bool(random))
    if study.interrupted or study.failures:
        raise Exit(130 if study.interrupted else 1)
