"""`neuroevo-jax run`."""

import threading
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import neuroevo_jax as ne
from neuroevo_jax.cli import catalogue, options
from neuroevo_jax.core.words import network_size

_FILES = ("model.npz", "history.csv", "run.png")


def _import_for_writing() -> None:
    import matplotlib.backends.backend_agg
    import matplotlib.figure  # noqa: F401
    import pandas  # noqa: F401


def _print_errors(result: Any, train: Any, test: Any) -> None:
    from neuroevo_jax import baselines

    columns = [
        {"evolved network": rows.error(result.best)} | baselines.errors(train, rows)
        for rows in (train, test)
    ]
    print(f"\n{'Mean squared error':20}{'training':>12}{'test':>12}")
    for name in columns[0]:
        print(f"  {name:18}{columns[0][name]:>12.6f}{columns[1][name]:>12.6f}")
    print()


def _pareto_table(result: Any) -> Any:
    import pandas as pd

    table = pd.DataFrame(result.pareto_objectives).rename(
        columns=lambda n: f"objective_{int(n) + 1}"
    )
    genomes = result.pareto.genome
    return table.assign(hidden=genomes.num_hidden, links=genomes.num_links).reset_index()


def run(
    algorithm: Annotated[
        str | None,
        Option(help=options.ALGORITHM_HELP, show_default="adaptive-gasp; gasp with --paper"),
    ] = None,
    problem: options.Problem = "simulated-building",
    out: options.OutFolder = None,
    generations: options.Generations = 100,
    seed: options.Seed = 0,
    population_size: options.PopulationSize = None,
    mutation_rate: options.MutationRate = None,
    crossover_rate: options.CrossoverRate = None,
    min_hidden: options.MinHidden = None,
    max_hidden: options.MaxHidden = None,
    target_fitness: options.TargetFitness = None,
    patience: options.Patience = None,
    max_seconds: options.MaxSeconds = None,
    episodes: options.Episodes = None,
    max_steps: options.MaxSteps = None,
    workers: options.Workers = None,
    paper: options.Paper = False,
    assignments: options.Assignments = None,
    start: Annotated[Path | None, Option(help="A saved model or result to start from.")] = None,
    record: options.Record = None,
    checkpoint: options.Checkpoint = None,
    checkpoint_every: options.CheckpointEvery = None,
    film: Annotated[
        bool, Option("--film", help="Write film.gif too, for Gymnasium and double pole.")
    ] = False,
    distributed: options.Distributed = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Evolve a network; write the model, the history and a figure."""
    import jax

    from neuroevo_jax.cli import output

    if distributed:
        catalogue.join_the_job()
    chosen = catalogue.make_algorithm(
        algorithm or ("gasp" if paper else "adaptive-gasp"),
        paper,
        assignments,
        population_size=population_size,
        mutation_rate=mutation_rate,
        crossover_rate=crossover_rate,
        min_hidden=min_hidden,
        max_hidden=max_hidden,
    )
    train, test = catalogue.make_problem(problem, workers, episodes=episodes, max_steps=max_steps)
    chosen, is_maze = catalogue.suited(chosen, train), isinstance(train, ne.problems.Maze)
    files = [*_FILES, *["film.gif"] * film, *["maze.png"] * is_maze]
    files += ["pareto.npz", "pareto.csv", "pareto.png"] * chosen.has_tradeoffs
    has_repertoire, is_match = isinstance(chosen, ne.MapElites), isinstance(train, ne.Match)
    files += ["repertoire.npz", "repertoire.csv", "repertoire.png"] * has_repertoire
    files += ["champions.png"] * is_match
    output.check_folder(out, files, overwrite)
    if film and type(train).scenes is ne.Problem.scenes:
        raise ValueError("--film needs double pole, or a task such as gymnasium:CartPole-v1")
    print(f"Device:    {output.describe_devices()}")
    print(f"Problem:   {problem}, {train!r}")
    size = f"{chosen.population_size:,} genomes" + " on each island" * isinstance(
        chosen, ne.Islands
    )
    print(f"Algorithm: {chosen!r}, {size}, seed {seed}", flush=True)
    # Compiling leaves a core idle, on which the slow imports can be done.
    importing = threading.Thread(target=_import_for_writing)
    importing.start()
    result = ne.run(
        chosen,
        train,
        generations,
        seed,
        test=test,
        target_fitness=target_fitness,
        patience=patience,
        max_seconds=max_seconds,
        start=start,
        record=record or (),
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
    )
    importing.join()
    if checkpoint and result.stop_reason == "interrupted":
        raise Exit(130)  # with nothing in --out, the same command can go on

    if jax.process_index():
        return
    folder = output.make_folder(out, "run")
    result.best.save(folder / "model.npz")
    output.write_csv(result.history, folder / "history.csv")
    if isinstance(test, ne.Regression):
        _print_errors(result, train, test)
    elif result.test_fitness is not None and is_match:
        print(f"Test:      {result.test_fitness:.3f} as the mean score against a random player")
    elif test is not None:
        print(f"Test:      {result.test_error:.6g} ({result.test_metric})")
    when = f"generation {result.best_generation} of {result.num_generations}"
    if is_match:
        print(f"Winner:    from {when}, by a tournament of {len(result.tournament.models)}")
    elif result.noisy:
        fresh = f"{result.fresh_fitness:.6f} ± {result.fresh_standard_error:.2g}"
        print(f"Fitness:   {fresh} (standard error) on fresh keys, from {when}")
    else:
        print(f"Fitness:   {result.best_fitness:.6f} in {when}")
    if result.moving:
        print(f"           {result.mean_best_fitness:.6f} for each generation's best, on average")
    if has_repertoire:
        print(f"Elites:    {result.repertoire!r}")
    print(f"Network:   {network_size(result.best)}")
    print(f"Speed:     {result.evaluations_per_second:,.0f} evaluations a second, once compiled")

    from matplotlib.figure import Figure

    figure = ne.plot.overview(result, Figure())
    figure.suptitle(f"{type(chosen).__name__} on {problem}")
    output.write_figure(figure, folder / "run.png")
    if chosen.has_tradeoffs:
        result.pareto.save(folder / "pareto.npz")
        output.write_csv(_pareto_table(result), folder / "pareto.csv")
    if has_repertoire:
        result.repertoire.models.save(folder / "repertoire.npz")
        output.write_csv(result.repertoire.table.reset_index(), folder / "repertoire.csv")
    for name in {"maze.png", "pareto.png", "repertoire.png", "champions.png"} & set(files):
        figure = Figure((6, 5), layout="constrained")
        getattr(ne.plot, Path(name).stem)(result, ax=figure.subplots())
        output.write_figure(figure, folder / name)
    if film:
        ne.plot.film(result, train, folder / "film.gif")
    print(f"Wrote {', '.join(files)} to {folder}")
    if result.stop_reason == "interrupted":
        raise Exit(130)
