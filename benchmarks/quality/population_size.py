"""Error against the population's size, at equal generations and at equal seconds.

No default was tuned on the six made tasks, or on these seeds. Needs the `test` extra and the real
data.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from search_tasks import BUILDING, DIGITS, parity

import neuroevo_jax as ne

ALGORITHMS = {"NEAT": ne.NEAT, "AdaptiveGASP": ne.AdaptiveGASP}
USUAL = 150


def _inputs(rows, columns):
    return np.random.default_rng(columns).uniform(-1, 1, (rows, columns))


def _friedman():
    x = (_inputs(200, 10) + 1) / 2
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return ne.Regression(x, y)


def _ripple():
    x = _inputs(200, 2)
    return ne.Regression(x, np.sinc(2 * np.linalg.norm(x, axis=1)))


def _products():
    x = _inputs(200, 4)
    return ne.Regression(x, np.column_stack([x[:, 0] * x[:, 1], x[:, 1] * x[:, 2] * x[:, 3]]))


def _henon():
    x = np.zeros(305)
    for step in range(2, len(x)):
        x[step] = 1 - 1.4 * x[step - 1] ** 2 + 0.3 * x[step - 2]
    windows = np.lib.stride_tricks.sliding_window_view(x[100:], 6)
    return ne.Regression(windows[:, :4], windows[:, 5])


def _checkers():
    x = _inputs(200, 3)
    return ne.Classification(x, (x[:, 0] > 0) ^ (x[:, 1] > 0) ^ (x[:, 2] > 0))


TASKS = {
    "Friedman's function": _friedman,
    "A ripple": _ripple,
    "Two products": _products,
    "Hénon map, two steps on": _henon,
    "Checkered cube": _checkers,
    "7-bit parity": lambda: parity(7),
}


def _errors(algorithm, seeds, **arguments):
    """Medians of the training loss, the test error and the seconds."""
    results = [ne.run(algorithm, seed=seed, **arguments) for seed in range(seeds)]
    return np.median([(-r.best_fitness, r.test_error or 0, r.seconds) for r in results], axis=0)


def real_data(seeds):
    print("| Task | Algorithm | Genomes | Training loss | Test error | Seconds |")
    cases = itertools.product((BUILDING, DIGITS), ALGORITHMS.items(), (USUAL, 10_000))
    for task, (name, kind), size in cases:
        train, test, seconds = _errors(kind(population_size=size), seeds, **task.arguments())
        cells = f"{size:,} | {train:.3g} | {test:.3g} | {seconds:.2g}"
        print(f"| {task.title.partition(':')[0]} | {name} | {cells} |", flush=True)


def made_tasks(seeds, sizes, seconds):
    """Each loss over that of the usual size with the same budget."""
    budgets = {
        "300 generations": {"generations": 300},
        f"{seconds:g} seconds": {"generations": 10**6, "max_seconds": seconds},
    }
    losses = {}
    for (name, kind), (title, make), size in itertools.product(
        ALGORITHMS.items(), TASKS.items(), sizes
    ):
        for budget, limits in budgets.items():
            loss = _errors(kind(population_size=size), seeds, problem=make(), **limits)[0]
            losses[budget, name, title, size] = max(loss, 1e-7)  # float32 shows no less
    table = pd.Series(losses).unstack()
    return table.div(table[USUAL], axis=0)


def draw(ratios, path):
    figure = Figure((8, 3.4), layout="constrained")
    budgets = ratios.groupby(level=0)
    for ax, (budget, table) in zip(figure.subplots(1, 2, sharey=True), budgets, strict=True):
        for (name, rows), colour in zip(
            table.groupby(level=1), ("#0072B2", "#D55E00"), strict=True
        ):
            ax.loglog(rows.columns, rows.to_numpy().T, color=colour, linewidth=0.6, alpha=0.35)
            ax.loglog(rows.columns, rows.median(), "o-", color=colour, label=name)
        ax.set(title=f"After {budget}", xlabel="genomes", ylim=(0.01, 10))
    figure.axes[0].set_ylabel(f"loss over that with {USUAL} genomes")
    figure.axes[0].legend(title="median of six tasks")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 600, 4000])
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--figure", default="population_size.png")
    options = parser.parse_args()
    ratios = made_tasks(options.seeds, sorted({USUAL, *options.sizes}), options.seconds)
    print(ratios.to_string(float_format="{:.2g}".format))
    print(np.exp(np.log(ratios).groupby(level=[0, 1]).mean()).round(3), flush=True)
    draw(ratios, options.figure)
    real_data(options.seeds)
