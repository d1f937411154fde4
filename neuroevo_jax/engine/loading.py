"""Opening saved files."""

from typing import Any

# A file names its classes, which are known once their modules have been imported.
import neuroevo_jax.engine.run  # noqa: F401
from neuroevo_jax.core import files


def load(path: files.PathLike) -> Any:
    """Open a saved `Model` or `Result`. Nothing in the file is executed."""
    return files.read(path)
