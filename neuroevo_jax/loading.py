"""Opening saved files."""

from typing import Any

# A file holds its classes' tags, which are known once their modules have been imported.
import neuroevo_jax.algorithms
import neuroevo_jax.sweeps.study  # noqa: F401
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.paths import PathLike


def load(path: PathLike) -> Any:
    """Open a saved `Model`, `Result` or `Study`, or a checkpoint. Loading runs no code."""
    return archive.read(path)
