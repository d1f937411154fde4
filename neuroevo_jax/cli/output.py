"""Where commands write, without ever replacing earlier results unasked."""

import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")


def check_writable(path: Path, overwrite: bool, *sources: Path) -> None:
    """Refuse, before any work is done, a file that may not or cannot be written."""
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"--out {path} is a file that this command reads; choose another")
    if path.is_dir():
        raise ValueError(f"{path} is a folder; --out needs a file name")
    if path.exists() and not overwrite:
        raise ValueError(f"{path} already exists; choose another --out, or pass --overwrite")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise ValueError(f"cannot write {path}: {parent} is not a folder that may be written to")


def check_folder(out: Path | None, names: Iterable[str], overwrite: bool) -> None:
    """`check_writable` for the files that a command will put in `out`."""
    for name in names:
        check_writable((out or Path("results", "new")) / name, overwrite or out is None)


def make_folder(out: Path | None, stem: str) -> Path:
    """`out`, or else the first free one of results/stem-1, results/stem-2, ..."""
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        return out
    for number in itertools.count(1):
        folder = Path("results", f"{stem}-{number}")
        try:
            folder.mkdir(parents=True)  # atomic, so jobs that run side by side never share one
        except FileExistsError:
            continue
        break
    return folder


def _as_text(cell: Any) -> Any:
    """A quote before text that a spreadsheet would otherwise run as a formula."""
    if (
        isinstance(cell, str)
        and re.match(r"\s*[=+@-].", cell, re.DOTALL)
        and not _NUMBER.fullmatch(cell)
    ):
        return f"'{cell}"
    return cell


def write_csv(table: Any, path: Path) -> None:
    """Write a DataFrame."""
    from neuroevo_jax.files.paths import replacing

    texts = {name: table[name].map(_as_text) for name in table.select_dtypes(exclude="number")}
    with replacing(path) as file:
        table.assign(**texts).rename(columns=_as_text).to_csv(file, index=False)


def write_figure(figure: Any, path: Path) -> None:
    """Write a matplotlib figure as PNG."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    from neuroevo_jax.files.paths import replacing

    figure.set_dpi(110)
    with replacing(path) as file:
        FigureCanvasAgg(figure).print_png(file)  # `savefig` would draw it twice


def describe_devices() -> str:
    """The devices that JAX uses."""
    import jax

    from neuroevo_jax.kernels.choice import describe
    from neuroevo_jax.runtime.limits import num_cores

    device = jax.local_devices()[0]
    kind = f"{num_cores()} cores" if device.platform == "cpu" else device.device_kind
    number = f"{jax.device_count()} x " if jax.device_count() > 1 else ""
    return f"{number}{device.platform} ({kind}, {describe(device)})"
