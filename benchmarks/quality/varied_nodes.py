"""A bit that must be remembered and a product of three inputs, with and without the new nodes."""

import argparse

import numpy as np

import neuroevo_jax as ne

KINDS = "sum", "product", "max", "min", "mean"


def recall(seed):
    """A bit of ±1, then 50 steps of noise on the same input, and the bit is the target."""
    random = np.random.default_rng(seed)
    bits, x = np.resize([-1.0, 1.0], 128), random.normal(0, 0.2, (128, 51, 1))
    x[:, 0, 0] = bits
    return ne.Classification(x, bits, scale=False)


def product(seed):
    x = np.random.default_rng(seed).uniform(-1, 1, (200, 3))
    return ne.Regression(x, x.prod(axis=1))


MEMORY, PLAIN = ne.NEAT(recurrent=True), ne.NEAT()
CASES = [
    ("Recall", recall, "Plain nodes", MEMORY),
    ("Recall", recall, "Time constants", MEMORY.replace(time_constants=True)),
    ("Recall", recall, "And aggregations", MEMORY.replace(time_constants=True, aggregation=KINDS)),
    ("Product", product, "Plain nodes", PLAIN),
    ("Product", product, "Sums and products", PLAIN.replace(aggregation=KINDS[:2])),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--generations", type=int, default=200)
    options = parser.parse_args()
    print("| Task | Nodes | Solved | Median test error | ms a generation |")
    for task, make, nodes, algorithm in CASES:
        test = make(999)
        # At most a hundredth of the labels wrong, or a hundredth of the variance left.
        limit = 0.01 * (test.y.var() if task == "Product" else 1)
        runs = [ne.run(algorithm, make(s), options.generations, s) for s in range(options.seeds)]
        errors = np.array([test.error(run.best) for run in runs])
        pace = 1e3 * np.median([run.seconds for run in runs]) / options.generations
        solved = f"{(errors <= limit).sum()} of {len(runs)}"
        print(f"| {task} | {nodes} | {solved} | {np.median(errors):.2g} | {pace:.2g} |", flush=True)
