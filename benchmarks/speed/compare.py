"""GASP against evosax's SimpleGA and a NumPy loop, on the simulated building.

Needs `pip install ".[bench]"`. Contenders take turns, so that the machine's drift hits all alike.
"""

import functools

import numpy as np
import peers

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import Timing, describe_machine

REPEATS = 5


def compare(size, generations, numpy_generations):
    train, _ = ne.datasets.simulated_building()
    rows, wide = (train.x, train.y), ne.GASP(population_size=size, min_hidden=14)
    normal = ne.GASP(population_size=size)
    contenders = {
        "evosax SimpleGA": (generations, peers.evosax_runner(*rows, size, generations)),
        "GASP, min_hidden=14": (
            generations,
            functools.partial(peers.ours, wide, train, generations),
        ),
        "GASP": (generations, functools.partial(peers.ours, normal, train, generations)),
    }
    in_numpy = functools.partial(peers.numpy_loop, *rows, size, numpy_generations)
    contenders["NumPy loop"] = numpy_generations, in_numpy
    outcomes = np.array([[run(seed) for _, run in contenders.values()] for seed in range(REPEATS)])

    print(
        f"\n{size:,} genomes{'':12}generations{'a generation':>26}  speed-up  hidden  MSE reached"
    )
    reference = np.median(outcomes[:, 0, 0]) / generations
    for (name, (number, _)), runs in zip(contenders.items(), outcomes.swapaxes(0, 1), strict=True):
        timing, (seconds, error, hidden) = Timing.of(runs[:, 0] / number), np.median(runs, axis=0)
        speed = f"{timing!s:>26}{reference / timing.median:>10.2f}{hidden:>8.1f}"
        print(f"{name:24}{number:>11}{speed}  {error:.5f} in {seconds:.2f} s")

    for name, algorithm in (("GASP, min_hidden=14", wide), ("GASP", normal)):
        number = int(
            reference
            * generations
            / np.median(outcomes[:, list(contenders).index(name), 0])
            * generations
        )
        seconds, error, _ = np.median(
            [peers.ours(algorithm, train, number, s) for s in range(REPEATS)], axis=0
        )
        print(f"{name:24}{number:>11}{'in the time of evosax':>44}  {error:.5f} in {seconds:.2f} s")


if __name__ == "__main__":
    print(describe_machine())
    compare(100, 100, 100)
    compare(8192, 10, 3)
