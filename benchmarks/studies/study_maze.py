"""Novelty search against plain NEAT in the deceptive maze."""

import study_tools as tools

import neuroevo_jax as ne

ARMS = {"NEAT": ne.NEAT(), "Novelty(NEAT)": ne.Novelty(ne.NEAT())}

if __name__ == "__main__":
    record = {"ends": lambda genomes, evaluation: evaluation.behaviour}
    study = ne.sweep(ARMS, ne.problems.Maze(), 300, seeds=20, record=record)
    print("| Algorithm | Reached the goal | Median evaluations of those |")
    for arm, runs in study.table.groupby("arm", sort=False):
        reached = runs.evaluations[runs.solved]
        print(f"| {arm} | {len(reached)} of {len(runs)} | {reached.median():,.0f} |")
    axes = tools.panels(2)
    for ax, arm in zip(axes, ARMS, strict=True):
        ne.plot.maze(study[arm][0], ax=ax).set_title(arm)
    tools.save(axes, "maze.png")
