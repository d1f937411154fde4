"""The forward passes in the kernels, for any genome type that has a `packet`."""

import functools
import math
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import tiling
from neuroevo_jax.core.pytree import static
from neuroevo_jax.genomes.activations import ACTIVATIONS
from neuroevo_jax.genomes.losses import BUILT_IN, Loss, ScaledLoss
from neuroevo_jax.genomes.network import Network, check_inputs
from neuroevo_jax.kernels import calls, layouts
from neuroevo_jax.kernels.calls import Call, Packet, Run, Shape, shaped
from neuroevo_jax.kernels.derivatives import with_derivatives_of

# The activations whose slopes backward.h knows.
_SLOPES = "tanh", "sigmoid", "relu"


def _with_batch(size: int, array: Array, has_it: bool) -> Array:
    return array if has_it else jnp.broadcast_to(array, (size, *array.shape))


def _merged(array: Array, axis: int = 0) -> Array:
    """`array` with its leading axis folded into what is then this axis."""
    moved = jnp.moveaxis(array, 0, axis)
    before, (size, length, *after) = moved.shape[:axis], moved.shape[axis:]
    return moved.reshape(*before, size * length, *after)


def _parted(size: int, length: int, arrays: Any) -> list[Array]:
    return [array.reshape(size, length, *array.shape[1:]) for array in arrays]


def packed(run: Run, population: Any) -> Packet:
    """A population's networks. Under `vmap`, a batch is more genomes."""
    genomes = population.packet()
    kind, shape, sizes = genomes.kind, genomes.shape, genomes.sizes

    @jax.custom_batching.custom_vmap
    def pack(*arrays: Array) -> list[Array]:
        return list(calls.pack(run, Packet(kind, shape, arrays, sizes)).arrays)

    @pack.def_vmap
    def batch(size: int, is_batched: list[bool], *arrays: Array) -> Any:
        whole = list(map(functools.partial(_with_batch, size), arrays, is_batched))
        results = _parted(size, whole[0].shape[1], pack(*map(_merged, whole)))
        return results, [True] * len(results)

    return Packet("packed", shape, tuple(pack(*lax.stop_gradient(genomes.arrays))))


def _steps(run: Run, shape: Shape, networks: Any, state: Array, x: Array) -> list[Array]:
    """The last state and the outputs [G, R, T, O], from a state [G, R, S] and x [X, R, T, I].

    Each G / X networks in a row share their inputs.
    """

    @jax.custom_batching.custom_vmap
    def steps(networks: Any, state: Array, x: Array) -> list[Array]:
        size, num_rows, state_size = state.shape
        if not size * num_rows * x.shape[2]:
            return [state, jnp.zeros((size, *x.shape[1:3], shape.num_outputs), jnp.float32)]
        chex.assert_shape(x, (None, num_rows, None, shape.num_inputs))
        chex.assert_equal((len(networks[0]), size % len(x)), (size, 0))
        # Flat, since XLA writes out an empty state of many rows as a constant, row by row.
        results = shaped(state.size), shaped(size, *x.shape[1:3], shape.num_outputs)
        packet, counts = Packet("packed", shape, networks), (*x.shape[1:3], size // len(x))
        last, outputs = run(
            Call("step", packet, (state.ravel(), x), results, (state_size,), counts)
        )
        return [last.reshape(state.shape), outputs]

    @steps.def_vmap
    def batch(size: int, is_batched: Any, networks: Any, state: Array, x: Array) -> Any:
        """A batch of inputs is more rows, and a batch of networks is more networks."""
        state = _with_batch(size, state, is_batched[1])
        _, num_networks, num_rows, _ = state.shape
        if not any(is_batched[0]):
            x = _with_batch(size, x, is_batched[2])
            results = steps(networks, _merged(state, 1), _merged(x, 1))
            split = (r.reshape(num_networks, size, num_rows, *r.shape[2:]) for r in results)
            return [part.swapaxes(0, 1) for part in split], [True, True]
        if is_batched[2] or len(x) > 1:
            x = _merged(_with_batch(size, x, is_batched[2]))
        whole = map(functools.partial(_with_batch, size), networks, is_batched[0])
        results = steps(tuple(map(_merged, whole)), _merged(state), x)
        return _parted(size, num_networks, results), [True, True]

    return steps(networks, state, x)


class PackedNetwork(Network):
    """One genome's live links, listed once for all its steps.

    Gradients and float64 go through the genome's plain network.
    """

    arrays: tuple[Array, ...]  # of a packet of one
    run: Run = static()

    @classmethod
    def of(cls, run: Run, genome: Any) -> "PackedNetwork":
        return cls(genome, packed(run, genome[None]).arrays, run)

    def initial_state(self, batch_shape: tuple[int, ...] = ()) -> Array:
        return jnp.zeros((*batch_shape, self.genome.state_size), jnp.float32)

    def _in_one_call(self, state: Array, x: Array) -> tuple[Array, Array]:
        batch_shape, memory = x.shape[:-2], self.initial_state(x.shape[:-2])
        memory = memory + state if self.genome.recurrent else memory
        rows = x.astype(jnp.float32).reshape(1, math.prod(batch_shape), *x.shape[-2:])
        flat = memory.reshape(*rows.shape[:2], memory.shape[-1])
        flat, outputs = _steps(self.run, self.genome.network_shape, self.arrays, flat, rows)
        state = flat.reshape(memory.shape) if self.genome.recurrent else state
        return state, outputs.reshape(*batch_shape, *outputs.shape[-2:])

    def _plainly(self, state: Array, x: Array) -> tuple[Array, Array]:
        network = self.genome.network()
        if x.shape[-2] != 1:
            return network.steps(state, x)
        state, outputs = network.step(state, x[..., 0, :])
        return state, outputs[..., None, :]

    def steps(self, state: Array, x: Array) -> tuple[Array, Array]:
        check_inputs(x, self.genome.arity[0])
        if jnp.result_type(x, state, "float32") != jnp.float32:
            return self._plainly(state, x)
        fast = with_derivatives_of(PackedNetwork._plainly, PackedNetwork._in_one_call)
        return fast(self, state, x)

    def step(self, state: Array, x: Array) -> tuple[Array, Array]:
        check_inputs(x := jnp.asarray(x), self.genome.arity[0])
        state, outputs = self.steps(state, x[..., None, :])
        return state, outputs[..., 0, :]


def outputs(run: Run, population: Any, x: Array) -> Array:
    """`Genome.outputs` of a feed-forward population."""
    result = shaped(len(population), population.arity[1], len(x))
    call = Call("outputs", population.packet(), [x.T], [result], counts=(len(x),))
    return run(call)[0].swapaxes(0, 1)


def is_built_in(loss: Any, y: Array, num_outputs: int) -> bool:
    """Whether the kernels have this loss, for these targets."""
    is_known = isinstance(loss, ScaledLoss) and loss.function in BUILT_IN
    return is_known and y.shape[1:] == (num_outputs + loss.is_weighted,) and y.dtype == jnp.float32


def _on_rows(kernel: str, population: Any, x: Array, y: Array, weights: Any, loss: Any) -> Call:
    """A call that takes a `LossTask`, and gives a number for each genome."""
    scaling = (jnp.broadcast_to(a, y.shape[1]) for a in (loss.scale, loss.offset))
    shares = jnp.zeros(0) if weights is None else weights
    arrays = [array.astype(jnp.float32) for array in (x.T, y.T, shares, *scaling)]
    sizes = layouts.LOSSES.index(loss.function.__name__), int(weights is not None)
    return Call(kernel, population.packet(), arrays, [shaped(len(population))], sizes, (len(x),))


def mean_loss(run: Run, population: Any, x: Array, y: Array, loss: Any) -> Array:
    """Each feed-forward genome's mean [P] of a built-in loss, which is summed in the same pass."""
    targets, weights = loss.parted(y) if loss.is_weighted else (y, None)

    def on_tile(tile: Any) -> Array:
        return run(_on_rows("loss", tile, x, targets, weights, loss))[0]

    return tiling.map_population(on_tile, population, tiling.share_of_devices(len(population)))


def has_gradient(population: Any, x: Array, y: Array, loss: Loss) -> bool:
    """Whether `summed_loss` takes these matrix genomes and rows."""
    known = ACTIVATIONS.get(population.activation) if population.has_native_network else None
    has_slope = known is not None and known.function in _SLOPES
    return has_slope and x.ndim == 2 and is_built_in(loss, y, population.arity[1])


def summed_loss(run: Run, population: Any, x: Array, y: Array, shares: Array, loss: Any) -> Array:
    """The sum [P] of the rows' losses by their `shares` [R], with a gradient for the weights."""
    chex.assert_shape([x, y, shares], [(len(x), population.arity[0]), (len(x), None), (len(x),)])
    targets, own = loss.parted(y)

    @jax.custom_vjp
    def total(weights: Array, others: Any) -> Array:
        return with_gradient(weights, others)[0]

    def with_gradient(weights: Array, others: Any) -> tuple[Array, Array]:
        genomes, *task = others
        call = _on_rows("gradient", genomes.with_weights(weights), *task)
        losses, slopes = run(call._replace(results=[*call.results, shaped(*weights.shape)]))
        return losses, slopes

    total.defvjp(with_gradient, lambda slopes, each: (each[:, None, None] * slopes, None))
    return total(population.weights, (population, x, targets, shares * own, loss))
