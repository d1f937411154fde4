"""A fitness function of the user's own."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.precision import default_float
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import check_choice, check_count
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.model import Model
from neuroevo_jax.problems.base import Problem
from neuroevo_jax.problems.untraceable import call_unfrozen, explaining_plain_python


class Objective(Problem):
    """Any fitness written in JAX for one network. Higher is better.

    Attributes:
        fn: `fn(network, key, generation)` returns a scalar or an `Evaluation`. `network(x)` maps
            [..., I] to [..., O]; `network.step`, `network.initial_state` and `network.genome` are
            there too. Each genome gets its own key, and generations count from 1. With `data`, it
            is `fn(network, key, generation, data)`.
        num_inputs: I.
        num_outputs: O.
        stationary: Declares that the fitness never changes, which matters where `fn` calls back
            into Python. Otherwise a run sees by itself whether `fn` reads its key or generation.
        data: Arrays for `fn`. Unlike those that it closes over, they change without compiling.
    """

    key_scope: ClassVar[Any] = "genome"

    fn: Callable[..., Any] = static()
    num_inputs: int = static()
    num_outputs: int = static()
    stationary: bool = static(default=False)
    data: Any = None

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise ValueError(
                f"fn must be a function of (network, key, generation), got {self.fn!r}"
            )
        self._normalise(
            num_inputs=check_count("num_inputs", self.num_inputs),
            num_outputs=check_count("num_outputs", self.num_outputs),
            stationary=check_choice("stationary", self.stationary, (False, True)),
        )

    @property
    def arity(self) -> tuple[int, int]:
        return self.num_inputs, self.num_outputs

    @property
    def is_solitary(self) -> bool:
        return type(self).score is Objective.score

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Any:
        data = () if self.data is None else (self.data,)

        def evaluation(network: Network, own_key: Array) -> Evaluation:
            with explaining_plain_python(self.fn):
                score = Evaluation.of(call_unfrozen(self.fn, network, own_key, generation, *data))
            score = score.map(lambda part: jnp.asarray(part, default_float()))
            if score.fitness.size != 1:
                raise ValueError(
                    f"fn must return one number for a network, got shape {score.fitness.shape}; "
                    "ne.Evaluation holds more"
                )
            return score.replace(fitness=score.fitness.reshape(()))

        return population.map(evaluation, key).simplified()
