"""What the default searches reach with 150 genomes. Needs the `test` extra and the real data."""

import numpy as np
from search_tasks import BUILDING, DIGITS, PENDULUM, Task, above, control, parity

import neuroevo_jax as ne


def size_and_fitness(results):
    nodes = np.mean([result.history.mean_hidden.iloc[-1] for result in results])
    return f"{np.median([result.best_fitness for result in results]):.4f}; {nodes:.0f}"


def all_right(results):
    rows = parity(5)
    return f"{sum((r.best(rows.x).round() == rows.y).all() for r in results)} of {len(results)}"


# The returns that count as solved are Gymnasium's.
TASKS = [
    BUILDING,
    DIGITS,
    PENDULUM,
    Task("MountainCar: -110 or more", control("MountainCar-v0", 100), above(-110)),
    Task("MountainCarContinuous: 90", control("MountainCarContinuous-v0", 30), above(90)),
    Task("Acrobot: -100", control("Acrobot-v1", 30), above(-100)),
    Task("5-bit parity", lambda: {"problem": parity(5), "generations": 1000}, all_right),
    Task(
        "Static curve: fitness; mean hidden nodes",
        lambda: {"problem": ne.problems.StaticOptimum(), "generations": 400},
        size_and_fitness,
    ),
]

if __name__ == "__main__":
    print("| Task | AdaptiveGASP | NEAT |")
    for task in TASKS:
        cells = task.cells([ne.AdaptiveGASP(), ne.NEAT()], 10)
        print("|", " | ".join([task.title, *cells]), "|", flush=True)
