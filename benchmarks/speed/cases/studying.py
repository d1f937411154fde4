"""Sweeps, and what is made of their results."""

import io
import itertools

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sweep_cost import bare_loop, small_problem

import neuroevo_jax as ne
from cases.common import case, evolved


def swept(num_seeds):
    arms = ne.grid(ne.GASP(population_size=32), mutation_rate=[0.01, 0.02, 0.05, 0.1])
    return ne.sweep(arms, small_problem(), 50, num_seeds, progress=False)


@case("`sweep`, **200** runs of 50 generations of 32 genomes", "`lax.map` of ask and tell")
def sweep(scale):
    bare = bare_loop(ne.GASP(population_size=32), small_problem(), 50)
    keys = jax.random.split(jax.random.key(0), 200 * scale)
    return lambda: swept(50 * scale).table, lambda: bare(keys)


@case("`summary` and `compare`, 4 arms of **50** seeds", "pandas and SciPy")
def statistics(scale):
    study = swept(50 * scale)

    def by_hand():
        arms = study.table.groupby("arm").best_fitness
        pairs = itertools.combinations([values.to_numpy() for _, values in arms], 2)
        tests = [(stats.ttest_rel(*pair).pvalue, stats.wilcoxon(*pair).pvalue) for pair in pairs]
        return arms.agg(["mean", "sem"]), pd.DataFrame(tests)

    return lambda: (study.summary(), study.compare()), by_hand


@case("Saving and opening that study", "Its histories with `savez_compressed`")
def study_file(scale):
    study = swept(50 * scale)
    columns = {
        name: each.to_numpy() for name, each in study.histories.select_dtypes("number").items()
    }

    def ours():
        study.save("study.npz")
        return ne.load("study.npz").table

    def by_hand():
        np.savez_compressed("plain.npz", **columns)
        with np.load("plain.npz") as saved:
            return pd.DataFrame(dict(saved))

    return ours, by_hand


def rendered(figure):
    from matplotlib import pyplot

    figure.savefig(io.BytesIO(), format="png")
    pyplot.close("all")


@case("`plot.curves` of that study", "pandas and Matplotlib")
def curves(scale):
    study = swept(50 * scale)

    def by_hand():
        ax = Figure(layout="constrained").subplots()
        for arm, rows in study.histories.groupby("arm"):
            curve = rows.groupby("generation").best_fitness.agg(["mean", "sem"])
            ax.plot(curve["mean"], label=arm)
            ax.fill_between(curve.index, *(curve["mean"] + s * curve["sem"] for s in (-2, 2)))
        ax.legend()
        rendered(ax.figure)

    return lambda: rendered(ne.plot.curves(study).figure), by_hand


@case("`plot.overview` of **200** generations", "Four plots of its history")
def overview(scale):
    result = evolved(generations=200 * scale)

    def by_hand():
        figure = Figure((11, 8), layout="constrained")
        columns = "best_fitness", "diversity", "num_species", "mean_hidden"
        for ax, column in zip(figure.subplots(2, 2).flat, columns, strict=True):
            ax.plot(result.history[column])
        rendered(figure)

    return lambda: rendered(ne.plot.overview(result)), by_hand
