"""How much memory a run needs, and how much a device has."""

import math
import os
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.platform import device_form
from neuroevo_jax.core.pytree import num_bytes
from neuroevo_jax.core.tiling import TILE_VALUES
from neuroevo_jax.engine.step import Setup, begin

_begin = jax.jit(begin)


def device_bytes(device: Any) -> float:
    """The memory of `device`; infinite if that cannot be told."""
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return limit
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return math.inf


def state_bytes(setup: Setup) -> int:
    """The size of a run's state, which holds the last population and the next."""
    return num_bytes(_begin.eval_shape(setup, np.zeros(2, np.uint32), None))


def run_bytes(setup: Setup, device: Any) -> int:
    """An estimate of one run's peak: its state, as much again for breeding, and a few tiles."""
    state = state_bytes(setup)
    tiles = 3 * 4 * min(TILE_VALUES[device_form(device)], 64 * state)
    return 2 * state + tiles


def check_fits(setup: Setup, device: Any) -> None:
    """Refuse a run that cannot fit on `device`."""
    needed, available = run_bytes(setup, device), device_bytes(device)
    if needed > available:
        raise ValueError(
            f"population_size={setup.algorithm.population_size:,} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and {device} has {available / 1e9:,.1f} GB"
        )


def num_fitting(setup: Setup, device: Any) -> int:
    """How many such runs fit on `device` at once, in half its memory."""
    return int(min(device_bytes(device) / 2 / run_bytes(setup, device), 2**20))
