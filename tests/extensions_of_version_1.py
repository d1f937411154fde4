"""The user's code behind `formats/v1_own_code_checkpoint.npz`, which names this module."""

from typing import Any

import jax.numpy as jnp
import optax

import neuroevo_jax as ne
from neuroevo_jax.algorithms.matrix import MatrixAlgorithm, MatrixState
from neuroevo_jax.core import random, selection

AVERAGE = optax.ema(0.5)


class SmoothedState(MatrixState):
    average: Any = None


class Smoothed(MatrixAlgorithm):
    """Breeds the better half, and keeps a running average in optax's state."""

    def first_state(self, key, arity, start):
        population = super().first_state(key, arity, start).population
        return SmoothedState(population, average=AVERAGE.init({"best": jnp.float32(0)}))

    def next_state(self, key, state, fitness):
        tie_key, breed_key = random.split(key)
        parents = selection.best_first(tie_key, fitness)[jnp.arange(len(fitness)) // 2]
        children = self.breed_pairs(breed_key, state.population, parents)
        _, average = AVERAGE.update({"best": fitness.max()}, state.average)
        return SmoothedState(children, average=average), self.census(state.population.num_hidden)


def towards(goal):
    return ne.Objective(lambda net, key, g: 1000 - (net(jnp.ones(1))[0] - goal) ** 2, 1, 1)
