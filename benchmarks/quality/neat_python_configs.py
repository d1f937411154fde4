"""Evaluations until neat-python's XOR and single-pole examples are solved, there and here.

Both libraries read the same config file, call the same fitness, and stop at the first generation
with a score that reaches the file's threshold. Give the `examples` folder of its repository.
"""

import argparse
import math
import random
import warnings
from pathlib import Path

import neat
import numpy as np

import neuroevo_jax as ne

MAX_GENERATIONS = 300


def xor(network, rng):
    return 4 - sum((network([a, b])[0] - (a ^ b)) ** 2 for a in (0, 1) for b in (0, 1))


def _seconds_upright(network, rng):
    """Florian's cart and pole, with the example's constants, starts and scaling of inputs."""
    most_angle, tick = math.pi / 4, 0.01
    place, angle, speed, spin = (rng.uniform(-r, r) for r in (1.2, most_angle / 2, 1, 1))
    push = twist = 0.0
    for step in range(6000):
        seen = [0.5 + place / 4.8, 0.5 + speed / 1.5, 0.5 + angle / most_angle / 2, 0.5 + spin / 2]
        force = 10 if network(seen)[0] > 0.5 else -10
        place += tick * (speed + tick * push / 2)
        angle += tick * (spin + tick * twist / 2)
        if abs(place) >= 2.4 or abs(angle) >= most_angle:
            return step * tick
        sine, cosine = math.sin(angle), math.cos(angle)
        outward = force + 0.05 * spin**2 * sine
        new_twist = (9.8 * sine - cosine * outward / 1.1) / (2 / 3 - cosine**2 / 22)
        new_push = (outward - 0.05 * new_twist * cosine) / 1.1
        speed, spin = speed + tick * (push + new_push) / 2, spin + tick * (twist + new_twist) / 2
        push, twist = new_push, new_twist
    return 60.0


def pole(network, rng):
    return min(_seconds_upright(network, rng) for _ in range(5))


def _config(path):
    parts = neat.DefaultGenome, neat.DefaultReproduction, neat.DefaultSpeciesSet
    return neat.Config(*parts, neat.DefaultStagnation, str(path))


def theirs(path, fitness, seed):
    config, rng, scores = _config(path), random.Random(seed), []
    random.seed(seed)

    def score(genomes, config):
        for _, genome in genomes:
            genome.fitness = fitness(
                neat.nn.FeedForwardNetwork.create(genome, config).activate, rng
            )
            scores.append(genome.fitness)

    neat.Population(config).run(score, MAX_GENERATIONS)
    return len(scores) if max(scores) >= config.fitness_threshold else math.inf


def ours(path, fitness, seed):
    config = _config(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        algorithm = ne.NEAT.from_neat_python(path)
    arity = config.genome_config.num_inputs, config.genome_config.num_outputs
    problem = ne.PythonObjective(lambda network, rng, _: fitness(network, rng), *arity, workers=1)

    def is_solved(result):
        return result.records.best_fitness[-1] >= config.fitness_threshold

    # It is no target_fitness, which would be confirmed on further episodes as theirs is not.
    result = ne.run(
        algorithm, problem.replace(stationary=True), MAX_GENERATIONS, seed, callback=is_solved
    )
    return result.num_evaluations if is_solved(result) else math.inf


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    print("| Config | Library | Solved | Median evaluations |")
    for folder, fitness in (("xor", xor), ("single-pole-balancing", pole)):
        for name, run in (("neuroevo_jax", ours), ("neat-python", theirs)):
            path = options.examples / folder / "config-feedforward"
            counts = [run(path, fitness, seed) for seed in range(options.seeds)]
            solved = f"{np.isfinite(counts).sum()} of {len(counts)}"
            print(f"| {folder} | {name} | {solved} | {np.median(counts):,.0f} |", flush=True)
