"""Scoring evolved NEAT networks on gymnax tasks, against a plain vmapped network of 8 nodes.

Both play the same 16 episodes with 150 networks. Needs the `control` extra.
"""

import gymnax
import jax
import jax.numpy as jnp

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine, time_side_by_side

SIZE, EPISODES, NODES = 150, 16, 8


def plain_vmap(task):
    env, params = gymnax.make(task.environment)
    num_inputs, num_outputs = task.arity
    shapes = (num_inputs, NODES), (NODES,), (NODES, num_outputs)
    keys = jax.random.split(jax.random.key(0), 3)
    weights = [jax.random.normal(k, (SIZE, *shape)) for k, shape in zip(keys, shapes, strict=True)]

    def episode(weights, key):
        def step(carry, key):
            observation, state, total, alive = carry
            outputs = jnp.tanh(observation @ weights[0] + weights[1]) @ weights[2]
            action = outputs.argmax() if num_outputs > 1 else 2 * jnp.tanh(outputs)
            observation, state, reward, ended, cut, _ = env.step(key, state, action, params)
            return (observation, state, total + alive * reward.sum(), alive & ~(ended | cut)), None

        first = *env.reset(key, params), jnp.float32(0), jnp.bool(True)
        return jax.lax.scan(step, first, jax.random.split(key, params.max_steps_in_episode))[0][2]

    @jax.jit
    def score(weights, key):
        episodes = jax.vmap(episode, (None, 0))
        return jax.vmap(episodes, (0, None))(weights, jax.random.split(key, EPISODES)).mean(axis=1)

    return lambda: score(weights, keys[0])


def compare(name):
    task = ne.problems.Control(name, episodes=EPISODES)
    genomes = ne.run(ne.NEAT(population_size=SIZE), task, 40, progress=False).genomes
    genomes, key = jax.device_put(genomes), jax.random.key(0)
    forms = {"plain vmap": plain_vmap(task), "ne.evaluate": lambda: ne.evaluate(genomes, task, key)}
    plain, ours = time_side_by_side(forms, repeats=15).values()
    mean_return = forms["ne.evaluate"]().mean()
    print(f"{name}: {genomes.num_hidden.mean():.1f} hidden nodes, mean return {mean_return:.0f}")
    print(f"  plain vmap {plain}, ne.evaluate {ours}: {ours.median / plain.median:.2f} of the time")


if __name__ == "__main__":
    print(describe_machine())
    compare("CartPole-v1")
    compare("Pendulum-v1")
