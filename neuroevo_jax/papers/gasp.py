"""Table 1 and Figs. 7-10 of Foo, Goh and Li."""

import pandas as pd

from neuroevo_jax import datasets, plot
from neuroevo_jax.papers.arms import gasp_arms
from neuroevo_jax.papers.report import Report, new_figure, whole
from neuroevo_jax.plot.style import COLOURS, labelled_axes
from neuroevo_jax.sweeps.study import Study
from neuroevo_jax.sweeps.sweep import sweep

# Table 1's mean and standard deviation, for GASP and then SGA.
_PAPER = {
    "best_fitness": ((0.9961, 0.0004), (0.9961, 0.0007)),
    "best_generation": ((91, 10), (94, 9)),
    "mean_diversity": ((2.4890, 0.2988), (2.1419, 0.3202)),
    "best_hidden": ((5.55, 1.54), (6.70, 1.63)),
}


def _comparison(study: Study) -> pd.DataFrame:
    rows = []
    for column, printed in _PAPER.items():
        ours, p_value = study.summary(column), study.compare(column).p_value[0]
        for arm, (mean, deviation) in zip(study, printed, strict=True):
            row = column, arm, ours["mean"][arm], ours["std"][arm], mean, deviation, p_value
            rows.append(row)
    names = ["measure", "arm", "ours", "our std", "paper", "paper's std", "p, GASP against SGA"]
    return pd.DataFrame(rows, columns=names)


def reproduce(runs: int = 20, generations: int = 100) -> Report:
    """Run both arms on the building data."""
    train, test = datasets.building()
    study = whole(sweep(gasp_arms(), train, generations, runs, test=test))
    first = study["GASP"][0]

    figures = {"fig7": new_figure(10, 3.6, "Fig. 7: the first run of GASP")}
    left, right = figures["fig7"].subplots(1, 2)
    plot.fitness(first, left)
    plot.diversity(first, right)
    figures["fig8"] = new_figure(6, 5, "Fig. 8: that run's best genome")
    plot.genome(first, figures["fig8"].subplots())
    for number, arm in ((9, "GASP"), (10, "SGA")):
        figure = figures[f"fig{number}"] = new_figure(10, 3.2, f"Fig. {number}: the runs of {arm}")
        table = study.table[study.table.arm == arm]
        for ax, column in zip(
            figure.subplots(1, 2), ("best_fitness", "mean_diversity"), strict=True
        ):
            labelled_axes(ax, "run", column.replace("_", " "), whole_x=True)
            ax.plot(table.seed + 1, table[column], "o", color=COLOURS[0], label="ours")
            printed = _PAPER[column][number - 9][0]
            ax.axhline(printed, color=COLOURS[1], linestyle="--", label="paper's mean")
            ax.update_datalim([(1, study.table[column].min()), (1, study.table[column].max())])
            ax.legend(fontsize="small")

    table = study.table.assign(run=study.table.seed + 1)
    wide = table.pivot(index="run", columns="arm", values=[*_PAPER, "test_error"])
    wide.columns = pd.Index([" ".join(names) for names in wide.columns.to_flat_index()])
    return Report(_comparison(study), {"table1": wide.reset_index()}, figures)
