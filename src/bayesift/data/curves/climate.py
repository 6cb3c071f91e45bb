"""Curves of weather, counted back from each observation or from a fixed day of its year."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from bayesift.data.arguments import check_choice, check_count
from bayesift.data.calendars import CALENDAR_YEARS, YEAR, common_days, day_names, named_number
from bayesift.data.curves.adjustment import TERMS
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.occasions import PAUSE, Occasions, day_numbers
from bayesift.data.errors import DataError
from bayesift.data.groupings import grouping_of, label_texts
from bayesift.data.missing_codes import check_no_codes
from bayesift.data.points import parse_points
from bayesift.data.rows import Grouping
from bayesift.data.source import Source, as_frame, as_numbers, listing, where

MAX_DAYS = 3660
# The fixed day may follow an observation by this many days, as it does the first eggs of a spring.
_LATEST = 90
_MONTH = 30
_PERIODS = {1: "day", 7: "week", _MONTH: "month"}


def weather_before(
    weather: pd.DataFrame,
    observations: pd.DataFrame,
    value: str | list[str],
    *,
    days: int = YEAR,
    until: str | None = None,
    date: str | tuple[str, str] = "date",
    site: str | None = None,
    max_gap: int = 7,
    adjust: str | Sequence[str] | None = TERMS,
    above: float | Sequence[float] | None = None,
    below: float | Sequence[float] | None = None,
) -> Curves | dict[str, Curves]:
    """The weather that led up to each observation, for a study of climate windows.

    Parameters
    ----------
    weather : DataFrame
        A row for each day, week or month, at each site. It may cover more than is needed. A curve
        has a point for each of those periods, and ends with the one in which its last day falls.
    observations : DataFrame
        A row for each observation, with its date.
    value : str or list of str
        The column or columns of ``weather`` to use.
    days : int, default 365
        The length of a curve in days, its last day included.
    until : str, optional
        A day of the year on which every curve ends, such as ``"20 May"``: the last one that is at
        most 90 days after the observation. By default a curve ends on its row's own date.
    date : str or (str, str), default "date"
        The column of dates, or that of ``weather`` and that of ``observations``. With ``until``
        the second may hold years, and then says in which year each curve ends.
    site : str, optional
        The column, in both tables, that says whose weather it is.
    max_gap : int, default 7
        The most days in a row without weather that are interpolated.
    adjust : str or sequence of str, default ("site", "trend", "season")
        What a fit of these curves adjusts for, where it varies: the site, a linear trend over the
        years, and a smooth function of the day of the year on which the curve ends. () is nothing.
    above, below : float or sequence of float, optional
        Thresholds. A curve then holds how far the weather is past one, and 0 where it is not. Each
        threshold makes a curve, named such as "heat above 30", and a fit compares them.

    Returns
    -------
    Curves, or a dict of them by name if ``value`` is a list or there are several thresholds
        For ``bayesift.functional`` and for ``predict``, on the index of ``observations``. Points
        are named such as "15 Apr" or "30 days before", and are numbered up to 0 for the last day.
        A fit groups the rows of one year, and within it those of one site, unless they are a
        series such as daily counts.

    Examples
    --------
    >>> import pandas as pd
    >>> weather = pd.DataFrame({"date": pd.date_range("2024-04-01", periods=9), "heat": range(9)})
    >>> nests = pd.DataFrame({"date": ["2024-04-05", "2024-04-09"]})
    >>> weather_before(weather, nests, "heat", days=3).values
    array([[2., 3., 4.],
           [6., 7., 8.]])
    """
    if not 2 <= check_count("days", days) <= MAX_DAYS:
        raise DataError(f"days must be from 2 to {MAX_DAYS:,}, not {days:,}.")
    check_count("max_gap", max_gap, 0)
    terms = [adjust] if isinstance(adjust, str) else adjust or ()
    for term in terms if pd.api.types.is_list_like(terms) else [terms]:
        check_choice("adjust", term, TERMS)
    thresholds = [*_thresholds("above", above), *_thresholds("below", below)]
    daily = Source(as_frame(weather, "weather")[0], "the weather")
    rows = Source(as_frame(observations, "observations")[0], "the observations")
    columns = [value] if isinstance(value, str) else list(value)
    recorded, observed = (date, date) if isinstance(date, str) else date
    sited = [site] if site else []
    daily.require([recorded, *columns, *sited])
    rows.require([observed, *sited])
    if not len(rows.index) or not len(daily.index):
        raise DataError("The weather and the observations must both have rows.")
    for source, names in ((daily, [recorded, *sited]), (rows, [observed, *sited])):
        for name in names:
            if (missing := source.column(name).isna().to_numpy()).any():
                raise DataError(
                    f"Column {name!r} of {source.argument} is missing in "
                    f"{where(source.index, missing)}. Fill it in, or remove those rows."
                )

    times = parse_points(rows.column(observed), f"The dates in {observed!r}", kind="dates")
    if until is None:
        ends, day = _dates(times, observed), None
        years = _seasons(ends)
        notes: tuple[str, ...] = ()
    else:
        ends, day, notes = _fixed_days(times, observed, until)
        years = pd.Series(ends.year)
    dates = _dates(
        parse_points(daily.column(recorded), "The weather's dates", kind="dates"), recorded
    )
    when, last = day_numbers(dates), day_numbers(ends)
    pairs = _by_site(daily, rows, site, when)
    period = _period([when[own] for own, _ in pairs])
    labels, points = _axis(days, period, day)
    step, gap = period, max_gap
    if period == _MONTH:
        when, last = ((12 * some.year + some.month).to_numpy() for some in (dates, ends))
        step, gap = 1, max_gap // _MONTH
    wanted = last[:, None] + step * np.arange(1 - len(labels), 1)
    clusters = _clusters(years, {name: rows.column(name) for name in sited})
    occasions = Occasions.of(ends, label_texts([rows.column(site)]) if site else None)
    curves = {}
    for name in columns:
        what = f"Column {name!r} of the weather"
        series = as_numbers(daily.column(name), what)
        check_no_codes(series, what, daily.index)
        values, bridged = np.empty(wanted.shape), 0
        for own, theirs in pairs:
            values[theirs], count = _read_off(when[own], series[own], wanted[theirs], step, gap)
            bridged += count
        filled = f"{bridged:,} of {values.size:,} values were missing, and were interpolated."
        origin = {
            "value": name,
            "days": int(days),
            "until": until,
            "date": [recorded, observed],
            "site": site,
            "max_gap": int(max_gap),
            "adjust": list(terms),
        }
        plain = Curves(
            values,
            labels.to_numpy(dtype=np.float64),
            labels,
            rows.index,
            rows="index",
            n_interpolated=bridged,
            notes=(*notes, *[filled] * bool(bridged)),
            names=points,
            clusters=clusters,
            origin=origin,
            occasions=occasions,
        )
        if not thresholds:
            curves[name] = plain
        for side, level in thresholds:
            excess = np.maximum(values - level if side == "above" else level - values, 0)
            past = replace(plain, values=excess, origin=origin | {side: level})
            curves[f"{name} {side} {level:.12g}"] = past
    return next(iter(curves.values())) if isinstance(value, str) and len(curves) == 1 else curves


def _thresholds(side: str, given: float | Sequence[float] | None) -> list[tuple[str, float]]:
    levels = [] if given is None else np.ravel(np.array(given, dtype=object)).tolist()
    numbers = all(isinstance(level, Real) and np.isfinite(float(level)) for level in levels)
    if not numbers or (given is not None and not levels) or isinstance(given, bool):
        raise DataError(f"{side} must be a number or a list of numbers, not {given!r}.")
    return [(side, float(level)) for level in levels]


def _period(stations: Sequence[np.ndarray]) -> int:
    """The usual days from one record to the next. Under five, they are daily with gaps."""
    gaps = np.concatenate([np.diff(when) for when in stations])
    usual = int(np.median(gaps)) if len(gaps) else 1
    if usual > _MONTH + 1:
        raise DataError(
            f"The weather's dates are {usual} days apart. Give daily, weekly or monthly weather."
        )
    return 1 if usual < 5 else _MONTH if usual > 28 else usual


def _axis(days: int, period: int, last_day: float | None) -> tuple[pd.Index, tuple[str, ...]]:
    """The numbers and the names of a curve's points. `last_day` is the day of ``until``."""
    size = round(days / (YEAR / 12 if period == _MONTH else period))
    if size < 2:
        raise DataError(
            f"The weather has a record every {period} days, so days={days} leaves fewer than 2 "
            f"points. Make it at least {2 * period}."
        )
    steps = np.arange(1 - size, 1)
    if last_day is None:
        unit, steps = (_PERIODS[period], steps) if period in _PERIODS else ("day", period * steps)
        names = [f"{-k} {unit}{'s' * (k != -1)} before" for k in steps[:-1].tolist()]
        return pd.Index(steps, name=f"{unit}s before the observation"), (*names, f"the {unit}")
    if period != _MONTH:
        return pd.Index(period * steps, name="date"), day_names(last_day + period * steps)
    month = (pd.Timestamp("2001-01-01") + pd.Timedelta(days=last_day - 1)).month
    middles = 15 + np.round((month - 1 + steps) % 12 * YEAR / 12) + (month - 1 + steps) // 12 * YEAR
    return pd.Index(steps, name="month"), tuple(n.partition(" ")[2] for n in day_names(middles))


def _dates(points: pd.Index, column: str) -> pd.DatetimeIndex:
    if not isinstance(points, pd.DatetimeIndex):
        raise DataError(
            f"Column {column!r} must hold dates, and holds {listing(points[:2])}. Years serve only "
            "for the observations, with a fixed last day such as until='20 May'."
        )
    return points.normalize()


def _fixed_days(
    times: pd.Index, column: str, until: str
) -> tuple[pd.DatetimeIndex, float, tuple[str, ...]]:
    """The date on which each row's curve ends, its day of the year, and what to say of that."""
    day, period = named_number(str(until).strip()) or (0.0, 0)
    if period != YEAR or day % 1:
        raise DataError(
            f"until must be a day that every year has, such as '20 May', not {until!r}."
        )
    last = pd.Timestamp("2001-01-01") + pd.Timedelta(days=day - 1)
    notes: tuple[str, ...] = ()
    if pd.api.types.is_numeric_dtype(times.dtype) and times.isin(CALENDAR_YEARS).all():
        years = times.to_numpy(dtype=np.int64)
    else:
        years, since = np.divmod(common_days(_dates(times, column)) - day + _LATEST, YEAR)
        if since.min() + YEAR - since.max() < PAUSE / 2:
            raise DataError(
                f"The observations fall both just under and just over {_LATEST} days before "
                f"{until}, so it is unclear in which year their curves end. Give a column of those "
                "years, as in date=('date', 'year'), or leave until out."
            )
        early, late = int(since.min()) - _LATEST, int(since.max()) - _LATEST
        notes = (f"The observations are {early:+d} to {late:+d} days from their curves' end.",)
    parts = pd.DataFrame({"year": years.astype(np.int64), "month": last.month, "day": last.day})
    return pd.DatetimeIndex(pd.to_datetime(parts)), day, notes


def _seasons(dates: pd.DatetimeIndex) -> pd.Series:
    """Each row's year, or such as "2023/24" if the longest pause is not over the new year."""
    years, days = np.divmod(common_days(dates).astype(np.int64) - 1, YEAR)
    seen = np.unique(days)
    pauses = np.diff(seen, append=seen[0] + YEAR)
    if pauses[-1] >= PAUSE or pauses.max() < PAUSE:
        return pd.Series(years)
    first = years - (days <= seen[pauses.argmax()])
    return pd.Series([f"{year}/{(year + 1) % 100:02d}" for year in first])


def _clusters(years: pd.Series, sites: dict[str, pd.Series]) -> tuple[Grouping, ...]:
    by_year = grouping_of({"year": years})
    return (by_year, grouping_of({"year": years, **sites})) if sites else (by_year,)


def _by_site(
    daily: Source, rows: Source, site: str | None, when: np.ndarray
) -> Sequence[tuple[np.ndarray, np.ndarray]]:
    """For each site, the positions of its weather in order of time, and of its observations."""
    own, theirs = (
        pd.Series(0, range(len(source.index)))
        if site is None
        else label_texts([source.column(site)])
        for source in (daily, rows)
    )
    stations, wanted = own.groupby(own).indices, theirs.groupby(theirs).indices
    if absent := [name for name in wanted if name not in stations]:
        raise DataError(
            f"There is no weather for the site {listing(absent)}. It has {listing(stations)}. "
            "Spell them alike, or remove those observations."
        )
    pairs = []
    for name, positions in wanted.items():
        ordered = stations[name][np.argsort(when[stations[name]], kind="stable")]
        if (twice := np.diff(when[ordered]) == 0).any():
            day = np.datetime64(int(when[ordered[twice.argmax()]]), "D")
            remedy = (
                "Average them" if site else "Name the column of sites with site=, or average them"
            )
            raise DataError(f"The weather has several rows for {day}. {remedy}.")
        pairs.append((ordered, positions))
    return pairs


def _read_off(
    when: np.ndarray, series: np.ndarray, wanted: np.ndarray, step: int, max_gap: int
) -> tuple[np.ndarray, int]:
    """The series on the wanted days, NaN where it is unknown, and how many were interpolated.

    A record stands for `step` days from its date, and a few more where a year's last week is long.
    """
    latest = (np.searchsorted(when, wanted, "right") - 1).clip(min=0)
    since = wanted - when[latest]
    unbroken = np.append(np.diff(when) <= step + step // 3, False)[latest] & (since >= 0)
    wanted = wanted - np.where(unbroken, since, since % step)
    when, series = when[~np.isnan(series)], series[~np.isnan(series)]
    if not len(when):
        return np.full(wanted.shape, np.nan), 0
    values = np.interp(wanted, when, series, left=np.nan, right=np.nan)
    after = np.searchsorted(when, wanted).clip(max=len(when) - 1)
    between = when[after] != wanted
    values[between & (when[after] - when[after - 1] > max_gap + step)] = np.nan
    return values, int(np.count_nonzero(between & ~np.isnan(values)))
