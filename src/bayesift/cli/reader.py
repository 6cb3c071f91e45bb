"""Tables in CSV, TSV, Excel and Parquet files, laid out as people and spreadsheets lay them out."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from bayesift.cli.cells import MISSING, Cells, is_number, missing_numbers, misspelt, tidy, to_number
from bayesift.cli.sheet import check_no_totals, find_table
from bayesift.data.errors import DataError
from bayesift.data.points import parse_points
from bayesift.data.source import Source, listing, suggestion

PARQUET = (".parquet", ".pq")
# In order of preference, for a file that reads equally well with several.
_SEPARATORS = ("\t", ";", "|", ",")


@dataclass(frozen=True)
class Dialect:
    """How to read a file. What is None is worked out from it."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: Collection[int] = ()
    missing: Sequence[str] = MISSING
    dayfirst: bool | None = None


@dataclass
class DataFile:
    """A table, indexed by line number, and what the reader noticed.

    ``problems`` says by column why it cannot be used, which matters only if it is.
    ``labels`` are the columns that a Parquet file holds as its index.
    """

    path: Path
    frame: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)

    def find(self, name: str, option: str) -> str:
        """The column that an option names, in any letter case."""
        if (found := self.spelled(name)) not in self.frame.columns:
            raise DataError(
                f"{option}: {self.path} has no column {name!r}. "
                f"{suggestion(name, self.frame.columns)}"
                + (" If the separator was missed, pass --sep." if self.frame.shape[1] == 1 else "")
            )
        self.check([found], problems=False)
        return found

    def spelled(self, term: str) -> str:
        """A term, in the file's own letter case if it is a column."""
        matches = [other for other in self.frame.columns if _fold(other) == _fold(term)]
        return matches[0] if len(matches) == 1 else term

    def check(self, names: Iterable[str], problems: bool = True) -> None:
        """Refuse columns that are repeated or were not understood."""
        names = list(names)
        if not self.frame.columns.is_unique:
            Source(self.frame, str(self.path)).require(names)
        for name in names if problems else ():
            if name in self.problems:
                raise DataError(self.problems[name])

    def make_factors(self, names: Iterable[str]) -> None:
        """Take columns as categories, with levels that are numbers in numeric order."""
        for name in names:
            column = self.frame[name]
            if not isinstance(column.dtype, pd.CategoricalDtype):
                levels = sorted(column.dropna().unique(), key=str)
                if all(is_number(str(level)) for level in levels):
                    levels.sort(key=lambda level: to_number(str(level), "."))
                self.frame[name] = pd.Categorical(column, levels)

    def make_labels(self, names: Iterable[str]) -> None:
        """Take columns as the labels of groups, unless two labels look like one misspelt."""
        for name in names:
            column = self.frame[name]
            if not isinstance(column.dtype, pd.CategoricalDtype):
                if problem := misspelt(name, map(str, column.dropna().unique())):
                    raise DataError(problem)
                self.make_factors([name])

    def make_dates(self, name: str, dayfirst: bool | None) -> None:
        """Read a column of text as dates, if ``--dates`` says in which order they are written."""
        known = self.frame[name].dropna()
        is_text = len(known) and isinstance(known.iloc[0], str)
        # A year first is unambiguous, and the text keeps each date's own offset from UTC.
        if dayfirst is not None and is_text and not re.match(r"\d{4}\D", known.iloc[0]):
            dates = parse_points(known, f"The dates in column {name!r}", dayfirst)
            self.frame[name] = pd.Series(dates, known.index)


def read_file(
    path: Path, dialect: Dialect, text: Collection[str] = (), keep_empty: bool = False
) -> DataFile:
    """Read a table, by the ending of the file's name.

    Columns named in ``text`` stay text. ``keep_empty`` keeps rows of empty cells, so that results
    for each row line up with the file.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return _read_parquet(path, content, dialect)
    if suffix in (".xls", ".ods", ".numbers"):
        raise DataError(f"Cannot read {path}: save it as .xlsx or .csv.")
    read = _read_workbook if suffix in (".xlsx", ".xlsm") else _read_text
    cells, separator = read(path, content, dialect)
    found = find_table(path, cells, dialect.skip, keep_empty)
    cells.settle(found.codes, separator, dialect.decimal, dialect.missing)
    check_no_totals(path, cells, found)
    as_text, columns, problems = set(map(_fold, text)), {}, {}
    names = [n.replace(",", ".") if cells.mark == "," and is_number(n) else n for n in found.names]
    for j, (name, codes) in enumerate(zip(names, found.codes.T, strict=True)):
        if _fold(name) in as_text:
            columns[j] = cells.text(codes)
        else:
            columns[j], problem = cells.column(codes, name, found.lines)
            problems.update({name: problem} if problem else {})
    frame = pd.DataFrame(columns, found.lines).set_axis(names, axis=1)
    return DataFile(path, frame, found.notes, problems)


def _fold(name: str) -> str:
    return tidy(name).casefold()


def _read_parquet(path: Path, content: bytes, dialect: Dialect) -> DataFile:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (ValueError, OSError) as error:
        raise DataError(f"Cannot read {path} as Parquet ({error}). Export it again.") from error
    labels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(labels) if labels else frame
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    frame.columns = pd.Index([str(name) for name in frame.columns])
    codes = [*dialect.missing, *missing_numbers(dialect.missing, ".")]
    if dialect.missing is not MISSING:
        frame = frame.mask(frame.isin(codes))
    return DataFile(path, frame, labels=[str(name) for name in labels])


def _read_workbook(path: Path, content: bytes, dialect: Dialect) -> tuple[Cells, str]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")
            book = pd.ExcelFile(io.BytesIO(content), engine="openpyxl")
            sheets = [page.title for page in book.book.worksheets if page.sheet_state == "visible"]
            if dialect.sheet not in (None, *book.sheet_names):
                raise DataError(
                    f"--sheet: {path} has no sheet {dialect.sheet!r}. It has {listing(sheets, 20)}."
                )
            sheet = dialect.sheet or _only_table(path, book, sheets)
            cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    except DataError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise DataError(f"Cannot read {path} as a workbook ({error}). Save it again.") from error
    # True would pass for the number 1.
    rows = cells.fillna("#N/A").to_numpy().tolist()
    return Cells([str(c) if isinstance(c, bool) else c for c in row] for row in rows), ","


def _only_table(path: Path, book: pd.ExcelFile, sheets: list[str]) -> str:
    """The one sheet that holds numbers, which a sheet of notes does not."""
    tops = {name: pd.read_excel(book, name, header=None, nrows=50, dtype=object) for name in sheets}
    tables = [
        name
        for name, top in tops.items()
        if sum(is_number(tidy(cell)) for cell in top.iloc[:, :50].to_numpy().flat) > 3
    ]
    tables = tables or [name for name, top in tops.items() if not top.empty]
    if len(tables) > 1:
        raise DataError(
            f"{path} has several sheets: {listing(tables, 20)}. Choose one with --sheet."
        )
    return (tables or book.sheet_names)[0]


def _read_text(path: Path, content: bytes, dialect: Dialect) -> tuple[Cells, str]:
    try:
        stream = io.TextIOWrapper(io.BytesIO(content), dialect.encoding or "utf-8-sig", newline="")
        lines = stream.readlines()
        if lines and "\0" in lines[0]:
            raise UnicodeError("a header holds no NUL")
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {dialect.encoding or 'UTF-8'} text. Name its encoding with --encoding, "
            "such as --encoding cp1252 (Excel on Windows) or --encoding utf-16."
        ) from error
    separator = dialect.separator or max(_SEPARATORS, key=lambda mark: _merit(lines, mark))
    try:
        cells = Cells(_split(lines, separator))
    except csv.Error as error:
        raise DataError(
            f"Cannot read {path} as a table: {error}. Look for a quotation mark that is not "
            "closed, or give the separator with --sep."
        ) from error
    width = max(1, np.median(cells.lengths) - 1) if lines else 1
    for code, cell in enumerate(cells.given if len(cells.lengths) < len(lines) else ()):
        if cell.count(separator) >= width and len(cell.splitlines()) > 1:
            line = 1 + np.argmax((cells.codes == code).any(axis=1))
            if line not in dialect.skip:
                raise DataError(
                    f"A quotation mark on line {line} of {path} is not closed, and so takes in "
                    "the lines after it. Close it or remove it."
                )
    return cells, separator


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _merit(lines: Sequence[str], separator: str) -> tuple[float, bool]:
    """The right separator frees the most numbers in a typical line."""
    filled = [line for line in lines if line.strip()]
    rows = [next(_split([line[:2000]], separator)) for line in filled[:: len(filled) // 50 + 1]]
    numbers = [sum(is_number(tidy(cell)) for cell in row) for row in rows]
    return median(numbers or [0]), median([len(row) for row in rows] or [0]) > 1
