"""The cases of gpu.py. Each compiles, and returns a function that gives the seconds of one unit."""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import peers

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import seconds_for
from neuroevo_jax.core.extras import require
from neuroevo_jax.runtime.compiling import kernel

EPISODES, WIDE = 16, (200, 64, 64, 8)


def building():
    return ne.datasets.simulated_building()[0]


def wide_rows():
    random = np.random.default_rng(0)
    return ne.Regression(random.normal(size=(256, WIDE[0])), random.normal(size=(256, WIDE[-1])))


class Swing(NamedTuple):
    obs: jax.Array
    angle: jax.Array
    spin: jax.Array
    reward: jax.Array
    done: jax.Array


class Pendulum:
    """Pendulum-v1's equations by Brax's protocol, so that a bare machine needs no gymnax."""

    action_size, episode_length = 1, 200

    def _state(self, angle, spin, reward):
        seen = jnp.stack([jnp.cos(angle), jnp.sin(angle), spin])
        return Swing(seen, angle, spin, reward, jnp.float32(0))

    def reset(self, key):
        angle, spin = jax.random.uniform(key, (2,), minval=-1, maxval=1)
        return self._state(jnp.pi * angle, spin, jnp.float32(0))

    def step(self, state, action):
        torque, from_top = 2 * action[0], (state.angle + jnp.pi) % (2 * jnp.pi) - jnp.pi
        cost = from_top**2 + 0.1 * state.spin**2 + 0.001 * torque**2
        spin = jnp.clip(state.spin + 0.05 * (15 * jnp.sin(state.angle) + 3 * torque), -8, 8)
        return self._state(state.angle + 0.05 * spin, spin, -cost)


def pendulum():
    return ne.problems.Control(Pendulum(), episodes=EPISODES)


def warmed(function, num_units):
    seconds_for(function)
    return lambda: seconds_for(function) / num_units


def evaluating(size):
    algorithm, rows = ne.GASP(population_size=size, min_hidden=14), building()
    population = algorithm.ask(algorithm.init(jax.random.key(0), *rows.arity))
    return warmed(lambda: ne.evaluate(population, rows), 1)


def running(make, generations, size, problem=building):
    algorithm, problem = make(population_size=size), problem()

    def measure(generations):
        result = ne.run(algorithm, problem, generations, devices=1, progress=False)
        return result.seconds / result.num_generations

    measure(1)
    return functools.partial(measure, generations)


def sweeping(runs):
    options = {"seeds": runs, "devices": 1, "progress": False}
    sweep = functools.partial(ne.sweep, ne.GASP(), building(), **options)
    sweep(1)
    return lambda: seconds_for(lambda: sweep(100).table) / runs


def bare_sweep(algorithm, runs):
    rows = building()

    def evolve(key):
        def generation(state, key):
            fitness = ne.evaluate(algorithm.ask(state), rows)
            return algorithm.tell(key, state, fitness)[0], fitness.max()

        first = algorithm.init(key, *rows.arity)
        return jax.lax.scan(generation, first, jax.random.split(key, 100))[1]

    keys, stacked = jax.random.split(jax.random.key(0), runs), kernel(jax.vmap(evolve))
    return warmed(lambda: stacked(keys), runs)


def _layers(sizes):
    return [jnp.zeros((before + 1, size)) for before, size in itertools.pairwise(sizes)]


def _through(layers, x):
    for layer in layers[:-1]:
        x = jnp.tanh(x @ layer[:-1] + layer[-1])
    return x @ layers[-1][:-1] + layers[-1][-1]


def _evosax(name, network, size, cost, generations, runs=None):
    strategy = getattr(require("evosax.algorithms", "bench"), name)(size, network)
    evolve = peers.evosax_loop(strategy, jax.vmap(cost, (0, None)), generations)

    def from_noise(key):
        leaves, structure = jax.tree.flatten(network)
        keys = jax.random.split(key, len(leaves))
        noise = (jax.random.normal(k, (size, *a.shape)) for k, a in zip(keys, leaves, strict=True))
        return evolve(key, jax.tree.unflatten(structure, noise), key).best_fitness

    keys = jax.random.split(jax.random.key(0), runs or 1)
    # With our options, since XLA's autotuner would hold this up too.
    whole = kernel(jax.vmap(from_noise) if runs else lambda keys: from_noise(keys[0]))
    with jax.default_matmul_precision("default"):  # as evosax's users have it
        seconds_for(lambda: whole(keys))

    def measure():
        with jax.default_matmul_precision("default"):
            return seconds_for(lambda: whole(keys)) / (runs or generations)

    return measure


def evosax_on_rows(generations, size, runs=None):
    rows = building()
    x, y = jnp.asarray(rows.x), jnp.asarray(rows.y[:, 0])

    def cost(weights, _):
        return peers.squared_error(weights, x, y)

    return _evosax("SimpleGA", jnp.zeros((16, 14)), size, cost, generations, runs)


def evosax_on_pendulum(size):
    env = Pendulum()

    def episode(layers, key):
        def step(state, _):
            state = env.step(state, jnp.tanh(_through(layers, state.obs)))
            return state, state.reward

        return jax.lax.scan(step, env.reset(key), length=env.episode_length)[1].sum()

    def cost(layers, key):
        return -jax.vmap(episode, (None, 0))(layers, jax.random.split(key, EPISODES)).mean()

    return _evosax("SimpleGA", _layers((3, 8, 1)), size, cost, 10)


def evosax_on_wide_rows(size):
    rows = wide_rows()

    def cost(layers, _):
        return jnp.mean((_through(layers, jnp.asarray(rows.x)) - jnp.asarray(rows.y)) ** 2)

    return _evosax("Open_ES", _layers(WIDE), size, cost, 20)


class Case(NamedTuple):
    name: str  # with a place for the size
    size: int
    ours: object  # a function of the size
    evosax: object = None


def _run(make, generations, problem=building):
    return functools.partial(running, make, generations, problem=problem)


def _pareto(population_size):
    return ne.Pareto(ne.AdaptiveGASP(population_size=population_size))


_FULL = functools.partial(ne.GASP, min_hidden=14)
_RECURRENT = functools.partial(ne.NEAT, recurrent=True)
_STRATEGY = functools.partial(ne.Strategy, "Open_ES", hidden=WIDE[1:-1])
_POLES = functools.partial(ne.problems.DoublePole, velocities=False)

TABLES = {
    "ms a generation": [
        Case("Only evaluating {:,} full genomes", 1_000_000, evaluating),
        Case("GASP at 14 nodes, {:,}", 1_000_000, _run(_FULL, 10)),
        Case("GASP at 14 nodes, {:,}", 32_768, _run(_FULL, 50), lambda n: evosax_on_rows(50, n)),
        Case("GASP at 14 nodes, {:,}", 100, _run(_FULL, 500), lambda n: evosax_on_rows(500, n)),
        Case("AdaptiveGASP, {:,}", 100_000, _run(ne.AdaptiveGASP, 50)),
        Case("NEAT, {:,}", 150, _run(ne.NEAT, 100)),
        Case("NEAT, {:,}", 10_000, _run(ne.NEAT, 50)),
        Case("NEAT, {:,}", 100_000, _run(ne.NEAT, 30)),
        Case("NEAT on Pendulum, {:,}", 10_000, _run(ne.NEAT, 10, pendulum), evosax_on_pendulum),
        Case("Recurrent NEAT on 1,400 steps, {:,}", 10_000, _run(_RECURRENT, 10)),
        Case("NEAT on double pole, {:,}", 150, _run(_RECURRENT, 10, _POLES)),
        Case("Pareto(AdaptiveGASP), {:,}", 100_000, _run(_pareto, 10)),
        Case(
            "Strategy, 200-64-64-8 on 256 rows, {:,}",
            2048,
            _run(_STRATEGY, 20, wide_rows),
            evosax_on_wide_rows,
        ),
    ],
    "ms for a run of 100 generations": [
        Case("GASP, in a sweep of {:,}", 1000, sweeping, lambda n: evosax_on_rows(100, 100, n)),
        Case("GASP, as a bare vmap of {:,}", 1000, lambda n: bare_sweep(ne.GASP(), n)),
        Case("The same at 14 nodes, {:,}", 1000, lambda n: bare_sweep(_FULL(), n)),
        Case("NEAT, as a bare vmap of {:,}", 1000, lambda n: bare_sweep(ne.NEAT(), n)),
    ],
}
