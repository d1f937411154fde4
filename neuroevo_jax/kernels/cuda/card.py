"""What the kernels need to run on the cards at hand, and compiling for those with NVRTC."""

from typing import Any

import jax

from neuroevo_jax.kernels.build import FOLDER
from neuroevo_jax.kernels.cuda import launching


class Unavailable(Exception):
    """Why the kernels cannot run on the cards."""


def _nvrtc() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # which loads the library
    except (ImportError, OSError, RuntimeError) as error:
        raise Unavailable('NVRTC is missing, which pip install ".[cuda]" brings') from error
    return nvrtc


def _cubin(text: str, options: tuple[str, ...]) -> bytes:
    """Machine code, since a driver refuses PTX from a newer NVRTC. This needs no card."""
    nvrtc = _nvrtc()
    flags = [flag.encode() for flag in (*options, f"-I{FOLDER}", f"-I{launching.DEVICE_FOLDER}")]
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"image.cu", 0, [], [])
    try:
        if nvrtc.nvrtcCompileProgram(program, len(flags), flags)[0]:
            log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
            nvrtc.nvrtcGetProgramLog(program, log)
            raise RuntimeError(
                "NVRTC could not compile a kernel; NEUROEVO_JAX_KERNELS=xla runs without them:\n"
                + log[:-1].decode(errors="replace")
            )
        code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, code)
        return bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def target_for(architecture: int, *options: str) -> launching.Target:
    """Cards of a compute capability, such as 90 for an H100."""
    nvrtc = _nvrtc()
    version = "{1}.{2}".format(*nvrtc.nvrtcVersion())
    if architecture not in nvrtc.nvrtcGetSupportedArchs()[1]:
        raise Unavailable(f"NVRTC {version} cannot compile for sm_{architecture}")
    # Functions without annotations are then the card's, so the shared source needs none.
    own = "--std=c++17", f"--gpu-architecture=sm_{architecture}", "-default-device"
    # The version is there to tell kept images apart.
    return launching.Target("on_card", _cubin, (*own, f"-DNVRTC={version}", *options))


def _architecture() -> int:
    try:
        cards = jax.local_devices(backend="cuda")
    except RuntimeError as error:
        raise Unavailable("the CUDA kernels need an NVIDIA card") from error
    capabilities = {card.compute_capability for card in cards}
    if len(capabilities) > 1:
        raise Unavailable("the cards are of different generations")
    return int(capabilities.pop().replace(".", ""))


def target() -> launching.Target:
    """This process's cards, ready for launches."""
    architecture = _architecture()
    try:
        driver = launching.launcher().driver_version() // 1000
    except OSError as error:
        raise Unavailable("the launcher was not built; install with a C++ compiler") from error
    if not driver:
        raise Unavailable("the driver, libcuda.so.1, is missing")
    if driver < (needed := _nvrtc().nvrtcVersion()[1]):
        raise Unavailable(f"the driver has CUDA {driver}, and NVRTC needs {needed}")
    found = target_for(architecture)
    launching.register(found.handler, "CUDA")
    return found
