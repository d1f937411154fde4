"""The niching methods against GASP and SGA on the building data, at 10,000 evaluations each."""

import study_tools as tools

import neuroevo_jax as ne

if __name__ == "__main__":
    train, test = ne.datasets.building()
    # The last two score parents and children, so 50 of their genomes cost what 100 others do.
    arms = [ne.GASP(), ne.SGA(), ne.FitnessSharing(), ne.Crowding()]
    arms += [
        kind(population_size=50) for kind in (ne.DeterministicCrowding, ne.ProbabilisticCrowding)
    ]
    record = {"weights": ne.diversity.weighted_set_union}
    study = ne.sweep(arms, train, 100, seeds=30, test=test, record=record)
    columns = {
        "Training MSE x 1000": tools.cells(study, "train_error", "GASP", 2, 1000),
        "Test MSE x 1000": tools.cells(study, "test_error", "GASP", 2, 1000),
        "Link diversity": tools.cells(study, "mean_diversity", "GASP", 2),
        "Weight diversity": tools.cells(study, "mean_weights", "GASP", 1),
        "Hidden nodes": tools.cells(study, "best_hidden", "GASP", 1),
    }
    tools.print_table("Algorithm", columns)
    axes = tools.panels(2)
    ne.plot.curves(study, ax=axes[0]).set_ylim(0.988, 0.9975)
    ne.plot.curves(study, "weights", axes[1]).set_ylabel("weight diversity")
    axes[1].get_legend().remove()
    tools.save(axes, "niching.png")
