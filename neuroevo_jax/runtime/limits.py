"""The memory and the cores that this process may use, under Docker and SLURM too."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_OWN_FOLDER, _GROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _group_folders(controller: str) -> Iterator[Path]:
    """This process's control groups for a `controller`, of either version, and their ancestors.

    In a container the group's own folder is mounted as the root, which is the last ancestor.
    """
    for line in _words(_OWN_FOLDER / "cgroup"):
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            root, group = _GROUPS / (controllers and controller), Path(name.lstrip("/"))
            yield from (root / folder for folder in (group, *group.parents))


def host_bytes() -> float:
    """The memory that this process may have in all; infinite if that cannot be told."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for folder in _group_folders("memory"):
        words = _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdecimal()]
    return min(limits)


def _resident_bytes() -> int:
    pages = _words(_OWN_FOLDER / "statm")
    return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") if pages else 0


def available_bytes(device: Any) -> float:
    """The memory of a card or, on a CPU, what this process may have and has not yet taken."""
    return (device.memory_stats() or {}).get("bytes_limit") or host_bytes() - _resident_bytes()


def num_cores() -> int:
    """The cores that this process may keep busy."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for folder in _group_folders("cpu"):
        first_version = _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        share = _words(folder / "cpu.max") or first_version
        if len(share) == 2 and share[0].isdecimal():
            counts.append(math.ceil(int(share[0]) / int(share[1])))
    return min(count or 1 for count in counts)
