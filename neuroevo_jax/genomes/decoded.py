"""Indirect encodings: a genome that is not the network, but describes it."""

import abc
from typing import Any, Self

import jax
from jax import Array

from neuroevo_jax.core import tiling
from neuroevo_jax.core.pytree import static, take
from neuroevo_jax.core.settings import Settings
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.links import Links
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.network import Network, WeightTable, Wiring


class Decoder(Settings, abc.ABC):
    """Turns an evolved genome, the code, into the genome of the network that is scored.

    It is saved with its models, so its fields are numbers, texts and tuples of them.
    """

    @abc.abstractmethod
    def code_arity(self, arity: tuple[int, int]) -> tuple[int, int]:
        """The code's numbers of inputs and outputs, for a problem with these."""

    @abc.abstractmethod
    def decode(self, code: Any, arity: tuple[int, int]) -> Genome:
        """The genome with this `arity` that one `code` stands for. Written in JAX."""

    def genome(self, code: Genome, arity: tuple[int, int]) -> "DecodedGenome":
        """Codes with this decoder. A subclass of `DecodedGenome` may have quicker ways."""
        return DecodedGenome(code, self, arity)


class DecodedGenome(Genome, tag="decoded-genome"):
    """A code with its decoder. It is sized and compared by the code, and used as the network."""

    code: Genome
    decoder: Decoder = static()
    network_arity: tuple[int, int] = static()

    def decoded(self) -> Genome:
        """The network's genome, or a population of them."""

        def decode(code: Genome) -> Genome:
            return self.decoder.decode(code, self.arity).matching(*self.arity)

        return jax.vmap(decode)(self.code) if self.is_population else decode(self.code)

    @property
    def bred(self) -> Genome:
        return self.code

    @property
    def weights(self) -> Array:
        """The code's weights."""
        return self.code.weights

    @property
    def num_hidden(self) -> Array:
        """The code's hidden nodes."""
        return self.code.num_hidden

    @property
    def arity(self) -> tuple[int, int]:
        return self.network_arity

    @property
    def max_hidden(self) -> int:
        return self.code.max_hidden

    @property
    def enabled(self) -> Array:
        return self.code.enabled

    @property
    def recurrent(self) -> bool:
        return jax.eval_shape(lambda: self.decoded()).recurrent

    @property
    def is_population(self) -> bool:
        return self.code.is_population

    def __len__(self) -> int:
        return len(self.code)

    def links(self) -> Links:
        return self.code.links()

    def with_weights(self, weights: Array) -> Self:
        return self.replace(code=self.code.with_weights(weights))

    def without(self, links: Any) -> Self:
        return self.replace(code=self.code.without(links))

    def tidied(self) -> Self:
        return self.replace(code=self.code.tidied())

    def refilled(self, sources: Self, indices: Array | None = None) -> Self:
        return self.replace(code=self.code.refilled(sources.code, indices))

    def network(self) -> Network:
        return self.decoded().network()

    def wiring(self) -> Wiring:
        return self.decoded().wiring()

    def weight_table(self, inputs: list[str], outputs: list[str]) -> WeightTable:
        return self.decoded().weight_table(inputs, outputs)

    def mean_loss(self, x: Array, y: Array, loss: Loss) -> Array:
        """Tiles are decoded one at a time, since a network may be far larger than its code."""
        scratch = tiling.largest_array(jax.make_jaxpr(lambda: take(self, 0).decoded())())

        def on_tile(tile: "DecodedGenome") -> Array:
            return tile.decoded().mean_loss(x, y, loss)

        return tiling.in_tiles(on_tile, self, scratch, is_spread=True)
