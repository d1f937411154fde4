"""A study's statistics as they are handed out: as a DataFrame, or as Markdown or LaTeX."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pandas as pd

from neuroevo_jax.core.settings import check_choice

# A spread below this share of the mean is float64's rounding, from values that are all equal.
_LEAST_SPREAD = 1e-12
# Numbers of these orders of magnitude are written without a power of ten.
_PLAIN_POWERS = range(-4, 7)
_MISSING = "n/a"

_Head = tuple[str, ...]  # a heading's lines
_Column = tuple[_Head, Iterable[str]]

_LATEX_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # After a row's end a bracket or star would be read as its argument.
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r'\texttt{"}',
    }
)


def _latex_text(text: str) -> str:
    # Two hyphens or commas would be set as one sign.
    return re.sub(r"([-,])(?=\1)", r"\1{}", text.translate(_LATEX_ESCAPES))


def _markdown_text(text: str) -> str:
    # An underscore between letters or digits never starts emphasis, and is left readable.
    return re.sub(r"[\\`*\[\]<>|~&$^@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _padded(rows: list[list[str]], num_names: int) -> list[list[str]]:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust] * num_names + [str.rjust] * (len(widths) - num_names)
    return [[pads[i](cell, widths[i]) for i, cell in enumerate(row)] for row in rows]


def _markdown_table(heads: list[_Head], body: list[list[str]], num_names: int) -> list[str]:
    head, *body = _padded([[", ".join(lines) for lines in heads], *body], num_names)
    rule = ["-" * (len(cell) - 1) + "-:"[place >= num_names] for place, cell in enumerate(head)]
    return [f"| {' | '.join(row)} |" for row in (head, rule, *body)]


def _latex_table(heads: list[_Head], body: list[list[str]], num_names: int) -> list[str]:
    """It needs no package. LaTeX does not wrap a cell, so headings take two rows."""
    top = list(map(list, itertools.zip_longest(*heads, fillvalue="")))
    rows = [rf"{' & '.join(row)} \\" for row in _padded(top + body, num_names)]
    rows.insert(len(top), r"\hline")
    begin = rf"\begin{{tabular}}{{{'l' * num_names}{'r' * (len(heads) - num_names)}}}"
    return [begin, r"\hline", *rows, r"\hline", r"\end{tabular}"]


class _Format(NamedTuple):
    escape: Callable[[str], str]
    lines: Callable[[list[_Head], list[list[str]], int], list[str]]
    mathematics: str
    plus_minus: str
    power: str
    infinity: str
    a12: str

    def text(self, text: Any) -> str:
        return self.escape(" ".join(str(text).split()))

    def estimate(self, mean: float, high: float) -> str:
        """A mean and the reach of its interval, both rounded to two digits of that reach."""
        if math.isnan(mean):
            return _MISSING
        if math.isinf(mean):
            return self.mathematics.format("-" * (mean < 0) + self.infinity)
        reach = high - mean
        has_spread = _LEAST_SPREAD * abs(mean) < reach < math.inf
        if has_spread:
            last = Decimal(f"{reach:.1e}")
            numbers = [Decimal(mean).quantize(last), last]
        else:
            numbers = [Decimal(int(mean) if mean % 1 == 0 and abs(mean) < 2**53 else f"{mean:.4g}")]
        power = max(map(abs, numbers)).adjusted()
        power = 0 if power in _PLAIN_POWERS else power
        parts = [f"{number.scaleb(-power):zf}" for number in numbers]
        parts += ["0"] * (not has_spread and math.isfinite(reach))
        text = f" {self.plus_minus} ".join(parts)
        if power:
            text = self.power.format(f"({text})" if len(parts) > 1 else text, power)
        return self.mathematics.format(text)

    def number(self, value: float, pattern: str) -> str:
        return _MISSING if math.isnan(value) else pattern.format(value)

    def p_value(self, value: float) -> str:
        if value < 0.001:
            return self.mathematics.format("< 0.001")
        return self.number(value, "{:#.3g}")

    def heading(self, name: str, what: str, confidence: float) -> _Head:
        sign, interval = self.mathematics.format(self.plus_minus), f"{100 * confidence:.10g}% CI"
        return self.text(name), f"{what} {sign} {self.text(interval)}"

    def table(self, columns: list[_Column], num_names: int) -> str:
        """The first `num_names` columns are set to the left, and the others to the right."""
        heads, cells = zip(*columns, strict=True)
        body = list(map(list, zip(*cells, strict=True)))
        return "\n".join(self.lines(list(heads), body, num_names))


_FORMATS = {
    "markdown": _Format(_markdown_text, _markdown_table, "{}", "±", "{}e{}", "∞", "A12"),
    "latex": _Format(
        _latex_text,
        _latex_table,
        "${}$",
        r"\pm",
        r"{} \times 10^{{{}}}",
        r"\infty",
        r"$\hat{A}_{12}$",
    ),
}


def _format(name: str | None) -> _Format | None:
    return _FORMATS.get(check_choice("format", name, (None, *_FORMATS)))


def _summary_text(tables: dict[str, pd.DataFrame], confidence: float, to: _Format) -> str:
    first = next(iter(tables.values()))
    columns: list[_Column] = [(("Arm",), map(to.text, first.index))]
    if "solved" in first:
        rates = (to.number(rate, "{:.0%}") for rate in first.success_rate)
        solved = (f"{count} ({rate})" for count, rate in zip(first.solved, rates, strict=True))
        columns.append((("Solved",), map(to.text, solved)))
    runs = None
    for name, table in tables.items():
        if runs != (runs := table.runs.tolist()):  # a cost counts just the runs that solved it
            columns.append((("Runs",), map(str, runs)))
        means = map(to.estimate, table["mean"], table.high)
        columns.append((to.heading(name, "mean", confidence), means))
    return to.table(columns, num_names=1)


def summary(
    column: str | Sequence[str],
    summarise: Callable[[str], pd.DataFrame],
    confidence: float,
    format: str | None,
) -> pd.DataFrame | str:
    """What `Study.summary` returns, from a function that summarises one column."""
    to, names = _format(format), [column] if isinstance(column, str) else list(column)
    if not names:
        raise ValueError("summary needs at least one column")
    tables = {name: summarise(name).assign(statistic=name) for name in names}
    if to is not None:
        return _summary_text(tables, confidence, to)
    return tables[column] if isinstance(column, str) else pd.concat(tables, axis=1)


def comparison(
    column: str, compare: Callable[[str], pd.DataFrame], confidence: float, format: str | None
) -> pd.DataFrame | str:
    """What `Study.compare` returns, from a function that compares the arms in one column."""
    if not isinstance(column, str):
        raise ValueError(f"compare takes the name of one column, got {column!r}")
    to, table = _format(format), compare(column).assign(statistic=column)
    if to is None:
        return table
    columns: list[_Column] = [(("Arm",), map(to.text, table.arm))]
    if table.other.nunique() == 1:
        columns = [(("Arm", f"against {to.text(table.other[0])}"), columns[0][1])]
    else:
        columns.append((("Against",), map(to.text, table.other)))
    num_names, differences = len(columns), map(to.estimate, table.difference, table.difference_high)
    columns += [
        (("Pairs",), map(str, table.pairs)),
        (to.heading(column, "mean diff.", confidence), differences),
        (("t-test", "Holm p"), map(to.p_value, table.p_holm)),
        (("Wilcoxon", "Holm p"), map(to.p_value, table.p_wilcoxon_holm)),
        ((to.a12,), (to.number(size, "{:.2f}") for size in table.effect_size)),
    ]
    if "p_solved" in table:
        columns.append((("Solved", "McNemar p"), map(to.p_value, table.p_solved)))
    return to.table(columns, num_names)
