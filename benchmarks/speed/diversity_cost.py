"""What recording every diversity measure but the weight-aware one adds to a generation."""

import functools

import jax

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, time_side_by_side
from neuroevo_jax.runtime.compiling import kernel

MEASURES = ["hamming", "entropy", "neighbourhood", "centre_of_mass", "linguistic_complexity"]


@kernel
def all_measures(population):
    return [getattr(ne.diversity, name)(population) for name in [*MEASURES, "set_union"]]


if __name__ == "__main__":
    print(describe_machine())
    train, _ = ne.datasets.simulated_building()
    run = functools.partial(ne.run, ne.GASP(population_size=8192), train, 10, progress=False)
    times = time_side_by_side({"without": run, "with": lambda: run(record=MEASURES)}, repeats=9)
    print(f"10 generations of 8,192 genomes: {times['without']} bare, measured {times['with']}")
    print(f"added: {times['with'].median / times['without'].median - 1:.0%}")
    for size in (8192, 81_920, 819_200):
        population = ne.GASP(population_size=size).init(jax.random.key(0), 14, 1).population
        (timing,) = time_side_by_side({"": functools.partial(all_measures, population)}, 5).values()
        print(
            f"the measures alone, {size:>7,} genomes: {1e9 * timing.median / size:.0f} ns a genome"
        )
