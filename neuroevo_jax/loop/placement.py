"""Moving a run's islands between the host and a mesh of devices. A process handles its own."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.wrappers.ring import Ring, joined, parted
from neuroevo_jax.core.pytree import field_values, is_key, take
from neuroevo_jax.core.tiling import DEVICE_AXIS
from neuroevo_jax.loop.step import RunState

# The fields of a `RunState` that have entries for each island. Every device has all of the others.
DEALT = "algorithm", "population", "evaluation"
_SPECS: dict[str, Any] = {
    name: jax.P(DEVICE_AXIS) if name in DEALT else jax.P() for name in RunState.__annotations__
}
SPECS = RunState(**_SPECS)


def with_dealt(state: RunState, function: Callable[[Any], Any]) -> RunState:
    """`state` with `function` of each field that is dealt out."""
    return state.replace(**{name: function(getattr(state, name)) for name in DEALT})


def _local_places(num_islands: int, devices: Sequence[Any]) -> np.ndarray:
    ring, here = Ring(num_islands, len(devices)), jax.process_index()
    own = [place for place, device in enumerate(devices) if device.process_index == here]
    return np.concatenate([ring.places_of(place) for place in own])


def held_islands(num_islands: int, devices: Sequence[Any]) -> np.ndarray:
    """The numbers of the islands on this process's devices, which may be none."""
    return (places := _local_places(num_islands, devices))[places < num_islands]


def needed_islands(num_islands: int, devices: Sequence[Any]) -> np.ndarray:
    """Those that `to_devices` needs. Stand-ins begin as copies of the last."""
    return np.unique(np.minimum(_local_places(num_islands, devices), num_islands - 1))


def _on_numbers(function: Callable[[Any], Any], leaf: Any) -> Any:
    """`function` of an array, which may be of keys."""
    if not is_key(leaf):
        return function(leaf)
    numbers = function(jax.random.key_data(leaf))
    return jax.random.wrap_key_data(numbers, impl=jax.random.key_impl(leaf))


def to_devices(state: RunState, num_islands: int, mesh: Any) -> RunState:
    """On the mesh, a `state` of the host that has the `needed_islands`."""
    devices, dealt = list(mesh.devices), jax.NamedSharding(mesh, jax.P(DEVICE_AXIS))
    ring, given = Ring(num_islands, len(devices)), needed_islands(num_islands, devices)

    def put(array: Any) -> Any:
        islands = parted(np.asarray(array), len(given))
        rows = ring.num_own * islands.shape[1]

        def shard(index: Any) -> np.ndarray:
            numbers = np.minimum(ring.places_of(index[0].start // rows), num_islands - 1)
            return joined(take(islands, np.searchsorted(given, numbers)))

        return jax.make_array_from_callback((len(devices) * rows, *array.shape[1:]), dealt, shard)

    shared = jax.device_put(with_dealt(state, lambda _: None), jax.NamedSharding(mesh, jax.P()))
    own = {name: value for name, value in field_values(state).items() if name in DEALT}
    return shared.replace(**jax.tree.map(lambda leaf: _on_numbers(put, leaf), own))


def to_host(state: RunState, num_islands: int, mesh: Any) -> RunState:
    """From the mesh, a state that has the `held_islands`."""
    devices = list(mesh.devices)
    num_held, num_places = (
        len(held_islands(num_islands, devices)),
        len(devices) * Ring(num_islands, len(devices)).num_own,
    )

    def get(array: Any) -> np.ndarray:
        shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start)
        return np.concatenate([shard.data for shard in shards])[
            : len(array) // num_places * num_held
        ]

    own = with_dealt(state, lambda tree: jax.tree.map(lambda leaf: _on_numbers(get, leaf), tree))
    return jax.device_get(own)
