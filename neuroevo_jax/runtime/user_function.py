"""A user's function, traced once for all the programs of a `run` or an `evaluate`."""

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax
from jax._src.config import trace_context

from neuroevo_jax.core.precision import full_products
from neuroevo_jax.core.pytree import is_traced
from neuroevo_jax.core.tiling import lone_genomes, spread_over
from neuroevo_jax.core.tracing import Digest, Separable, afresh, digest, is_ours, reading
from neuroevo_jax.kernels.choice import forced_form


class Signature(NamedTuple):
    """How a function is called."""

    structure: Any
    types: tuple[Any, ...]  # of the leaves
    form: str | None
    modes: Hashable


class Trace(NamedTuple):
    """What a function does with such arguments."""

    jaxpr: Any
    results: Any  # their structure
    digest: Digest | None  # None if it reads a value of an outer trace

    @property
    def key(self) -> Hashable | None:
        """What it computes; None if it has a value or derivative rules that no digest shows."""
        if self.digest is None or self.digest.has_own_rules:
            return None
        return self.digest.key, self.results


@contextlib.contextmanager
def _in_form(form: str | None) -> Iterator[Hashable]:
    """The context of a trace, and JAX's modes in it. Programs of any layout can share it."""
    with forced_form(form), full_products(), spread_over(1), lone_genomes(False):
        with reading(0), jax.default_device(None):
            modes = trace_context()
        yield modes


class UserFunction(Separable):
    """A function of arrays that is read when it is first needed, and then keeps to that.

    So each `run` or `evaluate` makes its own.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self._traces: dict[Signature, Trace] = {}
        self._lock = threading.RLock()

    def apply(self, *arguments: Any, **keywords: Any) -> Any:
        """What is traced."""
        return self.__wrapped__(*arguments, **keywords)

    def read(self, signature: Signature) -> Trace:
        """A new trace."""

        def flat(*leaves: Any) -> Any:
            arguments, keywords = signature.structure.unflatten(leaves)
            return self.apply(*arguments, **keywords)

        jaxpr, shapes = jax.make_jaxpr(flat, return_shape=True)(*signature.types)
        found = None if is_traced(jaxpr.consts) else digest(jaxpr)
        return Trace(jaxpr, jax.tree.structure(shapes), found)

    def _trace(self, signature: Signature) -> Trace:
        with self._lock:
            if signature not in self._traces:
                with afresh():
                    self._traces[signature] = self.read(signature)
            return self._traces[signature]

    def key(self, signature: Any) -> Hashable | None:
        with _in_form(signature.form) as modes:
            # A call from inside a `shard_map` cannot be made again outside it.
            return self._trace(signature).key if modes == signature.modes else None

    def forget_changed(self) -> None:
        with self._lock:
            for signature, trace in list(self._traces.items()):
                if trace.digest is not None and not trace.digest.is_current():
                    del self._traces[signature]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        leaves, structure = jax.tree.flatten((arguments, keywords))
        with _in_form(form := forced_form.value) as modes:
            signature = Signature(structure, tuple(map(jax.typeof, leaves)), form, modes)
            trace = self._trace(signature)
        self.note_call(signature, trace.key)
        results = jax.core.eval_jaxpr(trace.jaxpr.jaxpr, trace.jaxpr.consts, *leaves)
        return jax.tree.unflatten(trace.results, results)


def traced_apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of arrays as a `UserFunction`, unless it is ours."""
    return function if is_ours(function) else UserFunction(function)
