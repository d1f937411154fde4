"""What the texts in a table's columns mean: numbers, categories, or something to refuse."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from neuroevo_jax.core.arrays import GAPS_AMONG_NUMBERS, missing_labels
from neuroevo_jax.fitting import numbers
from neuroevo_jax.fitting.numbers import Texts

MAX_CATEGORIES, _MAX_LEVELS_WITH_UNIT = 30, 8
_DATE = r"[0-9]{1,4}([-./])(?:[0-9]{1,2}|[A-Za-z]{3})\1[0-9]{1,4}.*|[0-9]{1,2}:[0-9]{2}.*"
_SUMMARY = r"(?:grand |sub)?totals?:?|sum|average|mean"


def _bare_spelling(label: str) -> str:
    """A label without its case, spacing and last full stop."""
    label = " ".join(normalize("NFKC", label).split())
    return label.casefold().removesuffix(".") or label


def alike_spellings(labels: Iterable[str]) -> list[list[str]]:
    """The groups of distinct labels that differ only in case, spacing or a last full stop."""
    groups: dict[str, list[str]] = {}
    for label in dict.fromkeys(labels):
        groups.setdefault(_bare_spelling(label), []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def bare_name(name: str) -> str:
    """A column's name without its case and spacing."""
    return _bare_spelling(name.replace("_", " "))


def find_column(table: pd.DataFrame, name: str, role: str) -> str:
    """The column called `name`, whatever its case and spacing."""
    alike = [column for column in table.columns if bare_name(column) == bare_name(name)]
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


def _are_quantities(texts: Texts) -> pd.Series:
    """A mask of the numbers in any dress. 98.8kg is one, but 2nd and 4G are labels."""
    is_dressed, has_unit = texts.are(numbers.DRESSED), texts.are(numbers.WITH_UNIT)
    if not has_unit.any():
        return is_dressed
    own = texts.only(has_unit)
    parts = pd.Series(own.shapes, dtype=object).str.extract(f"^(?:{numbers.WITH_UNIT})$")
    num_units = parts[0].fillna(parts[1]).nunique()
    are_many = own.whole.nunique() > _MAX_LEVELS_WITH_UNIT and num_units <= 3
    are_measured = are_many or own.some_have("[.,]") or (is_dressed.any() and num_units == 1)
    return is_dressed | (has_unit & are_measured)


def _are_codes(texts: Texts) -> bool:
    """Whether they are digits whose leading zeros must mean something, as in 007."""
    return texts.are(r"0[0-9]+").any() and not texts.some_have(r"[0-9][.,][0-9]")


def _without_gaps(column: pd.Series) -> Texts:
    """The texts that would not be gaps among numbers."""
    texts = Texts.of(column)
    if texts.some_have("\N{MINUS SIGN}"):
        texts = Texts.of(column.str.replace("\N{MINUS SIGN}", "-"))
    # Among counts that never reach 0, "none" may be that.
    is_count = not texts.some_have(r"^[-0]|[0-9][.,][0-9]")
    gaps = [*GAPS_AMONG_NUMBERS, *["none"] * (not is_count)]
    return texts.only(~texts.are(f"(?ai:{'|'.join(map(re.escape, gaps))})"))


@dataclasses.dataclass
class Cells:
    """Turns a table's columns into values, with NaN for gaps, and notes the lines at fault.

    `decimal` is the declared mark. Without it, `usual_marks` has by column the one that reads
    numbers such as 8.000, unless this table shows that it is written in another way.
    """

    table: pd.DataFrame
    decimal: str | None = None
    usual_marks: dict[str, str] = dataclasses.field(default_factory=dict)
    faults: dict[int, str] = dataclasses.field(default_factory=dict)
    # By column, the spellings that were read as another.
    merged: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    _read: dict[str, Texts] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.decimal not in (None, *numbers.MARKS):
            raise ValueError(f"--decimal must be . or , but is {self.decimal!r}")

    def _texts(self, name: str) -> Texts:
        if name not in self._read:
            self._read[name] = _without_gaps(self.table[name])
        return self._read[name]

    def blame(self, name: str, lines: Any, complaint: str) -> None:
        """Note a fault in a column on each of these lines."""
        for line, text in self.table[name].loc[lines].items():
            found = f"{text[:40]!r} {complaint}" if text else "the cell is empty"
            self.faults.setdefault(int(str(line)), f"column {name!r}: {found}")

    def kind(self, name: str, may_be_codes: bool = True) -> str:
        """One of "number", "category", "date", "text" and "empty"."""
        own = self._texts(name)
        if (texts := own.whole).empty:
            return "empty"
        if own.are(_DATE).mean() > 0.5:
            return "date"
        numeric = _are_quantities(own)
        # Mostly "broken" with a few readings is still a column of numbers.
        is_numeric = numeric.mean() >= 0.5 or texts[numeric].nunique() > texts[~numeric].nunique()
        if is_numeric and not (may_be_codes and _are_codes(own)):
            return "number"
        return (
            "category"
            if texts.nunique() <= min(MAX_CATEGORIES, max(2, len(texts) // 2))
            else "text"
        )

    @functools.cached_property
    def _marks_in_table(self) -> set[str]:
        columns = (self._texts(name) for name in self.table if self.kind(str(name)) == "number")
        return {mark for texts in columns for mark in numbers.shown_marks(texts)}

    def _mark(self, name: str, texts: Texts) -> str:
        """A column's decimal mark: what its own cells show, or else what the others' leave."""
        if len(shown := numbers.shown_marks(texts)) > 1:
            point, comma = (f"{texts.whole[line]!r} on line {line}" for line in shown.values())
            raise ValueError(f"column {name!r} has two decimal marks, in {point} and {comma}")
        if shown or (unclear := numbers.doubtful(texts)).empty:
            return next(iter(shown), ".")
        if name in self.usual_marks:
            is_written_alike = self._marks_in_table <= set(self.usual_marks.values())
            mark = self.usual_marks[name] if is_written_alike else None
        else:
            mark = self._mark_left_by_others(texts, unclear)
        if mark is None:
            raise ValueError(
                f"line {unclear.index[0]}, column {name!r}: {unclear.iloc[0]!r} "
                "may have a decimal mark "
                "or grouped thousands; name the file's decimal mark with --decimal . or --decimal ,"
            )
        return mark

    def _mark_left_by_others(self, texts: Texts, unclear: pd.Series) -> str | None:
        elsewhere, has_semicolons = self._marks_in_table, self.table.attrs.get("separator") == ";"
        if unclear.str.contains(",").all() and len(elsewhere) == 1:
            return next(iter(elsewhere))
        # Files with semicolons come from countries where a point groups thousands.
        is_safe = not has_semicolons or (elsewhere == {"."} and len(unclear) == len(texts.whole))
        # Elsewhere too, 1.006 beside 995 looks like it.
        is_safe &= (
            elsewhere == {"."}
            or not texts.are(r"[+-]?[1-9][0-9]{2}").any()
            or unclear.str.match(r"[+-]?[0-9]{3}").any()
        )
        if is_safe and "," not in elsewhere and not unclear.str.contains(",").any():
            return "."
        return None

    def marks_to_remember(self, names: Iterable[str]) -> dict[str, str]:
        """These columns' marks, if they were declared or the table has a decimal comma.

        Points alone are the default of most programs, and say nothing of a later table.
        """
        if self.decimal:
            return dict.fromkeys(names, self.decimal)
        if "," not in self._marks_in_table:
            return {}
        return {name: next(iter(numbers.shown_marks(self._texts(name))), ",") for name in names}

    def numbers(self, name: str) -> pd.Series:
        """A column of float64."""
        texts = self._texts(name)
        values = numbers.values_of(texts, mark := self.decimal or self._mark(name, texts))
        # Never droppable: that would keep just the rows whose numbers happen to be whole or small.
        if (dressed := texts.whole[values.isna() & _are_quantities(texts)]).size:
            fix = "write it without a unit or sign, or name the column in --categories or --ignore"
            if numbers.shown_marks(Texts.of(dressed[:1])):
                fix = f"the decimal mark was given as {mark!r} in --decimal"
            place = f"line {dressed.index[0]}, column {name!r}"
            raise ValueError(f"{place}: {dressed.iloc[0]!r} is not a plain number; {fix}")
        self.blame(
            name,
            values.index[~np.isfinite(values)],
            "is not a number (for labels, see --categories)",
        )
        return values.reindex(self.table.index)

    def among_labels(self, name: str) -> pd.Series:
        """The numbers that a column of labels has, and NaN for its other texts."""
        texts = self._texts(name)
        mark = self.decimal or next(iter(numbers.shown_marks(texts)), ".")
        return numbers.values_of(texts, mark).reindex(self.table.index)

    def labels(
        self, name: str, known: tuple[str, ...] | None = None, merge: bool = False
    ) -> pd.Series:
        """A column of texts. To `merge` is to read alike spellings as their commonest.

        If the categories are `known`, a text that is spelt like just one of them is read as that,
        and any other is a fault.
        """
        counts = self.table[name].value_counts().sort_index()
        found = counts.sort_values(kind="stable", ascending=False).index
        is_gap = missing_labels([*found, *(known or ())])[: len(found)] & ~found.isin(known or ())
        labels = list(found[~is_gap])
        merged: dict[str, str] = {}
        for group in alike_spellings([*(known or ()), *labels]):
            if merge or sum(label in (known or ()) for label in group) == 1:
                merged |= dict.fromkeys(group[1:], group[0])
            elif known is None:
                # Unicode has two ways to write a letter with an accent, which are one text.
                first: dict[str, str] = {}
                for label in group:
                    if label != (same := first.setdefault(normalize("NFC", label), label)):
                        merged[label] = same
        if merged:
            self.merged[name] = merged
        texts = self.table[name].map({label: merged.get(label, label) for label in labels})
        if known is not None:
            unknown = texts.index[texts.notna() & ~texts.isin([*known, "NA"])]
            self.blame(name, unknown, f"is none of {', '.join(known)}")
        return texts.astype(object)

    def check_for_totals(self) -> None:
        """A last row of totals would pass for data."""
        last = self.table.iloc[-1]
        for name, text in last[last.str.fullmatch(_SUMMARY, case=False)].items():
            if (self.table[name] == text).sum() == 1:
                self.blame(str(name), self.table.index[-1:], "looks like a summary row")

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
