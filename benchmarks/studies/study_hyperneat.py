"""HyperNEAT against a direct encoding on boxes, and its window on a moving target."""

import jax.numpy as jnp
import numpy as np
import study_tools as tools

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine

BOXES, UNSEEN = ne.problems.Boxes(), ne.problems.Boxes(unseen=True)
LARGE = ne.problems.Boxes(size=33, unseen=True)
LINE = ne.Substrate.grid(16)


def chance(boxes):
    """The mean miss of a random cell."""
    cells = np.indices((boxes.size,) * 2).reshape(2, -1).T
    return np.linalg.norm(cells - boxes.trials()[1][:, None], axis=-1).mean()


def boxes():
    arms = {
        "HyperNEAT": ne.HyperNEAT(BOXES.substrate),
        "NEAT, on all 14,762 links": ne.NEAT(population_size=100, initial_hidden=0),
    }
    study = ne.sweep(arms, BOXES, 200, test=UNSEEN, keep_populations=False)
    print("| Median miss in cells | Training | Unseen | Unseen at 33x33 |")
    for arm, runs in study.table.groupby("arm", sort=False):
        large = ""
        if arm == "HyperNEAT":
            models = (result.best.on_substrate(LARGE.substrate) for result in study[arm])
            large = f"{np.median([LARGE.error(model) for model in models]):.2f}"
        print(
            f"| {arm} | {runs.train_error.median():.2f} | {runs.test_error.median():.2f} "
            f"| {large} |"
        )
    print(f"| A random cell | {chance(BOXES):.2f} | {chance(UNSEEN):.2f} | {chance(LARGE):.2f} |")
    best = min(study["HyperNEAT"], key=lambda result: result.train_error)
    axes = tools.panels(2)
    ne.plot.pattern(best, axes[0])
    ne.plot.weights(best, ax=axes[1])
    tools.save(axes, "hyperneat.png")
    ne.run(arms["HyperNEAT"], BOXES, 1, progress=False)
    seconds = ne.run(arms["HyperNEAT"], BOXES, 200, progress=False).seconds
    print(f"{describe_machine()}: {seconds / 200 * 1e3:.0f} ms a generation of 100")


def shifting(network, key, generation, period):
    """The output line should be the input line moved two cells, to the left and right in turn."""
    shift = jnp.where(generation // period % 2, 2, -2)
    wanted = jnp.arange(16)[:, None] + shift == jnp.arange(16)
    return 1 - ((network(jnp.eye(16)) - wanted) ** 2).sum() / 14


def window():
    arms = ne.grid(ne.HyperNEAT(ne.Substrate(LINE, LINE, bias=False)), window=[1, 2, 5])
    columns = {}
    for title, period in {
        "Never": 10**6,
        "Every 20 generations": 20,
        "Every generation": 1,
    }.items():
        study = ne.sweep(arms, ne.Objective(shifting, 16, 16, data=period), 200, seeds=20)
        columns[title] = tools.cells(study, "mean_best_fitness", "window=1", 2)
    tools.print_table("The target turns", columns)


if __name__ == "__main__":
    boxes()
    window()
