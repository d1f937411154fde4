"""What every genome type offers.

Axes: P genomes, T genomes in a tile, R rows, I inputs, O outputs, H hidden nodes.
"""

import abc
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core import sums, tiling
from neuroevo_jax.core.precision import full_products
from neuroevo_jax.core.pytree import Pytree, take, where
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.tracing import is_ours
from neuroevo_jax.genomes import scoring
from neuroevo_jax.genomes.links import FixedLinks, Links
from neuroevo_jax.genomes.losses import Loss
from neuroevo_jax.genomes.native import PackedNetwork
from neuroevo_jax.genomes.network import Network, WeightTable, Wiring
from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Packet, Shape


class Genome(Pytree, abc.ABC):
    """One genome or, with a leading axis on every array, a population.

    A type has the fields `weights`, float32 of any shape, and `num_hidden`, int32 []. It writes
    `arity`, `max_hidden`, `network` and `wiring`. All else has a default that follows from those.
    """

    if TYPE_CHECKING:

        @property
        def weights(self) -> Array: ...

        @property
        def num_hidden(self) -> Array: ...

    @property
    @abc.abstractmethod
    def arity(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""

    @property
    @abc.abstractmethod
    def max_hidden(self) -> int:
        """The most hidden nodes that a genome of this shape can have."""

    @abc.abstractmethod
    def network(self) -> Network:
        """One genome, ready to be applied."""

    @abc.abstractmethod
    def wiring(self) -> Wiring:
        """One genome's live nodes and enabled links."""

    @property
    def recurrent(self) -> bool:
        """Whether the network keeps state from step to step."""
        return False

    @property
    def state_size(self) -> int:
        """The numbers that one network keeps from step to step."""
        return jax.eval_shape(lambda: self.network().initial_state()).size if self.recurrent else 0

    @property
    def enabled(self) -> Array:
        """A mask, shaped like `weights`, of the links that are in use."""
        return self.weights != 0

    @property
    def linked(self) -> Array:
        """Those of them that count as links: one whose weight is zero does nothing."""
        return self.enabled & (self.weights != 0)

    @property
    def num_links(self) -> Array:
        """The number of links, [] or [P], with those from the bias."""
        return self.linked.reshape(*self.num_hidden.shape, -1).sum(axis=-1, dtype="int32")

    def links(self) -> Links:
        """A population's links as sets, for the diversity measures."""
        return FixedLinks(self)

    def with_weights(self, weights: Array) -> Self:
        """The same structure with other weights."""
        return self.replace(weights=weights)

    def without(self, links: Any) -> Self:
        """The genome with the links in a mask, shaped like `weights`, disabled."""
        return self.with_weights(jnp.where(links, 0, self.weights))

    def tidied(self) -> Self:
        """A population that a user's function made, as the type's own operators would leave it."""
        return self

    def refilled(self, sources: Self, indices: Array | None = None) -> Self:
        """A population with `sources[indices[i]]` at each place i whose index is not negative.

        Without `indices` that is all of `sources`. A type may write them over its own arrays.
        """
        return sources if indices is None else where(indices >= 0, sources[indices], self)

    def has_network_of(self, kind: type["Genome"]) -> bool:
        """Whether that type's kernels apply, as they do not to a subclass with its own network."""
        return type(self).network is kind.network

    @property
    def bred(self) -> "Genome":
        """The genome that operators work on: this one, or the code that it is decoded from."""
        return self

    @property
    def has_native_network(self) -> bool:
        """Whether the kernels can compute the network, from `network_shape` and `packet`."""
        return False

    @property
    def network_shape(self) -> Shape:
        """What the kernels must know of any network of this type."""
        raise NotImplementedError

    def packet(self) -> Packet:
        """A population as the kernels read it."""
        raise NotImplementedError

    def fast_network(self) -> Network:
        """`network`, in the kernels if they can take it. Only inside `choice.by_platform`."""
        run = choice.runner("step", self.network_shape) if self.has_native_network else None
        return self.network() if run is None else PackedNetwork.of(run, self)

    def weight_table(self, inputs: list[str], outputs: list[str]) -> WeightTable:
        """One genome's weights with a row for each source and a column for each target."""
        wiring = self.wiring()
        hidden = wiring.hidden_names(self.arity)
        rows = [*inputs, "bias", *hidden, *(outputs if self.recurrent else ())]
        weights = wiring.weights[len(inputs) + 1 :, : len(rows)].T
        return WeightTable(weights, rows, hidden + outputs, "source", "target")

    def outputs(self, x: Array) -> Array:
        """A population's outputs [O, P, R] for x [R, I], all at once and differentiable."""
        return jax.vmap(lambda genome: genome.network()(x).T, out_axes=1)(self)

    def has_native_gradient(self, x: Array, y: Array, loss: Loss) -> bool:
        """Whether `native.summed_loss` can stand for `outputs` in refinement on these rows."""
        return False

    def mean_loss(self, x: Array, y: Array, loss: Loss) -> Array:
        """Each genome's mean [P] of `loss(outputs [O], targets [Y])` over x [R, I], y [R, Y]."""
        if self.recurrent or not self.has_native_network:
            return self.map(lambda network, _: sums.mean(jax.vmap(loss)(network(x), y)))
        with full_products():
            return scoring.mean_loss(self, x, y, loss)

    @classmethod
    def from_file(cls, fields: dict[str, Any]) -> Self:
        """Ours stay on the host, since they may not fit one device.

        They are unchecked, since what a user's algorithm has bred under a trace must still open.
        """
        if not is_ours(cls):
            return super().from_file(fields)
        genome = object.__new__(cls)
        genome._normalise(**fields)
        return genome

    @property
    def is_population(self) -> bool:
        """Whether the arrays have a leading axis."""
        return self.num_hidden.ndim > 0

    def __len__(self) -> int:
        if not self.is_population:
            raise TypeError("a single genome has no length")
        return self.num_hidden.shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Self:
        # JAX clamps an index that is out of range, which would hand back the wrong genome.
        if isinstance(index, int | np.integer) and not -len(self) <= index < len(self):
            raise IndexError(f"genome {index} is out of range for a population of {len(self)}")
        return take(self, index)

    def matching(self, num_inputs: int, num_outputs: int) -> Self:
        """This genome, if it fits a problem of the given size."""
        if self.arity != (num_inputs, num_outputs):
            raise ValueError(
                "the network has {} inputs and {} outputs, but the problem has {} and {}".format(
                    *self.arity, num_inputs, num_outputs
                )
            )
        return self

    def plainest(self) -> "Genome":
        """One genome on the host, as the simplest type that holds its network."""
        return self

    def narrow_first(self) -> Array:
        """The order in which to fill tiles, each of which costs as much as its widest genome."""
        return stable_order(self.num_hidden)

    def map(self, function: Callable[[Network, Any], Any], arguments: Any = None) -> Any:
        """`function(network, argument)` for each genome and its row of `arguments`, in tiles."""
        chex.assert_tree_shape_prefix((self, arguments), (len(self),))

        def with_own_network(genome: Genome, argument: Any) -> Any:
            return function(genome.fast_network(), argument)

        def on_platform() -> Any:
            order = None if choice.runner("step") else self.narrow_first()
            return tiling.map_alike(with_own_network, (self, arguments), order)

        with full_products():
            return choice.by_platform(on_platform)
