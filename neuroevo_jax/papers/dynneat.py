"""The results and Figs. 1-3 of Krčah."""

import pandas as pd

from neuroevo_jax import plot, problems
from neuroevo_jax.papers.arms import dynneat_arms
from neuroevo_jax.papers.report import Report, new_figure, whole
from neuroevo_jax.plot.style import labelled_axes, line_style
from neuroevo_jax.sweeps import statistics
from neuroevo_jax.sweeps.study import Study
from neuroevo_jax.sweeps.sweep import sweep

# What the paper's text gives, by problem and measure.
_PAPER: dict[tuple[str, str], dict[str, float]] = {
    ("static", "final_fitness"): {"GA": 0.741, "NEAT": 0.980, "DynNEAT": 0.988},
    ("slow", "peak_fitness"): {},
    ("slow", "species_created"): {"NEAT": 80.9},
    ("slow", "mean_lifespan"): {"NEAT": 24.94},
    ("rapid", "mean_best_fitness"): {"GA": 0.7376, "NEAT": 0.7794, "DynNEAT": 0.9547},
    ("rapid", "species_created"): {"NEAT": 580, "DynNEAT": 202},
    ("rapid", "mean_lifespan"): {"NEAT": 3.64, "DynNEAT": 10.13},
}


def _samples(study: Study, measure: str) -> pd.DataFrame:
    if measure != "peak_fitness":
        return study.by_seed(measure)
    # The last two generations in which the slow target is at its full size.
    rows = study.histories[(study.histories.generation % 50).isin((12, 13))]
    peaks = rows.groupby(["arm", "seed"]).tail(2).groupby(["arm", "seed"]).best_fitness.mean()
    return peaks.unstack("arm").reindex(columns=list(study))


def _comparison(studies: dict[str, Study]) -> pd.DataFrame:
    rows = []
    for (name, measure), printed in _PAPER.items():
        samples = _samples(studies[name], measure)
        if "fitness" not in measure:
            del samples["GA"]
        ours = statistics.summary(samples, 0.95)
        p_values = statistics.pairwise(samples, 0.95, "NEAT").set_index("arm").p_holm
        for arm in samples:
            figures = ours["mean"][arm], ours["std"][arm], printed.get(arm), p_values.get(arm)
            rows.append((name, measure, arm, *figures))
    names = ["problem", "measure", "arm", "ours", "our std", "paper", "p against NEAT"]
    return pd.DataFrame(rows, columns=names)


def reproduce(runs: int = 50, generations: int = 200) -> Report:
    """Run the three arms on the three problems."""
    slow = problems.SlowOptimum()
    targets = {"static": problems.StaticOptimum(), "slow": slow, "rapid": problems.RapidOptimum()}
    studies = {
        name: whole(sweep(dynneat_arms(), problem, generations, runs, keep_populations=False))
        for name, problem in targets.items()
    }

    figures = {"fig1": new_figure(7, 3.4, "Fig. 1: the static and the slowly moving target")}
    ax = labelled_axes(figures["fig1"].subplots(), "input", "wanted output")
    ax.plot(slow.x, problems.StaticOptimum().target(), label="static", **line_style(0))
    for index, generation in enumerate((25, 30), 1):
        label = f"slow, generation {generation}"
        ax.plot(slow.x, slow.target(generation), label=label, **line_style(index))
    ax.legend(fontsize="small")
    figures["fig2"] = new_figure(9, 8, "Fig. 2: mean best fitness, with 95% confidence bands")
    for ax, (name, study) in zip(figures["fig2"].subplots(3), studies.items(), strict=True):
        plot.curves(study, ax=ax).set_title(name)
    figures["fig3"] = new_figure(10, 3.6, "Fig. 3: species by lifespan, over all runs")
    for ax, name in zip(figures["fig3"].subplots(1, 2), ("slow", "rapid"), strict=True):
        plot.lifespans(studies[name], ax).set_title(name)

    table = pd.concat({name: study.table for name, study in studies.items()}, names=["problem"])
    return Report(_comparison(studies), {"runs": table.reset_index("problem")}, figures)
