"""Numbers as people write them: with a decimal point or comma, and with thousands in groups."""

import re
from typing import NamedTuple, Self

import numpy as np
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
_WORD = 8  # bytes
_FIRST_BYTES = np.array([256**number - 1 for number in range(_WORD + 1)], np.uint64)


def _numbered(codes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each span of bytes, a number from 0 that only equal spans share.

    They are compared a word at a time, since making a string of each would take twice as long.
    """
    words = np.ndarray(len(codes) - _WORD + 1, "<u8", codes, strides=(1,))
    numbers, unfinished, num_used = np.zeros(len(starts), np.int64), np.arange(len(starts)), 1
    while len(unfinished):
        lengths = ends - starts
        own, kinds = pd.factorize(words[starts] & _FIRST_BYTES[np.minimum(lengths, _WORD)])
        own, kinds = pd.factorize(numbers[unfinished] * len(kinds) + own)
        numbers[unfinished], num_used = num_used + own, num_used + len(kinds)
        longer = np.flatnonzero(lengths > _WORD)
        unfinished, starts, ends = unfinished[longer], starts[longer] + _WORD, ends[longer]
    return pd.factorize(numbers)[0]


class Texts(NamedTuple):
    """A column's texts by line, and their shapes, in which each digit after a digit is 1.

    No pattern here tells a text from its shape. A million numbers have only a few shapes, so each
    pattern is tried only a few times.
    """

    whole: pd.Series
    shapes: list[str]  # each once
    places: np.ndarray  # of each text's shape
    joined: str | None = None  # all of them, with NUL between

    @classmethod
    def of(cls, texts: pd.Series) -> Self:
        """For texts without NUL."""
        joined = "\0".join(texts.tolist())
        codes = np.frombuffer(bytearray(joined, "utf-8") + bytes(_WORD), np.uint8)
        is_digit = codes - ord("0") < 10
        follows_digit = is_digit[1:] & is_digit[:-1]
        codes[1:] -= follows_digit * (codes[1:] - ord("1"))
        ends = np.flatnonzero(codes == 0)[: len(texts)]
        starts = np.r_[0, ends + 1][:-1]
        places = _numbered(codes, starts, ends)
        examples = np.zeros(places.max(initial=-1) + 1, int)
        examples[places] = np.arange(len(places))
        data, spans = codes.tobytes(), zip(starts[examples], ends[examples], strict=True)
        return cls(texts, [data[start:end].decode() for start, end in spans], places, joined)

    def only(self, mask: pd.Series) -> "Texts":
        """Those in the mask."""
        if mask.all():
            return self
        places, left = pd.factorize(self.places[mask])
        return Texts(self.whole[mask], [self.shapes[place] for place in left], places)

    def are(self, pattern: str) -> pd.Series:
        """A mask of those that match in full."""
        fits = np.fromiter(map(re.compile(pattern).fullmatch, self.shapes), bool)
        return pd.Series(fits[self.places], self.whole.index, copy=False)

    def some_have(self, pattern: str) -> bool:
        """Whether any has it somewhere."""
        return any(map(re.compile(pattern, re.DOTALL).search, self.shapes))


def _groupers(mark: str) -> str:
    return {".": ",", ",": "."}[mark] + _BETWEEN_GROUPS


def are_numbers(texts: Texts, mark: str) -> pd.Series:
    """A mask of the texts that are numbers if this is the decimal mark."""
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_groupers(mark)}][0-9]{{3}})+)"
    point = re.escape(mark)
    return texts.are(rf"[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?")


def values_of(texts: Texts, mark: str) -> pd.Series:
    """Such numbers as float64, and NaN for any other text."""
    numeric = texts.only(are_numbers(texts, mark))
    joined = numeric.joined or "\0".join(numeric.whole.tolist())
    plain = joined.translate(str.maketrans(f"{mark}\0", ".\n", _groupers(mark)))
    values = pd.Series(np.fromstring(plain, sep="\n"), numeric.whole.index, name=texts.whole.name)
    return values.reindex(texts.whole.index)


def shown_marks(texts: Texts) -> dict[str, int]:
    """The decimal marks that some text can only be read with, each with the first such line."""
    point, comma = (are_numbers(texts, mark) for mark in MARKS)
    shown = zip(MARKS, (point & ~comma, comma & ~point), strict=True)
    return {mark: int(mask.idxmax()) for mark, mask in shown if mask.any()}


def doubtful(texts: Texts) -> pd.Series:
    """Those texts, such as 1.006, that are one number with each mark."""
    return texts.whole[texts.are(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")]
