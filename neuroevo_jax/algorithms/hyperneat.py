"""HyperNEAT: NEAT on a pattern network that draws the weights of a substrate."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.algorithms.neat import NEAT
from neuroevo_jax.algorithms.wrappers.base import Wrapper
from neuroevo_jax.algorithms.wrappers.decoded import Decoded
from neuroevo_jax.core.pytree import static
from neuroevo_jax.core.settings import part
from neuroevo_jax.genomes.substrate import Substrate

_FOR_PATTERNS = NEAT(
    population_size=100,
    hidden_activation=("steep_tanh", "sin", "gauss", "abs"),
    max_hidden=32,
    sizing="mean",
)
_DEFAULT_HIDDEN = 8


class HyperNEAT(Decoded, tag="hyperneat"):
    """Evolves a small pattern network that gives every weight of a `Substrate`.

    It takes NEAT's settings, for the pattern network; `window=5` sizes species by DynNEAT's rule.
    A result's sizes are the pattern network's.

    Attributes:
        substrate: The places of the nodes, as an `ne.Substrate`. By default the inputs, 8 hidden
            nodes and the outputs each lie along a line.
        algorithm: The algorithm that evolves the pattern network.
    """

    substrate: Substrate | None = static(default=None)
    _: KW_ONLY
    algorithm: Algorithm = part(Algorithm, _FOR_PATTERNS)
    decoder: ClassVar[Any] = None  # type: ignore[misc]

    def __post_init__(self) -> None:
        Wrapper.__post_init__(self)
        if not isinstance(self.substrate, Substrate | None):
            raise ValueError(f"substrate must be a Substrate or None, got {self.substrate!r}")
        if getattr(self.algorithm, "recurrent", False):
            raise ValueError("a pattern network has no memory; pass Substrate(recurrent=True)")

    def decoder_for(self, arity: tuple[int, int]) -> Substrate:
        line = Substrate.grid
        return self.substrate or Substrate(line(arity[0]), line(arity[1]), [line(_DEFAULT_HIDDEN)])
