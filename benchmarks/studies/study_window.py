"""DynNEAT's window from 1 to 10, on the three targets and on Moving Peaks."""

import study_tools as tools

import neuroevo_jax as ne
from neuroevo_jax.plot.style import labelled_axes, line_style

WINDOWS = range(1, 11)
PROBLEMS = {
    "Static": (ne.problems.StaticOptimum(), "final_fitness"),
    "Slow": (ne.problems.SlowOptimum(), "mean_best_fitness"),
    "Rapid": (ne.problems.RapidOptimum(), "mean_best_fitness"),
    # 17 generations of 300 genomes are the scenario's 5,000 evaluations.
    "Moving Peaks": (ne.problems.MovingPeaks(change_every=17), "offline_error"),
}

if __name__ == "__main__":
    arms = ne.grid(ne.papers.dynneat_arms()["DynNEAT"], window=WINDOWS)
    columns, axes = {}, tools.panels(len(PROBLEMS))
    for ax, (name, (problem, column)) in zip(axes, PROBLEMS.items(), strict=True):
        study = ne.sweep(arms, problem, 200, seeds=10)
        columns[name] = tools.cells(study, column, "window=1", 1 if "error" in column else 3)
        summary = study.summary(column)
        labelled_axes(ax, "window", column.replace("_", " "), whole_x=True).set_title(name)
        ax.errorbar(
            WINDOWS, summary["mean"], summary.high - summary["mean"], marker="o", **line_style(0)
        )
    tools.print_table("DynNEAT", columns)
    tools.save(axes, "window.png")
