"""Curves that each have their own points, and their values on one grid."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesift.data.calendars import YEAR, common_days, day_names
from bayesift.data.errors import DataError
from bayesift.data.points import kind_of, show, to_numbers, to_points
from bayesift.data.source import listing

# Every recorded point is kept up to this many, or twice those of the longest curve if more.
MAX_UNION = 500
#: The share of a grid over which a curve's end value is a fair guess.
FAIR_HOLD = 0.1
_OWN_START = (
    "If each has its own season or run, measure t from its start, or count weather back from a "
    "reference day with bayesift.weather_before."
)


class Resampled(NamedTuple):
    """Values on a grid, (n, T), how many of them were not recorded, and sentences saying so."""

    values: np.ndarray
    n_interpolated: int
    n_extrapolated: int
    notes: tuple[str, ...]
    most_held: int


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
    # The name of each point of the axis, if they are months or days of the year.
    names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        span = f"{show(self.axis[0])} to {show(self.axis[-1])}"
        return f"<{len(self):,} recorded curves: {len(self.t):,} values, t from {span}>"

    @property
    def _shared(self) -> tuple[float, float]:
        """The latest start and the earliest end."""
        return self.t[self.start[:-1]].max(), self.t[self.start[1:] - 1].min()

    @property
    def is_yearly(self) -> bool:
        """Whether these are dated curves from different years."""
        low, high = self._shared
        dates = self.axis
        return (
            bool(low >= high) and isinstance(dates, pd.DatetimeIndex) and dates.year.nunique() > 1
        )

    def _records(self) -> tuple[np.ndarray, np.ndarray]:
        """For each value, the position of its curve and that of its point on the axis."""
        row = np.repeat(np.arange(len(self)), np.diff(self.start))
        return row, np.searchsorted(to_numbers(self.axis, self.axis, "t"), self.t)

    def keep(self, kept: np.ndarray) -> "Recorded":
        """The curves where a mask is true, on the points that they have."""
        row, place = self._records()
        used, place = np.unique(place[kept[row]], return_inverse=True)
        axis = self.axis[used]
        return replace(
            self,
            ids=self.ids[kept],
            start=np.r_[0, np.cumsum(np.diff(self.start)[kept])],
            t=to_numbers(axis, axis, "t")[place],
            value=self.value[kept[row]],
            axis=axis,
            names=self.names and tuple(self.names[j] for j in used),
        )

    def moved(self, numbers: np.ndarray) -> "Recorded":
        """The same curves, with these numbers for the points of the axis."""
        row, place = self._records()
        return self._on(row, numbers[place])

    def _on(self, row: np.ndarray, t: np.ndarray) -> "Recorded":
        """The values at new numbers. Those of a curve that now share a point are averaged."""
        means = pd.Series(self.value).groupby([row, t]).mean()
        row, t = (means.index.get_level_values(level).to_numpy() for level in (0, 1))
        start = np.r_[0, np.cumsum(np.bincount(row))]
        axis = pd.Index(np.unique(t), name="date")
        return replace(self, start=start, t=t, value=means.to_numpy(), axis=axis, names=None)

    def by_day_of_year(self, span: tuple[float, float] | None = None) -> "Recorded":
        """Move each dated curve by whole years, to overlap ``span`` or the longest curve most."""
        assert isinstance(self.axis, pd.DatetimeIndex)
        row, place = self._records()
        days = common_days(self.axis)[place]
        first, last = days[self.start[:-1]], days[self.start[1:] - 1]
        if span is None:
            longest = np.argmax(last - first)
            origin = (first[longest] - 1) // YEAR * YEAR
            span = (first[longest] - origin, last[longest] - origin)
        # The latest year comes first, and so wins a tie.
        tried = np.arange(int((np.max(last - first) + span[1] - span[0]) // YEAR) + 3)
        shifts = YEAR * (np.ceil((last - span[0]) / YEAR)[:, None] - tried)
        overlap = np.minimum(last[:, None] - shifts, span[1])
        overlap -= np.maximum(first[:, None] - shifts, span[0])
        shift = shifts[np.arange(len(self)), overlap.argmax(axis=1)]
        aligned = self._on(row, np.round(days - shift[row], 8))
        note = "The curves are aligned by the day of the year"
        leap = ", and 29 February is averaged with the 28th" * (len(aligned.t) < len(self.t))
        return replace(aligned, names=day_names(aligned.axis.to_numpy()), notes=(f"{note}{leap}.",))

    def check_overlap(self) -> None:
        """Refuse to fit curves that cannot be compared at any point."""
        low, high = self._shared
        if low >= high:
            raise DataError(f"The curves have no stretch of t in common. {_OWN_START}")

    def default_grid(self) -> tuple[pd.Index, tuple[str, ...]]:
        """The points to analyse the curves at, and sentences on what was chosen."""
        numbers = to_numbers(self.axis, self.axis, "t")
        low, high = numbers[0], numbers[-1]
        notes = []
        if self.ends == "trim":
            low, high = self._shared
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

    def resample(
        self, points: pd.Index, ends: str, max_gap: float | None, most_held: float | None = None
    ) -> Resampled:
        """Interpolate linearly between each curve's own neighbouring points.

        ``ends`` may also be "unknown", which leaves NaN. ``most_held`` is for new curves, and
        limits the points of one that are held.
        """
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
            covered = (grid >= t[0] - slack) & (grid <= t[-1] + slack)
            if ends == "unknown":
                values[i, ~covered] = np.nan
            inner = grid[covered]
            after = np.searchsorted(t, inner - slack).clip(max=len(t) - 1)
            bridged = after[t[after] > inner + slack]
            beyond[i] = len(grid) - len(inner)
            between += len(bridged)
            widest[i] = (t[bridged] - t[bridged - 1]).max(initial=0.0)
            unused += len(t) - len(np.union1d(after, bridged - 1))
        unit = "" if kind_of(points) == "numbers" else " days"
        allowed = len(grid) - 1 if ends in ("hold", "unknown") else 0
        if ends == "hold" and most_held is not None:
            allowed = int(min(allowed, most_held))
        if (beyond > allowed).any():
            raise self._too_short(beyond, points, most_held is not None)
        if ends == "unknown":
            beyond[:] = 0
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
        return Resampled(values, between, int(beyond.sum()), tuple(notes), int(beyond.max()))

    def _too_short(self, beyond: np.ndarray, points: pd.Index, is_new: bool) -> DataError:
        i = int(np.argmax(beyond))
        first, last = to_points(self.t[[self.start[i], self.start[i + 1] - 1]], self.axis)
        if beyond[i] == len(points):
            remedy = "Give its points on the scale of the grid, and dates in the grid's year."
        elif is_new:
            remedy = "For a curve that is known only in part, use fit.forecast."
        else:
            remedy = (
                f"In bayesift.recorded, ends='trim' keeps the stretch that all cover. {_OWN_START}"
            )
        if beyond[i] <= FAIR_HOLD * len(points):
            remedy = f"In bayesift.recorded, ends='hold' carries the end values outwards. {remedy}"
        return DataError(
            f"The grid runs from {show(points[0])} to {show(points[-1])}, but curve "
            f"{listing(self.ids[[i]])} covers only {show(first)} to {show(last)} "
            f"({np.count_nonzero(beyond):,} of {len(self):,} curves fall short). {remedy}"
        )
