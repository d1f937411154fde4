"""NEAT's own work against genoxide's, a NEAT in Rust: a random fitness, and the same rates.

The rates are genoxide's defaults, which are Stanley and Miikkulainen's. Needs the `bench` extra.
"""

import time

import jax
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import Timing, describe_machine
from neuroevo_jax.core.extras import require
from neuroevo_jax.core.pytree import static

GENERATIONS, SEEDS = 50, 7
RATES = {
    "hidden_activation": "steep_sigmoid",
    "initial_hidden": 0,
    "scale_by_inputs": False,
    "crossover_rate": 0.75,
    "difference_rate": 0.0,
    "beside_rate": 0.0,
    "delete_node_rate": 0.0,
    "delete_link_rate": 0.0,
    "sizing": "mean",
    "threshold": 3.0,
    "max_stagnation": 15,
    "mutation_rate": 0.8,
    "weight_rate": 1.0,
    "weight_step": 1.0,
    "step_spread": 0.0,
    "redraw_rate": 0.1,
    "add_node_rate": 0.03,
    "bias_deviation": 0.0,
    "add_link_rate": 0.05,
    "survival_rate": 0.2,
    "weight_coefficient": 0.4,
}


class RandomFitness(ne.Problem):
    num_inputs: int = static()

    @property
    def arity(self):
        return self.num_inputs, 1

    def score(self, population, key, generation, state):
        return jax.random.uniform(key, (len(population),))


def ours(size, num_inputs, seed):
    algorithm, problem = ne.NEAT(population_size=size, **RATES), RandomFitness(num_inputs)
    result = ne.run(algorithm, problem, GENERATIONS, seed, progress=False)
    return result.seconds, result.genomes.num_genes.mean()


def genoxide(size, num_inputs, seed):
    neat = require("genoxide", "bench").Neat(num_inputs, 1, population_size=size, seed=seed)
    random, last = np.random.default_rng(seed), []

    def score(networks):
        last[:] = [networks]
        return random.random(len(networks))

    started = time.perf_counter()
    # It does not count the first population as a generation.
    neat.run(score, generations=GENERATIONS - 1, batch=True)
    return time.perf_counter() - started, np.mean([len(each.connections()) for each in last[0]])


def compare(size, num_inputs):
    ours(size, num_inputs, 0)
    runs = [[run(size, num_inputs, seed) for run in (ours, genoxide)] for seed in range(SEEDS)]
    seconds, genes = np.transpose(runs)
    mine, theirs = map(Timing.of, seconds / GENERATIONS)
    print(
        f"| {size:,} | {num_inputs} | {mine} | {theirs} | {mine.median / theirs.median:.2f} | "
        f"{genes[0].mean():.0f}; {genes[1].mean():.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    print(describe_machine())
    print("| Genomes | Inputs | ne.NEAT, a generation | genoxide | Ratio | Genes at the end |")
    for size in (10_000, 150):
        for num_inputs in (2, 14):
            compare(size, num_inputs)
