"""A fingerprint changes with the values that code reads, and with nothing else."""

import jax.numpy as jnp
import pytest

from neuroevo_jax.core.sources import fingerprint

PRELUDE = """
import logging, random, re, threading, time, typing
import jax, numpy as np, pandas as pd
"""


def of(source, goal=1):
    names = {"__name__": "experiment"}
    exec(PRELUDE + source.replace("GOAL", str(goal)) + "\ndef fn(): return x.start", names)
    return fingerprint(names["fn"])


@pytest.mark.parametrize(
    "source",
    [
        "class x:\n @staticmethod\n def start(): return GOAL",
        "class x:\n @classmethod\n def start(cls): return GOAL",
        "class T(typing.NamedTuple):\n def start(self): return GOAL\nx = T()",
        "class A: __slots__ = 'a',\nclass B(A): __slots__ = ()\nx = B(); x.a = GOAL",
        "x = pd.DataFrame({'a': [0.5, GOAL], 'b': ['u', 'v']})",
        "x = pd.Series([GOAL])",
        "class A: pass\nx = np.array([A()]); x[0].a = GOAL",
        "x = [[1] * GOAL, [1] * (3 - GOAL)]",
        "x = [None, np.sin, np.cos][GOAL]",
        "x = [None, jax.nn.silu, jax.nn.gelu][GOAL]",
        "x = re.compile('GOAL')",
        "class A: pass\nx, y = A(), A(); x.near, y.near = {y}, {x}; y.a = GOAL",
        "x = GOAL, np.random.default_rng(), np.random.RandomState(), random.Random()",
        "x = GOAL, threading.Lock(), logging.getLogger('a'); logging.getLogger(str(time.time()))",
        "x, start = GOAL, time.perf_counter()",
    ],
)
def test_a_value_counts_and_a_new_execution_does_not(source):
    assert of(source) == of(source) != of(source, goal=2)


def test_a_deleted_array_is_no_obstacle():
    (array := jnp.ones(3)).delete()
    assert fingerprint(array) != fingerprint(jnp.ones(3))
