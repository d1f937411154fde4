"""Opening saved files."""

from typing import Any

# A file names its classes, which are known once their modules have been imported.
import neuroevo_jax.engine.study  # noqa: F401
from neuroevo_jax.core import files


def load(path: files.PathLike) -> Any:
    """Open a saved `Model`, `Result` or `Study`, or a checkpoint. Loading runs no code."""
    return files.read(path)
