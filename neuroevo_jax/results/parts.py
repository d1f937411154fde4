"""A checkpoint of islands in parts: a file from each process, in a folder beside the result.

The result is written last and names its parts, so a kill at any moment leaves a whole checkpoint.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np

from neuroevo_jax.algorithms.wrappers.islands import num_islands
from neuroevo_jax.algorithms.wrappers.ring import joined, parted
from neuroevo_jax.core.pytree import take
from neuroevo_jax.files.paths import PathLike, as_path
from neuroevo_jax.results.result import Result
from neuroevo_jax.storage import archive

_NAME = r"\d+-\d+-of-\d+\.npz"


def folder_of(path: Path) -> Path:
    """Where the parts of this checkpoint lie."""
    return Path(f"{path}.islands")


def part_name(generation: int, rank: int, num_processes: int) -> str:
    """The name of a process's file."""
    return f"{generation}-{rank + 1}-of-{num_processes}.npz"


def islands_of(checkpoint: Any) -> tuple[Any, ...]:
    """What a checkpoint has for each island."""
    return checkpoint.genomes, checkpoint.evaluation, checkpoint.continuation.algorithm_state


def with_islands(checkpoint: Any, islands: tuple[Any, ...], parts: Any = None) -> Result:
    """`checkpoint` with other `islands_of` it, or with the `parts` that hold them."""
    continuation = checkpoint.continuation.replace(algorithm_state=islands[2], parts=parts)
    kept = None if parts else checkpoint.kept  # which would be just one process's
    return checkpoint.replace(
        genomes=islands[0], evaluation=islands[1], continuation=continuation, kept=kept
    )


def _read_part(path: Path, name: str) -> Any:
    if not (re.fullmatch(_NAME, name) and (file := folder_of(path) / name).is_file()):
        raise ValueError(
            f"{path} keeps its islands in {folder_of(path)}, which lacks {name}; "
            "ne.load(path, population=False) opens the rest"
        )
    return archive.read(file)


def assembled(path: Path, saved: Any, wanted: np.ndarray | None = None) -> Result:
    """The checkpoint `saved` at `path` with the `wanted` islands, in order; by default all."""
    parts, every = saved.continuation.parts, np.arange(num_islands(saved.algorithm))
    wanted = every if wanted is None else wanted
    if parts is None:
        if len(wanted) == len(every):
            return saved
        return with_islands(saved, joined(take(parted(islands_of(saved), len(every)), wanted)))
    islands: Any = None
    for name, numbers in parts.items():
        if not (is_wanted := np.isin(numbers, wanted)).any():
            continue
        part = parted(_read_part(path, name), len(numbers))
        islands = islands or jax.tree.map(
            lambda a: np.empty((len(wanted), *a.shape[1:]), a.dtype), part
        )
        places = np.searchsorted(wanted, np.array(numbers)[is_wanted])
        for into, own in zip(jax.tree.leaves(islands), jax.tree.leaves(part), strict=True):
            into[places] = own[is_wanted]
    return with_islands(saved, joined(islands))


def read(path: PathLike, population: bool = True) -> Any:
    """`archive.read`, with the islands of a checkpoint in parts if the `population` is wanted."""
    saved = archive.read(path)
    if not (isinstance(saved, Result) and saved.continuation and saved.continuation.parts):
        return saved
    return assembled(as_path(path), saved) if population else saved.replace(continuation=None)


def clear(path: Path, kept: Collection[str] = ()) -> None:
    """Remove the parts that the checkpoint at `path` no longer names, and unfinished ones."""
    for file in folder_of(path).glob("*"):
        if file.name not in kept and re.fullmatch(rf"{_NAME}|\.{_NAME}\.\w+\.partial", file.name):
            file.unlink(missing_ok=True)
