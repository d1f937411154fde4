"""The `.dt` files of Lutz Prechelt's Proben1 benchmark collection."""

import dataclasses

import numpy as np

from neuroevo_jax.files.paths import PathLike, as_path

_COLUMN_KEYS = ("bool_in", "real_in", "bool_out", "real_out")
_ROW_KEYS = ("training_examples", "validation_examples", "test_examples")
MAX_BYTES = 256 * 2**20


@dataclasses.dataclass(frozen=True)
class Proben1:
    """A Proben1 file's rows in their order, with the split that its header gives.

    Attributes:
        x: Inputs, float64 [rows, I].
        y: Outputs, float64 [rows, O].
        num_training: The first rows are for training,
        num_validation: the next for validation,
        num_test: and the last for testing.
    """

    x: np.ndarray = dataclasses.field(repr=False)
    y: np.ndarray = dataclasses.field(repr=False)
    num_training: int
    num_validation: int
    num_test: int


def _parse(text: str) -> Proben1:
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    keys = _COLUMN_KEYS + _ROW_KEYS
    header = {}
    for number, line in lines[: len(keys)]:
        key, _, value = (part.strip().lower() for part in line.partition("="))
        if key not in keys or key in header or not value.isdecimal():
            raise ValueError(f"line {number} should set one of {', '.join(keys)}: {line[:40]!r}")
        header[key] = int(value)
    if missing := [key for key in keys if key not in header]:
        raise ValueError(f"the header lacks {', '.join(missing)}")

    num_inputs = header["bool_in"] + header["real_in"]
    width, split = sum(header[key] for key in _COLUMN_KEYS), [header[key] for key in _ROW_KEYS]
    rows = []
    for number, line in lines[len(keys) :]:
        try:
            row = np.array(line.split(), np.float64)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        if len(row) != width or not np.isfinite(row).all():
            raise ValueError(f"line {number} should hold {width} finite numbers: {line[:80]!r}")
        rows.append(row)
    if len(rows) != sum(split):
        raise ValueError(f"the header promises {sum(split)} rows, but there are {len(rows)}")
    table = np.reshape(rows, (len(rows), width))
    return Proben1(table[:, :num_inputs], table[:, num_inputs:], *split)


def read_proben1(path: PathLike) -> Proben1:
    """Read a Proben1 `.dt` file of up to 256 MiB: seven header lines, then a row on each line."""
    if as_path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return _parse(as_path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"cannot read {path}: it is not UTF-8 text; save it as such") from error
    except ValueError as error:
        raise ValueError(f"cannot read {path} as a Proben1 file: {error}") from error
