"""Any algorithm, evolving codes that a decoder turns into networks."""

from typing import Any, ClassVar

from jax import Array

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.core.settings import part
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.decoded import DecodedGenome, Decoder


class DecodedState(Pytree):
    """The inner algorithm's state, and the arity that its codes are decoded to."""

    inner: Any
    arity: tuple[int, int] = static()


class Decoded(Algorithm, tag="decoded"):
    """`algorithm` evolves codes, and `decoder` makes of each the network that is scored.

    It takes the settings of `algorithm` as its own. Models carry the decoder. The sizes in a
    result are the codes'; `model.genome.code` is the code and `model.genome.decoded()` the network.
    """

    algorithm: Algorithm = part(Algorithm)
    decoder: Decoder = static()
    population_size: ClassVar[Any] = property(lambda self: self.algorithm.population_size)  # type: ignore[misc]

    def __post_init__(self) -> None:
        if not isinstance(self.decoder, Decoder):
            raise ValueError(f"decoder must be of the class Decoder, got {self.decoder!r}")

    @property
    def ignores_offset(self) -> bool:
        return self.algorithm.ignores_offset

    def adopt(self, genomes: Any) -> Genome:
        if not hasattr(genomes, "code"):
            raise ValueError(f"Decoded cannot start from a {type(genomes).__name__}")
        return genomes.replace(code=self.algorithm.adopt(genomes.code))

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> DecodedState:
        given = {} if start is None else {"start": start.code}
        return DecodedState(
            self.algorithm.init(key, *self.decoder.code_arity(arity), **given), arity
        )

    def ask(self, state: DecodedState) -> Genome:
        return DecodedGenome(self.algorithm.ask(state.inner), self.decoder, state.arity)

    def with_population(self, state: DecodedState, population: Any) -> DecodedState:
        return state.replace(inner=self.algorithm.with_population(state.inner, population.code))

    def respond(self, key: Array, state: Any, evaluation: Evaluation) -> tuple[DecodedState, Info]:
        inner, info = self.algorithm.tell(key, state.inner, evaluation.simplified())
        return state.replace(inner=inner), info
