"""Dividing a sweep's runs into stacks, and its devices into lanes that take one at a time."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from neuroevo_jax.kernels.choice import device_form
from neuroevo_jax.loop import memory
from neuroevo_jax.runtime.limits import num_cores
from neuroevo_jax.sweeps.execution.plan import Plan
from neuroevo_jax.sweeps.runs import groups

# More genomes than this at once make no card faster.
_MAX_STACKED_GENOMES = 2**20
# Each is a program to compile, so there are few.
_CPU_WIDTHS = 1024, 256, 64, 16
# A run whose state is too large for a stack of this size is too slow for a call's cost to count.
_MAX_CPU_STACK_BYTES = 2**27
# With fewer runs, a CPU saves less than compiling a second program may cost.
_FEWEST_TO_STACK = 64


class Job(NamedTuple):
    """The runs of one stack, and the number that its program holds."""

    numbers: np.ndarray
    width: int


def _num_fitting(plan: Plan, arm: int, device: Any) -> int:
    return memory.num_fitting(plan.experiment.constants(plan.algorithms[arm]), device)


def lanes(plan: Plan, devices: list[Any], batch_size: int | None) -> list[Any]:
    """Each lane's device: one lane on each card, and on a CPU as many as cores and memory allow."""
    if plan.experiment.shared.on_host:
        return devices[:1]  # users' Python need not be safe for threads
    if device_form(devices[0]) != "cpu":
        return devices
    most = min(_num_fitting(plan, arm, devices[0]) for arm in np.unique(plan.shapes))
    most = batch_size * len(devices) if batch_size else max(1, most)
    number = min(max(num_cores(), len(devices)), most)
    return [devices[index % len(devices)] for index in range(number)]


def _width(plan: Plan, arm: int, number: int, lanes: list[Any], batch_size: int | None) -> int:
    """How many runs a program holds, where a `number` of them share this arm's."""
    algorithm, device = plan.algorithms[arm], lanes[0]
    if plan.experiment.shared.on_host:
        return 1
    if device_form(device) != "cpu":
        filling = _MAX_STACKED_GENOMES // algorithm.population_size
        most = batch_size or max(1, min(_num_fitting(plan, arm, device), filling))
        # Equal stacks, at least one for each device, so that a shape compiles once.
        return -(-number // max(-(-number // most), min(number, len(lanes))))
    share = number // (2 * len(lanes))
    has_own_clock = plan.limits.max_seconds < math.inf
    if number < _FEWEST_TO_STACK or share < 2 or has_own_clock:
        return 1
    state = memory.Needs.of(plan.experiment.constants(algorithm), device).state
    in_flight = batch_size * len(set(lanes)) if batch_size else _num_fitting(plan, arm, device)
    most = min(_MAX_CPU_STACK_BYTES // state, in_flight // len(lanes), max(share, 64))
    return next((width for width in _CPU_WIDTHS if width <= most), 1)


def jobs(
    plan: Plan, numbers: np.ndarray, files: np.ndarray, lanes: list[Any], batch_size: int | None
) -> Iterator[Job]:
    """Stacks of the runs with these `numbers`, whose states are in those `files` or else -1."""
    shapes, num_left = plan.shapes[numbers // len(plan.seeds)], len(numbers)
    # A CPU's stacks shrink towards the end, so that its cores finish together.
    takes_turns, fewest = device_form(lanes[0]) == "cpu", -(-num_left // (16 * len(lanes)))
    for places in groups(shapes):
        width = _width(plan, shapes[places[0]], len(places), lanes, batch_size)
        places = places[np.concatenate(groups(files[places] + 1))]
        for alike in (places[files[places] >= 0], places[files[places] < 0]):
            while len(alike):
                share = max(fewest, num_left // (2 * len(lanes))) if takes_turns else width
                own, alike = np.split(alike, [min(width, share)])
                num_left -= len(own)
                yield Job(numbers[own], width)
