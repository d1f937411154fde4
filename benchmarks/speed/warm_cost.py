"""A warm `run` of one generation and an `evaluate`: on an `Objective`, over a `Regression`.

Each call gets a new `Objective` of a new function. "trace" is JAX's own time for one fresh trace of
that function around a matrix product, which is the least that can tell whether it has changed.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, time_side_by_side
from neuroevo_jax.core.tracing import afresh

X = np.random.default_rng(0).normal(size=(200, 3))
Y, KEY = np.sin(X[:, :1]), jax.random.key(0)


def on_rows(network, key, generation, data=(X, Y)):
    return -jnp.mean((network(data[0]) - data[1]) ** 2)


def noisy(network, key, generation):
    return on_rows(network, key, generation) + 0.01 * jax.random.normal(key)


def rollout(network, key, generation):
    def step(place, _):
        place += 0.1 * jnp.tanh(network(place)) - 0.01 * jnp.sin(place)
        return place, -jnp.sum(place**2)

    return jax.lax.scan(step, jnp.ones(3), length=20)[1].sum()


def objective(function, data=None):
    return ne.Objective(lambda *arguments: function(*arguments), 3, 1, data=data)


ROWS = ne.Regression(X, Y)
FUNCTIONS = {"rows": on_rows, "noisy": noisy, "rollout": rollout, "data": on_rows}


def problem(name):
    if name == "Regression":
        return ROWS
    return objective(FUNCTIONS[name], (X, Y) if name == "data" else None)


def trace(name):
    def fitness(weights, key):
        return FUNCTIONS[name](lambda x: x @ weights, key, 1)

    with afresh():
        jax.make_jaxpr(fitness)(np.ones((3, 1), np.float32), KEY)


def compare(algorithm):
    population = ne.run(algorithm, ROWS, 1, progress=False).population
    calls = {
        "run": lambda name: ne.run(algorithm, problem(name), 1, progress=False).fitness,
        "evaluate": lambda name: ne.evaluate(population, problem(name)),
    }
    for label, call in calls.items():
        ways = {name: functools.partial(call, name) for name in ("Regression", *FUNCTIONS)}
        timings = time_side_by_side(ways, repeats=15)
        for name, timing in timings.items():
            ratio = timing.median / timings["Regression"].median
            print(f"{type(algorithm).__name__} {label:8} {name:10} {ratio:5.1f} times  {timing}")


if __name__ == "__main__":
    print(describe_machine())
    compare(ne.GASP())
    compare(ne.NEAT())
    traces = {name: functools.partial(trace, name) for name in FUNCTIONS if name != "data"}
    for name, timing in time_side_by_side(traces, repeats=15).items():
        print(f"trace {name:10} {timing}")
