"""A CSV, TSV, aligned or xlsx file as a table of texts, indexed by line number."""

import csv
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neuroevo_jax.core.extras import require
from neuroevo_jax.fitting.columns import bare_name
from neuroevo_jax.fitting.numbers import DRESSED

MAX_BYTES, MAX_ROWS, MAX_COLUMNS = 200 * 2**20, 1_000_000, 2000
_MAX_TITLE_LINES = 100
_SEPARATORS = ",\t;| "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_LAYOUT_HINT = (
    "If the column names are on another line, check the target's name or give --header-row. "
    "If the separator was misjudged, give it with --separator"
)


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"it has {size:,} {what}, and the limit is {limit:,}")


def _header_separator(header: str) -> str:
    # Names may hold spaces, so a space separates only where nothing else does.
    unquoted = re.sub(r'"[^"]*"', "name", header)
    mark = max(_SEPARATORS[:-1], key=unquoted.count)
    return " " if mark not in unquoted and " " in unquoted.strip() else mark


def _header_among(rows: Sequence[Sequence[str]], name: str | None) -> int:
    """The place of the row with the most names among the first that hold `name`, or 0.

    A title has fewer, and so has a row of data. Row labels may have a column without a name.
    """

    def num_names(place: int) -> tuple[int, int]:
        cells = [rows[place][0] or "labels", *filter(None, rows[place][1:])]
        return sum(not re.fullmatch(DRESSED, cell) for cell in cells), len(cells)

    holding = [
        place for place, row in enumerate(rows) if name and bare_name(name) in map(bare_name, row)
    ]
    return max(holding, key=num_names, default=0)


def _header_line(lines: list[str], last: str, separator: str | None, name: str | None) -> int:
    """The same among lines of text, of which one that is not split like the last is a title."""

    def cells(line: str, mark: str) -> list[str]:
        line = line.strip(" ")[: csv.field_size_limit()]
        return [
            cell.strip() for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True))
        ]

    def as_header(line: str) -> list[str]:
        own = cells(line, mark := separator or _header_separator(line))
        return own if mark != " " or len(own) == len(cells(last, mark)) else []

    return _header_among([as_header(line) for line in lines], name)


def _split(lines: list[str], first: int, separator: str) -> pd.DataFrame:
    """The cells of the lines from the one at `first` on, by the line on which each row begins."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    texts: list[str] = []
    starts, ends = [first + 1], [0]
    try:
        for row in reader:  # a quoted cell can span lines
            texts += row
            starts.append(first + 1 + reader.line_num)
            ends.append(len(texts))
    except csv.Error as error:
        raise ValueError(
            f"line {starts[-1]}: {error}, with {separator!r} as the separator. {_LAYOUT_HINT}"
        ) from error
    widths = np.diff(ends)
    num_named = 1 + max((n for n in range(widths[0]) if texts[n].strip()), default=0)
    if (is_odd := (widths > widths[0]) | ((widths > 0) & (widths < num_named))).any():
        odd = is_odd.argmax()
        raise ValueError(
            f"line {starts[odd]} has {widths[odd]} cells and line {first + 1} has {num_named}, "
            f"with {separator!r} as the separator. {_LAYOUT_HINT}"
        )
    cells = np.full((len(widths), widths[0]), "", object)
    cells[np.arange(widths[0]) < widths[:, None]] = np.fromiter(
        map(str.strip, texts), object, len(texts)
    )
    return pd.DataFrame(cells, np.array(starts[:-1]), dtype=object, copy=False)


def _read_text(
    path: Path, separator: str | None, encoding: str, header_row: int | None, name: str | None
) -> pd.DataFrame:
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it cannot be read as {encoding} text ({error}); give its encoding with --encoding, "
            "such as cp1252 or utf-16"
        ) from error
    if "\0" in text:
        raise ValueError("it holds NUL bytes; if it is text, try --encoding utf-16-le")
    _check_size("lines", text.count("\n"), MAX_ROWS + 100)
    lines = text.split("\n")
    separator = _SEPARATOR_NAMES.get(separator or "", separator)
    if declared := re.fullmatch(r'"?sep=(.)"?', lines[0]):  # Excel's own
        separator, lines[0] = separator or declared[1], ""
    if separator and len(separator) != 1:
        raise ValueError(f"--separator takes one character, tab or space; got {separator!r}")
    blank = [n for n, line in enumerate(lines) if not line.strip(_SEPARATORS)]
    filled = np.delete(np.arange(len(lines)), blank)
    filled = filled[filled + 1 >= (header_row or 1)]
    if not filled.size:
        raise ValueError("it is empty" if not header_row else f"it ends before line {header_row}")
    first = int(filled[0])
    if header_row is None:
        titles = [lines[n] for n in filled[:_MAX_TITLE_LINES]]
        first = int(filled[_header_line(titles, lines[filled[-1]], separator, name)])
    separator = separator or _header_separator(lines[first])
    empty_rows = [n + 1 for n in blank if lines[n].strip()]
    for n in blank:
        lines[n] = ""
    body = [line.strip(" ") + "\n" for line in lines[first:]]
    _check_size("columns", len(body[0].split(None if separator == " " else separator)), MAX_COLUMNS)
    cells = _split(body, first, separator)
    cells.attrs = {"separator": separator, "empty_rows": empty_rows}
    return cells


def _as_text(cell: object) -> str:
    """A cell that holds the number 8.125 gives 8.1250, which cannot be read as thousands."""
    looks_grouped = isinstance(cell, float) and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(cell))
    return f"{cell}0" if looks_grouped else str(cell).strip()


def _read_excel(
    path: Path, sheet: str | None, header_row: int | None, name: str | None
) -> pd.DataFrame:
    require("openpyxl", "excel")
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size("bytes unpacked", sum(i.file_size for i in archive.infolist()), MAX_BYTES)
        with pd.ExcelFile(path, engine="openpyxl") as book:
            sheets = [
                name
                for name in book.sheet_names
                if not pd.read_excel(book, name, nrows=50, header=None).empty
            ]
            if sheet not in sheets and (sheet is not None or len(sheets) != 1):
                raise ValueError(f"choose a sheet with --sheet; those with data are {sheets}")
            cells = (
                pd.read_excel(
                    book, sheet or sheets[0], header=None, dtype=object, keep_default_na=False
                )
                .map(_as_text, na_action="ignore")
                .fillna("")
                .astype(object)
            )
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError("it is damaged, or is not an xlsx workbook") from error
    cells.index += 1
    if header_row is not None:
        return cells.loc[header_row or 1 :]
    first_rows = cells[:_MAX_TITLE_LINES].to_numpy().tolist()
    return cells.iloc[_header_among(first_rows, name) :]


def _name_columns(cells: pd.DataFrame, filled: pd.DataFrame, has_header: bool) -> pd.DataFrame:
    cells, used = cells.loc[:, filled.any()], filled.any(axis=1)
    if used.sum() < 1 + has_header:
        raise ValueError("it has no rows of data")
    # In a lone column, a blank line between values is an empty cell and not a spacer.
    inside = used.cummax() & used[::-1].cummax()[::-1]
    cells = cells[inside if cells.shape[1] == 1 else used]
    if not has_header:
        return cells.set_axis([str(number + 1) for number in range(cells.shape[1])], axis=1)
    names, line = [" ".join(name.split()) for name in cells.iloc[0]], cells.index[0]
    # pandas and R save row labels in a first column without a name.
    if "" in names[1:]:
        raise ValueError(
            f"column {names.index('', 1) + 1} has no name on line {line}. {_LAYOUT_HINT}"
        )
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two columns on line {line} are named {twice[0]!r}. {_LAYOUT_HINT}")
    return cells.iloc[1:].set_axis(names, axis=1)


def read_table(
    path: Path,
    separator: str | None = None,
    encoding: str = "utf-8",
    header_row: int | None = None,
    sheet: str | None = None,
    name: str | None = None,
) -> pd.DataFrame:
    """The file's cells as stripped texts, without blank rows and columns.

    `header_row` is the line of the names, counted from 1; none if 0. By default it is the line
    that holds the column `name`, or else the first with text.
    """
    size, suffix = path.stat().st_size, path.suffix.lower()
    try:
        _check_size("bytes", size, MAX_BYTES)
        if suffix in (".xls", ".ods", ".numbers"):
            raise ValueError(f"{suffix} files are not read; save it as .xlsx or .csv")
        if suffix in (".xlsx", ".xlsm"):
            cells = _read_excel(path, sheet, header_row, name)
        else:
            cells = _read_text(path, separator, encoding, header_row, name)
        filled = cells.astype(bool)
        table = _name_columns(cells, filled, has_header=header_row != 0)
        _check_size("rows", len(table), MAX_ROWS)
        _check_size("columns", table.shape[1], MAX_COLUMNS)
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    first = cells.index[filled.any(axis=1)][0]
    # A workbook has no blank lines, so each of its rows counts.
    empty = cells.index.intersection(cells.attrs.get("empty_rows", cells.index))
    inside = empty[(empty > first) & (empty < table.index[-1])]
    table.attrs = cells.attrs | {"empty_rows": inside.difference(table.index).tolist()}
    return table
