"""Curves on one grid, checked, and new curves put on the same grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesift.data.arguments import Json, Points, RowIndex, Tabular
from bayesift.data.calendars import place_names
from bayesift.data.curves.occasions import Occasions
from bayesift.data.curves.preprocessing import Correction, correct
from bayesift.data.curves.records import is_series_collection, long_columns, recorded, wide_values
from bayesift.data.curves.resampling import FAIR_HOLD, Recorded
from bayesift.data.errors import DataError
from bayesift.data.labels import index_from_dict, index_to_dict
from bayesift.data.missing_codes import check_no_codes
from bayesift.data.points import (
    is_point,
    kind_of,
    locate,
    parse_points,
    show,
    to_numbers,
)
from bayesift.data.rows import Grouping
from bayesift.data.source import as_frame, is_labelled, listing, where

_INTERPOLATE = "To interpolate, pass bayesift.recorded(curves)."
_FORECAST = "For a curve that is known only in part, use fit.forecast."
_NOT_JSON = ("values", "grid", "labels", "index", "uncorrected", "clusters", "occasions")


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
    most_held : int or None
        The most points of one curve that took its end value.
    names : tuple of str, or None
        A distinct name for each point, such as "Oct" or "15 Apr", where it has one.
    yearly : bool
        Whether dated curves are aligned by the day of the year.
    corrections : tuple of Correction
        What was done to ``uncorrected`` to give ``values``, and is done to new curves.
    clusters : tuple of Grouping
        The rows that share their weather, if the curves came from ``weather_before``.
    origin : dict or None
        The arguments of that call.
    occasions : Occasions or None
        The day and the site at which that call ended each curve.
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
    most_held: int | None = None
    names: tuple[str, ...] | None = field(default=None, repr=False)
    yearly: bool = False
    corrections: tuple[Correction, ...] = field(default=(), repr=False)
    uncorrected: np.ndarray | None = field(default=None, repr=False)
    clusters: tuple[Grouping, ...] = field(default=(), repr=False)
    origin: Json | None = None
    occasions: Occasions | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        # Products round differently in another memory order, and a saved fit loads in this one.
        object.__setattr__(self, "values", np.ascontiguousarray(self.values))

    @property
    def raw(self) -> np.ndarray:
        """The values before any correction."""
        return self.values if self.uncorrected is None else self.uncorrected

    def corrected(self, corrections: Sequence[Correction]) -> "Curves":
        """The raw curves after these corrections, which learn from them if they have not yet."""
        raw = np.ascontiguousarray(self.raw)
        values, learnt = correct(raw, self.grid, corrections, self.index)
        return replace(self, values=values, corrections=learnt, uncorrected=raw if learnt else None)

    def relearnt(self) -> "Curves":
        """The same curves, with corrections that have learnt from them alone."""
        return self.corrected([step._replace(reference=None) for step in self.corrections])

    def to_numbers(self, points: Points, what: str = "The points") -> np.ndarray:
        """Where points in the caller's terms, such as dates or months, lie on ``grid``'s scale."""
        return locate(points, what, self.labels, self.names)

    def take(self, rows: RowIndex) -> "Curves":
        """Some of the curves, given as positions or as a mask."""
        return replace(
            self,
            values=self.values[rows],
            index=self.index[rows],
            uncorrected=None if self.uncorrected is None else self.uncorrected[rows],
            clusters=tuple(cluster.take(rows) for cluster in self.clusters),
            occasions=self.occasions and self.occasions.take(rows),
        )

    def align(
        self, new: "CurveData", argument: str = "the new curves", partial: bool = False
    ) -> "Curves":
        """New curves on this grid, corrected alike. Only recorded ones are interpolated.

        Columns are matched by their headers, and columns that are no point of a curve, such as
        the response, are ignored. An array gives the points in the order that the fit had. If
        they are ``partial``, points that are absent or missing are NaN.
        """
        if partial and self.corrections:
            raise DataError(
                "A fit with preprocess cannot forecast, since its corrections need whole curves. "
                "Give those to predict."
            )
        new = marked(new)
        if isinstance(new, Curves) and new.origin and self.origin:
            for side in ("above", "below"):
                if new.origin.get(side) != (fitted := self.origin.get(side)):
                    raise DataError(f"The fit's weather has {side}={fitted}. Make {argument} so.")
        if self.yearly and isinstance(new, pd.DataFrame):
            dated = [name for name in new.columns if is_point(name)]
            if dated and isinstance(parse_points(dated, argument), pd.DatetimeIndex):
                new = recorded(new[dated])
        what = f"One of {argument}"
        if isinstance(new, Recorded):
            check_no_codes(new.value, what, new.ids.repeat(np.diff(new.start)), self.raw)
            curves = self._from_records(new, argument, partial)
        elif isinstance(new, Curves) and new.labels.equals(self.labels) and new.names == self.names:
            curves = replace(new, values=new.raw, uncorrected=None)
        else:
            curves = self._from_table(new, argument, partial)
            check_no_codes(curves.values, what, curves.index, self.raw)
        curves.check_complete(argument, f"Correct them, or remove those rows. {_FORECAST}", partial)
        return curves.corrected(self.corrections)

    def _from_records(self, new: Recorded, argument: str, partial: bool) -> "Curves":
        if self.yearly and isinstance(new.axis, pd.DatetimeIndex):
            new = new.by_day_of_year((self.grid[0], self.grid[-1]))
        elif self.names and new.names:
            new = new.moved(self.to_numbers(new.names, f"The points of {argument}"))
        # Holding is repeated unasked only about as far as the fit itself held.
        limit = np.inf
        if new.ends is None and self.most_held is not None:
            limit = max(self.most_held, FAIR_HOLD * len(self.grid))
        ends = "unknown" if partial and new.ends != "hold" else new.ends or self.ends
        return self.resample(new, ends, limit)

    def resample(self, new: Recorded, ends: str, most_held: float | None = None) -> "Curves":
        """Recorded curves at these points. See ``Recorded.resample``."""
        max_gap = self.max_gap if new.max_gap is None else new.max_gap
        rows = "position" if not new.labelled else "sorted id" if new.ordered else "id"
        found = new.resample(self.labels, ends, max_gap, most_held)._asdict()
        return self._with(new.ids, rows, ends=ends, max_gap=max_gap, **found)

    def _with(self, index: pd.Index, rows: str, **changes: Any) -> "Curves":
        """Other curves on this grid."""
        plain: dict[str, Any] = {
            "n_interpolated": 0,
            "n_extrapolated": 0,
            "notes": (),
            "origin": None,
            "occasions": None,
        }
        return replace(
            self, index=index, rows=rows, uncorrected=None, clusters=(), **plain | changes
        )

    def _from_table(self, new: "CurveData", argument: str, partial: bool) -> "Curves":
        if isinstance(new, Curves):
            new = pd.DataFrame(new.raw, new.index, new.names or new.labels)
        elif isinstance(new, pd.Series):
            new = new.to_frame().T.infer_objects()
        elif isinstance(new, np.ndarray | list | tuple) and len(new) and np.isscalar(new[0]):
            new = [new]
        frame, headers = as_wide(new, argument)
        columns = self._locate(headers, frame.shape[1], argument, partial)
        values = np.full((len(frame), len(self.grid)), np.nan)
        values[:, columns >= 0] = wide_values(frame, columns[columns >= 0])
        rows = "index" if is_labelled(new) else "position"
        return self._with(frame.index.copy(deep=True), rows, values=values)

    def _locate(
        self, headers: pd.Index | None, size: int, argument: str, partial: bool
    ) -> np.ndarray:
        """The column of the new curves for each point of the grid, or -1 if it may have none."""
        found = f"{size:,} points"

        def enough(columns: np.ndarray) -> bool:
            return bool((columns.max() if partial else columns.min()) >= 0)

        if headers is not None:
            names = pd.Index([str(header) for header in headers])
            is_a_point = np.array([is_point(header) for header in headers], dtype=bool)
            if self.names:
                is_a_point |= ~np.isnan(place_names(list(headers), self.names, self.grid))
            if self.headers is not None and names.is_unique:
                columns = names.get_indexer(self.headers)
                if enough(columns) and not np.delete(is_a_point, columns[columns >= 0]).any():
                    return columns
            if is_a_point.any():
                places = self._places(headers[is_a_point], f"The headers of {argument}")
                columns = np.full(len(self.grid), -1)
                columns[places] = np.flatnonzero(is_a_point)
                if places.min() >= 0 and len(set(places)) == len(places) and enough(columns):
                    return columns
                found = _describe(headers[is_a_point])
            elif self.headers is not None:
                found = f"no column {listing(pd.Index(self.headers).difference(names))}"
        # pandas numbers the columns of a bare array 0, 1, ..., which says nothing about t.
        bare = headers is None or isinstance(headers, pd.RangeIndex)
        fits = size <= len(self.grid) if partial else size == len(self.grid)
        if fits and (bare or (self.headers is None and not is_a_point.any())):
            columns = np.r_[0:size, [-1] * (len(self.grid) - size)].astype(np.intp)
            return columns[:: -1 if self.descending else 1]
        raise DataError(
            f"The grid does not fit: {argument} have {found}, and the fit's grid has "
            f"{_describe(self.names or self.labels)}. Give the same points. {_INTERPOLATE}"
            + f" {_FORECAST}"
            * (size < len(self.grid) and not partial)
        )

    def _places(self, headers: pd.Index, what: str) -> np.ndarray:
        """The point of the grid that each header is, or -1."""
        kind = kind_of(self.labels)
        if not self.names and kind_of(parse_points(headers, what, kind=kind)) != kind:
            return np.full(len(headers), -1)
        numbers, step = self.to_numbers(headers, what), np.diff(self.grid)
        nearest = np.searchsorted(self.grid[:-1] + step / 2, numbers)
        # Headers are often rounded: a point may be off by 1% of the step to its neighbour.
        slack = 0.01 * np.minimum(np.r_[step[0], step], np.r_[step, step[-1]])
        return np.where(np.abs(numbers - self.grid[nearest]) <= slack[nearest], nearest, -1)

    def check_complete(self, argument: str, remedy: str, lacking: bool = False) -> None:
        """Refuse infinite values, and missing ones unless the curves may be ``lacking``."""
        missing = not lacking and bool(np.isnan(self.values).any())
        flagged = np.isnan(self.values) if missing else np.isinf(self.values)
        if not flagged.any():
            return
        rows = flagged.any(axis=1)
        point = show((self.names or self.labels)[int(np.argmax(flagged[np.argmax(rows)]))])
        if not missing:
            remedy = "Correct them, or remove those rows."
        elif self.origin:
            remedy = f"The weather does not reach that day, or has a gap past max_gap. {remedy}"
        else:
            remedy = f"{remedy} {_INTERPOLATE}"
        raise DataError(
            f"There are {'missing' if missing else 'infinite'} values in {argument}: in "
            f"{where(self.index, rows)}, at t = {point}. {remedy}"
        )

    def to_dict(self) -> Json:
        """Everything but ``raw``, in types that JSON holds."""
        stored = {n: getattr(self, n) for n in self.__dataclass_fields__ if n not in _NOT_JSON}
        stored["occasions"] = self.occasions and self.occasions.to_dict()
        return {**stored, "labels": index_to_dict(self.labels), "index": index_to_dict(self.index)}

    @classmethod
    def from_dict(cls, stored: Json, raw: np.ndarray) -> "Curves":
        """Undo ``to_dict``, given the ``raw`` values that it leaves out."""
        labels, index = index_from_dict(stored["labels"]), index_from_dict(stored["index"])
        others = {name: value for name, value in stored.items() if name not in _NOT_JSON}
        if stored["occasions"]:
            others["occasions"] = Occasions.from_dict(stored["occasions"])
        others["notes"] = tuple(others["notes"])
        others["names"] = tuple(others["names"] or ()) or None
        corrections = [Correction(*step) for step in others.pop("corrections")]
        curves = cls(raw, to_numbers(labels, labels, "t"), labels, index, **others)
        return curves.corrected(corrections)


#: Curves as given: a table, a Series each, or from ``recorded`` or ``weather_before``.
CurveData: TypeAlias = Tabular | Recorded | Curves


def marked(X: CurveData) -> CurveData:
    """Wrap curves in ``Recorded`` if they are a long table or Series, and else return them."""
    if is_series_collection(X) and not isinstance(X, Mapping):
        series: list[pd.Series] = list(X)
        same = all(curve.index.equals(series[0].index) for curve in series)
        return pd.DataFrame(series) if same else recorded(X)
    return recorded(X) if long_columns(X) else X


def as_wide(X: CurveData, argument: str) -> tuple[pd.DataFrame, pd.Index | None]:
    """A row per curve, and the headers if they came with any."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        return X, X.columns
    frame, named = as_frame(X, argument)
    return frame, frame.columns if named else None


def _describe(points: Points) -> str:
    return f"{len(points):,} points from {show(points[0])} to {show(points[-1])}"
