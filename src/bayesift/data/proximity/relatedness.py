"""A known covariance between labels, such as species or people, and each row's label in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api import types
from scipy.linalg.lapack import dpotrf

from bayesift.data.errors import DataError
from bayesift.data.groupings import label_texts, recoded, warn_of_new
from bayesift.data.rows import Grouping
from bayesift.data.source import Source, as_frame, as_numbers, listing, suggestion

#: What ``covariance=`` takes: a square matrix, or one under the name of the column of its labels.
Covariance: TypeAlias = pd.DataFrame | ArrayLike | Mapping[str, pd.DataFrame | ArrayLike]
#: A matrix of this order takes 0.5 GB, and its eigendecomposition four times as much.
MAX_LABELS = 8_000
# As shares of the mean diagonal: how far an entry may be from its mirror image, and an eigenvalue
# below 0. Rounding every entry to two decimals moves eigenvalues by up to 0.006 √order.
_ASYMMETRY, _ROUNDING, _MOST_NEGATIVE = 1e-3, 0.008, 0.3


@dataclass(frozen=True, eq=False)
class Relatedness:
    """``matrix`` is over the levels of ``labels``, some of which may have no rows.

    ``by_index`` says whether the rows' labels are those of the data's index.
    """

    labels: Grouping
    matrix: np.ndarray
    by_index: bool = False

    def take(self, rows: np.ndarray) -> "Relatedness":
        return replace(self, labels=self.labels.take(rows))

    @property
    def codes(self) -> np.ndarray:
        """A number for each row, the same for rows that share a label."""
        return self.labels.codes


class Matrix(NamedTuple):
    """A checked matrix, its labels as text, and any name of theirs. An array is numbered from 0."""

    values: np.ndarray
    labels: pd.Index
    name: str | None
    is_array: bool

    @property
    def is_numbered(self) -> bool:
        """Whether the labels are 0, 1, ..., as those of an array are."""
        return self.labels.equals(pd.RangeIndex(len(self.labels)).astype(str))


def read_matrix(given: pd.DataFrame | ArrayLike) -> Matrix:
    """Check a covariance, and copy it with its columns in the order of its rows."""
    if isinstance(given, str):
        raise DataError(f"covariance takes a matrix, not {given!r}. Read it with pandas first.")
    if (order := min(getattr(given, "shape", None) or (0,))) > MAX_LABELS:
        raise DataError(
            f"covariance has {order:,} rows, past the limit of {MAX_LABELS:,}. Keep the labels "
            "that the data hold, or make the matrix's leading eigenvectors always= terms."
        )
    frame, named = as_frame(given, "covariance")
    if frame.shape[1] == len(frame) + 1 and named:
        frame = frame.set_index(frame.columns[0])
    if frame.shape[1] != len(frame) or len(frame) < 2:
        raise DataError(
            f"covariance must be a square matrix, and has {len(frame):,} rows and "
            f"{frame.shape[1]:,} columns. In a file, its first line and first column hold labels."
        )
    labels, columns = _labels_of(frame, named)
    if not all(map(types.is_numeric_dtype, set(frame.dtypes))):
        frame = frame.apply(lambda column: as_numbers(column, "covariance"))
    values = frame.to_numpy(np.float64, na_value=np.nan)[:, columns]
    _check_entries(values, labels)
    values += values.T
    values /= 2
    name = None if frame.index.name is None else str(frame.index.name)
    return Matrix(values, labels, name, not named and not isinstance(given, pd.DataFrame))


def _labels_of(frame: pd.DataFrame, named: bool) -> tuple[pd.Index, np.ndarray]:
    """The labels of the rows, and the position of each one's column. One side may lack them."""
    if frame.index.to_frame().isna().any(axis=None):
        raise DataError("covariance has a row without a label. Label every row and column.")
    plain = pd.RangeIndex(len(frame)).astype(str)
    rows, columns = _texts(frame.index), _texts(frame.columns) if named else plain
    if set(rows) != set(columns):
        if rows.equals(plain) or columns.equals(plain):
            rows = columns = columns if rows.equals(plain) else rows
        elif len(spelling := dict(zip(rows.str.casefold(), rows, strict=True))) == len(rows):
            columns = columns.map(lambda label: spelling.get(label.casefold(), label))
    for labels in rows, columns:
        if not labels.is_unique:
            raise DataError(
                f"covariance repeats the label {listing(labels[labels.duplicated()].unique())}. "
                "Give each label one row and one column. Rows of the data may share a label."
            )
    if (absent := (places := columns.get_indexer(rows)) < 0).any():
        raise DataError(
            f"covariance has a row and no column for {listing(rows[absent])}. Give its rows and "
            f"columns the same labels. The columns are {listing(columns)}."
        )
    return rows, places


def _texts(labels: pd.Index | pd.Series) -> pd.Index:
    return pd.Index(label_texts([pd.Series(list(labels))]), dtype=object)


def _check_entries(values: np.ndarray, labels: pd.Index) -> None:
    def first(flagged: np.ndarray) -> str:
        return " and ".join(repr(labels[i]) for i in divmod(int(flagged.argmax()), len(labels)))

    if not np.isfinite(values).all():
        raise DataError(
            f"covariance is missing or infinite between {first(~np.isfinite(values))}. Give the "
            "whole matrix, and not one triangle of it."
        )
    if (scale := values.diagonal().mean()) <= 0:
        raise DataError(
            "covariance has no positive diagonal, so it may hold distances. Give covariances, "
            "which are largest between close relatives."
        )
    if (uneven := np.abs(values - values.T) > _ASYMMETRY * scale).any():
        raise DataError(
            f"covariance is not symmetric: it has two values between {first(uneven)}. Give the "
            "whole matrix, with its rows and columns in the same order or labelled."
        )
    shifted = np.asfortranarray(values / scale)
    np.fill_diagonal(
        shifted, shifted.diagonal() + min(_ROUNDING * len(values) ** 0.5, _MOST_NEGATIVE)
    )
    if dpotrf(shifted, overwrite_a=True, clean=False)[1]:
        raise DataError(
            "covariance is not positive semi-definite, by more than rounding explains, so no rows "
            "can have it. If each entry was computed from other data, compute all from the same."
        )


def is_square(value: object, n_rows: int) -> bool:
    """Whether a value is a matrix of numbers over the rows, or over some labels."""
    shape: Sequence[int] = getattr(value, "shape", [])
    square = len(shape) == 2 and shape[0] == shape[1] > 3
    return square and (shape[0] == n_rows or np.asarray(value).dtype.kind == "f")


def label_column(
    tables: Sequence[Source], matrix: Matrix, identifiers: Sequence[str]
) -> str | None:
    """The column that holds the matrix's labels, unless the index does, or none.

    Numbers may be among the labels by chance, so they count only in one of the ``identifiers``.
    """

    def holds(values: pd.Index | pd.Series) -> bool:
        return bool(_texts(values.dropna().drop_duplicates()).isin(matrix.labels).mean() > 0.5)

    indexed = any(not types.is_numeric_dtype(t.index) and holds(t.index) for t in tables)
    if matrix.is_array or indexed:
        return None
    if matrix.is_numbered:
        _check_not_renumbered(tables, matrix, identifiers)
        return None
    found = [
        name
        for table in tables
        for name in table.names
        if not table.is_numeric(name) or name in (*identifiers, matrix.name)
        if holds(table.column(name))
    ]
    if len(found := [matrix.name] if matrix.name in found else list(dict.fromkeys(found))) > 1:
        raise DataError(
            f"The labels of covariance are in several columns: {listing(found)}. Say which are "
            f"the rows' own, as in covariance={{{found[0]!r}: matrix}}."
        )
    return found[0] if found else None


def _check_not_renumbered(
    tables: Sequence[Source], matrix: Matrix, identifiers: Sequence[str]
) -> None:
    """Labels that count from 0 may be those of the index, or those of a column that differs."""
    for table, name in product(tables, identifiers):
        own = _texts(table.column(name)) if name in table.names else _texts(table.index)
        if own.isin(matrix.labels).all() and not own.equals(_texts(table.index)):
            raise DataError(
                f"The labels of covariance, 0, 1, ..., may be those of {name!r} or of the index. "
                f"Pass covariance={{{name!r}: matrix}}, or an array in the order of the rows."
            )


def relatedness_by_label(matrix: Matrix, name: str, labels: pd.Series | pd.Index) -> Relatedness:
    """Find each row's label in the matrix."""
    codes = matrix.labels.get_indexer(texts := _texts(labels))
    if len(absent := texts[codes < 0].unique()):
        by_index = isinstance(labels, pd.Index)
        hint = suggestion(str(absent[0]), matrix.labels)
        if matrix.is_numbered:
            hint = "Label it, as in pandas.DataFrame(matrix, labels, labels)."
        elif by_index and len(absent) == texts.nunique():
            hint += (
                " Name the column that holds them, as in covariance={'species': matrix}, or pass "
                "matrix.to_numpy() if it is in the order of the rows."
            )
        whose = "the data's index" if by_index else repr(name)
        raise DataError(f"covariance lacks the label {listing(absent)} of {whose}. {hint}")
    if len(used := np.unique(codes)) < 2 or matrix.values.diagonal()[used].max() <= 0:
        raise DataError("covariance gives these rows nothing to differ by. Leave it out.")
    grouping = Grouping(name, matrix.labels.rename(name), codes.astype(np.int64))
    return Relatedness(grouping, matrix.values, isinstance(labels, pd.Index))


def relatedness_by_index(
    matrix: Matrix, positions: pd.Series, n_rows: int, labelled: bool
) -> Relatedness:
    """Match the data's index to the matrix or, if either has no labels, pair them by position.

    ``positions`` has each used row's place among the ``n_rows`` given, under its label.
    ``labelled`` says whether the caller can see those labels even if they only count the rows.
    """
    index = positions.index
    labelled |= not index.equals(pd.Index(positions))
    held = not matrix.is_array and (
        not matrix.is_numbered or _texts(index).isin(matrix.labels).all()
    )
    if labelled and held:
        return relatedness_by_label(matrix, str(index.name or "row"), index)
    if len(matrix.labels) != n_rows:
        raise DataError(
            f"covariance has {len(matrix.labels):,} rows, and the data have {n_rows:,}. Give it a "
            "row for each, or label it and pass covariance={'column of labels': matrix}."
        )
    return relatedness_by_label(matrix, "row", pd.Series(matrix.labels[positions.to_numpy()]))


def new_relatedness(
    fitted: Relatedness, labels: pd.Series | None, index: pd.Index, related: bool
) -> Relatedness:
    """That of new rows, by their ``labels`` or their ``index``, unless they are not ``related``."""
    if fitted.by_index:
        labels = pd.Series(list(index))
        # A table that is numbered from 0 may be a fresh one, and not the fit's first rows.
        fitted_too = _texts(index).isin(fitted.labels.levels[fitted.codes]).any()
        if index.equals(pd.RangeIndex(len(index))) and fitted_too:
            labels = pd.Series([None] * len(index))
    parts = [labels] if related and labels is not None else []
    grouping = recoded(fitted.labels, parts, len(index))
    if parts:
        warn_of_new(grouping, parts)
    return replace(fitted, labels=grouping)
