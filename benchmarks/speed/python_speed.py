"""Plain Python simulators against neat-python: one call of a network, and LunarLander's episodes.

Both libraries play the same evolved networks through the same episodes, so they take the same
steps. Needs the `bench` and `gymnasium` extras.
"""

import contextlib
import io
import math
import multiprocessing
import timeit

import gymnasium
import jax
import neat
import numpy as np
import peers

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, time_side_by_side

NAME, EPISODES = "LunarLander-v3", 2
SEEDS = np.random.default_rng([0, 0]).integers(2**31, size=EPISODES).tolist()  # those of key 0
FUNCTIONS = {
    "identity": neat.activations.identity_activation,
    "tanh": math.tanh,
    "steep_tanh": lambda z: math.tanh(2.45 * z),
    "sin": math.sin,
    "gauss": lambda z: math.exp(-z * z),
}


def evaluations_of(model):
    """A model's nodes as neat-python lists them, with its scaling folded into the weights."""
    wiring, (num_inputs, num_outputs) = model.genome.wiring(), model.genome.arity
    weights, scaling = wiring.weights.copy(), model.scaling.inputs
    weights[:, :num_inputs] /= scaling.scale
    weights[:, num_inputs] -= weights[:, :num_inputs] @ scaling.offset
    names = [*wiring.hidden_activations(model.genome.arity), *["identity"] * num_outputs]
    return [
        (node, name, bias, [(s, w) for s, w in enumerate(row) if w and s != num_inputs])
        for node, name in enumerate(names, num_inputs + 1)
        for row in [weights[node].tolist()]
        for bias in [row[num_inputs]]
    ]


def their_network(nodes):
    listed = [(node, FUNCTIONS[name], sum, bias, 1.0, links) for node, name, bias, links in nodes]
    return neat.nn.FeedForwardNetwork(list(range(8)), [node[0] for node in nodes[-4:]], listed)


def their_fitness(genome, config):
    activate, env, total = their_network(genome.nodes).activate, gymnasium.make(NAME), 0.0
    for seed in SEEDS:
        (observation, _), ends = env.reset(seed=seed), ()
        while not any(ends):
            outputs = activate(observation.tolist())
            observation, reward, *ends, _ = env.step(outputs.index(max(outputs)))
            total += reward
    env.close()
    return total / EPISODES


class TheirGenome:
    def __init__(self, model):
        self.nodes, self.fitness = evaluations_of(model), None


def compare_calls(model):
    x = np.random.default_rng(0).normal(size=8).astype("f4")
    network, activate, row = (
        model.plain(),
        their_network(evaluations_of(model)).activate,
        x.tolist(),
    )
    np.testing.assert_allclose(network(x), activate(row), atol=1e-9)
    calls = lambda: network(x), lambda: model(x), lambda: activate(row)
    rounds = [[timeit.timeit(call, number=2000) * 500 for call in calls] for _ in range(25)]
    plain, whole, theirs = np.median(rounds, axis=0)
    print(
        f"{model.num_hidden} hidden nodes, {model.num_links} links: {plain:.1f} µs a call "
        f"({whole:.1f} through the Model), neat-python {theirs:.1f}"
    )


def compare_generations(population, task):
    genomes = list(enumerate(TheirGenome(population[index]) for index in range(len(population))))
    config = peers.neat_python_config(len(genomes), 8)
    with neat.ParallelEvaluator(2, their_fitness) as evaluator:

        def theirs():
            with contextlib.redirect_stderr(io.StringIO()):
                evaluator.evaluate(genomes, config)

        def ours(workers):
            key, problem = jax.random.key(0), task.replace(workers=workers)
            return lambda: ne.evaluate(population, problem, key)

        calls = {"1 worker": ours(1), "2 workers": ours(2), "neat-python, 2 workers": theirs}
        theirs()
        scores = [genome.fitness for _, genome in genomes]
        np.testing.assert_allclose(calls["2 workers"](), scores, rtol=1e-4, atol=1e-3)
        timings = time_side_by_side(calls, 7, settle=False)
    for name, timing in timings.items():
        print(f"scoring {len(genomes)} networks, {name}: {timing}")
    one, two, other = (timing.median for timing in timings.values())
    print(f"two workers over one {one / two:.2f}; over neat-python {other / two:.2f}")


if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")  # JAX's threads would not survive a fork
    print(describe_machine())
    task = ne.problems.Gymnasium(NAME, EPISODES)
    result = ne.run(ne.NEAT(), task, 6, progress=False)
    for model in result.front.values():
        compare_calls(model)
    compare_generations(result.population, task)
    state = ne.NEAT().init(jax.random.key(0), 8, 4, start=result.population)
    breed = {"breeding": lambda: ne.NEAT().tell(jax.random.key(0), state, result.fitness)}
    print(f"our breeding: {time_side_by_side(breed, 7)['breeding']}")
