"""Finding a data file on disk, or else fetching it."""

import os
from pathlib import Path

FOLDER_VARIABLE = "NEUROEVO_JAX_DATA"


def fetch(name: str, url: str, sha256: str) -> Path:
    """The file `name` in `$NEUROEVO_JAX_DATA` or the user's cache, downloaded if in neither."""
    chosen = os.environ.get(FOLDER_VARIABLE)
    folders = [Path(chosen).expanduser()] if chosen else []
    if folders and (folders[0] / name).is_file():
        return folders[0] / name

    import pooch

    folders.append(pooch.os_cache("neuroevo_jax"))
    if (folders[-1] / name).is_file():
        return folders[-1] / name
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=name, path=folders[0]))
    except (OSError, ValueError) as error:
        cause = "its SHA-256 was wrong" if "SHA256" in str(error) else type(error).__name__
        raise FileNotFoundError(
            f"{name} is not on this machine, and the download failed ({cause}). Save {url} as "
            f"{folders[0] / name}, or set {FOLDER_VARIABLE} to a folder that holds it"
        ) from error
