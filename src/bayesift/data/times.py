"""The times of rows, as numbers or dates, counted in the data's own step."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesift.data.calendars import check_not_coded
from bayesift.data.errors import DataError
from bayesift.data.points import kind_of, parse_points

# Times such as 2000.083 are rounded, so they may miss a whole step by this share of one.
_SLACK = 0.02
# A step far below the usual gap, such as a second between daily visits, is only the precision of
# the record. A correlation per second would have nearly all its prior on "none from day to day".
_MOST_STEPS_IN_A_GAP = 30
_EPOCH = pd.Timestamp("1970-01-01")


@dataclass(frozen=True)
class Clock:
    """How times become counts of steps.

    Attributes
    ----------
    kind
        What the times are: numbers, dates or durations.
    unit
        What they are measured in first: "number", "day", "local day" or "month".
    day
        The day of the month on which monthly times fall, or the last day of a shorter month.
    origin, step
        In that unit.
    phases
        For each series, the share of a step by which its times follow the origin's. Empty if the
        gaps are not multiples of the step.
    """

    kind: str
    unit: str
    day: int = 1
    origin: float = 0.0
    step: float = 1.0
    phases: tuple[float, ...] = ()

    @property
    def step_name(self) -> str:
        """One step in words, such as "3 months". For numbers, just its length."""
        size, unit = self.step, self.unit.removeprefix("local ")
        if unit == "number":
            return f"{size:.4g}"
        if unit == "month" and size % 12 == 0:
            size, unit = size / 12, "year"
        elif unit == "day" and size < 1:
            size, unit = round(size * 24, 6), "hour"
        return f"{size:.4g} {unit}{'s' * (size != 1)}"

    def count(self, times: pd.Series, series: np.ndarray, what: str) -> np.ndarray:
        """Each time in steps, NaN where it is missing. ``series`` are codes, negative if new."""
        known = times.notna().to_numpy()
        steps = np.full(len(times), np.nan)
        if not known.any():
            return steps
        points = parse_points(times[known], what, kind=self.kind)
        if kind_of(points) != self.kind:
            raise DataError(
                f"{what} are {kind_of(points)}, and the fit's are {self.kind}. "
                "Give both the same way."
            )
        steps[known] = (self.measure(points) - self.origin) / self.step
        if self.phases:
            steps -= np.where(series < 0, 0.0, np.array(self.phases)[series])
            return np.where(_is_whole(steps, 2 * _SLACK), np.round(steps), steps)
        return steps

    def measure(self, points: pd.Index) -> np.ndarray:
        """The points in this clock's unit."""
        if isinstance(points, pd.DatetimeIndex):
            if self.unit == "month":
                length = points.days_in_month.to_numpy()
                late = (points.day.to_numpy() - np.minimum(self.day, length)) / length
                return 12.0 * points.year.to_numpy() + points.month.to_numpy() + late
            if points.tz is not None and self.unit == "day":
                points = points.tz_convert("UTC")
            points = points.tz_localize(None) - _EPOCH
        if isinstance(points, pd.TimedeltaIndex):
            points = points / pd.Timedelta(days=1)
        return points.to_numpy(dtype=np.float64)


def learn_clock(times: pd.Series, series: np.ndarray, what: str) -> Clock:
    """The clock of complete times, in series with these codes."""
    points = parse_points(times, what)
    check_not_coded(points, what, "")
    clock = _calendar(points)
    t = clock.measure(points)
    order = np.lexsort((t, series))
    gaps = np.diff(t[order])[np.diff(series[order]) == 0]
    if len(gaps) == 0:
        raise DataError(f"{what}: every series has one row, so no row follows another. Check them.")
    if gaps.min() == 0:
        row = order[1:][np.diff(series[order]) == 0][gaps.argmin()]
        within = " within a series" if series.any() else ""
        raise DataError(
            f"{what} repeat{within}: {times.iloc[row]} comes more than once. If the rows form "
            "several series, name the series, as in ar(year, site) or time=(year, site). If they "
            "share that time, make it a grouping, as in (1 | year) or groups=year."
        )
    first = np.full(series.max() + 1, np.inf)
    np.minimum.at(first, series, t)
    step = _common_step(gaps, t - first[series])
    phases = () if step is None else (first - t.min()) / step
    return Clock(
        clock.kind,
        clock.unit,
        clock.day,
        float(t.min()),
        float(np.median(gaps)) if step is None else step,
        tuple(float(phase - round(phase)) for phase in phases),
    )


def _calendar(points: pd.Index) -> Clock:
    kind = kind_of(points)
    if not isinstance(points, pd.DatetimeIndex):
        return Clock(kind, "number" if kind == "numbers" else "day")
    local = points.tz_localize(None)
    if (local - local.normalize()).nunique() > 1:
        return Clock(kind, "day")
    day = int(points.day.max())
    if (points.day == np.minimum(day, points.days_in_month)).all():
        return Clock(kind, "month", day)
    # A day is a day, even when the clocks go back.
    return Clock(kind, "local day")


def _common_step(gaps: np.ndarray, elapsed: np.ndarray) -> float | None:
    """The longest step of which every time since its series began is a multiple."""
    least = float(gaps[gaps < (1 + 2 * _SLACK) * gaps.min()].mean())
    for parts in range(1, 11):
        step = least / parts
        if np.median(gaps) > _MOST_STEPS_IN_A_GAP * step:
            break
        if _is_whole(elapsed / step, _SLACK if parts == 1 else 1e-6).all():
            return step
    return None


def _is_whole(values: np.ndarray, slack: float) -> np.ndarray:
    return np.abs(values - np.round(values)) <= slack
