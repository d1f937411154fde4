"""How often each loop of a program goes round, and each branch is taken, in a real run."""

import collections
import contextlib
import functools
import re
import sys
from unittest import mock

import jax
import numpy as np
from jax import lax


class TripCounter:
    """Names every loop and switch by the calls that lead to it, and counts their bodies' runs."""

    def __init__(self):
        self._numbers, self._runs, self._num_bodies = {}, collections.Counter(), {}

    def _site(self):
        frame, lines = sys._getframe(2), []
        while frame:
            if "neuroevo_jax" in frame.f_code.co_filename:
                lines.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        return self._numbers.setdefault(tuple(lines), len(self._numbers))

    def _count(self, *event):
        jax.debug.callback(lambda: self._runs.update([event]))

    def _wrapped(self, original, places, counting):
        """`places` are the arguments of `original` that are bodies, in the order of XLA's."""

        def call(*arguments):
            site, arguments, bodies = self._site(), list(arguments), []

            def counted(body):
                bodies.append(body)
                number = len(bodies) - 1
                return lambda *values: (counting and self._count(site, number), body(*values))[1]

            for place in places:
                arguments[place] = jax.tree.map(counted, arguments[place], is_leaf=callable)
            self._num_bodies[site] = len(bodies)
            if counting:
                self._count(site, "entered")
            with jax.named_scope(f"site{site}_"):
                return original(*arguments)

        return call

    @contextlib.contextmanager
    def installed(self, counting):
        """Programs that are traced in this context have the names, and count if asked."""
        jax.clear_caches()
        bodies = {"while_loop": [1], "fori_loop": [2], "switch": [1], "cond": [2, 1]}
        wrap = functools.partial(self._wrapped, counting=counting)
        patches = {name: wrap(getattr(lax, name), places) for name, places in bodies.items()}
        with mock.patch.multiple(lax, **patches):
            yield
        jax.effects_barrier()
        jax.clear_caches()

    def shares(self, attributes):
        """For each body of the instruction with these attributes, its runs for each entry."""
        site = int(re.findall(r"site(\d+)_", attributes)[-1])
        runs = [self._runs[site, body] for body in range(self._num_bodies[site])]
        return np.array(runs) / max(1, self._runs[site, "entered"])

    def trips(self, attributes):
        """A loop's mean trip count."""
        (mean,) = self.shares(attributes)
        return mean
