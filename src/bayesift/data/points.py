"""Points on an axis: numbers, dates or durations, however they are written."""

import datetime
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.arguments import Points
from bayesift.data.calendars import compact_dates, named_number, named_numbers, place_names
from bayesift.data.errors import DataError
from bayesift.data.source import listing

_DAY = pd.Timedelta(days=1)
_DATE = re.compile(
    r"(?P<iso>\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}[-/]\d\d$)|(?P<digits>\d\d?[-/.]\d\d?[-/.]\d{2,4})"
    r"|\d\d?[- ][A-Za-z]{3,9}\.?[-, ]+\d{2,4}|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
    r"|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}[- ]\d{4}$"
)
# The offset from UTC at the end of a time. Its group is the end of the time itself.
_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?)\s*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# "nm850", "X850.5", "850 nm", "day_-3". A hyphen straight after a letter is part of the prefix.
_LABELLED_NUMBER = re.compile(
    r"(?P<before>\D*?)(?P<number>(?:(?<![^\W_])[-+])?\d+(?:\.\d+)?)(?P<after>\D*|.*1)"
)
_PREFIX = re.compile(r"\D*")
# Falling numbers after these count up to zero, as in "t-3", or in the "X.3" that R makes of "-3".
_COUNTDOWN = re.compile(r"(.*[\W_])?(t|time|d|days?|lags?|hours?|weeks?|months?|years?)-|X\.", re.I)


def is_point(label: object) -> bool:
    """Whether a header is a number or a date."""
    if isinstance(label, str):
        return bool(_NUMBER.fullmatch(label.strip()) or _DATE.match(label.strip()))
    return types.is_number(label) or isinstance(
        label, datetime.date | datetime.timedelta | pd.Period | np.datetime64
    )


def parse_points(
    values: Points, what: str, dayfirst: bool | None = None, kind: str | None = None
) -> pd.Index:
    """Read points as an index of numbers, dates or durations, with none missing.

    Numbers such as 20240501 are dates, unless the ``kind`` that is expected is "numbers". A date
    keeps the day that is written, whatever its offset from UTC. If "dates" are expected, or nothing
    is and the text has one time of day throughout, the offset is dropped.
    """
    if not types.is_list_like(values) or np.ndim(values) != 1:
        raise DataError(f"{what} must be a 1-D sequence of numbers or dates.")
    points = pd.Index(np.asarray(values) if isinstance(values, range) else values, copy=True)
    if isinstance(points, pd.CategoricalIndex | pd.RangeIndex):
        points = pd.Index(np.asarray(points))
    points = points.infer_objects()
    if points.hasnans:
        raise DataError(f"{what}: a point is missing. Fill it in, or remove its values.")
    if isinstance(points, pd.PeriodIndex):
        points = points.to_timestamp()
    if not isinstance(points, pd.DatetimeIndex | pd.TimedeltaIndex):
        if not types.is_numeric_dtype(points.dtype):
            codes, distinct = points.factorize()
            texts = [str(label).strip() for label in distinct]
            points = _from_text(texts, what, dayfirst, kind)[codes]
        elif not np.isfinite(points.to_numpy(dtype=np.float64)).all():
            raise DataError(f"{what}: a point is infinite. Correct it.")
    if types.is_numeric_dtype(points.dtype) and kind != "numbers":
        dates = compact_dates(points, expected=kind == "dates")
        points = points if dates is None else dates
    if isinstance(points, pd.DatetimeIndex) and kind == "dates":
        points = points.tz_localize(None)
    return points.rename("t")


def _from_text(texts: list[str], what: str, dayfirst: bool | None, kind: str | None) -> pd.Index:
    texts = [text.replace("−", "-") for text in texts]
    if all(map(_NUMBER.fullmatch, texts)):
        return pd.Index([float(text) for text in texts])
    prefix = _PREFIX.findall(texts[0])[0]
    for dated in (texts, [text.removeprefix(prefix) for text in texts]):
        if all(map(_DATE.match, dated)):
            return _zoned_dates(dated, what, dayfirst, kind)
    parts = [match for text in texts if (match := _LABELLED_NUMBER.fullmatch(text))]
    if len(parts) == len(texts) and len({part["after"] for part in parts}) == 1:
        numbers = np.array([float(part["number"]) for part in parts])
        before = [part["before"] for part in parts]
        if len(set(before)) == 1:
            down = len(texts) > 1 and numbers[0] > numbers[1] and _COUNTDOWN.fullmatch(before[0])
            return pd.Index(0.0 - numbers if down else numbers)
        # "t-1", "t0", "t+1": where only some have it, the hyphen is a sign.
        if len({text.removesuffix("-").removesuffix("+") for text in before}) == 1:
            return pd.Index(numbers * [-1 if text.endswith("-") else 1 for text in before])
    odd = [text for text in texts if not is_point(text)] or texts
    raise DataError(f"{what} must be all numbers or all dates, but they include {listing(odd)}.")


def _zoned_dates(texts: list[str], what: str, dayfirst: bool | None, kind: str | None) -> pd.Index:
    """Days as they are written, or times of day with the true hours between them."""
    local = [_OFFSET.sub(r"\1", text) for text in texts]
    written = _dates(local, what, dayfirst).tz_localize(None)
    daily = (written - written.normalize()).nunique() == 1
    if local == texts or kind == "dates" or (kind is None and daily):
        return written
    # Offsets change with daylight saving, and an index has one: that which keeps the most days.
    instants = _dates(texts, what, dayfirst)
    utc = instants.tz_localize(None)
    offset = max(
        (written - utc).unique(),
        key=lambda offset: ((utc + offset).normalize() == written.normalize()).sum(),
    )
    return instants.tz_convert(datetime.timezone(offset))


def _dates(texts: list[str], what: str, dayfirst: bool | None) -> pd.DatetimeIndex:
    """The times in UTC, which those without an offset are taken to be in."""
    digits = _in_digits(texts)
    orders = [first for first in _orders(digits) if dayfirst in (None, first)]
    readings = []
    if len(digits) in (0, len(texts)):
        readings = [_to_dates(texts, what, first) for first in (orders if digits else [False])]
    if not readings:
        raise DataError(
            f"{what} mix ways of writing a date: {listing(texts)}. Write them as year-month-day."
        )
    if not readings[0].equals(readings[-1]):
        ambiguous = texts[int(np.argmax(readings[0] != readings[-1]))]
        raise DataError(
            f"{what} include {ambiguous!r}, which could have the day or the month first. Write "
            "the dates as year-month-day, or convert them with pandas.to_datetime (on the "
            "command line: --dates day-first or --dates month-first)."
        )
    return readings[0]


def _to_dates(texts: list[str], what: str, dayfirst: bool) -> pd.DatetimeIndex:
    try:
        return pd.DatetimeIndex(pd.to_datetime(texts, format="mixed", dayfirst=dayfirst, utc=True))
    except ValueError as error:
        raise DataError(f"{what} cannot be read as dates: {error}") from error


def _in_digits(texts: Sequence[str]) -> list[str]:
    """The dates such as 01/02/2024, whose form does not say whether the day comes first."""
    return [text for text in texts if (form := _DATE.match(text)) and form["digits"]]


def _orders(digits: Sequence[str]) -> list[bool]:
    """The values of ``dayfirst`` under which all these dates can be read."""
    fields = [re.split(r"[-/.]", text) for text in digits]
    return [first for first in (True, False) if all(int(f[int(first)]) <= 12 for f in fields)]


def possible_dates(labels: Sequence[str]) -> dict[str, list[pd.Timestamp]]:
    """For each label that is a date in any form, the one or two times that it may be, in UTC.

    Midnight stands for its day, so its offset is ignored.
    """
    dated = [label for label in labels if _DATE.match(label)]
    digits = _in_digits(dated)
    readings = [(list(set(dated).difference(digits)), False)]
    if not (orders := _orders(digits)):
        # Both orders are mixed, or these are codes such as 13.1.10 and 1.13.10.
        digits, orders = [label for label in digits if re.search(r"\d{4}", label)], [True, False]
    found: dict[str, list[pd.Timestamp]] = {}
    for some, first in [*readings, *((digits, first) for first in orders)]:
        texts = [_OFFSET.sub(r"\1", t) if re.search(r"\d[T ]00:00", t) else t for t in some]
        dates = pd.to_datetime(texts, format="mixed", dayfirst=first, utc=True, errors="coerce")
        for label, date in zip(some, dates, strict=True):
            if date is not pd.NaT and date not in found.get(label, ()):
                found.setdefault(label, []).append(date)
    return found


def kind_of(points: pd.Index) -> str:
    """What the points are, in words. Points of different kinds cannot be compared."""
    if isinstance(points, pd.DatetimeIndex):
        return "dates" if points.tz is None else "dates with a time zone"
    return "durations" if isinstance(points, pd.TimedeltaIndex) else "numbers"


def to_numbers(points: pd.Index, axis: pd.Index, what: str) -> np.ndarray:
    """Positions on an ascending axis: numbers as they are, dates as days since its first."""
    if kind_of(points) != kind_of(axis):
        raise DataError(
            f"{what} are {kind_of(points)}, but the curves' t are {kind_of(axis)}. "
            "Give both the same way."
        )
    if isinstance(points, pd.DatetimeIndex):
        points = points - axis[0]
    if isinstance(points, pd.TimedeltaIndex):
        points = points / _DAY
    return points.to_numpy(dtype=np.float64, copy=True)


def to_points(numbers: np.ndarray, axis: pd.Index) -> pd.Index:
    """Undo ``to_numbers``, to the microsecond."""
    if kind_of(axis) == "numbers":
        return pd.Index(numbers, dtype=np.float64, name="t")
    spans = pd.to_timedelta(numbers, unit="D").round("us")
    return (spans + axis[0] if isinstance(axis, pd.DatetimeIndex) else spans).rename("t")


def show(point: object) -> str:
    """A point, for a message."""
    return f"{point:.10g}" if types.is_number(point) else str(point).removesuffix(" 00:00:00")


def read_axis(
    values: Points, what: str, dayfirst: bool | None = None
) -> tuple[pd.Index, dict[float, str] | None]:
    """Read the points of a curve's axis, and the name of each if they are months or days.

    Other points are read by :func:`parse_points`, and have no names.
    """
    if types.is_list_like(values) and np.ndim(values) == 1 and len(values):
        labels = pd.Index(values)
        if isinstance(labels[0], str) and not labels.hasnans:
            codes, distinct = labels.factorize()
            texts = [str(label).strip() for label in distinct]
            if (numbers := named_numbers(texts, what)) is not None:
                name = "month" if (named_number(texts[0]) or (0, 0))[1] == 12 else "date"
                return pd.Index(numbers[codes], name=name), dict(zip(numbers, texts, strict=True))
    own = getattr(values, "name", None)
    return parse_points(values, what, dayfirst).rename(own if isinstance(own, str) else "t"), None


def locate(
    values: Points, what: str, axis: pd.Index, names: Sequence[str] | None = None
) -> np.ndarray:
    """Where points in the caller's terms lie on an axis, whose points may have ``names``."""
    if names is None:
        return to_numbers(parse_points(values, what, kind=kind_of(axis)), axis, what)
    grid = axis.to_numpy(dtype=np.float64)
    numbers = place_names(list(values), names, grid)
    for i, value in enumerate(values):
        if np.isnan(numbers[i]) and is_point(value):
            (point,) = parse_points([value], what)
            numbers[i] = point if types.is_number(point) else place_names([point], names, grid)[0]
        if np.isnan(numbers[i]):
            raise DataError(
                f"{what} include {value!r}, and the grid runs from {names[0]!r} to {names[-1]!r}, "
                f"or {show(grid[0])} to {show(grid[-1])} in numbers. Name them either way."
            )
    return numbers
