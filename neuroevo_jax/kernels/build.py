"""Compiling the CPU's kernels and the card's launcher beside their source.

`pip install` does it; so does running this file. `CXX` names the compiler, and `CXXFLAGS` adds to
its flags.
"""

import functools
import hashlib
import importlib.util
import os
import platform
import runpy
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).parent
_AVX2 = ["-mavx2", "-mfma"]
# From the plainest up. Other processors than x86-64 have the first alone.
FLAGS = {
    "baseline": [],
    "avx2": _AVX2,
    "avx512": [*_AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"],
}
LAUNCHER = "launcher"
_COMMON = "-std=c++17 -shared -fPIC -fvisibility=hidden -Wno-psabi -DNDEBUG"
# After the user's flags, since the kernels rely on how floats round.
_ARITHMETIC = ["-fno-fast-math", "-ffp-contract=fast", "-fno-math-errno"]


@functools.cache
def source_digest() -> str:
    """A hash of all that machine code is made from."""
    sources = [path for suffix in ("h", "cc", "cu") for path in FOLDER.rglob(f"*.{suffix}")]
    texts = (source.read_bytes() for source in [*sorted(sources), FOLDER / "layouts.py"])
    return hashlib.sha256(b"".join(texts)).hexdigest()[:16]


def library_path(name: str) -> Path:
    """Where a build is. Its name holds a hash of the source, so a stale one is never loaded."""
    return FOLDER / f"kernels-{name}-{source_digest()}.so"


def compiler(*flags: str) -> list[str]:
    """The command that makes a shared library of C++ on its standard input."""
    command = shlex.split(f"{os.environ.get('CXX', 'c++')} {_COMMON}")
    command += [*flags, *shlex.split(os.environ.get("CXXFLAGS", "")), *_ARITHMETIC]
    return [*command, f"-I{FOLDER}", "-xc++", "-"]


def _compile(checks: str, name: str) -> Path:
    # A runtime rejects kernels that were built on a newer jaxlib's headers.
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise FileNotFoundError("building needs the headers in jaxlib")
    headers = "-isystem", str(Path(jaxlib.origin).with_name("include"))
    if name == LAUNCHER:
        text, command = '#include "cuda/launch.cc"', [*compiler("-O2", *headers), "-ldl"]
    else:
        text = f'#include "cpu/kernels.cc"\n{checks}'
        command = compiler("-O3", *FLAGS[name], f"-I{FOLDER / 'cpu'}", *headers)
    partial = FOLDER / f"partial-{os.getpid()}-{name}.so"
    subprocess.run([*command, "-o", str(partial)], input=text, text=True, check=True)
    return partial.replace(library_path(name))


def build() -> list[Path]:
    """Compile for every instruction set of this kind of processor, and remove older builds."""
    names = list(FLAGS) if platform.machine().lower() in ("x86_64", "amd64") else ["baseline"]
    names += [LAUNCHER] * (platform.system() == "Linux")  # where alone JAX has CUDA
    # By its path, since an installer runs this file without the package.
    checks = runpy.run_path(str(FOLDER / "layouts.py"))["checks"]()
    with ThreadPoolExecutor() as pool:
        libraries = list(pool.map(functools.partial(_compile, checks), names))
    for stale in set(FOLDER.glob("*.so")) - set(libraries):
        stale.unlink()
    return libraries


if __name__ == "__main__":
    build()
