"""Choosing devices, and keeping the processes of a `jax.distributed` job in step."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.settings import check_count
from neuroevo_jax.storage import archive

Devices = int | Sequence[Any] | None

# Processes trade their values in pieces of this size, so that no length or buffer overflows.
_PIECE_BYTES = 2**26


@dataclasses.dataclass(frozen=True)
class DeviceGroup:
    """The devices of one call. If they span processes, every process makes the same call."""

    devices: tuple[Any, ...]

    @classmethod
    def of(cls, devices: Devices) -> "DeviceGroup":
        """The first so many devices, those listed, or else `jax.default_device` or all."""
        if devices is None and (default := jax.default_device.value) is not None:
            devices = jax.devices(default) if isinstance(default, str) else [default]
        if devices is None or isinstance(devices, int):
            everything = jax.devices()
            number = len(everything) if devices is None else devices
            devices = everything[: check_count("devices", number, 1, len(everything))]
        if not devices or not all(isinstance(device, jax.Device) for device in devices):
            raise ValueError(f"devices must be a count or a list of JAX devices, got {devices!r}")
        group = cls(tuple(dict.fromkeys(devices)))
        if not group.local or group.size not in (1, jax.process_count()):
            raise ValueError("devices must be this process's own, or come from every process")
        return group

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
        """This process's number. Process 0 holds the checkpoint and shows progress."""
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
        own = io.BytesIO()
        archive.dump(value, own)
        data = np.frombuffer(own.getbuffer(), np.uint8)
        lengths = self.gather(np.array(divmod(len(data), _PIECE_BYTES), np.int32)).tolist()
        sizes = [whole * _PIECE_BYTES + rest for whole, rest in lengths]
        # A power of two, because each width compiles a program.
        width = min(_PIECE_BYTES, 1 << max(sizes).bit_length())
        files = [io.BytesIO() for _ in sizes]
        for start in range(0, max(sizes), width):
            piece = data[start : start + width]
            pieces = self.gather(np.pad(piece, (0, width - len(piece))))
            for file, size, row in zip(files, sizes, pieces, strict=True):
                file.write(row[: max(0, size - start)].data)
        return [archive.parse(file) for file in files]

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error in one process is raised in all, which would otherwise wait for it."""
        try:
            yield
        except Exception as error:
            self.exchange(f"process {self.rank}: {error}")
            raise
        if failures := [text for text in self.exchange(None) if text]:
            raise ValueError(failures[0])

    def check_sees_the_same(self, path: Any, progress: int) -> None:
        """Refuse a checkpoint that has not come equally far for every process."""
        if len(set(self.exchange(progress))) > 1:
            raise ValueError(
                f"the processes do not all see the same {path}; use a shared file system"
            )
