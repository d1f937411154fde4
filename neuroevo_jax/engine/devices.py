"""Choosing devices, and keeping the processes of a `jax.distributed` job in step."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core import files
from neuroevo_jax.core.settings import check_count

Devices = int | Sequence[Any] | None


@dataclasses.dataclass(frozen=True)
class Team:
    """The devices of one call. If they span processes, every process makes the same call."""

    devices: tuple[Any, ...]

    @classmethod
    def of(cls, devices: Devices) -> "Team":
        """The first so many devices, those listed, or else `jax.default_device` or all."""
        if devices is None and (default := jax.default_device.value) is not None:
            devices = jax.devices(default) if isinstance(default, str) else [default]
        if devices is None or isinstance(devices, int):
            everything = jax.devices()
            number = len(everything) if devices is None else devices
            devices = everything[: check_count("devices", number, 1, len(everything))]
        if not devices or not all(isinstance(device, jax.Device) for device in devices):
            raise ValueError(f"devices must be a count or a list of JAX devices, got {devices!r}")
        team = cls(tuple(dict.fromkeys(devices)))
        if not team.local or team.size not in (1, jax.process_count()):
            raise ValueError("devices must be this process's own, or come from every process")
        return team

    @property
    def local(self) -> list[Any]:
        """This process's devices."""
        return [device for device in self.devices if device.process_index == jax.process_index()]

    @property
    def size(self) -> int:
        """The number of processes."""
        return len({device.process_index for device in self.devices})

    @property
    def rank(self) -> int:
        """This process's number. Only process 0 writes files and shows progress."""
        return jax.process_index() if self.size > 1 else 0

    def gather(self, values: Any) -> np.ndarray:
        """Every process's array, stacked. All processes must call this together."""
        if self.size == 1:
            return np.asarray(values)[None]
        from jax.experimental import multihost_utils

        return multihost_utils.process_allgather(np.asarray(values))

    def exchange(self, value: Any) -> list[Any]:
        """Every process's value, which may be anything that a file can hold."""
        if self.size == 1:
            return [value]
        buffer = io.BytesIO()
        files.dump(value, buffer)
        data = np.frombuffer(buffer.getbuffer(), np.uint8)
        sizes = self.gather(np.uint32(len(data)))
        gathered = self.gather(np.pad(data, (0, int(sizes.max()) - len(data))))
        return [
            files.parse(io.BytesIO(row[:n].data)) for row, n in zip(gathered, sizes, strict=True)
        ]
