"""Curves on one grid, checked, and the matching of their rows with other data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesift.data.curves.points import (
    is_point,
    kind_of,
    parse_points,
    show,
    to_numbers,
    to_points,
)
from bayesift.data.curves.records import (
    Recorded,
    is_series_collection,
    long_columns,
    recorded,
    wide_values,
)
from bayesift.data.errors import DataError
from bayesift.data.labels import index_from_dict, index_to_dict
from bayesift.data.source import as_frame, check_same_rows, is_labelled, listing, where

_INTERPOLATE = "To interpolate, pass bayesift.recorded(curves)."
_ARRAYS = ("values", "grid", "labels", "index")


@dataclass(frozen=True, eq=False)
class Curves:
    """Complete curves on an ascending grid, in arrays that nobody else holds.

    Attributes
    ----------
    values : ndarray, shape (n, T)
    grid : ndarray, shape (T,)
        The points as numbers. Dates are days since the first.
    labels : pandas.Index
        The points as the caller gave them: numbers, dates or durations.
    index : pandas.Index
        The label of each curve.
    descending : bool
        Whether the caller's columns ran from the last point to the first.
    headers : list of str, or None
        The caller's column names, in the order of ``grid``.
    rows : {"position", "index", "id", "sorted id"}
        How rows are paired with other data: by position; by position, with equal indexes; or by
        id, and by position only if the ids are sorted.
    n_interpolated, n_extrapolated : int
        How many of the values were not recorded. ``notes`` says so in sentences.
    ends, max_gap
        As in ``recorded``; they also apply to new curves.
    """

    values: np.ndarray = field(repr=False)
    grid: np.ndarray = field(repr=False)
    labels: pd.Index
    index: pd.Index
    descending: bool = False
    headers: list[str] | None = field(default=None, repr=False)
    rows: str = "position"
    n_interpolated: int = 0
    n_extrapolated: int = 0
    notes: tuple[str, ...] = ()
    ends: str = "error"
    max_gap: float | None = None

    def __post_init__(self) -> None:
        # Products round differently in another memory order, and a saved fit loads in this one.
        object.__setattr__(self, "values", np.ascontiguousarray(self.values))

    def to_numbers(self, points: Any, what: str = "The points") -> np.ndarray:
        """Where points in the caller's terms, such as dates, lie on ``grid``'s scale."""
        return to_numbers(parse_points(points, what), self.labels, what)

    def to_labels(self, numbers: Any) -> pd.Index:
        """Positions on ``grid``'s scale in the caller's terms."""
        return to_points(np.asarray(numbers, dtype=np.float64), self.labels)

    def take(self, rows: Any) -> "Curves":
        """Some of the curves, given as positions or as a mask."""
        return replace(self, values=self.values[rows], index=self.index[rows])

    def align(self, new: Any, argument: str = "the new curves") -> "Curves":
        """New curves on this grid. Only those marked as recorded are interpolated.

        Columns are matched by their headers, and columns that are no point of a curve, such as
        the response, are ignored. An array gives the points in the order that the fit had.
        """
        new = _marked(new)
        if isinstance(new, Recorded):
            return _resample(new, self)
        if isinstance(new, Curves) and new.labels.equals(self.labels):
            return new
        if isinstance(new, Curves):
            new = pd.DataFrame(new.values, new.index, new.labels)
        elif isinstance(new, pd.Series):
            new = new.to_frame().T.infer_objects()
        elif isinstance(new, np.ndarray | list | tuple) and len(new) and np.isscalar(new[0]):
            new = [new]
        frame, headers = _wide(new, argument)
        values = wide_values(frame, self._locate(headers, frame.shape[1], argument))
        _check_complete(values, frame.index, self.labels, argument)
        return replace(
            self,
            values=values,
            index=frame.index.copy(deep=True),
            rows="index" if is_labelled(new) else "position",
            n_interpolated=0,
            n_extrapolated=0,
            notes=(),
        )

    def _locate(self, headers: pd.Index | None, size: int, argument: str) -> np.ndarray:
        """The column of the new curves for each point of the grid."""
        found = f"{size:,} points"
        if headers is not None:
            names = pd.Index([str(header) for header in headers])
            is_a_point = np.array([is_point(header) for header in headers], dtype=bool)
            if self.headers is not None and names.is_unique:
                positions = names.get_indexer(self.headers)
                if positions.min() >= 0 and not np.delete(is_a_point, positions).any():
                    return positions
            if is_a_point.any():
                points = parse_points(headers[is_a_point], f"The headers of {argument}")
                order = points.argsort()
                if self._is_grid(points[order]):
                    return np.flatnonzero(is_a_point)[order]
                found = _describe(points[order])
            elif self.headers is not None:
                found = f"no column {listing(pd.Index(self.headers).difference(names))}"
        # pandas numbers the columns of a bare array 0, 1, ..., which says nothing about t.
        bare = headers is None or isinstance(headers, pd.RangeIndex)
        if size == len(self.grid) and (bare or (self.headers is None and not is_a_point.any())):
            return np.arange(size)[:: -1 if self.descending else 1]
        raise DataError(
            f"The grid does not fit: {argument} have {found}, and the fit's grid has "
            f"{_describe(self.labels)}. Give the same points. {_INTERPOLATE}"
        )

    def _is_grid(self, points: pd.Index) -> bool:
        if len(points) != len(self.grid) or kind_of(points) != kind_of(self.labels):
            return False
        # Headers are often rounded: a point may be off by 1% of the step to its neighbour.
        step = np.diff(self.grid)
        slack = 0.01 * np.minimum(np.r_[step[0], step], np.r_[step, step[-1]])
        return bool((np.abs(to_numbers(points, self.labels, "") - self.grid) <= slack).all())

    def to_dict(self) -> dict[str, Any]:
        """Everything but the values, in types that JSON holds."""
        stored = {n: getattr(self, n) for n in self.__dataclass_fields__ if n not in _ARRAYS}
        return {**stored, "labels": index_to_dict(self.labels), "index": index_to_dict(self.index)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], values: np.ndarray | None = None) -> "Curves":
        """Undo ``to_dict``. Without ``values`` the result has no rows, and still aligns."""
        labels, index = index_from_dict(stored["labels"]), index_from_dict(stored["index"])
        if values is None:
            values, index = np.empty((0, len(labels))), index[:0]
        others = {name: stored[name] for name in cls.__dataclass_fields__ if name not in _ARRAYS}
        others["notes"] = tuple(others["notes"])
        return cls(values, to_numbers(labels, labels, "t"), labels, index, **others)


def make_curves(X: Any, grid: Any = None, argument: str = "X", complete: bool = True) -> Curves:
    """Check curves and copy them onto an ascending grid.

    Parameters
    ----------
    X : array or DataFrame of shape (n, T), or the result of ``recorded``
        A long table whose columns are just id, t and value, and a list of Series on different
        grids, count as recorded.
    grid : sequence of T numbers or dates, optional
        By default the headers, or 0, 1, ... for an array. For recorded curves, the points to
        interpolate to.
    argument : str
        What messages call X.
    complete : bool
        If false, missing values stay as NaN, for the caller to drop their rows.
    """
    X = _marked(X)
    if isinstance(X, Curves):
        return X
    if isinstance(X, Recorded):
        points, notes = X.default_grid() if grid is None else (parse_points(grid, "grid"), ())
        curves = _resample(X, _on_grid(points, "grid"))
        return replace(curves, notes=notes + curves.notes)
    frame, headers = _wide(X, argument)
    size = frame.shape[1]
    if size < 2:
        raise DataError(
            f"{argument} must have a row per curve and at least 2 columns, one per point, but its "
            f"shape is {frame.shape}."
        )
    what = "grid" if grid is not None else f"the grid in the headers of {argument}"
    if grid is not None:
        points = parse_points(grid, "grid")
    else:
        points = parse_points(range(size), what) if headers is None else _read(headers, argument)
    if len(points) != size:
        raise DataError(
            f"The lengths differ: grid has {len(points):,} points and {argument} has {size:,} "
            "columns. Give a row per curve and a column per point."
        )
    empty = _on_grid(points, what)
    order = np.arange(size)[:: -1 if empty.descending else 1]
    values = wide_values(frame, order)
    known = values if complete else np.where(np.isnan(values), 0.0, values)
    _check_complete(known, frame.index, empty.labels, argument)
    return replace(
        empty,
        values=values,
        index=frame.index.copy(deep=True),
        headers=None if headers is None else [str(header) for header in headers[order]],
        rows="index" if is_labelled(X) else "position",
    )


def match_rows(
    curves: Mapping[str, Curves], **others: Any
) -> tuple[dict[str, Curves], dict[str, Any], pd.Index]:
    """Put curves and other data with a row per observation, such as y, in one order.

    With recorded curves, whatever has an index is matched by id, in the order of the first of
    ``others`` that has one. Otherwise rows pair by position, and indexes must agree. Arguments
    that are None are passed through.

    Returns the curves, the others, and the labels of the rows.
    """
    present = {name: data for name, data in others.items() if data is not None}
    for name, data in present.items():
        if isinstance(data, Mapping):
            listed = any(map(pd.api.types.is_list_like, data.values()))
            frame = as_frame(data if listed else [data], name)[0]
            labelled = any(map(is_labelled, data.values()))
            present[name] = frame if labelled else {key: frame[key].array for key in frame}
    rows = {name: _rows(data) for name, data in present.items()}
    for name, item in curves.items():
        rows[f"the curves {name!r}"] = _rows(item.values) if item.rows == "position" else item.index
    indexes = {name: index for name, index in rows.items() if isinstance(index, pd.Index)}
    first = next(iter(curves.values()))
    leader, index = next(iter(indexes.items()), ("", first.index))
    moved = []
    if any(item.rows.endswith("id") for item in curves.values()):
        moved = [name for name, ids in indexes.items() if not ids.equals(index)]
        for name in moved:
            _check_ids(name, indexes[name], leader, index)
        unlabelled = [name for name in rows if name not in indexes]
        if unlabelled and (moved or any(item.rows == "id" for item in curves.values())):
            raise DataError(
                f"{unlabelled[0]} has no ids, so its rows cannot be matched with the recorded "
                "curves. Pass a Series or a DataFrame indexed by id."
            )
    check_same_rows(
        {
            name: pd.DataFrame(index=index if name in moved else ids) if name in indexes else ids
            for name, ids in rows.items()
        }
    )
    for name in set(moved).intersection(present):
        present[name] = present[name].iloc[indexes[name].get_indexer(index)]
    matched = {}
    for name, item in curves.items():
        if f"the curves {name!r}" in moved:
            item = item.take(item.index.get_indexer(index))
        matched[name] = replace(item, index=index.copy(deep=True))
    return matched, {**others, **present}, index.copy(deep=True)


def _rows(data: Any) -> Any:
    """An index for labelled data, a range for other rows, None for a single value."""
    if is_labelled(data):
        return data.index
    if isinstance(data, Mapping):
        return _rows(next(iter(data.values()), None))
    return range(len(data)) if pd.api.types.is_list_like(data) else None


def _check_ids(name: str, ids: pd.Index, leader: str, wanted: pd.Index) -> None:
    for owner, index in ((name, ids), (leader, wanted)):
        if not index.is_unique:
            twice = listing(index[index.duplicated()].unique())
            raise DataError(f"The ids of {owner} repeat: {twice}. Give each id one row.")
    faults = [
        f"{listing(a[~a.isin(b)])} in {has} but not in {lacks}"
        for a, b, has, lacks in ((wanted, ids, leader, name), (ids, wanted, name, leader))
        if not a.isin(b).all()
    ]
    if faults:
        raise DataError(
            f"The ids do not match: {'; '.join(faults)}. Index both by the same ids, and remove "
            "those that only one has."
        )


def _marked(X: Any) -> Any:
    if is_series_collection(X) and not isinstance(X, Mapping):
        same = all(curve.index.equals(X[0].index) for curve in X)
        return pd.DataFrame(list(X)) if same else recorded(X)
    return recorded(X) if long_columns(X) else X


def _wide(X: Any, argument: str) -> tuple[pd.DataFrame, pd.Index | None]:
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        return X, X.columns
    frame, named = as_frame(X, argument)
    return frame, frame.columns if named else None


def _read(headers: pd.Index, argument: str) -> pd.Index:
    names = {str(header) for header in headers}
    stems = [name[:-2] for name in names if name.endswith(".1") and "." in name[:-2]]
    if repeated := names.intersection(stems):
        # pandas renames the second of two equal headers by adding ".1".
        raise DataError(f"The headers of {argument} repeat {listing(repeated)}. Keep one of each.")
    try:
        return parse_points(headers, f"The headers of {argument}")
    except DataError as error:
        raise DataError(
            f"{error} Keep only the curve's columns, or give their points as grid=. For a table "
            "with a row per measurement, use bayesift.recorded."
        ) from None


def _on_grid(points: pd.Index, what: str) -> Curves:
    """No curves yet, on these points."""
    if len(points) < 2:
        raise DataError(f"A curve needs at least 2 points, and {what} has {len(points)}.")
    if not points.is_unique:
        twice = show(points[points.duplicated()][0])
        raise DataError(f"The point {twice} is repeated in {what}. Average them or keep one.")
    descending = bool(points[0] > points[-1])
    labels = points[::-1] if descending else points
    if not labels.is_monotonic_increasing:
        j = int(np.argmax(labels[1:] < labels[:-1]))
        raise DataError(
            f"The points of {what} are not sorted: see {show(labels[j])} beside "
            f"{show(labels[j + 1])}. Sort them, and the columns with them."
        )
    grid = to_numbers(labels, labels, what)
    return Curves(np.empty((0, len(grid))), grid, labels, pd.RangeIndex(0), descending)


def _resample(new: Recorded, like: Curves) -> Curves:
    ends = new.ends or like.ends
    max_gap = like.max_gap if new.max_gap is None else new.max_gap
    rows = "position" if not new.labelled else "sorted id" if new.ordered else "id"
    resampled = new.resample(like.labels, ends, max_gap)._asdict()
    return replace(like, index=new.ids, rows=rows, ends=ends, max_gap=max_gap, **resampled)


def _check_complete(values: np.ndarray, index: pd.Index, labels: pd.Index, argument: str) -> None:
    if np.isfinite(values).all():
        return
    missing = np.isnan(values).any()
    flagged = np.isnan(values) if missing else np.isinf(values)
    rows = flagged.any(axis=1)
    point = show(labels[int(np.argmax(flagged[np.argmax(rows)]))])
    raise DataError(
        f"There are {'missing' if missing else 'infinite'} values in {argument}: in "
        f"{where(index, rows)}, at t = {point}. Correct them or remove those curves."
        + (f" {_INTERPOLATE}" if missing else "")
    )


def _describe(points: pd.Index) -> str:
    return f"{len(points):,} points from {show(points[0])} to {show(points[-1])}"
