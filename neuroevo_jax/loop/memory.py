"""How much memory a run needs."""

from typing import Any

import jax

from neuroevo_jax.core.platform import device_form, forced_form
from neuroevo_jax.core.pytree import num_bytes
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


def run_bytes(constants: Constants, device: Any) -> int:
    """An estimate of one run's peak: its state, as much again for breeding, and a few tiles."""
    state = state_bytes(constants, device)
    tiles = 3 * 4 * min(TILE_VALUES[device_form(device)], 64 * state)
    return 2 * state + tiles


def check_fits(constants: Constants, device: Any) -> None:
    """Refuse a run that cannot fit on `device`."""
    needed = run_bytes(constants, device) + _COMPILER_BYTES * (device.platform == "cpu")
    if needed > (available := available_bytes(device)):
        raise ValueError(
            f"population_size={constants.algorithm.population_size:,} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and {device} has {available / 1e9:,.1f} GB left"
        )


def num_fitting(constants: Constants, device: Any) -> int:
    """How many such runs fit on `device` at once, in half its memory."""
    return int(min(available_bytes(device) / 2 / run_bytes(constants, device), 2**20))
