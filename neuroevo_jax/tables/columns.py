"""What the texts in a table's columns mean: numbers, categories, or something to refuse."""

import dataclasses
import difflib
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

MAX_CATEGORIES = 30
_NUMBER = r"[+-]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][+-]?[0-9]+)?"
# Numbers that are written for people: 1,234.5, (12), $5, 7%, <0.1, 3 kg.
_DRESSED = (
    r"[-+(<>~$€£¥'\s]*[.,]?[0-9][0-9.,'\s]*(?:[eE][+-]?[0-9]+)?\s*(?:[-%$€£¥)]|\s[^\W\d]+|°\w?)?"
)
_DATE = r"[0-9]{1,4}([-./])(?:[0-9]{1,2}|[A-Za-z]{3})\1[0-9]{1,4}.*|[0-9]{1,2}:[0-9]{2}.*"
_SUMMARY = r"(?:grand |sub)?totals?:?|sum|average|mean"


def _bare_spelling(label: str) -> str:
    """A label without its case, spacing and last full stop. A lone letter keeps its case."""
    label = " ".join(unicodedata.normalize("NFKC", label).split())
    return label.casefold().removesuffix(".") if len(label) > 1 else label


def find_column(table: pd.DataFrame, name: str, role: str) -> str:
    """The column called `name`, whatever its case and spacing."""
    wanted = _bare_spelling(name.replace("_", " ")).casefold()
    alike = [c for c in table.columns if _bare_spelling(c.replace("_", " ")).casefold() == wanted]
    matches = [name] if name in table else alike
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"{role} {name!r} could be any of the columns {matches}")
    close = difflib.get_close_matches(name, table.columns, 1)
    hint = (
        f"Did you mean {close[0]!r}?" if close else "If these are not the names, see --header-row"
    )
    shown = ", ".join(map(repr, table.columns[:12])) + ", ..." * (table.shape[1] > 12)
    raise ValueError(f"{role} {name!r} is not among the columns {shown}. {hint}")


@dataclasses.dataclass
class Cells:
    """Turns a table's columns into values, and keeps track of the lines that have none."""

    table: pd.DataFrame
    decimal: str
    faults: dict[int, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"--decimal must be . or , but is {self.decimal!r}")

    def _texts(self, name: str) -> pd.Series:
        return self.table[name].str.replace("\N{MINUS SIGN}", "-")

    def _blame(self, name: str, bad: Any, complaint: str) -> None:
        for line, text in self.table[name][bad].items():
            found = f"{text[:40]!r} {complaint}" if text else "the cell is empty"
            self.faults.setdefault(int(str(line)), f"column {name!r}: {found}")

    def kind(self, name: str) -> str:
        """One of "number", "category", "date", "text" and "empty"."""
        texts = self._texts(name)
        texts = texts[texts != ""]
        if texts.empty:
            return "empty"
        if texts.str.fullmatch(_DATE).mean() > 0.5:
            return "date"
        numeric = texts.str.fullmatch(_DRESSED)
        # Mostly "n/a" with a few readings is still a column of numbers.
        if numeric.mean() >= 0.5 or texts[numeric].nunique() > texts[~numeric].nunique():
            return "number"
        return (
            "category"
            if texts.nunique() <= min(MAX_CATEGORIES, max(2, len(texts) // 2))
            else "text"
        )

    def numbers(self, name: str) -> pd.Series:
        """A column of float64, with NaN on the lines that are at fault."""
        texts = self._texts(name)
        good = texts.str.fullmatch(_NUMBER.format(re.escape(self.decimal)))
        other = "," if self.decimal == "." else "."
        # Never droppable: that would keep just the rows whose numbers happen to be whole or small.
        if (dressed := texts[~good & texts.str.fullmatch(_DRESSED)]).size:
            fix = "write plain numbers, or name the column in --categories or --ignore"
            if re.fullmatch(_NUMBER.format(re.escape(other)), dressed.iloc[0]):
                fix = f"remove {other!r} if it groups thousands, or else pass --decimal {other}"
            place = f"line {dressed.index[0]}, column {name!r}"
            raise ValueError(f"{place}: {dressed.iloc[0]!r} is not a plain number; {fix}")
        values = (
            texts.where(good, "nan").str.replace(self.decimal, ".").astype(object).astype(float)
        )
        self._blame(name, ~np.isfinite(values), "is not a number (for labels, see --categories)")
        return values

    def labels(self, name: str, known: tuple[str, ...] | None = None) -> pd.Series:
        """A column of texts. If the categories are `known`, any other is a fault."""
        counts = self.table[name].value_counts().sort_index().sort_values(kind="stable")
        # The commonest spelling, or the model's, stands for all that differ only in form.
        spelling = {_bare_spelling(text): text for text in (*counts.index, *(known or ()))}
        texts = self.table[name].map(
            {text: spelling[_bare_spelling(text)] for text in counts.index}
        )
        if known is not None:
            self._blame(name, ~texts.isin(known), f"is none of {', '.join(known)}")
        self._blame(name, texts == "", "")
        return texts

    def check_for_totals(self) -> None:
        """A last row of totals would pass for data."""
        last = self.table.iloc[-1]
        for name, text in last[last.str.fullmatch(_SUMMARY, case=False)].items():
            if (self.table[name] == text).sum() == 1:
                self._blame(str(name), self.table[name] == text, "looks like a summary row")

    def good_rows(self, drop: bool) -> np.ndarray:
        """A mask of the rows without faults. Unless `drop`, a fault is an error."""
        if self.faults and (not drop or len(self.faults) == len(self.table)):
            line, number = min(self.faults), len(self.faults)
            offer = "" if drop else "; fix such rows, or leave them out with --drop-bad-rows"
            raise ValueError(
                f"line {line}, {self.faults[line]} "
                f"({number} of {len(self.table)} rows are bad){offer}"
            )
        return ~self.table.index.isin(list(self.faults))
