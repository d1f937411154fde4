"""The CUDA kernels on a CPU, for testing them without a card. It needs Linux and a C++ compiler."""

import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

from neuroevo_jax.kernels.build import compiler
from neuroevo_jax.kernels.cuda import launching


def _library(text: str, command: tuple[str, ...]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.so")
        subprocess.run([*command, "-o", path], input=text, text=True, check=True)
        return path.read_bytes()


@functools.cache
def target() -> launching.Target:
    """The emulator, ready for launches."""
    command = compiler("-O1", "-fno-strict-aliasing", f"-I{launching.DEVICE_FOLDER}")
    emulator = launching.Target("emulated", _library, tuple(command))
    with tempfile.NamedTemporaryFile() as file:
        file.write(launching.image(emulator, '#include "cuda/emulator/driver.cc"'))
        file.flush()
        driver = ctypes.CDLL(file.name, ctypes.RTLD_GLOBAL)  # images find their threads in it
    launching.launcher().use_emulator(ctypes.c_void_p(driver._handle))
    launching.register(emulator.handler, "cpu")
    return emulator
