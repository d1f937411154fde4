"""What a run costs in a sweep, which a GPU stacks, against a warm single run."""

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import Timing, describe_machine, time_side_by_side


def compare(algorithm, problem, generations, seeds):
    arms = ne.grid(algorithm, mutation_rate=[algorithm.mutation_rate * k for k in (0.5, 1)])
    options = {"generations": generations, "progress": False}
    ways = {
        "run": lambda: [
            ne.run(arm, problem, seed=seed, **options) for arm in arms.values() for seed in seeds
        ],
        "sweep": lambda: ne.sweep(arms, problem, seeds=seeds, **options),
    }
    for way, timing in time_side_by_side(ways, repeats=3).items():
        each = Timing(*(seconds / (len(arms) * len(seeds)) for seconds in timing))
        print(f"{type(algorithm).__name__} {way:6} {each} a run of {generations} generations")


if __name__ == "__main__":
    print(describe_machine())
    compare(ne.GASP(), ne.datasets.simulated_building()[0], 100, range(10))
    compare(ne.papers.dynneat_arms()["NEAT"], ne.problems.StaticOptimum(), 40, range(5))
