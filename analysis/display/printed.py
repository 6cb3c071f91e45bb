"""A result's printed summary, written once and shown as text or HTML. Names stay text in both."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from bayesift.data.tables.design import Design

_WIDTH = 96
_STYLE = """<style>
.bayesift table {border-collapse: collapse; margin: .3em 0 1em; font-variant-numeric: tabular-nums}
.bayesift th, .bayesift td {padding: .2em .7em; text-align: right; white-space: nowrap}
.bayesift .name {text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 8em}
.bayesift thead th {border-bottom: 1px solid #888}
.bayesift .warning {border-left: 4px solid #D55E00; background: #D55E001A; padding: .5em .8em}
.bayesift .caption {margin: 1em 0 0; font-weight: 600}
.bayesift .scroll {overflow-x: auto}
</style>"""


@dataclass(frozen=True)
class Listing:
    """A small table of formatted cells.

    The column ``words``, if there is one, holds names and not numbers. As text they are shortened,
    or wrapped if the column is the last.
    """

    caption: str
    columns: Mapping[str, Sequence[str]]
    words: str = ""

    def text(self) -> str:
        rows = [""] * (1 + len(next(iter(self.columns.values()))))
        for i, (head, cells) in enumerate(self.columns.items(), 1):
            if head == self.words and i == len(self.columns):
                pairs = zip(rows, [head, *cells], strict=True)
                rows = [_wrapped(f"{row}  {cell}", len(row) + 2) for row, cell in pairs]
                continue
            column = [printable(head), *shortened(cells, 48)]
            width, pad = max(map(len, column)), str.ljust if head == self.words else str.rjust
            rows = [f"{row}  {pad(cell, width)}" for row, cell in zip(rows, column, strict=True)]
        return "\n".join([_wrapped(self.caption), *rows])

    def html(self) -> str:
        def row(cells: Iterable[str], tag: str) -> str:
            kinds = [' class="name"' if head == self.words else "" for head in self.columns]
            pairs = zip(kinds, cells, strict=True)
            return f"<tr>{''.join(f'<{tag}{kind}>{markup(c)}</{tag}>' for kind, c in pairs)}</tr>"

        body = "\n".join(row(cells, "td") for cells in zip(*self.columns.values(), strict=True))
        return (
            f'<p class="caption">{markup(self.caption)}</p><div class="scroll"><table>'
            f"<thead>{row(self.columns, 'th')}</thead><tbody>\n{body}\n</tbody></table></div>"
        )


@dataclass(frozen=True)
class PrintedSummary:
    """Warnings, which always come first, then a title, and sentences and tables in order."""

    title: str
    warnings: Sequence[str]
    parts: Sequence[str | Listing]

    def text(self) -> str:
        blocks = [_wrapped(f"Warning: {warning}") for warning in self.warnings]
        blocks.append(_wrapped(self.title))
        for before, part in zip(["", *self.parts], self.parts, strict=False):
            if isinstance(part, Listing):
                blocks.append(part.text())
            elif isinstance(before, Listing):
                blocks.append(_wrapped(part))
            else:
                blocks[-1] += "\n" + _wrapped(part)
        return "\n\n".join(blocks)

    def html(self, heading: str = "h4") -> str:
        blocks = [f'<p class="warning"><b>Warning:</b> {markup(w)}</p>' for w in self.warnings]
        blocks.append(f"<{heading}>{markup(self.title)}</{heading}>")
        for part in self.parts:
            blocks.append(part.html() if isinstance(part, Listing) else f"<p>{markup(part)}</p>")
        # The two other classes keep a notebook's MathJax away from names that hold a $.
        opening = '<div class="bayesift tex2jax_ignore mathjax_ignore">'
        return "\n".join([opening, *blocks, _STYLE, "</div>"])


class Displayed:
    """A result that shows a summary of itself when printed, and in a notebook."""

    def _printed(self) -> PrintedSummary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._printed().text()

    def _repr_html_(self) -> str:
        return self._printed().html()


def coefficient_listing(caption: str, summary: pd.DataFrame, rows: int) -> list[str | Listing]:
    """A fit's ``summary()``: the intercept, the ``rows`` most probable others, and what is left."""
    if summary.empty:
        return []
    order = np.argsort(-summary["inclusion"].to_numpy().round(9), kind="stable")
    shown, rest = summary.iloc[order[: rows + 1]], summary["inclusion"].iloc[order[rows + 1 :]]
    heads = {"mean": "mean", "sd": "sd", "lower": "2.5%", "upper": "97.5%"}
    columns: dict[str, Sequence[str]] = {"": list(shown.index)}
    if (summary["inclusion"] < 1).any():
        columns["inclusion"] = list(map(probability, shown["inclusion"]))
        heads["mean_given_inclusion"] = "mean if in"
    columns |= {head: list(map(number, shown[name])) for name, head in heads.items()}
    if "missing_information" in summary:
        shares = shown["missing_information"]
        columns["from missing"] = ["–" if np.isnan(share) else f"{share:.0%}" for share in shares]
    parts: list[str | Listing] = [Listing(caption, columns)]
    if len(rest):
        more, top = counted(len(rest), "more row"), probability(rest.max())
        parts.append(f"summary() has {more}. The highest inclusion among them is {top}.")
    return parts


def printable(text: object) -> str:
    """``text`` with control characters spelt out, so that it cannot command a terminal."""
    return "".join(c if c.isprintable() or c in "\xa0\u202f" else ascii(c)[1:-1] for c in str(text))


def markup(text: object) -> str:
    return escape(printable(text))


def shortened(names: Iterable[object], width: int) -> list[str]:
    """Names cut in the middle to ``width``, but for those that would then look the same."""
    whole = [printable(name) for name in names]
    tail = width // 3
    cut = {n: n if len(n) <= width else f"{n[: width - tail - 1]}…{n[-tail:]}" for n in whole}
    shared = Counter(cut.values())
    return [cut[name] if shared[cut[name]] == 1 else name for name in whole]


def number(value: float) -> str:
    """Four significant digits, without an exponent for everyday sizes."""
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if 1e4 <= round(abs(value), 0) < 1e9 else f"{value + 0.0:.4g}"


def ratio_from_log(log: float) -> str:
    """A ratio, with two digits of its distance from 1 however small that is."""
    if not 0 < abs(log) < 0.01:
        return number(np.exp(np.clip(log, -700, 700)))
    if abs(log) < 1e-6:
        return f"1 {'+' if log > 0 else '-'} {abs(log):.2g}"
    return f"{np.exp(log):.{1 - int(np.floor(np.log10(abs(log))))}f}"


def ratio_interval(logs: Iterable[float]) -> str:
    """A ratio and the ends of its interval, from their logarithms."""
    return "{} ({} to {})".format(*map(ratio_from_log, logs))


def interval(values: Iterable[float]) -> str:
    """An estimate and the ends of its interval."""
    return "{} ({} to {})".format(*map(number, values))


def probability(value: float) -> str:
    if np.isnan(value):
        return "–"
    return "<0.001" if 0 < value < 0.0005 else f"{value:.3f}"


def point_label(t: float | pd.Timestamp | pd.Timedelta) -> str:
    """A point of a curve's grid: a number, a date or a duration."""
    if isinstance(t, pd.Timestamp | pd.Timedelta):
        return str(t).removesuffix(" 00:00:00")
    return f"{t:,.0f}" if abs(t) >= 1e6 else f"{t:.6g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dropped_rows(dropped: int, kept: int) -> list[str]:
    """What to say of the rows that ``dropna`` left out: nothing, if there were none."""
    if not dropped:
        return []
    rows, verb = counted(dropped, "incomplete row"), "was" if dropped == 1 else "were"
    given = dropped + kept
    return [f"{rows} {verb} dropped. That is {100 * dropped / given:.3g}% of the {given:,} given."]


def reference_levels(design: Design) -> list[str]:
    """A sentence on the level that each factor's coefficients are measured from, if any are."""
    codings = {pair for blocks in design.blocks for block in blocks for pair in block}
    factors = [f for i, f in enumerate(design.factors) if (i, "treatment") in codings]
    levels = listed([f"{factor.label} = {factor.reference}" for factor in factors])
    return [f"Reference levels: {levels}."] if factors else []


def listed(names: Sequence[object], most: int = 12) -> str:
    """Names joined by commas, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def _wrapped(text: str, indent: int = 0) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, break_on_hyphens=False, break_long_words=False)
    wrapper.subsequent_indent = " " * indent
    return wrapper.fill(printable(text))
