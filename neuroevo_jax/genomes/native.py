"""The native forward pass of any genome type that the kernels can read."""

from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from neuroevo_jax.core import tiling
from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.genomes.losses import BUILT_IN, Loss, ScaledLoss
from neuroevo_jax.genomes.network import Network, check_inputs
from neuroevo_jax.native import library

# The activations whose slopes backward.h knows.
_SLOPES = "tanh", "sigmoid", "relu"


class Packet(NamedTuple):
    """A population as the kernels whose names begin with `kind` take it."""

    kind: str
    arrays: tuple[Array, ...]
    sizes: tuple[int, ...]


def _step(packet: Packet, num_outputs: int, state: Array, x: Array) -> tuple[Array, Array]:
    """The next state and the outputs [G, R, O], for a state [G, R, S] and x [G or 1, R, I]."""

    @jax.custom_batching.custom_vmap
    def step(arrays: Any, state: Array, x: Array) -> tuple[Array, Array]:
        chex.assert_shape(x, ({1, len(arrays[0])}, state.shape[1], None))
        chex.assert_axis_dimension(state, 0, len(arrays[0]))
        shapes = state.shape, (*state.shape[:2], num_outputs)
        results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
        return tuple(
            library.call(f"{packet.kind}_step", results, (*arrays, state, x), packet.sizes)
        )

    @step.def_vmap
    def batch(size: int, is_batched: Any, arrays: Any, state: Array, x: Array) -> Any:
        """A batch of inputs is more rows, and a batch of genomes is more genomes."""

        def with_batch(array: Array, has_it: bool) -> Array:
            return array if has_it else jnp.broadcast_to(array, (size, *array.shape))

        def merged(array: Array, axis: int) -> Array:
            return jax.lax.collapse(jnp.moveaxis(array, 0, axis), axis, axis + 2)

        state = with_batch(state, is_batched[1])
        _, num_genomes, num_rows, _ = state.shape
        if not any(is_batched[0]):
            results = step(arrays, merged(state, 1), merged(with_batch(x, is_batched[2]), 1))
            split = (r.reshape(num_genomes, size, num_rows, r.shape[-1]) for r in results)
            return tuple(part.swapaxes(0, 1) for part in split), (True, True)
        if is_batched[2] or len(x) > 1:
            x = merged(jnp.broadcast_to(x, (size, num_genomes, *x.shape[-2:])), 0)
        arrays = tuple(
            merged(with_batch(*pair), 0) for pair in zip(arrays, is_batched[0], strict=True)
        )
        results = step(arrays, merged(state, 0), x)
        return tuple(r.reshape(size, num_genomes, *r.shape[1:]) for r in results), (True, True)

    return step(packet.arrays, state.astype(jnp.float32), x.astype(jnp.float32))


class NativeNetwork(Network):
    """One genome's live links, read anew in each step. Its type has `packet` and `state_size`."""

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros((*batch_shape, self.genome.state_size), jnp.float32)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        num_inputs, num_outputs = self.genome.arity
        check_inputs(x, num_inputs)
        rows, memory = x.reshape(1, -1, num_inputs), self.initial_state(x.shape[:-1])
        memory = memory + state if self.genome.recurrent else memory
        flat = memory.reshape(*rows.shape[:2], memory.shape[-1])
        flat, outputs = _step(self.genome[None].packet(), num_outputs, flat, rows)
        state = flat.reshape(memory.shape) if self.genome.recurrent else state
        return state, outputs.reshape(*x.shape[:-1], num_outputs)


def _is_built_in(loss: Any, y: Array, num_outputs: int) -> bool:
    is_known = isinstance(loss, ScaledLoss) and loss.function in BUILT_IN
    return is_known and y.shape[1:] == (num_outputs + loss.is_weighted,) and y.dtype == jnp.float32


def _on_rows(kernel: str, population: Any, x: Array, y: Array, weights: Array, loss: Any) -> Any:
    """A kernel that takes a `LossTask`. For gradients it has a second result."""
    kind, arrays, sizes = population.packet()
    scaling = (jnp.broadcast_to(a, y.shape[1]).astype("f4") for a in (loss.scale, loss.offset))
    rows = *scaling, x.T.astype(jnp.float32), y.T, weights.astype(jnp.float32)
    shapes = [(len(population),), population.weights.shape][: 1 + (kernel == "gradient")]
    results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes]
    sizes = *sizes, BUILT_IN.index(loss.function)
    return library.call(f"{kind}_{kernel}", results, (*arrays, *rows), sizes)


def mean_loss(population: Any, x: Array, y: Array, loss: Any) -> Array:
    """Each feed-forward genome's mean loss [P]. A built-in one is summed in the same pass."""
    if not _is_built_in(loss, y, population.arity[1]):
        return _mean_of_any_loss(population, x, y, loss)
    targets, weights = loss.parted(y) if loss.is_weighted else (y, jnp.zeros(0))

    def on_tile(tile: Any) -> Array:
        return _on_rows("loss", tile, x, targets, weights, loss)[0]

    return tiling.map_population(on_tile, population, tiling.share_of_devices(len(population)))


def has_gradient(population: Any, x: Array, y: Array, loss: Loss) -> bool:
    """Whether `summed_loss` takes these matrix genomes and rows."""
    is_known = population.is_built_in and ACTIVATIONS[population.activation].function in _SLOPES
    return is_known and x.ndim == 2 and _is_built_in(loss, y, population.arity[1])


def summed_loss(population: Any, x: Array, y: Array, shares: Array, loss: Any) -> Array:
    """The sum [P] of the rows' losses by their `shares` [R], with a gradient for the weights."""
    chex.assert_shape([x, y, shares], [(len(x), population.arity[0]), (len(x), None), (len(x),)])
    targets, own = loss.parted(y)

    @jax.custom_vjp
    def total(weights: Array, others: Any) -> Array:
        return with_gradient(weights, others)[0]

    def with_gradient(weights: Array, others: Any) -> tuple[Array, Array]:
        genomes, *task = others
        return tuple(_on_rows("gradient", genomes.with_weights(weights), *task))

    total.defvjp(with_gradient, lambda slopes, each: (each[:, None, None] * slopes, None))
    return total(population.weights, (population, x, targets, shares * own, loss))


def _mean_of_any_loss(population: Any, x: Array, y: Array, loss: Loss) -> Array:
    rows, num_outputs = tiling.tile_rows(x, y), population.arity[1]

    def on_tile(tile: Any) -> Array:
        def forward(columns: Array) -> Array:
            no_state = jnp.zeros((len(tile), columns.shape[1], 0))
            outputs = _step(tile.packet(), num_outputs, no_state, columns[:-1].T[None])[1]
            return outputs.transpose(2, 0, 1)

        return tiling.mean_row_loss("cpu", forward, loss, rows)

    size = tiling.tile_size("cpu", rows[0].shape[-1] * num_outputs)
    return tiling.map_population(on_tile, population, size)
