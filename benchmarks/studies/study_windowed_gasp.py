"""GASP with DynNEAT's rule for species sizes against plain GASP, on the three targets."""

import study_tools as tools

import neuroevo_jax as ne

if __name__ == "__main__":
    arms = {"plain": ne.GASP(population_size=300)} | ne.grid(
        ne.GASP(population_size=300), window=[1, 5]
    )
    columns, axes = {}, tools.panels(3)
    for ax, name in zip(axes, ("Static", "Slow", "Rapid"), strict=True):
        study = ne.sweep(arms, getattr(ne.problems, f"{name}Optimum")(), 200, seeds=20)
        columns[name] = tools.cells(study, "mean_best_fitness", "plain", 3)
        ne.plot.curves(study, ax=ax, smooth=2).set_title(name)
    tools.print_table("GASP", columns)
    tools.save(axes, "windowed_gasp.png")
