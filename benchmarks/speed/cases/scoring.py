"""Scoring one generation, with `ne.evaluate`, on each kind of problem."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import neuroevo_jax as ne
from cases import plain
from cases.common import building, case, evolved

KEY = jax.random.key(0)
VMAP = "`vmap`, 8 nodes"


def repeated(result, size):
    """Its last genomes, so many of them."""
    genomes = jax.device_get(result.genomes)
    return jax.device_put(genomes[np.arange(size) % len(genomes)])


def evaluating(genomes, problem):
    return functools.partial(ne.evaluate, genomes, problem, KEY)


@case("`Regression`, 1,000 evolved genomes on **1,400** rows", VMAP)
def regression(scale):
    rows, dense = building(1400 * scale), plain.random_layers(1000, 14, 8, 1)
    return evaluating(repeated(evolved(), 1000), rows), plain.scoring(plain.on_rows(rows), dense)


@case("`Classification`, 1,000 genomes on **1,400** rows", VMAP)
def classification(scale):
    x = building(1400 * scale).x.astype("f4")
    labels = x[:, :4].argmax(axis=1)

    def fitness(layers):
        return jax.nn.log_softmax(plain.forward(layers, x))[np.arange(len(x)), labels].mean()

    problem = ne.Classification(x, labels)
    ours = evaluating(repeated(evolved(problem, 20), 1000), problem)
    return ours, plain.scoring(fitness, plain.random_layers(1000, 14, 8, problem.arity[1]))


@case("`Objective` on 1,400 rows, **1,000** genomes", VMAP)
def objective(scale):
    rows, dense = building(), plain.random_layers(1000 * scale, 14, 8, 1)
    problem = ne.Objective(lambda network, *_: -jnp.mean((network(rows.x) - rows.y) ** 2), 14, 1)
    ours = evaluating(repeated(evolved(), 1000 * scale), problem)
    return ours, plain.scoring(plain.on_rows(rows), dense)


def rollout_of(num_inputs, num_outputs):
    """The return of 100 steps in a simple world."""
    push = np.random.default_rng(0).normal(size=(num_outputs, num_inputs)).astype("f4")

    def rollout(network, *_):
        def step(state, _):
            state = 0.9 * state + 0.01 * jnp.tanh(network(state)) @ push
            return state, -(state**2).mean()

        return jax.lax.scan(step, jnp.ones(num_inputs), length=100)[1].sum()

    return rollout


def plain_rollouts(rollout, size, *widths):
    def fitness(layers):
        return rollout(functools.partial(plain.forward, layers))

    return plain.scoring(fitness, plain.random_layers(size, *widths))


@case("`Objective`, an episode of 100 steps, **1,000** genomes", VMAP)
def episode(scale):
    problem = ne.Objective(rollout := rollout_of(8, 2), 8, 2)
    ours = evaluating(repeated(evolved(problem, 20), 1000 * scale), problem)
    return ours, plain_rollouts(rollout, 1000 * scale, 8, 8, 2)


def dense_genomes(size, num_inputs, *hidden, num_outputs):
    strategy = ne.Strategy("Open_ES", hidden=hidden, population_size=size)
    return strategy.ask(strategy.init(KEY, num_inputs, num_outputs))


@case("The same, **100** networks of 200-64-64-8", "`vmap`")
def wide_episode(scale):
    problem = ne.Objective(rollout := rollout_of(200, 8), 200, 8)
    ours = evaluating(dense_genomes(100 * scale, 200, 64, 64, num_outputs=8), problem)
    return ours, plain_rollouts(rollout, 100 * scale, 200, 64, 64, 8)


@case("**100** networks of 200-64-64-8 on 256 rows", "`vmap`")
def wide_rows(scale):
    random = np.random.default_rng(0)
    rows = ne.Regression(random.normal(size=(256, 200)), random.normal(size=(256, 8)))
    ours = evaluating(dense_genomes(100 * scale, 200, 64, 64, num_outputs=8), rows)
    dense = plain.random_layers(100 * scale, 200, 64, 64, 8)
    return ours, plain.scoring(plain.on_rows(rows), dense)


@case("`Control`, Pendulum, 16 episodes, **150** genomes", VMAP)
def control(scale):
    import gymnax

    env, params = gymnax.make("Pendulum-v1")

    def play(layers, key):
        def step(carry, key):
            action = 2 * jnp.tanh(plain.forward(layers, carry[0]))
            observation, state, reward, *_ = env.step(key, carry[1], action, params)
            return (observation, state), reward

        return jax.lax.scan(step, env.reset(key, params), jax.random.split(key, 200))[1].sum()

    def fitness(layers):
        return jax.vmap(play, (None, 0))(layers, jax.random.split(KEY, 16)).mean()

    task = ne.problems.Control("Pendulum-v1")
    ours = evaluating(repeated(evolved(task, 20), 150 * scale), task)
    return ours, plain.scoring(fitness, plain.random_layers(150 * scale, 3, 8, 1))


def blotto(first, second, key):
    armies = [jax.nn.softmax(player(jnp.ones(1))) for player in (first, second)]
    return jnp.sign(armies[0] - armies[1]).mean()


@case("`Match`, a run of 20 generations, **1,000** genomes", "A GA in JAX with 32 fixed opponents")
def match(scale):
    opponents = plain.random_layers(32, 1, 8, 5)

    def fitness(layers):
        def both_seats(other):
            own, theirs = (functools.partial(plain.forward, each) for each in (layers, other))
            return blotto(own, theirs, KEY) - blotto(theirs, own, KEY)

        return jax.vmap(both_seats)(opponents).mean()

    ours = functools.partial(
        evolved, ne.Match(blotto, 1, 5), generations=20, population_size=1000 * scale
    )
    return ours, plain.evolving(fitness, plain.random_layers(1000 * scale, 1, 8, 5), 20)


def numpy_networks(size, num_inputs, num_outputs):
    def network(first, last):
        return lambda x: np.tanh(x @ first) @ last

    random = np.random.default_rng(0)
    shapes = (size, num_inputs, 8), (size, 8, num_outputs)
    return list(map(network, *(random.normal(size=shape) for shape in shapes)))


def keep_warm(network, rng=None, generation=None):
    temperature, cost = 15.0, 0.0
    for _ in range(200):
        heating = network(np.array([(temperature - 20) / 5]))[0] > 0
        temperature += heating - 0.03 * temperature
        cost += abs(temperature - 20)
    return -cost


def in_python(size, **settings):
    problem = ne.PythonObjective(keep_warm, 1, 1, stationary=True, workers=1)
    return evaluating(repeated(evolved(problem, 5, **settings), size), problem)


@case("`PythonObjective`, 200 steps, **150** genomes, one worker", "A loop over NumPy networks")
def python(scale):
    networks = numpy_networks(150 * scale, 1, 1)
    return in_python(150 * scale), lambda: list(map(keep_warm, networks))


@case("The same with your own activation (`silu`)", "`tanh`")
def python_activation(scale):
    return tuple(in_python(150 * scale, hidden_activation=f) for f in (jax.nn.silu, "tanh"))


@case("The same with product nodes", "Sums")
def python_aggregations(scale):
    return in_python(150 * scale, aggregation=("sum", "product")), in_python(150 * scale)


@case("`Gymnasium`, Pendulum, one episode, **50** genomes", "A loop over NumPy networks")
def gymnasium(scale):
    import gymnasium

    def play(network):
        env, total = gymnasium.make("Pendulum-v1"), 0.0
        observation, _ = env.reset(seed=0)
        for _ in range(200):
            observation, reward, *_ = env.step(2 * np.tanh(network(observation)))
            total += reward
        return total

    task, networks = ne.problems.Gymnasium("Pendulum-v1", 1), numpy_networks(50 * scale, 3, 1)
    ours = evaluating(repeated(evolved(task, 1, population_size=50), 50 * scale), task)
    return ours, lambda: list(map(play, networks))
