"""Opening saved files."""

from typing import Any

import jax

# A file holds its classes' tags, which are known once their modules have been imported.
import neuroevo_jax.algorithms
import neuroevo_jax.sweeps.study  # noqa: F401
from neuroevo_jax.files.paths import PathLike
from neuroevo_jax.models.model import Model
from neuroevo_jax.results import parts


def load(path: PathLike, *, population: bool = True) -> Any:
    """Open a saved `Model`, `Result` or `Study`, or a checkpoint. Loading runs no code.

    With `population=False`, the islands that several processes saved in parts are left unread.
    """
    saved = parts.read(path, population)
    return jax.device_put(saved) if isinstance(saved, Model) else saved
