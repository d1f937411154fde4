"""The niching methods against GASP and SGA on the building data, at 10,000 evaluations each."""

import jax.numpy as jnp
import numpy as np
import study_tools as tools

import neuroevo_jax as ne

OPTIMA = 0.5 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


def nearest_optimum(network, key, generation):
    return -jnp.linalg.norm(network(jnp.ones(1)) - OPTIMA, axis=1).min()


def optima_held(arms):
    """Of four equal optima for a small network's outputs, those with a genome within 0.1."""

    def held(result):
        members = result.population[: result.algorithm.population_size]
        return (np.linalg.norm(members([[1.0]]) - OPTIMA, axis=2) < 0.1).any(axis=0).sum()

    small = {type(arm).__name__: arm.replace(max_hidden=2) for arm in arms}
    study = ne.sweep(small, ne.Objective(nearest_optimum, 1, 2, stationary=True), 150, seeds=30)
    return {arm: f"{np.mean([held(result) for result in study[arm]]):.1f}" for arm in study}


if __name__ == "__main__":
    train, test = ne.datasets.building()
    # Each scores 100 genomes in a generation: some score parents or seeds beside the children.
    arms = [ne.GASP(), ne.SGA(), ne.FitnessSharing(), ne.DynamicSharing(), ne.Crowding()]
    paired = ne.DeterministicCrowding, ne.ProbabilisticCrowding, ne.SpeciesDE
    arms += [
        *(kind(population_size=50) for kind in paired),
        ne.SpeciesConservation(population_size=84),
    ]
    record = {"weights": ne.diversity.weighted_set_union}
    study = ne.sweep(arms, train, 100, seeds=30, test=test, record=record)
    columns = {
        "Training MSE x 1000": tools.cells(study, "train_error", "GASP", 2, 1000),
        "Test MSE x 1000": tools.cells(study, "test_error", "GASP", 2, 1000),
        "Link diversity": tools.cells(study, "mean_diversity", "GASP", 2),
        "Weight diversity": tools.cells(study, "mean_weights", "GASP", 1),
        "Hidden nodes": tools.cells(study, "best_hidden", "GASP", 1),
        "Optima kept": optima_held(arms),
    }
    tools.print_table("Algorithm", columns)
    axes = tools.panels(2)
    axes[0].figure.set_figwidth(10.5)
    ne.plot.curves(study, ax=axes[0]).set_ylim(0.988, 0.9975)
    ne.plot.curves(study, "weights", axes[1]).set_ylabel("weight diversity")
    axes[0].get_legend().remove()
    axes[1].get_legend().set(loc="upper left", bbox_to_anchor=(1, 1))
    tools.save(axes, "niching.png")
