"""The tasks on which searches are compared. Settings were tuned on seeds from 1,000 on."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import neuroevo_jax as ne


class Task(NamedTuple):
    title: str
    arguments: Callable[[], dict]  # for `ne.sweep`
    figure: Callable[[list], str]  # of an arm's results

    def cells(self, arms, seeds):
        study = ne.sweep(arms, seeds=seeds, keep_populations=False, **self.arguments())
        return [self.figure(study[arm]) for arm in study]


def _building():
    train, test = (ne.Regression(rows.x, rows.y) for rows in ne.datasets.building())
    return {"problem": train, "test": test, "generations": 300}


def _digits():
    # Here, so that a benchmark which times a fresh process does not load scikit-learn first.
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    x, labels = load_digits(return_X_y=True)
    parts = train_test_split(x, labels, stratify=labels, random_state=0)
    train, test = ne.Classification(*parts[::2]), ne.Classification(*parts[1::2])
    return {"problem": train, "test": test, "generations": 300}


def parity(num_bits):
    bits = np.array(list(itertools.product([0, 1], repeat=num_bits)))
    return ne.Regression(bits, bits.sum(axis=1) % 2)


def control(name, generations):
    return lambda: {"problem": ne.problems.Control(name, episodes=4), "generations": generations}


def median(name, template):
    return lambda results: template.format(np.median([getattr(each, name) for each in results]))


def _accuracy(results):
    return f"{1 - np.median([result.test_error for result in results]):.1%}"


def above(threshold):
    return lambda results: f"{sum(r.fresh_fitness >= threshold for r in results)} of {len(results)}"


BUILDING = Task("Building: test MSE", _building, median("test_error", "{:.5f}"))
DIGITS = Task("Digits: test accuracy", _digits, _accuracy)
PENDULUM = Task("Pendulum: return", control("Pendulum-v1", 100), median("fresh_fitness", "{:.0f}"))
