"""The caller's table, read by column name and never written to."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.arguments import Column, Tabular
from bayesift.data.errors import DataError, MissingValuesError

# Columns are converted this many cells at a time, so that the result is the only large copy.
_BLOCK_CELLS = 1 << 20
_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_KINDS = {"datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period"}
# A number as people type it: with a bound, a currency, digit groups, a decimal comma, a percent.
_TYPED_NUMBER = re.compile(
    r"[<>~(]?\s*[-+−]?\s*[$€£]?\s*[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[%$€£)]?"
)
_QUANTITY = re.compile(r"[-+−]?\d[\d.,]*\s*([^\W\d_][\w/]{0,6}|°\w?)")


def quoted(name: str) -> str:
    """A column's name as a formula must spell it."""
    return name if name.isidentifier() else f"`{name}`"


def listing(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, quoted, for a message."""
    items = [item.item() if isinstance(item, np.number | np.str_) else item for item in items]
    shown = ", ".join(repr(item) if isinstance(item, str) else str(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or lists the first few."""
    folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"There are: {listing(folded.values(), 8)}."


def where(index: pd.Index, flagged: np.ndarray) -> str:
    """Say which rows are flagged, by their labels."""
    count = int(np.count_nonzero(flagged))
    unit = index.name if index.name == "line" else "row"
    first = listing(index[np.flatnonzero(flagged)[:1]])
    return f"{unit} {first}" if count == 1 else f"{count:,} rows, first in {unit} {first}"


def is_labelled(data: object) -> bool:
    """Whether the rows carry labels that the caller can see."""
    return isinstance(data, pd.Series | pd.DataFrame)


def as_frame(data: Tabular, argument: str) -> tuple[pd.DataFrame, bool]:
    """View a table of any common kind as a frame, and say whether its columns came with names.

    Columns without names are called x0, x1, ...
    """
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if isinstance(data, pd.DataFrame):
        return data, True
    if isinstance(data, pd.Series):
        return data.to_frame("x0" if data.name is None else data.name), data.name is not None
    if hasattr(data, "toarray"):
        data = data.toarray()
    shape = "a table with a row per observation: a DataFrame, a 2-D array or a dict of columns"
    if not isinstance(data, Mapping) and not types.is_list_like(data):
        raise DataError(f"{argument} must be {shape}, not {type(data).__name__}.")
    if isinstance(data, Mapping):
        check_same_rows({f"column {name!r} of {argument}": data[name] for name in data})
    elif isinstance(data, list | tuple) and len({np.shape(row) for row in data}) > 1:
        raise DataError(f"The rows of {argument} have unequal lengths. Give each every column.")
    try:
        frame = pd.DataFrame(dict(data) if isinstance(data, Mapping) else data, copy=False)
    except (ValueError, TypeError) as error:
        raise DataError(f"{argument} must be {shape} ({error}).") from error
    if isinstance(frame.columns, pd.RangeIndex) and not isinstance(data, Mapping):
        frame.columns = pd.Index([f"x{j}" for j in range(frame.shape[1])])
        return frame, False
    return frame, True


def as_series(data: Tabular, argument: str) -> pd.Series:
    """View one value per row as a Series."""
    if isinstance(data, pd.Series):
        return data
    if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(data)
    if not types.is_list_like(data):
        raise DataError(f"{argument} must hold one value per row, not {type(data).__name__}.")
    flat = isinstance(data, list | tuple) and not any(map(types.is_list_like, data[:1]))
    frame, named = (pd.Series(data).to_frame(), False) if flat else as_frame(data, argument)
    if frame.shape[1] != 1:
        raise DataError(
            f"{argument} must hold one value per row, but its shape is {frame.shape}. "
            "Pass a single column."
        )
    return frame.iloc[:, 0].rename(frame.columns[0] if named else None)


def check_same_rows(arguments: Mapping[str, Any]) -> None:
    """Refuse unequal lengths, and pandas objects whose rows are labelled differently."""
    sized = [(name, data) for name, data in arguments.items() if types.is_list_like(data)]
    for name, data in sized[1:]:
        if len(data) != len(sized[0][1]):
            raise DataError(
                f"The lengths differ: {sized[0][0]} has {len(sized[0][1]):,} rows and {name} has "
                f"{len(data):,}. Give both one row per observation."
            )
    labelled = [(name, data.index) for name, data in sized if is_labelled(data)]
    for name, index in labelled[1:]:
        if not index.equals(labelled[0][1]):
            raise DataError(
                f"The index of {name} differs from the index of {labelled[0][0]}, so their rows "
                "may not belong together. Align them with .loc, or use .to_numpy() on one of "
                "them to pair the rows by position."
            )


def holds_numbers(values: pd.Series, what: str) -> bool:
    """Tell numbers (and booleans) from categories, and refuse what is neither."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return False
    kind = types.infer_dtype(values, skipna=True)
    if kind in _TIME_KINDS:
        raise DataError(
            f"{what} holds dates or times. Turn it into a number, such as days since a start, "
            "or leave it out."
        )
    if kind == "complex":
        raise DataError(f"{what} holds complex numbers. Pass real ones.")
    if kind.startswith("mixed") and any(map(types.is_list_like, values)):
        raise DataError(f"{what} holds lists or arrays. Give each cell a single value.")
    return kind in _NUMBER_KINDS or _is_numeric(values.dtype)


def check_not_numbers_as_text(values: pd.Series, what: str) -> None:
    """Refuse to take for a factor a column of text that is mostly numbers."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return
    counts = values.value_counts()
    numeric = np.array([bool(_TYPED_NUMBER.fullmatch(str(v).strip())) for v in counts.index])
    # "5 mg" and "10 mg" may be levels, but a dozen values in one unit are measurements.
    units = [match[1] for v in counts.index if (match := _QUANTITY.fullmatch(str(v)))]
    if len(units) > 12 and len(set(units)) == 1 and 2 * len(units) > len(counts):
        raise DataError(
            f"{what} holds numbers with a unit, such as {listing(counts.index[:1])}. Remove the "
            "unit, or, if it is a factor, say so with C(...) in a formula or .astype('category')."
        )
    if 2 * counts[numeric].sum() < counts.sum() and 2 * numeric.sum() <= len(counts):
        return
    stray = counts.index[~numeric]
    found = f"text among its numbers: {listing(stray)}" if len(stray) else "numbers stored as text"
    raise DataError(
        f"{what} holds {found}. Make it numeric (pandas.to_numeric), or, if it is a factor, say "
        "so with C(...) in a formula or .astype('category')."
    )


def as_numbers(values: pd.Series, what: str) -> np.ndarray:
    """A float64 copy, with NaN for what is missing."""
    if not holds_numbers(values, what):
        if isinstance(values.dtype, pd.CategoricalDtype):
            raise DataError(f"{what} must be numeric, but it is categorical. Use .astype(float).")
        text = values[pd.to_numeric(values, errors="coerce").isna() & values.notna()]
        found = listing((text if len(text) else values.dropna()).unique(), 3)
        raise DataError(f"{what} must be numeric, but it holds text: {found}. Pass numbers.")
    return values.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)


def missing_values(found: str, index: pd.Index, flagged: np.ndarray) -> MissingValuesError:
    """The error for what was ``found`` in the flagged rows."""
    return MissingValuesError(f"{found} in {where(index, flagged)}. {MissingValuesError.WAY_OUT}")


def check_finite(values: np.ndarray, what: str, index: pd.Index) -> None:
    """Refuse missing and infinite values."""
    if np.isnan(values).any():
        raise missing_values(f"{what} has missing values", index, np.isnan(values))
    if np.isinf(values).any():
        raise DataError(
            f"{what} has infinite values in {where(index, np.isinf(values))}. "
            "Correct them or remove those rows."
        )


def is_constant(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether a range is no more than rounding, as between 0.1 + 0.2 and 0.3."""
    return high - low <= 4 * np.spacing(np.maximum(np.abs(low), np.abs(high)))


def without_blanks(values: pd.Series) -> pd.Series:
    """The values, with blank text counted as missing."""
    if types.infer_dtype(values, skipna=True) not in ("string", "categorical"):
        return values
    blank = [value for value in values.unique() if isinstance(value, str) and not value.strip()]
    return values.mask(values.isin(blank)) if blank else values


def _is_numeric(dtype: object) -> bool:
    return types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype)


class Source:
    """Columns of a frame by name, on all rows or on those that ``keep`` chose."""

    def __init__(self, frame: pd.DataFrame, argument: str, labelled: bool = True) -> None:
        self.argument = argument
        #: Whether the caller can see the labels of the rows.
        self.labelled = labelled
        self.names = [str(name) for name in frame.columns.tolist()]
        self.index = frame.index.copy(deep=True)
        self._frame = frame
        self._rows: slice | np.ndarray = slice(None)
        self._position = {name: j for j, name in enumerate(self.names)}
        self._repeated = {name for j, name in enumerate(self.names) if self._position[name] != j}
        dtypes = frame.dtypes.tolist()
        numeric = {dtype: _is_numeric(dtype) for dtype in set(dtypes)}
        self._numeric = [numeric[dtype] for dtype in dtypes]

    def require(self, names: Sequence[str]) -> None:
        """Refuse names that match no column, or more than one."""
        if absent := [name for name in names if name not in self._position]:
            wanted = set(names)
            spare = [name for name in self.names if name not in wanted]
            hint = suggestion(absent[0], spare) if spare else "Add what is missing."
            raise DataError(f"There is no column {listing(absent)} in {self.argument}. {hint}")
        if repeated := sorted(self._repeated.intersection(names)):
            raise DataError(
                f"Duplicate column name in {self.argument}: {listing(repeated)}. "
                "Give each column its own name."
            )

    def keep(self, rows: np.ndarray) -> None:
        """From now on read only the rows where the mask is true."""
        self._rows = rows
        self.index = self.index[rows]

    def borrowing(self, donors: Mapping[str, np.ndarray]) -> "Source":
        """The same, but that row i of each named column has the value of row ``donors[i]``."""
        columns = [column.array for _, column in self._frame.iloc[self._rows].items()]
        for name, rows in donors.items():
            columns[self._position[name]] = columns[self._position[name]].take(rows)
        frame = pd.DataFrame(dict(enumerate(columns)), self.index).set_axis(self.names, axis=1)
        return Source(frame, self.argument, self.labelled)

    def column(self, name: str) -> pd.Series:
        """One column. Text that is blank counts as missing."""
        return without_blanks(self._frame.iloc[self._rows, self._position[name]])

    def own(self, name: str) -> Column:
        """One column as the caller would pass it: with an index only if the table had one."""
        return self.column(name) if self.labelled else self.column(name).array

    def is_numeric(self, name: str) -> bool:
        """Whether a column's type is a numeric or boolean one."""
        return self._numeric[self._position[name]]

    def holds_numbers(self, name: str) -> bool:
        """Whether a column is numeric or boolean, and so not a factor."""
        j = self._position[name]
        return self._numeric[j] or holds_numbers(self._frame.iloc[:, j], f"Column {name!r}")

    def incomplete(self, names: Sequence[str]) -> np.ndarray:
        """A mask of the rows that lack a value in any of the columns."""
        flagged = np.zeros(len(self.index), dtype=bool)
        for _, block in self.blocks([name for name in names if self.holds_numbers(name)]):
            flagged |= np.isnan(block).any(axis=1)
        for name in names:
            if not self.holds_numbers(name):
                flagged |= self.column(name).isna().to_numpy()
        return flagged

    def copy_numbers(self, names: Sequence[str], out: np.ndarray, places: np.ndarray) -> None:
        """Write numeric columns into ``out[:, places]``."""
        for span, block in self.blocks(names):
            out[:, places[span]] = block

    def blocks(self, names: Sequence[str]) -> Iterator[tuple[slice, np.ndarray]]:
        """Numeric columns a few at a time: their places in ``names``, and their values."""
        step = max(1, _BLOCK_CELLS // max(1, len(self._frame)))
        for start in range(0, len(names), step):
            span = slice(start, start + step)
            positions = [self._position[name] for name in names[span]]
            if all(self._numeric[j] for j in positions):
                block = self._frame.iloc[:, positions].to_numpy(np.float64, na_value=np.nan)
                yield span, block[self._rows]
            else:
                columns = [as_numbers(self.column(n), f"Column {n!r}") for n in names[span]]
                yield span, np.column_stack(columns)
