"""Points that the calendar names: months, days of the year, and dates written as one number."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.source import listing

YEAR = 365
# The whole numbers that are read as years.
CALENDAR_YEARS = range(1700, 2250)
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MONTH = {name[:k].lower(): m for m, name in enumerate(_MONTHS, 1) for k in (3, 4, len(name))}
_LENGTHS = np.array([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_BEFORE = np.r_[0, np.cumsum(_LENGTHS)]
_WORD = "|".join(sorted(_MONTH, key=len, reverse=True))
_MONTH_NAME = re.compile(rf"(?:\D*?[\W_])??(?P<month>{_WORD})(?:[\W_]\D*)?", re.IGNORECASE)
_DAY_NAMES = [
    re.compile(rf"(?:\D*?[\W_])??{pattern}\.?(?: \d\d:\d\d(?::[\d.]+)?)?", re.IGNORECASE)
    for pattern in (
        rf"(?P<day>\d\d?)[-_. ]?(?P<month>{_WORD})",
        rf"(?P<month>{_WORD})[-_. ]*(?P<day>\d\d?)",
    )
]
# By their number of digits.
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
# (base, what the last digits count, the counts at which they start again)
_COUNTERS = (
    (100, "days of a month", (28, 29, 30, 31)),
    (100, "months", (12,)),
    (100, "weeks", (52, 53)),
    (100, "hours or minutes", (24, 60)),
    (1000, "days of a year", (365, 366)),
    (10, "quarters", (4,)),
)


def compact_dates(points: pd.Index, expected: bool = False) -> pd.DatetimeIndex | None:
    """The dates, if every point is one such as 20240501, 202405 or 2024.05.

    Within one year 2024.05 is as likely a plain number, unless dates are ``expected``.
    """
    codes, distinct = points.factorize()
    numbers = distinct.to_numpy(dtype=np.float64)
    if not len(numbers) or not 1850 <= numbers.min() <= numbers.max() < 1e14:
        return None
    if (numbers % 1).any():
        if numbers.max() > 2150 or not (expected or np.ptp(np.floor(numbers)) > 0):
            return None
        numbers = np.round(100 * numbers, 6)
    digits = len(str(int(numbers.max())))
    years = numbers // 10.0 ** (digits - 4)
    if digits not in _COMPACT or (numbers % 1).any() or years.min() < 1850 or years.max() > 2150:
        return None
    texts = pd.Index(numbers.astype(np.int64).astype(str))
    dates = pd.to_datetime(texts, format=_COMPACT[digits], errors="coerce")
    exact = not dates.hasnans and (dates.strftime(_COMPACT[digits]) == texts).all()
    return pd.DatetimeIndex(dates[codes]) if exact else None


def check_not_coded(points: pd.Index, what: str, remedy: str) -> None:
    """Refuse numbers such as 530, 531, 601, whose only jumps are where a calendar carries."""
    if not pd.api.types.is_numeric_dtype(points.dtype):
        return
    numbers = np.unique(points.to_numpy(dtype=np.float64))
    for base, counted, lengths in _COUNTERS:
        decimal = bool((numbers % 1).any())
        whole = np.round(numbers * (base if decimal else 1), 6)
        high, low = np.divmod(whole, base)
        carries = np.flatnonzero(np.diff(high))
        within = np.delete(np.diff(low), carries)
        if (whole % 1).any() or not len(carries) or len(within) < 2 or low.max() > max(lengths):
            continue
        step = np.median(within)
        # The count at which the digits must have started again, if the step is the usual one.
        again = step + low[carries] - low[carries + 1]
        plausible = high.min() >= (1850 if base != 100 else 1) or len(carries) > 2
        if plausible and np.isin(again, lengths).all() and (within == step).mean() > 0.8:
            first, second = numbers[carries[0] : carries[0] + 2]
            raise DataError(
                f"{what} jump from {first:.12g} to {second:.12g}, as if their last digits counted "
                f"{counted}. Write them as dates (year-month-day), or count from a start.{remedy}"
            )


def named_number(text: str) -> tuple[float, int] | None:
    """Read "Apr" as (4, 12) and "15 Apr" as (105, 365): its place in the year, and the period."""
    if match := _MONTH_NAME.fullmatch(text):
        return _MONTH[match["month"].lower()], 12
    for pattern in _DAY_NAMES:
        if match := pattern.fullmatch(text):
            month, day = _MONTH[match["month"].lower()], int(match["day"])
            if (month, day) == (2, 29):
                return 59.5, YEAR
            if 1 <= day <= _LENGTHS[month - 1]:
                return int(_BEFORE[month - 1]) + day, YEAR
    return None


def named_numbers(texts: Sequence[str], what: str) -> np.ndarray | None:
    """Rising numbers for distinct months, or days of the year, which may pass the new year."""
    found = []
    for text in texts:
        if (pair := named_number(text)) is None:
            return None
        found.append(pair)
    if len({period for _, period in found}) != 1:
        return None
    numbers, period = np.array([number for number, _ in found], dtype=float), found[0][1]
    numbers = numbers[0] + (numbers - numbers[0]) % period
    if (np.diff(numbers) <= 0).any():
        raise DataError(
            f"{what} are not in the order of the calendar, within one year: {listing(texts)}. Put "
            "them in order from the start of the season, or give numbers or dates."
        )
    return numbers


def place_names(points: Sequence[object], names: Sequence[str], grid: np.ndarray) -> np.ndarray:
    """Where names or dates lie on a grid that has names, NaN for those that it cannot place."""
    exact = dict(zip(map(str.casefold, names), grid.tolist(), strict=True))
    last = named_number(names[-1])
    numbers = np.full(len(points), np.nan)
    for i, point in enumerate(points):
        text = str(point).strip()
        if isinstance(point, pd.Timestamp) and last:
            text = f"{point.day} " * (last[1] == YEAR) + _MONTHS[point.month - 1]
        if text.casefold() in exact:
            numbers[i] = exact[text.casefold()]
        elif last and (found := named_number(text)) and found[1] == last[1]:
            before = np.floor(grid[-1]) - (np.floor(last[0]) - found[0]) % last[1]
            after = before + last[1]
            numbers[i] = before if grid[0] - before <= after - grid[-1] else after
    return numbers


def common_days(dates: pd.DatetimeIndex) -> np.ndarray:
    """Days in a calendar of 365 a year, where 1 January is 1 and 29 February is the 28th."""
    dates = dates.tz_localize(None)
    month = dates.month.to_numpy() - 1
    day = _BEFORE[month] + np.minimum(dates.day.to_numpy(), _LENGTHS[month])
    hours = ((dates - dates.normalize()) / pd.Timedelta(days=1)).to_numpy()
    return YEAR * dates.year.to_numpy(dtype=np.int64) + day + hours


def day_names(days: np.ndarray) -> tuple[str, ...]:
    """Such as "15 Apr", for rising days of that calendar. Those a year earlier are marked."""
    seconds = np.round((days - 1) % YEAR * 86_400)
    dates = pd.Timestamp("2001-01-01") + pd.to_timedelta(seconds, unit="s")
    clock = " %H:%M:%S" if (seconds % 60).any() else " %H:%M" if (days % 1).any() else ""
    earlier = ((days[-1] - days) // YEAR).astype(int)
    return tuple(
        f"{date.day} {_MONTHS[date.month - 1][:3]}{time}" + f" (year -{years})" * bool(years)
        for date, time, years in zip(dates, dates.strftime(clock), earlier, strict=True)
    )
