"""What `Pareto` gains on the building data, and what it adds to a large generation."""

import jax.numpy as jnp
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine

GENERATIONS, SEEDS = 300, 10


def every_size(genomes, fitness):
    """The best fitness of each number of links, so that a plain run loses none that it met."""
    return jnp.full(300, -jnp.inf).at[genomes.num_links].max(fitness, mode="drop")


def hypervolumes(plain, rows):
    """As shares of the box between no error and the mean's, and between 0 and 100 links."""
    reference = np.array([-rows.y.var(), -100])

    def share(fitness, links):
        return ne.hypervolume(np.column_stack([fitness, -links]), reference) / reference.prod()

    def of_front(result):
        links = np.array([model.num_links for model in result.front.values()])
        return share(list(result.front_fitness.values()), links)

    def of_all(result):
        return share(result.records.recorded["sizes"].max(axis=0), np.arange(300))

    arms = {"plain": plain, "Pareto": ne.Pareto(plain)}
    study = ne.sweep(arms, rows, GENERATIONS, SEEDS, record={"sizes": every_size})
    assert study.table.evaluations.nunique() == 1
    found = [ne.hypervolume(r.pareto_objectives, reference) for r in study["Pareto"]]
    return (
        np.array([of_front(result) for result in study["plain"]]),
        np.array([of_all(result) for result in study["plain"]]),
        np.array(found) / reference.prod(),
    )


def seconds(algorithms, rows):
    """Of 5 generations, as medians of rounds in turn."""
    rounds = [
        [ne.run(a, rows, 5, seed, progress=False).seconds for a in algorithms] for seed in range(4)
    ]
    return np.median(rounds[1:], axis=0) / 5


if __name__ == "__main__":
    train = ne.datasets.building()[0]
    train = ne.Regression(train.x, train.y)
    print(
        "| Algorithm | Its `front` | All that it met | With `Pareto` | Seeds with more than both |"
    )
    for algorithm in (ne.AdaptiveGASP(), ne.NEAT(), ne.GASP()):
        front, met, pareto = hypervolumes(algorithm, train)
        means = " | ".join(f"{each.mean():.3f}" for each in (front, met, pareto))
        print(f"| {type(algorithm).__name__} | {means} | {(pareto > met).sum()} of {SEEDS} |")
    print(describe_machine())
    for large in (ne.GASP(population_size=100_000), ne.AdaptiveGASP(population_size=100_000)):
        plain, pareto = seconds([large, ne.Pareto(large)], train)
        print(f"{large}: {plain:.2f} s a generation, with Pareto {pareto / plain - 1:+.0%}")
