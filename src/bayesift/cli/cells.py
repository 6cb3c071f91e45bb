"""What the cells of a file hold: numbers as a spreadsheet writes them, or text."""

import datetime
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.source import check_not_numbers_as_text, listing

# "None", "-" and "." are left out, because they also name levels of real factors.
MISSING = (
    *("NA", "N/A", "n/a", "N/a", "na", "n.a.", "NaN", "nan", "NULL", "null", "<NA>"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"),
)
_GROUPING = {".": ", '’", ",": ". '’"}
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?=[.,]?\d)(\d*|[1-9]\d{{0,2}}([{others}]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, others in _GROUPING.items()
}
_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(others), mark: ".", "−": "-"})
    for mark, others in _GROUPING.items()
}


def tidy(cell: object) -> str:
    """A cell as text, without padding, line breaks or invisible characters."""
    if not isinstance(cell, str):
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell.replace("\ufeff", "").replace("\u200b", ""))
    return " ".join(cell.split())


def is_number(text: str) -> bool:
    """Whether a tidy cell spells a number, with either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def to_number(text: str, mark: str) -> float:
    """The number that a tidy cell spells with this decimal mark, or NaN."""
    if not (match := _NUMBER[mark].fullmatch(text)):
        return np.nan
    return float(
        text if mark == "." and not match[2] and text.isascii() else text.translate(_PLAIN[mark])
    )


def decimal_mark(cells: Sequence[str], separator: str) -> str:
    """The decimal mark that the cells show. ``1,234`` alone could be read either way."""
    commas = any("," in cell and is_number(cell) for cell in cells)
    if not commas and separator != ";":
        return "."
    votes = dict.fromkeys(_NUMBER, 0)
    ambiguous = ""
    for cell in cells:
        if "." in cell or "," in cell:
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(fitting) == 1:
                votes[fitting[0]] += 1
            elif fitting and ("," in cell) != (separator == ";"):
                ambiguous = cell
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if ambiguous:
        raise DataError(
            f"The mark in {ambiguous!r} could be a decimal mark or separate thousands. "
            "Give the decimal mark: --decimal . or --decimal ,"
        )
    # Semicolons go with decimal commas, and other separators with decimal points.
    return "," if commas else "."


class Cells:
    """Every cell of a sheet, as a position among the distinct ones, each of which is read once.

    Attributes
    ----------
    codes : ndarray of int, shape (lines, columns)
    lengths : ndarray of int, shape (lines,)
        How many cells each line has, empty ones included.
    given, texts : ndarray of object
        The distinct cells as they came, and as tidy text. A workbook's may be numbers or dates.
    """

    def __init__(self, rows: Iterable[Sequence[object]]) -> None:
        flat: list[object] = [""]
        ends = [1]
        for row in rows:
            flat += row
            ends.append(len(flat))
        codes, self.given = pd.factorize(np.array(flat, dtype=object))
        self.texts = np.array(list(map(tidy, self.given)), dtype=object)
        self.lengths = np.diff(ends)
        self.codes = np.zeros((len(self.lengths), self.lengths.max(initial=0)), dtype=np.int32)
        self.codes[np.arange(self.codes.shape[1]) < self.lengths[:, None]] = codes[1:]

    def settle(
        self, body: np.ndarray, separator: str, mark: str | None, missing: Collection[str]
    ) -> None:
        """Find the decimal mark from the cells of the table's ``body``, then parse every number."""
        typed = np.array([isinstance(cell, str) for cell in self.given])
        self.is_missing = pd.Index(self.texts, dtype=object).isin(["", *missing])
        voting = np.bincount(body.ravel(), minlength=len(typed)) > 0
        self.mark = mark or decimal_mark(self.texts[voting & typed].tolist(), separator)
        self.numbers = np.full(len(typed), np.nan)
        self.numbers[typed] = [to_number(text, self.mark) for text in self.texts[typed]]
        self.numbers[~typed] = [to_number(text, ".") for text in self.texts[~typed]]
        # The code -999 also stands for -999.0.
        self.is_missing |= np.isin(self.numbers, missing_numbers(missing, self.mark))
        self.numbers[self.is_missing] = np.nan
        self.is_word = np.isnan(self.numbers) & ~self.is_missing

    def text(self, codes: np.ndarray) -> np.ndarray:
        """A column as text, with None for what is missing."""
        return np.where(self.is_missing[codes], np.array(None), self.texts[codes])

    def column(self, codes: np.ndarray, name: str, lines: pd.Index) -> tuple[np.ndarray, str]:
        """A column in the type that all its cells have, and what is wrong with it, if anything."""
        if not self.is_word[codes].any():
            numbers = self.numbers[codes]
            whole = (numbers == np.round(numbers.clip(-(2**53), 2**53))).all()
            return numbers.astype(np.int64) if whole else numbers, ""
        text = self.text(codes)
        used = pd.unique(codes[~self.is_missing[codes]])
        if all(isinstance(cell, datetime.datetime) for cell in self.given[used]):
            return pd.to_datetime(text, format="ISO8601").to_numpy(), ""
        if all(cell.lower() in ("true", "false") for cell in self.texts[used]):
            return np.array([cell and cell.lower() == "true" for cell in text]), ""
        try:
            check_not_numbers_as_text(pd.Series(text), "")
        except DataError:
            first = int(np.argmax(self.is_word[codes]))
            return text, self._stray(name, text[first], lines[first])
        return text, misspelt(name, self.texts[used])

    def _stray(self, name: str, cell: str, line: int) -> str:
        other = "," if self.mark == "." else "."
        remedy = (
            f"If {other!r} is the decimal mark, pass --decimal {other} and use it throughout."
            if _NUMBER[other].fullmatch(cell)
            else "Write a plain number there. If it stands for a missing value, name it with "
            f"--missing. To ignore the line, pass --skip {line}."
        )
        return (
            f"Column {name!r} looks numeric, but line {line} holds {cell!r}. {remedy} "
            "If the column is a factor, name it with --factor."
        )


def missing_numbers(missing: Iterable[str], mark: str) -> list[float]:
    """The codes for a missing value that are numbers."""
    return [to_number(code, "," if "," in code and mark == "," else ".") for code in missing]


def misspelt(name: str, levels: Iterable[str]) -> str:
    """A message if two levels look like spellings of one."""
    spellings: dict[str, str] = {}
    for level in levels:
        shown = "".join(filter(str.isprintable, level))
        key = unicodedata.normalize("NFKC", shown).casefold().rstrip(".,;")
        if spellings.setdefault(key, level) != level:
            return (
                f"Column {name!r} has levels that differ only in case, spacing or punctuation: "
                f"{listing([spellings[key], level])}. Spell them alike or, if they "
                "are different levels, name the column with --factor."
            )
    return ""
