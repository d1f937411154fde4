"""What every genome type offers.

Axes: P genomes, T genomes in a tile, R rows, I inputs, O outputs, H hidden nodes.
"""

import abc
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core import sums, tiling
from neuroevo_jax.core.platform import Form, by_platform, highest, is_native
from neuroevo_jax.core.pytree import Pytree, take
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.tracing import is_ours
from neuroevo_jax.genomes.links import FixedLinks, Links
from neuroevo_jax.genomes.losses import BUILT_IN, Loss, ScaledLoss
from neuroevo_jax.genomes.native import NativeNetwork
from neuroevo_jax.genomes.network import FastNetwork, Network, WeightTable, Wiring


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
    def num_links(self) -> Array:
        """The number of enabled links, [] or [P]."""
        return self.enabled.reshape(*self.num_hidden.shape, -1).sum(axis=-1, dtype="int32")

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

    def narrowed(self, max_hidden: int) -> Self:
        """A population that is cheaper to compute, given that none has more hidden nodes."""
        return self

    def has_network_of(self, kind: type["Genome"]) -> bool:
        """Whether that type's kernels apply, as they do not to a subclass with its own network."""
        return type(self).network is kind.network

    @property
    def has_native_network(self) -> bool:
        """Whether the native kernels can compute the network from its `packet`."""
        return False

    def fast_network(self, form: Form, depth: Array) -> Network:
        """`network` for a tile, given a bound on `num_hidden` that all of the tile share."""
        if is_native(form) and self.has_native_network:
            return FastNetwork(self, NativeNetwork(self))
        return self.network()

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
        return self.map(lambda network, _: _network_loss(network, x, y, loss))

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

        def in_form(form: Form) -> Any:
            @jax.jit
            def single(genome: Genome, argument: Any, depth: Array) -> Any:
                return function(genome.fast_network(form, depth), argument)

            def on_tile(tile: tuple[Genome, Any]) -> Any:
                depth = highest(tile[0].num_hidden.astype(jnp.int32))
                return jax.vmap(single, in_axes=(0, 0, None))(*tile, depth)

            jaxpr = single.trace(*take((self, arguments), 0), np.int32(0)).jaxpr
            if exact := form == "cpu" and not tiling.lone_genomes.value:
                size = tiling.exact_tile_size(len(self), jaxpr)
            else:
                size = tiling.tile_size(form, tiling.largest_array(jaxpr))
            order = None if is_native(form) or len(self) <= size else self.narrow_first()
            return tiling.map_population(on_tile, (self, arguments), size, order, full=exact)

        return by_platform(in_form)


def _network_loss(network: Network, x: Array, y: Array, loss: Loss) -> Array:
    return sums.mean(jax.vmap(loss)(network(x), y))


def _traced_loss(loss: Loss, num_outputs: int, y: Array) -> tuple[Any, Callable[[Any], Loss]]:
    """The values that `loss` closes over, and the loss as a function of those."""
    outputs = jax.ShapeDtypeStruct((num_outputs,), jnp.float32)
    target = jax.ShapeDtypeStruct(y.shape[1:], y.dtype)
    traced = jax.make_jaxpr(lambda *row: loss(*row))(outputs, target)

    def loss_with(constants: Any) -> Loss:
        return lambda *row: jax.core.eval_jaxpr(traced.jaxpr, constants, *row)[0]

    return traced.consts, loss_with


def fused_mean_loss(
    fused: Callable[..., Array], population: Genome, x: Array, y: Array, loss: Loss
) -> Array:
    """`fused(form, population, x, y, loss)`, a type's own kernel for `Genome.mean_loss`.

    Such a kernel has loops that stop at the live part, and so no gradient. This gives it that of
    the plain network.
    """
    chex.assert_shape([x, y], (len(x), None))
    chex.assert_axis_dimension(x, 1, population.arity[0])
    chex.assert_type([population.weights, x], float)
    x = x.astype(jnp.float32)
    # A rule for derivatives may not close over traced values, so the loss hands its own over.
    if isinstance(loss, ScaledLoss) and loss.function in BUILT_IN:
        constants, structure = jax.tree.flatten(loss)
        loss_with: Callable[[Any], Loss] = functools.partial(jax.tree.unflatten, structure)
    else:
        constants, loss_with = _traced_loss(loss, population.arity[1], y)

    @jax.custom_jvp
    def fast(population: Genome, x: Array, y: Array, constants: Any) -> Array:
        return by_platform(lambda form: fused(form, population, x, y, loss_with(constants)))

    def plain(population: Genome, x: Array, y: Array, constants: Any) -> Array:
        def single(genome: Genome) -> Array:
            return _network_loss(genome.network(), x, y, loss_with(constants))

        size = tiling.tile_size("cpu", len(x) * (population.max_hidden + sum(population.arity)))
        return tiling.map_tiles(jax.checkpoint(jax.vmap(single)), population, size)

    fast.defjvp(lambda primals, tangents: jax.jvp(plain, primals, tangents))
    return fast(population, x, y, constants)
