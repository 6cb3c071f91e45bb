"""Curves as they were recorded, each at its own points, and their values on one grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesift.data.curves.points import kind_of, parse_points, show, to_numbers, to_points
from bayesift.data.errors import DataError
from bayesift.data.source import Source, as_frame, as_numbers, check_finite, listing, where

# Every recorded point is kept up to this many, or twice those of the longest curve if more.
MAX_UNION = 500
_ENDS = ("error", "trim", "hold")
_TIME_NAMES = ("t", "time", "date")


class Resampled(NamedTuple):
    """Values on a grid, (n, T), how many of them were not recorded, and sentences saying so."""

    values: np.ndarray
    n_interpolated: int
    n_extrapolated: int
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Recorded:
    """What ``recorded`` returns. Curve i is ``t[s]``, ``value[s]``, ``s = start[i]:start[i+1]``.

    ``t`` holds positions on ``axis``, the distinct recorded points in ascending order.
    """

    ids: pd.Index
    start: np.ndarray
    t: np.ndarray
    value: np.ndarray
    axis: pd.Index
    ends: str | None
    max_gap: float | None
    # Whether "the i-th curve" has one meaning: the ids came in sorted order, or as rows.
    ordered: bool
    labelled: bool

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        span = f"{show(self.axis[0])} to {show(self.axis[-1])}"
        return f"<{len(self):,} recorded curves: {len(self.t):,} values, t from {span}>"

    def default_grid(self) -> tuple[pd.Index, tuple[str, ...]]:
        """The points to analyse the curves at, and sentences on what was chosen."""
        numbers = to_numbers(self.axis, self.axis, "t")
        low, high = numbers[0], numbers[-1]
        notes = []
        if self.ends == "trim":
            low, high = self.t[self.start[:-1]].max(), self.t[self.start[1:] - 1].min()
            if low >= high:
                raise DataError(
                    "The curves have no stretch of t in common. If they come from different "
                    "seasons or runs, measure t from the start of each."
                )
        inside = (numbers >= low) & (numbers <= high)
        points = self.axis[inside]
        if not inside.all():
            outside = np.count_nonzero((self.t < low) | (self.t > high))
            notes.append(
                f"Only t from {show(points[0])} to {show(points[-1])}, which every curve covers, "
                f"is analysed. {outside:,} recorded values lie outside it."
            )
        size = 2 * int(np.diff(self.start).max())
        if len(points) > max(MAX_UNION, size):
            notes.append(
                f"The curves were recorded at {len(points):,} distinct points, and are analysed "
                f"at {size:,} evenly spaced ones: twice as many as any curve has."
            )
            even = to_points(np.linspace(low, high, size)[1:-1], self.axis)
            points = points[:1].append([even, points[-1:]])
        return points, tuple(notes)

    def resample(self, points: pd.Index, ends: str, max_gap: float | None) -> Resampled:
        """Interpolate linearly between each curve's own neighbouring points."""
        grid = to_numbers(points, self.axis, "The points of the grid")
        # Points that differ by rounding alone, as 0.1 + 0.2 and 0.3, are the same point.
        slack = 1e-9 * np.diff(grid).min() + 4 * np.spacing(np.abs(grid).max())
        values = np.empty((len(self), len(grid)))
        beyond = np.zeros(len(self), dtype=np.int64)
        widest = np.zeros(len(self))
        between = unused = 0
        for i in range(len(self)):
            span = slice(self.start[i], self.start[i + 1])
            t = self.t[span]
            values[i] = np.interp(grid, t, self.value[span])
            inner = grid[(grid >= t[0] - slack) & (grid <= t[-1] + slack)]
            after = np.searchsorted(t, inner - slack).clip(max=len(t) - 1)
            bridged = after[t[after] > inner + slack]
            beyond[i] = len(grid) - len(inner)
            between += len(bridged)
            widest[i] = (t[bridged] - t[bridged - 1]).max(initial=0.0)
            unused += len(t) - len(np.union1d(after, bridged - 1))
        unit = "" if kind_of(points) == "numbers" else " days"
        if beyond.any() and ends != "hold":
            raise self._too_short(beyond > 0, points)
        if max_gap is not None and (widest > max_gap + slack).any():
            raise DataError(
                f"Curve {listing(self.ids[widest > max_gap + slack])}: a gap of up to "
                f"{widest.max():.4g}{unit} exceeds max_gap={max_gap:g}. Remove the curve, or "
                "raise max_gap."
            )
        notes = []
        if between:
            notes.append(
                f"{between:,} of {values.size:,} values ({between / values.size:.1%}) were "
                f"interpolated linearly, across gaps of up to {widest.max():.4g}{unit}."
            )
        if beyond.any():
            notes.append(
                f"{beyond.sum():,} values, in {np.count_nonzero(beyond):,} curves, were "
                "extrapolated by holding the curve's first or last value."
            )
        if unused:
            notes.append(
                f"{unused:,} recorded values are not next to a grid point, and are unused."
            )
        return Resampled(values, between, int(beyond.sum()), tuple(notes))

    def _too_short(self, short: np.ndarray, points: pd.Index) -> DataError:
        i = int(np.argmax(short))
        first, last = to_points(self.t[[self.start[i], self.start[i + 1] - 1]], self.axis)
        return DataError(
            f"The grid runs from {show(points[0])} to {show(points[-1])}, but curve "
            f"{listing(self.ids[[i]])} covers only {show(first)} to {show(last)} "
            f"({np.count_nonzero(short):,} of {len(self):,} curves fall short), and nothing is "
            "extrapolated unasked. Use bayesift.recorded(..., ends='hold') to carry the end "
            "values outwards or, when fitting, ends='trim' to keep the stretch that all cover."
        )


def long_columns(data: Any) -> dict[str, Any] | None:
    """The roles of the columns, if they are just id, value and one of t, time and date."""
    if not isinstance(data, pd.DataFrame) or data.shape[1] != 3:
        return None
    named = {str(name).strip().lower(): name for name in data.columns}
    for time in _TIME_NAMES:
        if set(named) == {"id", time, "value"}:
            return {"id": named["id"], "t": named[time], "value": named["value"]}
    return None


def recorded(
    data: Any,
    *,
    id: str | None = None,
    t: Any = None,
    value: str | None = None,
    ends: str | None = None,
    max_gap: Any = None,
) -> Recorded:
    """Mark curves that need interpolating: long tables, a grid for each curve, or gaps.

    The result goes wherever curves go: to ``bayesift.functional``, alone or in a dict, and to
    ``predict``. Values between a curve's recorded points are interpolated linearly, and the fit
    says how many. The response, covariates and ``by`` are matched to the ids by their index.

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
        ids, row, points, values = _from_series(data)
        labelled = isinstance(data, Mapping)
    elif id or value or isinstance(t, str) or "value" in map(str.lower, _headers(data)):
        names = [
            str(given or roles[role]) for role, given in zip(roles, (id, t, value), strict=True)
        ]
        ids, row, points, values = _from_long(data, names)
        is_long = True
    else:
        ids, row, points, values = _from_wide(data, t)
        labelled = isinstance(data, pd.DataFrame)
    present = ~np.isnan(values)
    row, points, values = row[present], points[present], values[present]
    check_finite(values, "The curves' value", ids[row], "")
    counts = np.bincount(row, minlength=len(ids))
    if len(ids) == 0 or counts.min() < 2:
        raise DataError(
            f"A curve needs at least 2 values, and these have fewer: {listing(ids[counts < 2])}. "
            "Remove them."
            if len(ids)
            else "There are no curves: the table has no rows."
        )
    axis = points.unique().sort_values()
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
    return Recorded(
        ids, start, numbers[order], values[order], axis, ends, _gap(max_gap), ordered, labelled
    )


def is_series_collection(data: Any) -> bool:
    """Whether this is a list or a dict with a Series for each curve."""
    items = list(data.values()) if isinstance(data, Mapping) else data
    return (
        isinstance(items, list | tuple)
        and len(items) > 0
        and all(isinstance(item, pd.Series) for item in items)
    )


_Flat = tuple[pd.Index, np.ndarray, pd.Index, np.ndarray]


def _headers(data: Any) -> list[str]:
    return [str(name) for name in getattr(data, "columns", ())]


def _gap(max_gap: Any) -> float | None:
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


def _from_long(data: Any, names: Sequence[str]) -> _Flat:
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
        parse_points(times, f"The points in column {names[1]!r}"),
        as_numbers(values, f"Column {names[2]!r}"),
    )


def _from_series(data: Any) -> _Flat:
    curves = list(data.values() if isinstance(data, Mapping) else data)
    ids = pd.Index(list(data)) if isinstance(data, Mapping) else pd.RangeIndex(len(curves))
    joined = pd.concat(curves)
    row = np.repeat(np.arange(len(curves)), [len(curve) for curve in curves])
    return ids, row, parse_points(joined.index, "The curves' points"), as_numbers(joined, "A curve")


def _from_wide(data: Any, t: Any) -> _Flat:
    frame = as_frame(data, "The curves")[0]
    n, size = frame.shape
    if t is None:
        t = data.columns if isinstance(data, pd.DataFrame) else range(size)
    points = parse_points(t, "The curves' headers")
    if len(points) != size:
        raise DataError(f"t has {len(points):,} points and the curves {size:,}. Give one for each.")
    values = wide_values(frame, np.arange(size)).ravel()
    row, column = np.divmod(np.arange(n * size), size)
    return frame.index.copy(deep=True), row, points[column], values


def wide_values(frame: pd.DataFrame, positions: np.ndarray) -> np.ndarray:
    """A float64 copy of the columns at these positions, (n, T), with NaN for gaps."""
    source = Source(frame, "the curves")
    names = [source.names[j] for j in positions]
    source.require(names)
    values = np.empty((len(frame), len(names)))
    source.copy_numbers(names, values, np.arange(len(names)))
    return values
