"""Generations of NEAT on a cart and pole. It needs no gymnax, so it runs on a bare machine."""

import sys

import jax
import jax.numpy as jnp

import neuroevo_jax as ne
from neuroevo_jax.bench.timing import describe_machine
from neuroevo_jax.problems.episodes import Simulator, Transition, mean_returns

EPISODES, STEPS, SECONDS = 16, 500, 0.02
CART, POLE, HALF_LENGTH, GRAVITY, FORCE = 1.0, 0.1, 0.5, 9.8, 10.0


def reset(key):
    state = jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)
    return state, state


def act(key, state, outputs):
    """Barto, Sutton and Anderson's equations, in one Euler step."""
    _, speed, angle, spin = state
    sin, cos, mass = jnp.sin(angle), jnp.cos(angle), CART + POLE
    push = (FORCE * jnp.sign(outputs[0]) + POLE * HALF_LENGTH * spin**2 * sin) / mass
    turning = (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4 / 3 - POLE * cos**2 / mass))
    moving = push - POLE * HALF_LENGTH * turning * cos / mass
    state = state + SECONDS * jnp.stack([speed, moving, spin, turning])
    has_failed = (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > jnp.radians(12))
    return Transition(state, state, jnp.float32(1), has_failed)


class CartAndPole(ne.Problem):
    @property
    def arity(self):
        return 4, 1

    def score(self, population, key, generation, state):
        simulator = Simulator(reset, act, STEPS)
        return mean_returns(simulator, population, jax.random.split(key, EPISODES))


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    result = ne.run(ne.NEAT(population_size=size), CartAndPole(), 20, devices=1, progress=False)
    print(describe_machine())
    print(f"{size:,} genomes, {EPISODES} episodes: {1e3 * result.seconds / 20:.1f} ms a generation")
    first, last = result.history.mean_fitness.iloc[[0, -1]]
    print(f"mean return: {first:.0f} in the first generation, {last:.0f} in the last")
