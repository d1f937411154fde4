"""Fitness functions and environments in plain Python, which workers import without JAX."""

import os
import random
import sys
import time
from pathlib import Path

import numpy as np

GOAL = 1.0


def noisy(network, rng, generation):
    luck = rng.normal() + np.random.normal() + random.random()
    return -((network([1.0, -1.0])[0] - GOAL) ** 2) + 0.1 * luck


def without_jax(parent):
    """Whether a worker is free of JAX."""
    return lambda *_: os.getpid() == parent or "jax" not in sys.modules


def stalling(generation, folder):
    """`noisy`, but in that generation each worker writes its id and hangs."""

    def fitness(network, rng, now):
        if now == generation:
            Path(folder, f"{os.getpid()}.pid").touch()
            time.sleep(600)
        return noisy(network, rng, now)

    return fitness
