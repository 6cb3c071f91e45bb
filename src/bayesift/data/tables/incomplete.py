"""Tables with missing predictors: the arguments that say what to do, and the ``Gaps``."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from bayesift.data.arguments import Tabular
from bayesift.data.errors import DataError, MissingValuesError
from bayesift.data.gaps import Gaps
from bayesift.data.missing_codes import checked_ranges
from bayesift.data.source import Source, as_frame, check_finite
from bayesift.data.tables.design import Design
from bayesift.data.tables.factors import Factor


@dataclass(frozen=True)
class Missing:
    """What to do about missing values. ``impute`` is None where the caller has no such argument."""

    dropna: bool = False
    impute: bool | None = None
    auxiliary: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.impute, bool | np.bool_ | None):
            raise DataError(
                f"impute must be True or False, not {self.impute!r}. Columns that should only help "
                "to impute go in auxiliary=."
            )
        if self.impute and self.dropna:
            raise DataError("dropna=True leaves out the rows that impute=True keeps. Give one.")
        if self.helpers and not self.impute:
            raise DataError("auxiliary= names columns that help to impute. Add impute=True.")

    @property
    def helpers(self) -> list[str]:
        """The names in ``auxiliary``."""
        given = [self.auxiliary] if isinstance(self.auxiliary, str) else self.auxiliary
        return [] if given is None else list(dict.fromkeys(map(str, given)))

    @contextmanager
    def offering(self, unusable: np.ndarray, holed: Callable[[], np.ndarray]) -> Iterator[None]:
        """Let an error for missing values say how many rows each argument would keep.

        Those that are ``unusable`` lack the response or another value that cannot be imputed, and
        those that ``holed`` finds lack a predictor.
        """
        try:
            yield
        except MissingValuesError as error:
            found, total = str(error).removesuffix(error.WAY_OUT), len(unusable)
            complete, usable = np.sum(~(unusable | holed())), np.sum(~unusable)
            ways = f"dropna=True to leave out incomplete rows, which keeps {complete:,}"
            ways += f" of the {total:,}"
            if self.impute is not None:
                ways += f", or impute=True to draw the missing predictors, which keeps {usable:,}"
            raise DataError(f"{found}Pass {ways}.") from None


def split_tables(data: Tabular) -> tuple[Tabular, list[pd.DataFrame]]:
    """The first of a list of completed tables, and the others. Any other data come back alone."""
    if not isinstance(data, list | tuple) or not data:
        return data, []
    if not all(len(getattr(table, "shape", ())) == 2 for table in data):
        return data, []
    first, *others = (as_frame(table, "Each completed table")[0] for table in data)
    for number, other in enumerate(others, 2):
        if other.shape != first.shape or not other.columns.equals(first.columns):
            raise DataError(
                f"Completed table {number} has other rows or columns than the first. Give "
                "completions of one table, with its rows and columns in one order."
            )
        if not other.index.equals(first.index) and other.index.isin(first.index).any():
            raise DataError(f"Completed table {number} has its rows in another order. Sort them.")
    return data[0], others


def differing(frame: pd.DataFrame, others: list[pd.DataFrame], names: Sequence[str]) -> np.ndarray:
    """The rows in which completed tables disagree on any of some columns."""
    read = [str(name) in names for name in frame.columns]
    own, found = frame.loc[:, read].to_numpy(object, na_value=None), np.zeros(len(frame), bool)
    for other in others:
        found |= (other.loc[:, read].to_numpy(object, na_value=None) != own).any(axis=1)
    return found


def read_gaps(source: Source, names: list[str]) -> tuple[Source, Gaps]:
    """The gaps of some columns, and the table with observed values standing in for them.

    Those values are evenly spaced quantiles, so that a spline's knots fall where they would.
    """
    checked_ranges(source, names)
    labels = _labels(source, names)
    values, donors = _coded(source, names, labels), {}
    for j in np.flatnonzero(np.isnan(values).any(axis=0)):
        missing, known = (np.flatnonzero(np.isnan(values[:, j]) == flag) for flag in (True, False))
        _check_imputable(names[j], values[known, j])
        ranked = known[np.argsort(values[known, j], kind="stable")]
        places = (np.random.default_rng(j).permutation(len(missing)) + 0.5) / len(missing)
        donors[names[j]] = rows = np.arange(len(values))
        rows[missing] = ranked[(places * len(known)).astype(int)]
    filled = source.borrowing(donors) if donors else source
    return filled, Gaps(names, labels, values, _coded(filled, names, labels)[np.isnan(values)])


def _check_imputable(name: str, observed: np.ndarray) -> None:
    """Refuse a column whose observed values leave nothing to draw from."""
    if not len(observed) or observed.min() == observed.max():
        found = "has only one distinct value left" if len(observed) else "is missing in every row"
        raise DataError(f"Column {name!r} {found}, so it cannot be imputed. Leave it out.")


def pooled_gaps(sources: list[Source], names: list[str]) -> Gaps:
    """The cells in which completed tables differ, with each table's values."""
    labels = _labels(sources[0], names)
    first = _coded(sources[0], names, labels)
    differs = np.zeros(first.shape, bool)
    for number, source in enumerate(sources, 1):
        checked_ranges(source, names)
        values = _coded(source, names, labels)
        if len(lacking := np.flatnonzero(np.isnan(values).any(axis=0))):
            raise DataError(
                f"Completed table {number} still lacks values of {names[lacking[0]]!r}. Complete "
                "them, or give the incomplete table itself with impute=True."
            )
        differs |= values != first
    cells = [_coded(source, names, labels)[differs] for source in sources]
    return Gaps(names, labels, np.where(differs, np.nan, first), cells[0], np.array(cells), True)


def read_new(
    design: Design, fitted: Gaps | None, new: Tabular
) -> tuple[np.ndarray, pd.Index, Gaps | None]:
    """The columns and the labels of new rows, and their gaps if the fit imputes and they have any.

    The fit's first row stands in for what is missing. A helping column may be absent altogether.
    """
    source = design.source(new)
    if fitted is None or not source.incomplete(design.inputs).any():
        return *design.read(source), None
    names, present = fitted.names, np.isin(fitted.names, source.names)
    values = np.full((len(source.index), len(names)), np.nan)
    values[:, present] = _coded(source, list(compress(names, present)), fitted.labels)
    filled = np.where(np.isnan(values), fitted.completed(fitted.current)[0], values)
    frame = pd.DataFrame({name: fitted.labelled(j, filled[:, j]) for j, name in enumerate(names)})
    gaps = Gaps(names, fitted.labels, values, filled[np.isnan(values)])
    return *design.read(Source(frame.set_axis(source.index), source.argument)), gaps


def _labels(source: Source, names: list[str]) -> dict[str, list[object]]:
    labels = {}
    for name in (name for name in names if not source.holds_numbers(name)):
        known = source.column(name).dropna()
        _check_imputable(name, pd.factorize(known)[0])
        factor = Factor(name, {"column": name}).learn(Source(known.to_frame(name), name), False)
        labels[name] = list(factor.levels or ())
    return labels


def _coded(source: Source, names: list[str], labels: dict[str, list[object]]) -> np.ndarray:
    """Columns as numbers, or as positions among their ``labels``, with NaN for what is missing."""
    values = np.full((len(source.index), len(names)), np.nan, order="F")
    numeric = np.array([j for j, name in enumerate(names) if name not in labels], int)
    source.copy_numbers([names[j] for j in numeric], values, numeric)
    for j in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
        known = ~np.isnan(values[:, j])
        check_finite(values[known, j], f"Column {names[j]!r}", source.index[known])
    for j, name in enumerate(names):
        if name in labels and (known := (column := source.column(name)).notna().to_numpy()).any():
            factor = Factor(name, {"column": name}, tuple(labels[name]))
            values[known, j] = factor.codes(Source(column[known].to_frame(name), name))
    return values
