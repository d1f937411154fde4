"""Timing that synchronises, warms up and reports its spread."""

import platform
import sys
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from neuroevo_jax import __version__
from neuroevo_jax.kernels.choice import describe
from neuroevo_jax.runtime.limits import num_cores


class Timing(NamedTuple):
    """Seconds: the median of several repeats, and their quartiles."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, seconds: Any) -> "Timing":
        """Summarise measured times."""
        return cls(*np.quantile(seconds, [0.5, 0.25, 0.75]).tolist())

    def __str__(self) -> str:
        median, low, high = (
            f"{1e3 * seconds:,.{2 if self.median < 0.1 else 0}f}" for seconds in self
        )
        return f"{median} ms ({low}-{high})"


def seconds_for(function: Callable[[], Any]) -> float:
    """How long one call takes, until the device has finished it."""
    started = time.perf_counter()
    jax.block_until_ready(function())
    return time.perf_counter() - started


def time_side_by_side(
    functions: Mapping[str, Callable[[], Any]], repeats: int, settle: bool = True
) -> dict[str, Timing]:
    """Time the functions in turns, so that a machine's drift hits all alike.

    Without `settle` they must be warm already.
    """

    def turn(function: Callable[[], Any]) -> float:
        # Warms up, and absorbs the time in which the function before frees its memory.
        if settle:
            seconds_for(function)
        return seconds_for(function)

    rounds = [[turn(function) for function in functions.values()] for _ in range(repeats)]
    return dict(zip(functions, map(Timing.of, np.transpose(rounds)), strict=True))


def peak_bytes() -> int | None:
    """The most memory used so far: the card's, or on a CPU this process's."""
    if stats := jax.local_devices()[0].memory_stats():
        return stats.get("peak_bytes_in_use")
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


def machine() -> dict[str, Any]:
    """The hardware and versions behind a figure."""
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    device = jax.local_devices()[0]
    return {
        "platform": device.platform,
        "device": device.device_kind,
        "processor": names[0] if names else platform.machine(),
        "cores": num_cores(),
        "kernels": describe(device),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "neuroevo_jax": __version__,
        **{package: metadata.version(package) for package in ("jax", "jaxlib", "numpy")},
    }


def describe_machine() -> str:
    """`machine` in one line."""
    line = "{device}; {processor}, {cores} cores, {kernels}; Python {python}, JAX {jax}"
    return line.format(**machine())
