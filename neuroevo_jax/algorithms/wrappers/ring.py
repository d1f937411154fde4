"""Islands around a ring, dealt to devices in order, and the little that those exchange.

Axes: N islands, n of them on each device, A genomes on an island. Where the devices do not divide
N, the last places hold stand-ins, which nothing reads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.tiling import DEVICE_AXIS, equal_tiles
from neuroevo_jax.kernels.choice import by_platform, is_on_cpu, runner
from neuroevo_jax.kernels.recycling import fenced

# Inside a `shard_map` over DEVICE_AXIS, `with dealt_to(num_devices):` makes each hold its own.
dealt_to = jax.make_user_context(1)
# A CPU takes small islands side by side, up to so many genomes.
_GENOMES_IN_A_GROUP = 4096


def joined(tree: Any) -> Any:
    """Arrays [n, A, ...] as [n A, ...]."""
    return jax.tree.map(lambda a: a.reshape(a.shape[0] * a.shape[1], *a.shape[2:]), tree)


def parted(tree: Any, num_islands: int) -> Any:
    """Arrays [n A, ...] as [n, A, ...]."""
    return jax.tree.map(lambda a: a.reshape(num_islands, len(a) // num_islands, *a.shape[1:]), tree)


def resized(tree: Any, wanted: int, num_islands: int) -> Any:
    """The shapes that the arrays of so many islands would have for the `wanted` number."""
    return jax.tree.map(
        lambda a: jax.ShapeDtypeStruct((a.shape[0] // num_islands * wanted, *a.shape[1:]), a.dtype),
        tree,
    )


def _in_turn(function: Callable[[Any], Any], islands: Any, num_islands: int) -> Any:
    single = jax.jit(lambda island: function(island))
    shapes = single.eval_shape(take(islands, 0))

    def work(place: Array, results: Any) -> Any:
        own = lax.optimization_barrier(single(lax.optimization_barrier(take(islands, place))))
        return jax.tree.map(lambda every, new: every.at[place].set(new), results, own)

    # XLA would unroll a loop that it knew to run once, and round differently.
    end = lax.optimization_barrier(jnp.int32(num_islands))
    empty = jax.tree.map(lambda s: jnp.zeros((num_islands, *s.shape), s.dtype), shapes)
    return lax.fori_loop(jnp.int32(0), end, work, empty)


class Ring(NamedTuple):
    """One device's view of the islands."""

    num_islands: int
    num_devices: int

    @property
    def num_own(self) -> int:
        """n."""
        return -(-self.num_islands // self.num_devices)

    def places_of(self, device: Any) -> Any:
        """The numbers [n] of the islands on the device at this place; from N on, stand-ins."""
        return device * self.num_own + np.arange(self.num_own, dtype=np.int32)

    @property
    def numbers(self) -> Array:
        """`places_of` this device."""
        device = 0 if self.num_devices == 1 else lax.axis_index(DEVICE_AXIS)
        return jnp.asarray(self.places_of(device), jnp.int32)

    def parted(self, tree: Any) -> Any:
        """Arrays for all of this device's genomes, as [n, A, ...]."""
        return parted(tree, self.num_own)

    def each(self, function: Callable[[Any], Any], islands: Any) -> Any:
        """`function` of each of this device's `islands`.

        On a CPU an island gets the same bits, whichever others share its device.
        """

        def on_platform() -> Any:
            if is_on_cpu():
                return _in_turn(function, islands, self.num_own)
            if self.num_own == 1:
                return take(function(take(islands, 0)), None)
            return jax.vmap(function)(islands)

        return by_platform(on_platform)

    def in_groups(self, function: Callable[[Any], Any], islands: Any, size: int) -> Any:
        """`each`, for a `function` that works under `vmap`, and islands of `size` genomes.

        An island always has the same place in a group of the same shape, and so the same bits.
        """
        width = equal_tiles(self.num_islands, max(1, _GENOMES_IN_A_GROUP // size))

        def on_platform() -> Any:
            if width == 1 or (run := runner("fence")) is None:
                return self.each(function, islands)

            def on_group(group: Any) -> Any:
                return fenced(run, jax.vmap(function)(fenced(run, group)))

            if self.num_devices == 1 and width == self.num_islands:
                return on_group(islands)
            if self.num_devices == 1 and self.num_islands % width == 0:
                num_groups = self.num_islands // width
                return joined(_in_turn(on_group, parted(islands, num_groups), num_groups))
            num_before = 0 if self.num_devices == 1 else self.numbers[0] % width
            num_groups = -(-(self.num_own + (self.num_devices > 1) * (width - 1)) // width)
            places = (jnp.arange(num_groups * width) - num_before).clip(0, self.num_own - 1)
            results = _in_turn(on_group, parted(take(islands, places), num_groups), num_groups)
            return take(joined(results), num_before + jnp.arange(self.num_own))

        return by_platform(on_platform)

    def from_devices(self, tree: Any) -> Any:
        """Every device's arrays, stacked."""
        return take(tree, None) if self.num_devices == 1 else lax.all_gather(tree, DEVICE_AXIS)

    def gathered(self, islands: Any) -> Any:
        """The arrays [N, ...] of all islands, from this device's [n, ...]."""
        return take(joined(self.from_devices(islands)), slice(self.num_islands))

    def fetched(self, items: Any, indices: Array) -> Any:
        """The few items at `indices` [K] among those of all devices, each of which has `items`."""
        owners, places = jnp.divmod(indices, len(jax.tree.leaves(items)[0]))
        return take(self.from_devices(take(items, places)), (owners, jnp.arange(len(indices))))

    def from_neighbours(self, islands: Any) -> Any:
        """For each of this device's islands, what the one before it around the ring has."""
        last = take(islands, (self.num_islands - 1 - self.numbers[0]).clip(0, self.num_own - 1))
        if self.num_devices > 1:
            in_use = -(-self.num_islands // self.num_own)
            links = [(device, (device + 1) % in_use) for device in range(in_use)]
            last = lax.ppermute(last, DEVICE_AXIS, links)
        return jax.tree.map(lambda one, own: jnp.concatenate([one[None], own[:-1]]), last, islands)
