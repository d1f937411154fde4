"""A fitness function of the user's own."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, check_count
from neuroevo_jax.core.tracing import holds_user_code
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaled import ScaledNetwork
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem, Scorer
from neuroevo_jax.problems.keys import KeyScope, check_key_scope
from neuroevo_jax.problems.untraceable import explaining_plain_python, read_unfrozen
from neuroevo_jax.runtime.compiling import kernel
from neuroevo_jax.runtime.user_function import Signature, Trace, UserFunction


@kernel
def _fast_network(genome: Genome) -> Network:
    return genome.fast_network()


@kernel
def _through(network: Network, *arrays: Array, method: str) -> Any:
    return getattr(network, method)(*arrays)


class _TracedNetwork(Network):
    """A network of ours whose traces are kept, so that reading a user's function costs little."""

    inner: Network

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return self.inner.initial_state(batch_shape)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        return _through(self.inner, state, x, method="step")

    def steps(self, state: Array, x: Array) -> tuple[Array, Array]:
        return _through(self.inner, state, x, method="steps")

    def __call__(self, x: Any) -> Array:
        return _through(self.inner, x, method="__call__")


def _with_kept_traces(network: Any) -> Any:
    if not isinstance(network, ScaledNetwork):
        return network
    inner = network.inner or _fast_network(network.genome)
    is_ours = not holds_user_code(jax.tree.structure(inner))
    return network.through(_TracedNetwork(network.genome, inner) if is_ours else inner)


class OfNetworks(UserFunction):
    """A user's function that calls networks, with its use of plain Python checked."""

    def apply(self, *arguments: Any) -> Any:
        with explaining_plain_python(self.__wrapped__):
            return self.__wrapped__(*map(_with_kept_traces, arguments))

    def read(self, signature: Signature) -> Trace:
        return read_unfrozen(self.__wrapped__, functools.partial(super().read, signature))


class _Fitness(OfNetworks):
    """An objective's `fn`, with its result checked."""

    def apply(self, *arguments: Any) -> Evaluation:
        score = Evaluation.of(super().apply(*arguments))
        score = score.map(lambda part: jnp.asarray(part, default_float()))
        if score.fitness.size != 1:
            raise ValueError(
                f"fn must return one number for a network, got shape {score.fitness.shape}; "
                "ne.Evaluation holds more"
            )
        return score.replace(fitness=score.fitness.reshape(()))


class Objective(Problem):
    """Any fitness written in JAX for one network. Higher is better.

    Attributes:
        fn: `fn(network, key, generation)` returns a scalar or an `Evaluation`. `network(x)` maps
            [..., I] to [..., O]; `network.step`, `network.initial_state` and `network.genome` are
            there too. Generations count from 1. With `data`, it
            is `fn(network, key, generation, data)`.
        num_inputs: I.
        num_outputs: O.
        stationary: Declares that the fitness never changes, which matters where `fn` calls back
            into Python. Otherwise a run sees by itself whether `fn` reads its key or generation.
        data: Arrays for `fn`. Unlike those that it closes over, they change without compiling.
        key_scope: "genome" gives each genome its own key. With "generation", all genomes of a
            generation get the same key, so that luck does not decide between them.
    """

    fn: Callable[..., Any] = static()
    num_inputs: int = static()
    num_outputs: int = static()
    stationary: bool = static(default=False)
    data: Any = None
    _: KW_ONLY
    key_scope: KeyScope = static(default="genome")  # type: ignore[misc]

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise ValueError(
                f"fn must be a function of (network, key, generation), got {self.fn!r}"
            )
        self._normalise(
            num_inputs=check_count("num_inputs", self.num_inputs),
            num_outputs=check_count("num_outputs", self.num_outputs),
            stationary=check_choice("stationary", self.stationary, (False, True)),
            key_scope=check_key_scope(self.key_scope),
        )

    @property
    def arity(self) -> tuple[int, int]:
        return self.num_inputs, self.num_outputs

    @property
    def is_solitary(self) -> bool:
        return type(self).score is Objective.score

    def scorer(self, scaling: Scaling, schema: Schema) -> Scorer:
        # A subclass may use `fn` in its own way.
        own = self.replace(fn=_Fitness(self.fn)) if type(self) is Objective else self
        return super(Objective, own).scorer(scaling, schema)

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Any:
        data = () if self.data is None else (self.data,)
        fitness = self.fn if isinstance(self.fn, _Fitness) else _Fitness(self.fn)

        def evaluation(network: Network, own_key: Array | None) -> Evaluation:
            return fitness(network, key if own_key is None else own_key, generation, *data)

        # What a shared key draws is then drawn once for a tile.
        scores = population.map(evaluation, key if self.key_scope == "genome" else None)
        return scores.simplified()
