"""Full 14-node genomes on 1,400 rows: evaluations a second, and the time of a generation."""

import sys

import jax

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import Timing, describe_machine, time_side_by_side

if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    train, _ = ne.datasets.simulated_building()
    algorithm = ne.GASP(population_size=size, min_hidden=14)
    population = algorithm.ask(algorithm.init(jax.random.key(0), 14, 1))
    (timing,) = time_side_by_side({"evaluate": lambda: ne.evaluate(population, train)}, 3).values()
    print(describe_machine())
    print(f"evaluating {size:,} genomes: {timing}, {size / timing.median:,.0f} a second")
    runs = (ne.run(algorithm, train, 5, seed, devices=1, progress=False) for seed in range(3))
    print(f"a generation: {Timing.of([result.seconds / 5 for result in runs])}")
