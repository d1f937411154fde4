"""Builds the native kernels into the wheel. Without a compiler the wheel is pure Python."""

import runpy
import subprocess
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeKernels(BuildHookInterface):
    def initialize(self, version, build_data):
        builder = runpy.run_path(str(Path(self.root, "neuroevo_jax", "kernels", "build.py")))
        try:
            libraries = builder["build"]()
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"no native kernels, so XLA's will be used: {error}")
            return
        build_data["artifacts"] += [f"/neuroevo_jax/kernels/{path.name}" for path in libraries]
        # They are loaded with ctypes, and so suit any Python.
        system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{system}")
