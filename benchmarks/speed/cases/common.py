"""What a case is, and what the cases share."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import neuroevo_jax as ne

GENERATIONS = 20


class Case(NamedTuple):
    work: str  # the size in bold is the one that grows tenfold
    plain_way: str
    build: Callable  # from 1 or 10 to two functions: ours, and the plain way


CASES = {}


def case(work, plain_way):
    def register(build):
        CASES[build.__name__] = Case(work, plain_way, build)
        return build

    return register


def building(num_rows=1400):
    """The simulated building's 14 inputs, with some noise where rows are repeated."""
    train, _ = ne.datasets.simulated_building()
    rows = np.arange(num_rows) % len(train.x)
    noise = np.random.default_rng(0).normal(0, 0.01, (num_rows, 14))
    return ne.Regression(train.x[rows] + noise, train.y[rows])


def running(algorithm, problem=None, generations=GENERATIONS, **options):
    """A function that makes this run."""
    problem = building() if problem is None else problem
    return functools.partial(ne.run, algorithm, problem, generations, progress=False, **options)


def evolved(problem=None, generations=100, **settings):
    """A result of NEAT."""
    return running(ne.NEAT(**settings), problem, generations)()
