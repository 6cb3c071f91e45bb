"""Tables in CSV, TSV, Excel and Parquet files, laid out as people and spreadsheets lay them out."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from bayesift.cli.cells import MISSING, decimal_mark, interpret, is_number, tidy, to_number
from bayesift.data.errors import DataError
from bayesift.data.source import Source, listing, suggestion

# In order of preference, for a file that reads equally well with several.
_SEPARATORS = ("\t", ";", "|", ",")
# The layout is judged from this many lines, or fewer if they hold this many cells.
_SAMPLE_LINES = 200
_SAMPLE_CELLS = 200_000
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id|index|idx|row(names?|id)?|obs|case|subject|patient|participant|sample"
    r"|record|respondent|no\.|nr\.?|#|unnamed: \d+|\.+\d)|.*[a-z]I[Dd]"
)
# Such a name may be a measurement's too, as in "copy_number", so its values must also rise.
_COUNTER_NAME = re.compile(r"(.*[\W_])?(index|row|line|n|no|nr|num|number)\.?", re.IGNORECASE)
UNNAMED = "(unnamed)"

_Sample = dict[int, list[str]]


@dataclass(frozen=True)
class Dialect:
    """How to read a file. What is None is worked out from it."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: Collection[int] = ()
    missing: Sequence[str] = MISSING


@dataclass
class DataFile:
    """A table, indexed by line number, and what the reader noticed.

    ``problems`` says by column why it cannot be used, which matters only if it is.
    ``labels`` are the columns that the file itself marks as labels of the rows.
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

    def row_numbers(self) -> list[str]:
        """Columns that only number or label the rows."""
        found = list(self.labels)
        numbers = self.frame.select_dtypes("number")
        if len(numbers) < 3:
            return found
        values = numbers.to_numpy(np.float64, na_value=np.nan)
        with np.errstate(invalid="ignore"):
            whole = np.flatnonzero((values[:20] % 1 == 0).all(axis=0))
        for j in whole:
            name, column = numbers.columns[j], values[:, j]
            steps = np.diff(column)
            sorted_ = (steps > 0).all() or (steps < 0).all()
            # A table that was filtered after it was numbered has a few numbers missing.
            counts = column.min() in (0, 1, 2) and np.ptp(column) < 1.25 * len(column)
            if (
                (_ID_NAME.fullmatch(name) and len(np.unique(column)) == len(column))
                or (sorted_ and (counts or _COUNTER_NAME.fullmatch(name)))
            ) and (column % 1 == 0).all():
                found.append(name)
        return list(dict.fromkeys(found))


def read_file(path: Path, dialect: Dialect, text: Collection[str] = ()) -> DataFile:
    """Read a table, by the ending of the file's name. Columns named in ``text`` stay text."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    as_text = set(map(_fold, text))
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, content)
    if suffix in (".xls", ".ods", ".numbers"):
        raise DataError(f"Cannot read {path}: save it as .xlsx or .csv.")
    if suffix in (".xlsx", ".xlsm"):
        return _read_excel(path, content, dialect, as_text)
    try:
        return _read_text(path, content, dialect, as_text)
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {dialect.encoding or 'UTF-8'} text. Name its encoding with --encoding, "
            "such as --encoding cp1252 (Excel on Windows) or --encoding utf-16."
        ) from error
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(
            f"Cannot read {path} as a table: {str(error).strip()}. Mend that line, ignore it "
            "with --skip, or give the separator with --sep."
        ) from error


def _fold(name: str) -> str:
    return tidy(name).casefold()


def _read_parquet(path: Path, content: bytes) -> DataFile:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (ValueError, OSError) as error:
        raise DataError(f"Cannot read {path} as Parquet ({error}). Export it again.") from error
    labels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(labels) if labels else frame
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    frame.columns = pd.Index([str(name) for name in frame.columns])
    return DataFile(path, frame, labels=[str(name) for name in labels])


def _read_excel(path: Path, content: bytes, dialect: Dialect, as_text: set[str]) -> DataFile:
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
            cells = pd.read_excel(
                book, sheet, header=None, dtype=object, keep_default_na=False, na_values=""
            )
    except DataError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise DataError(f"Cannot read {path} as a workbook ({error}). Save it again.") from error
    cells.index += 1
    top = cells.iloc[: _sample_size(cells.shape[1])]
    rows = zip(top.index, top.to_numpy().tolist(), strict=True)
    sample = _sample(((line, [tidy(cell) for cell in row]) for line, row in rows), dialect)
    line, header = _find_header(path, sample)
    texts = (tidy(cell) for cell in top.loc[line + 1 :].to_numpy().flat if isinstance(cell, str))
    mark = dialect.decimal or decimal_mark(texts, ",")
    body = cells.loc[line + 1 :].infer_objects()
    return _finish(path, body, header, _title_notes(sample, line), mark, dialect, as_text)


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


def _read_text(path: Path, content: bytes, dialect: Dialect, as_text: set[str]) -> DataFile:
    encoding = dialect.encoding or "utf-8-sig"
    stream = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
    lines = list(islice(stream, _SAMPLE_LINES + len(dialect.skip)))

    if lines and "\0" in lines[0]:
        raise UnicodeError("a header holds no NUL")

    def split(separator: str) -> _Sample:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = ((line, [tidy(cell) for cell in row]) for line, row in enumerate(reader, 1))
        # A row is a few bytes a cell, so its length bounds the work on a very wide file.
        size = _sample_size(max(map(len, lines), default=0) // 8) + len(dialect.skip)
        return _sample(islice(rows, size), dialect)

    def merit(separator: str) -> tuple[float, bool]:
        """The right separator frees the most numbers in a typical row."""
        try:
            rows = list(split(separator).values())[-20:] or [[]]
        except csv.Error:
            return -1, False
        numbers = [sum(map(is_number, row[:100])) for row in rows]
        return median(numbers), median(map(len, rows)) > 1

    separator = dialect.separator or max(_SEPARATORS, key=merit)
    sample = split(separator)
    line, header = _find_header(path, sample)
    below = [row for number, row in sample.items() if number > line]
    mark = dialect.decimal or decimal_mark((cell for row in below for cell in row), separator)
    if len(below) > 1 and all(
        len(row) == len(header) + 1 and row[0] == str(i) and row[-1]
        for i, row in enumerate(below, 1)
    ):
        # R's write.table gives its row numbers no header.
        header = ["", *header]
    width = max(len(row) for row in [header, *below])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.ParserWarning)
        body = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            encoding=encoding,
            header=None,
            names=range(width),
            index_col=False,
            skiprows={*range(line), *(number - 1 for number in dialect.skip)},
            skip_blank_lines=False,
            skipinitialspace=True,
            decimal=mark,
            keep_default_na=False,
            na_values=["", *dialect.missing],
            dtype={j: str for j, name in enumerate(header) if _fold(name) in as_text},
            low_memory=False,
        )
    numbers = np.arange(line + 1, line + 1 + len(body) + len(dialect.skip))
    body.index = pd.Index(numbers[~np.isin(numbers, list(dialect.skip))][: len(body)])
    if mark == ",":
        header = [name.replace(",", ".") if is_number(name) else name for name in header]
    return _finish(path, body, header, _title_notes(sample, line), mark, dialect, as_text)


def _sample_size(width: int) -> int:
    return int(np.clip(_SAMPLE_CELLS // max(width, 1), 20, _SAMPLE_LINES))


def _sample(rows: Iterable[tuple[int, list[str]]], dialect: Dialect) -> _Sample:
    return {line: row for line, row in rows if any(row) and line not in dialect.skip}


def _find_header(path: Path, sample: _Sample) -> tuple[int, list[str]]:
    """The first line that is about as full as the table, which a title is not."""
    if not sample:
        raise DataError(f"{path} is empty. It needs a line of column names, then the rows.")
    filled = {line: sum(map(bool, row)) for line, row in sample.items()}
    width = sorted(filled.values())[2 * len(filled) // 3]
    enough = max(min(2, width), min(width - 1, 0.75 * width))
    lines = [line for line, count in filled.items() if count >= enough]
    line = next((n for n in lines if filled[n] >= width or sample[n][0][:1] != "#"), lines[0])
    return line, sample[line]


def _title_notes(sample: _Sample, header: int) -> list[str]:
    above = [line for line in sample if line < header]
    return [f"The header is on line {header}; what is above it is ignored."] if above else []


def _finish(
    path: Path,
    body: pd.DataFrame,
    header: list[str],
    notes: list[str],
    mark: str,
    dialect: Dialect,
    as_text: set[str],
) -> DataFile:
    """Name the columns, keep the lines that are observations, and type the columns."""
    names = header + [""] * (body.shape[1] - len(header))
    body = body[~body.index.isin(list(dialect.skip))].rename_axis("line")
    words = [j for j, dtype in enumerate(body.dtypes) if dtype.kind == "O"]
    for j in words:
        cells = body.iloc[:, j]
        blank = [cell for cell in cells.unique() if isinstance(cell, str) and not tidy(cell)]
        if blank:
            body.isetitem(j, cells.mask(cells.isin(blank)))
    present = body.notna().to_numpy()
    rows = present.any(axis=1)
    ignored = _remarks(body, present, names, words)
    if ignored.any():
        notes.append(f"Not data, and ignored: line {listing(body.index[ignored])}.")
    rows &= ~ignored
    if not rows.any():
        raise DataError(f"{path} has a header but no rows. Check the file.")
    used = present[rows].any(axis=0)
    kept = [j for j, name in enumerate(names) if name or used[j]]
    labels = []
    for j in kept:
        if not names[j] and j == kept[0]:
            names[j] = UNNAMED
            labels.append(UNNAMED)
        elif not names[j]:
            first = body.index[np.argmax(present[:, j] & rows)]
            raise DataError(
                f"Line {first} of {path} has a value in column {j + 1}, which has no name. Name "
                "the column, put quotes round text that holds the separator, or use --skip to "
                "ignore a line that is not the header or not data."
            )
    frame = body.iloc[rows, kept].set_axis([names[j] for j in kept], axis=1)
    data = DataFile(path, frame, notes, labels=labels)
    for j, (name, dtype) in enumerate(frame.dtypes.items()):
        if _fold(name) in as_text:
            text = frame.iloc[:, j].astype(object).map(_level)
            frame.isetitem(j, text.mask(text.isin(["", *dialect.missing])))
        elif dtype.kind == "O":
            column, problem = interpret(frame.iloc[:, j], mark, set(dialect.missing))
            frame.isetitem(j, column)
            if problem:
                data.problems[name] = problem
    _check_no_totals(path, body.iloc[rows, words], frame)
    return data


def _level(cell: object) -> str:
    return tidy(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _remarks(
    body: pd.DataFrame, present: np.ndarray, names: list[str], words: list[int]
) -> np.ndarray:
    """Flag comment lines, repeats of the header, and notes set off below the table."""
    flagged = np.zeros(len(body), dtype=bool)
    named = [j for j, name in enumerate(names) if name]
    if len(named) < 2 or not words:
        return flagged
    counts = present.sum(axis=1)
    full = np.flatnonzero(counts > 1)
    gaps = np.flatnonzero((counts == 0) & (np.arange(len(body)) > full.max(initial=0)))
    for i in np.flatnonzero((counts == 1) & present[:, words].any(axis=1)):
        cell = tidy(body.iat[i, np.argmax(present[i])])
        below = i > gaps.min(initial=len(body)) or (i > full.max(initial=0) and " " in cell)
        flagged[i] = cell.startswith("#") or (below and not is_number(cell))
    first = next((j for j in named if j in words), named[0])
    for i in np.flatnonzero(body.iloc[:, first].isin([names[first]])):
        flagged[i] = all(tidy(body.iat[i, j]) == names[j] for j in named if j in words)
    return flagged


def _check_no_totals(path: Path, words: pd.DataFrame, frame: pd.DataFrame) -> None:
    """A last line of totals or means would pass for an observation."""
    if len(frame) < 5:
        return
    labelled = any(
        _SUMMARY.fullmatch(tidy(cell)) and (words.iloc[:, j] == cell).sum() == 1
        for j, cell in enumerate(words.iloc[-1])
        if isinstance(cell, str)
    )
    values = frame.select_dtypes("number").iloc[:, :50].to_numpy(np.float64, na_value=np.nan)
    values = values[:, np.isfinite(values[-1])]
    with np.errstate(all="ignore"):
        # Two terms at least: in sparse columns, the last value may equal the one other by chance.
        telling = (np.nan_to_num(values[:-1]) != 0).sum(axis=0) > 1
        summed = np.isclose(values[-1], np.nansum(values[:-1], axis=0), rtol=1e-3, atol=0)
        averaged = np.isclose(values[-1], values[:-1].mean(axis=0), rtol=1e-3, atol=0)
    # The centre point of a designed experiment equals the mean in all but the response.
    labelled |= len(averaged) > 2 and bool(averaged.all())
    if labelled or 2 * np.count_nonzero(summed & telling) > max(values.shape[1], 2):
        line = frame.index[-1]
        raise DataError(
            f"Line {line} of {path} holds totals or means, not an observation. "
            f"Pass --skip {line} to ignore it."
        )
