"""Which adjustment a fit of weather gets, for its own rows and for new ones, and what it says."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bayesift.data.calendars import CALENDAR_YEARS, common_days
from bayesift.data.curves.adjustment import TERMS, TREND, Adjustment
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.occasions import Occasions, day_of_season, season_start
from bayesift.data.errors import DataError, NewGroupWarning
from bayesift.data.least_squares import powers, residuals
from bayesift.data.points import kind_of
from bayesift.data.source import listing

# Leap days and hours put two counts of one date this many days apart, in the root mean square.
_SAME_DATE = 0.6
_FEWEST_ROWS = 6
# The levels of the tests for a trend. A needless adjustment costs one degree of freedom, and a
# needless warning costs the reader's trust.
_ADJUST_BELOW, _WARN_BELOW = 0.05, 0.002
TREND_IN_ORDER = (
    "The response and the curves share a trend down the rows. If the rows are years, a window may "
    "be that trend and nothing more: label the rows with their years, or make the year a covariate."
)
_WORDS = {"site": "the site", "trend": "a linear trend over the years", "season": "the season"}


def leading_weather(curves: Mapping[str, Curves]) -> Curves | None:
    """Of the curves from ``weather_before``, the one with the most distinct days and sites."""
    dated = [(item.occasions.n_distinct, item) for item in curves.values() if item.occasions]
    return max(dated, key=lambda pair: pair[0])[1] if dated else None


def occasions_of(curves: Mapping[str, Curves], index: pd.Index) -> Occasions | None:
    """Each row's day and site: from the weather, or else from years that label the rows."""
    if weather := leading_weather(curves):
        return weather.occasions
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        years = pd.Series(index.year if index.year.nunique() == index.nunique() else np.nan)
    else:
        years = pd.to_numeric(pd.Series(index.to_flat_index().map(str)), errors="coerce")
    if not years.isin(CALENDAR_YEARS).all():
        return None
    return Occasions.of(pd.DatetimeIndex((years.to_numpy(np.int64) - 1970).astype("datetime64[Y]")))


def check_new_rows(adjustment: Adjustment, curves: Mapping[str, Curves], index: pd.Index) -> None:
    """Refuse rows to predict that lack a needed date, and warn of what is assumed of others."""
    if "season" in adjustment.terms and not leading_weather(curves):
        raise DataError(
            "The fit is adjusted for the season, so it needs the dates of the new rows. Make their "
            "curves with bayesift.weather_before."
        )
    if (occasions := occasions_of(curves, index)) is None:
        occasions = adjustment.latest(len(index))
        if TREND in adjustment.columns:
            warnings.warn(
                "The fit has a trend over the years and the new rows have no year, so they are "
                f"predicted as of {occasions.dates[0].year}. Label the rows with their years.",
                stacklevel=5,
            )
    if (unseen := adjustment.unseen(occasions)).any() and not adjustment.grouped:
        warnings.warn(
            f"The fit has not seen the site {listing(np.unique(occasions.sites[unseen]).tolist())}"
            ". It is predicted as an average site, with the spread between the known ones.",
            NewGroupWarning,
            stacklevel=5,
        )


def terms_wanted(curves: Mapping[str, Curves], y: np.ndarray, index: pd.Index) -> list[str]:
    """The terms to adjust for: those of ``adjust=``, or a trend that yearly curves share with y."""
    if leading_weather(curves):
        named = [t for c in curves.values() if c.occasions and c.origin for t in c.origin["adjust"]]
        return [term for term in TERMS if term in named]
    years = occasions_of(curves, index)
    return ["trend"] if years and _share_a_trend(curves, y, years.days, _ADJUST_BELOW) else []


def adjustment_notes(adjustment: Adjustment, curves: Mapping[str, Curves]) -> list[str]:
    """What the fit is adjusted for, and what it could not be."""
    notes = []
    if not leading_weather(curves):
        return [
            "The response and the curves share a trend over the years, so the fit is adjusted for "
            "a linear trend: windows rest on how the years depart from it."
        ] * bool(adjustment.terms)
    if words := [_WORDS[term] for term in adjustment.terms]:
        joined = " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
        notes.append(
            f"The fit is adjusted for {joined}, so windows rest on how the weather departs from "
            "the usual. adjust= chooses what to adjust for."
        )
    if "site" in adjustment.asked and "site" not in adjustment.terms and adjustment.sites[1:]:
        notes.append(
            "The sites have too few dates each to adjust for the site, so a window may reflect "
            "any other difference between them."
        )
    return notes


def trend_in_order(
    curves: Mapping[str, Curves], y: np.ndarray, index: pd.Index, scalars: np.ndarray
) -> bool:
    """Whether rows that are not labelled as years share a trend that no covariate holds."""
    order, steps = np.arange(len(y), dtype=float), np.diff(y)
    by_response = (steps >= 0).all() or (steps <= 0).all()
    if by_response or occasions_of(curves, index):
        return False
    if not _share_a_trend(curves, y, order, _WARN_BELOW):
        return False
    return bool(residuals(order, scalars).std() > 0.2 * order.std())


def _share_a_trend(
    curves: Mapping[str, Curves], y: np.ndarray, time: np.ndarray, level: float
) -> bool:
    """Whether y follows `time`, and so does a curve over a calendar, or a sixth of one."""
    means = [y]
    for item in curves.values():
        # Plain numbers may be months, weeks or days, unless they go past those of two years.
        if item.names or kind_of(item.labels) != "numbers" or np.abs(item.grid).max() <= 731:
            parts = np.array_split(item.values, min(6, len(item.grid)), axis=1)
            means += [part.mean(axis=1) for part in (item.values, *parts)]
    ranks = pd.DataFrame(np.column_stack(means)).groupby(time).mean().rank()
    ranks = ranks.loc[:, (ranks.std() > 0) | (ranks.columns == 0)]
    if len(ranks) < _FEWEST_ROWS or not ranks[0].std():
        return False
    r = np.abs(np.corrcoef(np.arange(len(ranks)), ranks.T)[0, 1:]).clip(max=1 - 1e-12)
    chance = 2 * stdtr(len(ranks) - 2, -r * np.sqrt((len(ranks) - 2) / (1 - r**2)))
    return bool(chance[0] < level and (chance[1:] < level).any())


def check_not_the_date(curves: Mapping[str, Curves], y: np.ndarray) -> None:
    """Refuse a response that gives the day on which its curve ends, in any origin and unit."""
    if len(np.unique(y)) < _FEWEST_ROWS:
        return
    # The further powers follow a transform, such as the logarithm.
    polynomial = powers(y, 3 if len(y) > 2 * _FEWEST_ROWS else 1)
    for item in curves.values():
        if item.occasions is None or item.origin is None or item.origin["until"]:
            continue
        dates = item.occasions.dates
        counts = [day_of_season(dates, start) for start in (season_start(dates), None)]
        counts += [common_days(dates), item.occasions.days]
        weeks = [dates.isocalendar().week, dates.day_of_year // 7, (dates.day_of_year - 1) // 7]
        if any(np.ptp(y - np.asarray(week, float)) == 0 for week in weeks) or any(
            residuals(days, polynomial).std() < min(_SAME_DATE, days.std() / 3) for days in counts
        ):
            raise DataError(
                "The response is the date on which its own curve ends. Later dates have other "
                "weather before them, so a window would be sure whatever the cause. End every "
                "curve on one day of the year, such as until='20 May'."
            )
