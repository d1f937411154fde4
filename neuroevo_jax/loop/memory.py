"""How much memory a run needs."""

from collections.abc import Sequence
from typing import Any

import jax

from neuroevo_jax.algorithms.islands import num_islands
from neuroevo_jax.core.platform import device_form, forced_form
from neuroevo_jax.core.pytree import num_bytes
from neuroevo_jax.core.ring import Ring
from neuroevo_jax.core.tiling import TILE_VALUES
from neuroevo_jax.core.tracing import shapes_of
from neuroevo_jax.loop.step import Constants, first_algorithm_state
from neuroevo_jax.results.front import empty_front
from neuroevo_jax.runtime.limits import available_bytes

# About what XLA takes on the host to compile a run.
_COMPILER_BYTES = 3e8


def _large_parts(constants: Constants) -> Any:
    state = first_algorithm_state(constants, jax.random.key(0), None)
    population = constants.algorithm.ask(state)
    return state, population, empty_front(population)


def state_bytes(constants: Constants, device: Any) -> int:
    """The size of a run's state, which holds the last population and the next."""
    with forced_form(device_form(device)):
        return num_bytes(shapes_of(_large_parts, constants))


def _peak_bytes(state: float, device: Any, copies: float = 2) -> float:
    return copies * state + 3 * 4 * min(TILE_VALUES[device_form(device)], 64 * state)


def run_bytes(constants: Constants, device: Any) -> float:
    """An estimate of one run's peak: its state, as much again for breeding, and a few tiles."""
    return _peak_bytes(state_bytes(constants, device), device)


def check_fits(constants: Constants, devices: Sequence[Any]) -> None:
    """Refuse a run that cannot fit on `devices`, each of which has all of it or its own islands."""
    local = [device for device in devices if device.process_index == jax.process_index()]
    device, ring = local[0], Ring(num_islands(constants.algorithm), len(devices))
    share = ring.num_own / ring.num_islands
    if device.platform == "cpu":  # whose devices have one memory between them
        share = min(1, share * len(local))
        needed = _peak_bytes(share * state_bytes(constants, device), device) + _COMPILER_BYTES
    else:  # a card that runs out gives an error and not a kill, so the least that may do is let by
        needed = _peak_bytes(share * state_bytes(constants, device), device, copies=1)
    if needed > (available := available_bytes(device)):
        islands = f" on each of {ring.num_islands:,} islands" * (ring.num_islands > 1)
        raise ValueError(
            f"population_size={constants.algorithm.population_size:,}{islands} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and {device} has {available / 1e9:,.1f} GB left"
        )


def num_fitting(constants: Constants, device: Any) -> int:
    """How many such runs fit on `device` at once, in half its memory."""
    return int(min(available_bytes(device) / 2 / run_bytes(constants, device), 2**20))
