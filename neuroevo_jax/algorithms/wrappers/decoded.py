"""Any algorithm, evolving codes that a decoder turns into networks."""

from typing import Any

from jax import Array

from neuroevo_jax.algorithms.base import Algorithm, Info
from neuroevo_jax.algorithms.wrappers.base import Wrapper
from neuroevo_jax.core.evaluation import Evaluation
from neuroevo_jax.core.pytree import Pytree, static
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.decoded import Decoder


class DecodedState(Pytree):
    """The inner algorithm's state, and the arity that its codes are decoded to."""

    inner: Any
    arity: tuple[int, int] = static()


class Decoded(Wrapper, tag="decoded"):
    """`algorithm` evolves codes, and `decoder` makes of each the network that is scored.

    It takes the settings of `algorithm` as its own. Models carry the decoder. The sizes in a
    result are the codes'; `model.genome.code` is the code and `model.genome.decoded()` the network.

    Attributes:
        decoder: An `ne.Decoder`, which makes a network of each code.
    """

    decoder: Decoder = static()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.decoder, Decoder):
            raise ValueError(f"decoder must be of the class Decoder, got {self.decoder!r}")

    def decoder_for(self, arity: tuple[int, int]) -> Decoder:
        """The decoder for a problem with these numbers of inputs and outputs."""
        return self.decoder

    def for_goal(self) -> Algorithm:
        return self.replace(algorithm=self.algorithm.for_goal())

    def adopt(self, genomes: Any) -> Genome:
        if not hasattr(genomes, "code"):
            raise ValueError(f"{type(self).__name__} cannot start from a {type(genomes).__name__}")
        if genomes.decoder != self.decoder_for(genomes.arity):
            raise ValueError(
                f"start was made for {genomes.decoder!r}, and would compute something else here; "
                f"give {type(self).__name__} the model's own, which is model.genome.decoder"
            )
        return genomes.replace(code=self.algorithm.adopt(genomes.code))

    def first_state(self, key: Array, arity: tuple[int, int], start: Any) -> DecodedState:
        code_arity = self.decoder_for(arity).code_arity(arity)
        return DecodedState(self._first_inner(key, code_arity, start and start.code), arity)

    def ask(self, state: DecodedState) -> Genome:
        return self.decoder_for(state.arity).genome(self.algorithm.ask(state.inner), state.arity)

    def with_population(self, state: DecodedState, population: Any) -> DecodedState:
        return state.replace(inner=self.algorithm.with_population(state.inner, population.code))

    def respond(self, key: Array, state: Any, evaluation: Evaluation) -> tuple[DecodedState, Info]:
        inner, info = self.algorithm.tell(key, state.inner, evaluation.simplified())
        if (found := info.tradeoffs) is not None:
            genomes = self.decoder_for(state.arity).genome(found.genomes, state.arity)
            info = info.replace(tradeoffs=found.replace(genomes=genomes))
        return state.replace(inner=inner), info
