"""Compiling the kernels beside their source. `pip install` does it; so does running this file.

`CXX` names the compiler, and `CXXFLAGS` adds to its flags.
"""

import hashlib
import importlib.util
import os
import platform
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
_COMMON = "-std=c++17 -O3 -shared -fPIC -fvisibility=hidden"
# After the user's flags, since the kernels rely on how floats round.
_ARITHMETIC = ["-fno-fast-math", "-ffp-contract=fast", "-fno-math-errno"]


def library_path(name: str) -> Path:
    """Where a build is. Its name holds a hash of the source, so a stale one is never loaded."""
    sources = sorted([*FOLDER.glob("*.h"), *FOLDER.glob("*.cc")])
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    return FOLDER / f"kernels-{name}-{digest.hexdigest()[:8]}.so"


def _compile(name: str) -> Path:
    # A runtime rejects kernels that were built on a newer jaxlib's headers.
    jaxlib = importlib.util.find_spec("jaxlib")
    if jaxlib is None or jaxlib.origin is None:
        raise FileNotFoundError("building needs the headers in jaxlib")
    headers, target = Path(jaxlib.origin).with_name("include"), library_path(name)
    partial = target.with_name(f"partial-{os.getpid()}-{name}.so")
    command = shlex.split(f"{os.environ.get('CXX', 'c++')} {_COMMON} -Wno-psabi -DNDEBUG")
    command += [*FLAGS[name], *shlex.split(os.environ.get("CXXFLAGS", "")), *_ARITHMETIC]
    command += ["-isystem", str(headers), str(FOLDER / "kernels.cc"), "-o", str(partial)]
    subprocess.run(command, check=True)
    return partial.replace(target)


def build() -> list[Path]:
    """Compile for every instruction set of this kind of processor, and remove older builds."""
    names = list(FLAGS) if platform.machine().lower() in ("x86_64", "amd64") else ["baseline"]
    with ThreadPoolExecutor() as pool:
        libraries = list(pool.map(_compile, names))
    for stale in set(FOLDER.glob("*.so")) - set(libraries):
        stale.unlink()
    return libraries


if __name__ == "__main__":
    build()
