"""Numbers as people write them: with a decimal point or comma, and with thousands in groups."""

import re

import pandas as pd

MARKS = ".", ","
# Numbers in any dress: 1,234.5, (12), $5, 7%, <0.1, 3 kg, 98.8kg.
DRESSED = (
    r"[-+(<>~$€£¥'\s]*[.,]?[0-9][0-9.,'\s]*(?:[eE][+-]?[0-9]+)?\s*(?:[-%$€£¥)]|\s[^\W\d]+|°\w?)?"
)
# A number with a unit after it, or with a currency before it.
WITH_UNIT = (
    r"[-+]?[0-9][0-9.,]*\s?([^\W\d_]{1,8}(?:/[^\W\d_]+)?[23²³]?)"
    r"|([A-Z]{3}\s|[\u20a0-\u20cf]\s?)[-+]?[0-9][0-9.,]*"
)
_BETWEEN_GROUPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _groupers(mark: str) -> str:
    return "[" + {".": ",", ",": "."}[mark] + _BETWEEN_GROUPS + "]"


def are_numbers(texts: pd.Series, mark: str) -> pd.Series:
    """A mask of the texts that are numbers if this is the decimal mark."""
    whole, point = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{_groupers(mark)}[0-9]{{3}})+)", re.escape(mark)
    return texts.str.fullmatch(
        rf"[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    )


def values_of(texts: pd.Series, mark: str) -> pd.Series:
    """Such numbers as float64, and NaN for any other text."""
    plain = texts.where(are_numbers(texts, mark), "nan").str.replace(
        _groupers(mark), "", regex=True
    )
    return plain.str.replace(mark, ".").astype(object).astype(float)


def shown_marks(texts: pd.Series) -> dict[str, int]:
    """The decimal marks that some text can only be read with, each with the first such line."""
    point, comma = (are_numbers(texts, mark) for mark in MARKS)
    shown = zip(MARKS, (point & ~comma, comma & ~point), strict=True)
    return {mark: int(mask.idxmax()) for mark, mask in shown if mask.any()}


def doubtful(texts: pd.Series) -> pd.Series:
    """Those texts, such as 1.006, that are one number with each mark."""
    return texts[texts.str.fullmatch(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")]
