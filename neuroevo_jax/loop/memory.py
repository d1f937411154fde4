"""How much memory a run needs."""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from neuroevo_jax.algorithms.wrappers.islands import num_islands
from neuroevo_jax.algorithms.wrappers.ring import Ring
from neuroevo_jax.core.pytree import num_bytes
from neuroevo_jax.core.tiling import TILE_VALUES
from neuroevo_jax.core.tracing import shapes_of
from neuroevo_jax.kernels import choice
from neuroevo_jax.loop.step import Constants, first_algorithm_state
from neuroevo_jax.results.front import empty_front
from neuroevo_jax.runtime.limits import available_bytes

# About what XLA takes on the host to compile a run.
_COMPILER_BYTES = 3e8


def _large_parts(constants: Constants) -> Any:
    state = first_algorithm_state(constants, jax.random.key(0), None)
    population = constants.algorithm.ask(state)
    bred = population.bred
    scratch = choice.scratch(bred.packet()) if bred.has_native_network else []
    return (state, population, empty_front(population)), [jnp.zeros_like(a) for a in scratch]


class Needs(NamedTuple):
    """The bytes that a run takes on one kind of device."""

    state: int  # which holds the last population and the next
    scratch: int  # of the kernels
    tile: int  # at most; runs that are stacked share theirs

    @classmethod
    def of(cls, constants: Constants, device: Any) -> "Needs":
        with choice.forced_form(form := choice.device_form(device)):
            state, scratch = map(num_bytes, shapes_of(_large_parts, constants))
        return cls(state, scratch, 4 * TILE_VALUES["cpu" if form == "cpu" else "gpu"])

    def peak(self, number: float = 1, copies: float = 2) -> float:
        """Of a `number` of runs: their states, as much again for breeding, and a few tiles."""
        state = number * self.state
        return copies * state + number * self.scratch + 3 * min(self.tile, 256 * state)


def run_bytes(constants: Constants, device: Any) -> float:
    """An estimate of one run's peak."""
    return Needs.of(constants, device).peak()


def check_fits(constants: Constants, devices: Sequence[Any]) -> None:
    """Refuse a run that cannot fit on `devices`, each of which has all of it or its own islands."""
    local = [device for device in devices if device.process_index == jax.process_index()]
    device, ring = local[0], Ring(num_islands(constants.algorithm), len(devices))
    share, needs = ring.num_own / ring.num_islands, Needs.of(constants, device)
    if device.platform == "cpu":  # whose devices have one memory between them
        needed = needs.peak(min(1, share * len(local))) + _COMPILER_BYTES
    else:  # a card that runs out gives an error and not a kill, so the least that may do is let by
        needed = needs.peak(share, copies=1)
    if needed > (available := available_bytes(device)):
        islands = f" on each of {ring.num_islands:,} islands" * (ring.num_islands > 1)
        raise ValueError(
            f"population_size={constants.algorithm.population_size:,}{islands} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and {device} has {available / 1e9:,.1f} GB left"
        )


def num_fitting(constants: Constants, device: Any) -> int:
    """How many such runs fit on `device` at once, in half its memory."""
    needs, room = Needs.of(constants, device), available_bytes(device) / 2
    if choice.device_form(device) == "cpu":  # where each has a thread, and tiles of its own
        return int(min(room / needs.peak(), 2**20))
    return bisect.bisect(range(1, 2**20 + 1), room, key=needs.peak)
