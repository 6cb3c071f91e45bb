"""What the cells of a file hold: numbers as a spreadsheet writes them, or text."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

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
        rf"[-+−]?(?=[.,]?\d)([1-9]\d{{0,2}}([{others}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, others in _GROUPING.items()
}
_PLAIN = {
    mark: str.maketrans({**dict.fromkeys(others), mark: ".", "−": "-"})
    for mark, others in _GROUPING.items()
}


def tidy(cell: Any) -> str:
    """A cell as text, without padding, line breaks or invisible characters."""
    if not isinstance(cell, str):
        return "" if pd.isna(cell) else str(cell)
    visible = cell.replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def is_number(text: str) -> bool:
    """Whether a tidy cell spells a number, with either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


def to_number(text: str, mark: str) -> float:
    """The number that a tidy cell spells with this decimal mark, or NaN."""
    return float(text.translate(_PLAIN[mark])) if _NUMBER[mark].fullmatch(text) else np.nan


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The decimal mark that the cells show. ``1,234`` alone could be read either way."""
    votes = dict.fromkeys(_NUMBER, 0)
    doubtful, commas = "", False
    for cell in cells:
        if "." in cell or "," in cell:
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            commas |= bool(fitting) and "," in cell
            if len(fitting) == 1:
                votes[fitting[0]] += 1
            elif fitting and ("," in cell) != (separator == ";"):
                doubtful = cell
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if doubtful:
        raise DataError(
            f"The mark in {doubtful!r} could be a decimal mark or separate thousands. "
            "Give the decimal mark: --decimal . or --decimal ,"
        )
    # Semicolons go with decimal commas, and other separators with decimal points.
    return "," if separator == ";" and commas else "."


def interpret(column: pd.Series, mark: str, missing: Collection[str]) -> tuple[pd.Series, str]:
    """Type a column that is not plainly numeric. Also say what is wrong with it, if anything."""
    codes, distinct = pd.factorize(column)
    cells = [tidy(cell) if isinstance(cell, str) else cell for cell in distinct]
    cells = [None if cell == "" or cell in missing else cell for cell in cells]
    numbers = np.array([_as_number(cell, mark) for cell in cells], dtype=np.float64)
    stray = np.isnan(numbers) & np.array([cell is not None for cell in cells], dtype=bool)

    def spread(values: Any) -> pd.Series:
        # Empty cells have code -1, and so take the value appended last.
        return pd.Series([*values, None]).iloc[codes].set_axis(column.index)

    truth = [{"true": True, "false": False}.get(str(cell).lower()) for cell in cells]
    if any(cells) and all((a is None) == (b is None) for a, b in zip(truth, cells, strict=True)):
        return spread(truth).infer_objects(), ""
    if not stray.any():
        return spread(numbers).astype(np.float64), ""
    text = spread(cells)
    name = column.name
    try:
        check_not_numbers_as_text(text, "")
    except DataError:
        first = int(np.argmax(np.append(stray, False)[codes]))
        cell, line = str(text.iloc[first]), column.index[first]
        other = "," if mark == "." else "."
        remedy = (
            f"If {other!r} is the decimal mark, pass --decimal {other} and use it throughout."
            if _NUMBER[other].fullmatch(cell)
            else "Write a plain number there. If it stands for a missing value, name it with "
            f"--missing. To ignore the line, pass --skip {line}."
        )
        return text, (
            f"Column {name!r} looks numeric, but line {line} holds {cell!r}. {remedy} "
            "If the column is a factor, name it with --factor."
        )
    spellings: dict[str, str] = {}
    for cell in (cell for cell in cells if isinstance(cell, str)):
        shown = "".join(filter(str.isprintable, " ".join(cell.split())))
        key = unicodedata.normalize("NFKC", shown).casefold().rstrip(".,;")
        if spellings.setdefault(key, cell) != cell:
            return text, (
                f"Column {name!r} has levels that differ only in case, spacing or punctuation: "
                f"{listing([spellings[key], cell])}. Spell them alike or, if they "
                "are different levels, name the column with --factor."
            )
    return text, ""


def _as_number(cell: Any, mark: str) -> float:
    if isinstance(cell, str):
        return to_number(cell, mark)
    return float(cell) if pd.api.types.is_number(cell) else np.nan
