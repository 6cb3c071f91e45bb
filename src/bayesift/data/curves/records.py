"""Curves as they were recorded, each at its own points."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from bayesift.data.arguments import Points, Tabular
from bayesift.data.calendars import check_not_coded
from bayesift.data.curves.resampling import Recorded
from bayesift.data.errors import DataError
from bayesift.data.points import read_axis, show, to_numbers
from bayesift.data.source import Source, as_frame, as_numbers, check_finite, listing, where

_ENDS = ("error", "trim", "hold")
_TIME_NAMES = ("t", "time", "date")

#: A Series for each curve, indexed by t.
SeriesCollection: TypeAlias = Sequence[pd.Series] | Mapping[str, pd.Series]


def long_columns(data: object) -> dict[str, str] | None:
    """The roles of the columns, if they are just id, value and one of t, time and date."""
    if not isinstance(data, pd.DataFrame) or data.shape[1] != 3:
        return None
    named = {str(name).strip().lower(): name for name in data.columns}
    for time in _TIME_NAMES:
        if set(named) == {"id", time, "value"}:
            return {"id": named["id"], "t": named[time], "value": named["value"]}
    return None


def recorded(
    data: Tabular,
    *,
    id: str | None = None,
    t: str | Points | None = None,
    value: str | None = None,
    ends: str | None = None,
    max_gap: float | pd.Timedelta | None = None,
) -> Recorded:
    """Mark curves that need interpolating: long tables, a grid for each curve, or gaps.

    The result goes wherever curves go: to ``bayesift.functional``, alone or in a dict, and to
    ``predict``. Values between a curve's recorded points are interpolated linearly, and the fit
    says how many. The response, covariates and ``by`` are matched to the ids by their index.
    Dated curves from different years are aligned by the day of the year.

    Parameters
    ----------
    data : DataFrame, array of shape (n, T), or list or dict of Series
        A long table with a row per measurement; or a row per curve, with NaN for gaps; or a
        Series for each curve, indexed by t.
    id, t, value : str, default "id", "t", "value"
        The columns of a long table. t holds numbers, dates or durations. For an array with a row
        per curve, ``t`` gives the T points.
    ends : {"error", "trim", "hold"}, optional
        What to do when a curve starts late or ends early: refuse, analyse only the stretch that
        every curve covers, or carry its first and last values outwards. The default is to refuse
        when fitting, and to do as the fit did when predicting.
    max_gap : float or Timedelta, optional
        Refuse to interpolate across a longer gap: in the units of t, or in days for dates.

    Returns
    -------
    Recorded
        The curves, each still on its own points.

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"plot": list("aaabb"), "day": [0, 2, 5, 0, 5], "rain": [1, 0, 3, 2, 2]})
    >>> recorded(log, id="plot", t="day", value="rain")
    <2 recorded curves: 5 values, t from 0 to 5>
    """
    if ends is not None and ends not in _ENDS:
        raise DataError(f"ends must be one of {listing(_ENDS)}, not {ends!r}.")
    roles = long_columns(data) or {"id": "id", "t": "t", "value": "value"}
    labelled, is_long = True, False
    if is_series_collection(data):
        ids, row, (points, names), values = _from_series(data)
        labelled = isinstance(data, Mapping)
    elif id or value or isinstance(t, str) or "value" in map(str.lower, _headers(data)):
        columns = [
            str(given or roles[role]) for role, given in zip(roles, (id, t, value), strict=True)
        ]
        ids, row, (points, names), values = _from_long(data, columns)
        is_long = True
    else:
        ids, row, (points, names), values = _from_wide(data, t)
        labelled = isinstance(data, pd.DataFrame)
    present = ~np.isnan(values)
    row, points, values = row[present], points[present], values[present]
    check_finite(values, "The curves' value", ids[row])
    counts = np.bincount(row, minlength=len(ids))
    if len(ids) == 0 or counts.min() < 2:
        raise DataError(
            f"A curve needs at least 2 values, and these have fewer: {listing(ids[counts < 2])}. "
            "Remove them."
            if len(ids)
            else "There are no curves: the table has no rows."
        )
    axis = points.unique().sort_values()
    check_not_coded(axis, "The curves' points", "")
    numbers = to_numbers(points, axis, "t")
    order = np.lexsort((numbers, row))
    repeated = order[1:][(np.diff(numbers[order]) == 0) & (np.diff(row[order]) == 0)]
    if len(repeated):
        raise DataError(
            f"Curve {listing(ids[row[repeated[:1]]])} has more than one value at t = "
            f"{show(points[repeated[0]])} ({len(repeated):,} repeated points in all). "
            "Average them or keep one."
        )
    start = np.concatenate([[0], np.cumsum(counts)])
    ordered = not is_long or ids.is_monotonic_increasing
    named = names and tuple(names[point] for point in axis)
    gap = _gap(max_gap)
    return Recorded(
        ids, start, numbers[order], values[order], axis, ends, gap, ordered, labelled, named or None
    )


def is_series_collection(data: object) -> TypeGuard[SeriesCollection]:
    """Whether this is a list or a dict with a Series for each curve."""
    items = list(data.values()) if isinstance(data, Mapping) else data
    return (
        isinstance(items, list | tuple)
        and len(items) > 0
        and all(isinstance(item, pd.Series) for item in items)
    )


_Flat = tuple[pd.Index, np.ndarray, tuple[pd.Index, dict[float, str] | None], np.ndarray]


def _headers(data: Tabular) -> list[str]:
    return [str(name) for name in getattr(data, "columns", ())]


def _gap(max_gap: float | pd.Timedelta | None) -> float | None:
    if max_gap is None:
        return None
    try:
        if isinstance(max_gap, np.timedelta64) or not pd.api.types.is_number(max_gap):
            max_gap = pd.Timedelta(max_gap) / pd.Timedelta(days=1)
    except (ValueError, TypeError):
        max_gap = 0
    if not max_gap > 0:
        raise DataError("max_gap must be a positive number or duration, such as 5 or '36h'.")
    return float(max_gap)


def _from_long(data: Tabular, names: Sequence[str]) -> _Flat:
    source = Source(as_frame(data, "The long table")[0], "the long table")
    source.require(names)
    ids, times, values = map(source.column, names)
    if (missing := ids.isna().to_numpy()).any():
        raise DataError(
            f"Column {names[0]!r} has no id in {where(source.index, missing)}. Fill it in."
        )
    row, distinct = pd.factorize(ids.to_numpy())
    return (
        pd.Index(distinct, name=names[0]),
        row,
        read_axis(times, f"The points in column {names[1]!r}"),
        as_numbers(values, f"Column {names[2]!r}"),
    )


def _from_series(data: SeriesCollection) -> _Flat:
    curves = list(data.values() if isinstance(data, Mapping) else data)
    ids = pd.Index(list(data)) if isinstance(data, Mapping) else pd.RangeIndex(len(curves))
    joined = pd.concat(curves)
    row = np.repeat(np.arange(len(curves)), [len(curve) for curve in curves])
    return ids, row, read_axis(joined.index, "The curves' points"), as_numbers(joined, "A curve")


def _from_wide(data: Tabular, t: str | Points) -> _Flat:
    frame = as_frame(data, "The curves")[0]
    n, size = frame.shape
    if t is None:
        t = data.columns if isinstance(data, pd.DataFrame) else range(size)
    points, names = read_axis(t, "The curves' headers")
    if len(points) != size:
        raise DataError(f"t has {len(points):,} points and the curves {size:,}. Give one for each.")
    values = wide_values(frame, np.arange(size)).ravel()
    row, column = np.divmod(np.arange(n * size), size)
    return frame.index.copy(deep=True), row, (points[column], names), values


def wide_values(frame: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
    """A float64 copy of the columns at these positions, (n, T), with NaN for gaps."""
    source = Source(frame, "the curves")
    names = [source.names[j] for j in positions]
    source.require(names)
    values = np.empty((len(frame), len(names)))
    source.copy_numbers(names, values, np.arange(len(names)))
    return values
