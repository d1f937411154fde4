"""What every genome type offers.

Axes: P genomes, T genomes in a tile, R rows, I inputs, O outputs, H hidden nodes.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.platform import Form, by_platform, trip_count
from neuroevo_jax.core.pytree import Pytree, take
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.tiling import largest_array, map_population, tile_size

Loss = Callable[[Array, Array], Array]

# The default on a GPU, TF32, is too coarse to rank fitnesses that differ in the fifth digit.
matmul = functools.partial(jnp.matmul, precision="highest")


class Wiring(NamedTuple):
    """One network on the host, for drawing and exporting.

    Nodes are numbered inputs, bias, hidden, outputs, and are computed in that order.
    """

    weights: np.ndarray  # float64 [nodes, nodes], target by source; zero is no link
    hidden_activation: str
    output_activation: str


class Network(Pytree, abc.ABC):
    """One genome, prepared to be applied many times. This is what an `Objective` receives."""

    genome: Any

    @abc.abstractmethod
    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        """The state [*batch_shape, ...] before the first step."""

    @abc.abstractmethod
    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        """One time step: the next state, and outputs [..., O] for inputs [..., I]."""

    def __call__(self, x: Any) -> Array:
        """Outputs [..., O] for inputs [..., I].

        A recurrent network reads x [..., steps, I] as a sequence, from its initial state.
        """
        x = jnp.asarray(x)
        if not self.genome.recurrent or x.ndim < 2:
            return self.step(self.initial_state(x.shape[:-1]), x)[1]
        sequence = jnp.moveaxis(x, -2, 0)
        state = self.initial_state(x.shape[:-2]).astype(jnp.result_type(x, "float32"))
        return jnp.moveaxis(jax.lax.scan(self.step, state, sequence)[1], 0, -2)


def check_inputs(x: Any, num_inputs: int) -> None:
    """Refuse inputs whose last axis does not fit the network."""
    if x.shape[-1:] != (num_inputs,):
        raise ValueError(
            f"the network takes {num_inputs} inputs, so x must be [..., {num_inputs}]; "
            f"got shape {x.shape}"
        )


class Genome(Pytree, abc.ABC):
    """One genome or, with a leading axis on every array, a population."""

    weights: Array
    num_hidden: Array

    @property
    @abc.abstractmethod
    def arity(self) -> tuple[int, int]:
        """The numbers of inputs and outputs."""

    @property
    @abc.abstractmethod
    def max_hidden(self) -> int:
        """The number of slots for hidden nodes."""

    @property
    @abc.abstractmethod
    def enabled(self) -> Array:
        """A mask, shaped like `weights`, of the links that are in use."""

    @abc.abstractmethod
    def network(self, depth: Array | int | None = None) -> Network:
        """Prepare one genome. `depth` is a bound on `num_hidden` that all of a batch share."""

    @abc.abstractmethod
    def mean_loss(self, x: Array, y: Array, loss: Loss) -> Array:
        """Each genome's mean [P] of `loss(outputs [O], targets [Y])` over x [R, I], y [R, Y]."""

    @abc.abstractmethod
    def outputs(self, x: Array) -> Array:
        """A population's outputs [O, P, R] for x [R, I], all at once and differentiable."""

    @abc.abstractmethod
    def narrowed(self, max_hidden: int) -> Self:
        """A population with fewer slots for hidden nodes, which its genomes must fit."""

    @abc.abstractmethod
    def without(self, links: Any) -> Self:
        """The genome with the links in a mask, shaped like `weights`, disabled."""

    @abc.abstractmethod
    def wiring(self) -> Wiring:
        """One genome's live nodes and enabled links."""

    @property
    def recurrent(self) -> bool:
        """Whether the network keeps state from step to step."""
        return False

    @property
    def is_population(self) -> bool:
        """Whether the arrays have a leading axis."""
        return self.num_hidden.ndim > 0

    @property
    def num_links(self) -> Array:
        """The number of enabled links, [] or [P]."""
        return self.enabled.reshape(*self.num_hidden.shape, -1).sum(axis=-1, dtype="int32")

    def __len__(self) -> int:
        if not self.is_population:
            raise TypeError("a single genome has no length")
        return len(self.num_hidden)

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

    def narrow_first(self, form: Form) -> Array | None:
        """The order in which to fill tiles: on a CPU, a tile costs as much as its widest genome."""
        return stable_order(self.num_hidden, self.max_hidden + 1) if form == "cpu" else None

    def map(self, function: Callable[[Network, Any], Any], arguments: Any = None) -> Any:
        """`function(network, argument)` for each genome and its row of `arguments`, in tiles."""

        @jax.jit
        def single(genome: Genome, argument: Any, depth: Array) -> Any:
            return function(genome.network(depth), argument)

        first = take((self, arguments), 0)
        scratch = largest_array(single.trace(*first, first[0].num_hidden).jaxpr)

        def in_form(form: Form) -> Any:
            def on_tile(tile: tuple[Genome, Any]) -> Any:
                depth = trip_count(form, tile[0].num_hidden.max(), self.max_hidden)
                if isinstance(depth, int):
                    return jax.vmap(lambda g, a: function(g.network(depth), a))(*tile)
                return jax.vmap(single, in_axes=(0, 0, None))(*tile, depth)

            size = tile_size(form, scratch)
            return map_population(on_tile, (self, arguments), size, self.narrow_first(form))

        return by_platform(in_form)
