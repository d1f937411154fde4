"""Importing the optional packages."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an error that names the command which installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'this needs {error.name}; in the neuroevo_jax folder, run: pip install ".[{extra}]"'
        ) from error
