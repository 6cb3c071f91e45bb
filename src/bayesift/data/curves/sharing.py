"""Rows that share their curves, such as the birds of one year, are one group.

Rows that follow each other closely, such as daily counts, are a series instead. Its noise is
autoregressive if the family allows, and otherwise shared within short stretches of the calendar.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from bayesift.data.curves.confounding import leading_weather
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.occasions import Occasions, season_start
from bayesift.data.errors import DataError
from bayesift.data.groupings import grouping_of, recoded, warn_of_new
from bayesift.data.response import is_copied
from bayesift.data.rows import NEW, Grouping, Rows, Times

# Up to this share of the rows may be plain copies of others and still count as independent.
_FEW_COPIES = 0.2
# Identical curves are no grouping if, at the very worst, they multiply a variance by this.
_SLIGHT_DESIGN_EFFECT = 1.1
_STRETCHES = {"date": "D", "week": "W", "month": "M", "quarter": "Q"}
# A series has this many dates in a year: if it runs all year round, and if it has a season.
_DATES_ALL_YEAR, _DATES_IN_SEASON = 12, 40
# A series is grouped by its years as well only if it has this many.
_MANY_YEARS = 15


def with_shared_groups(
    rows: Rows, curves: Mapping[str, Curves], y: np.ndarray, by_site: bool, autoregressive: bool
) -> Rows:
    """Add the rows that share their weather to the groupings, or else those of identical curves.

    With `by_site` the sites are a grouping too. `autoregressive` is whether a series may be so.
    """
    clusters, weather = list(_clusters(curves)), leading_weather(curves)
    if weather and (occasions := weather.occasions):
        if _is_series(occasions):
            if autoregressive and rows.time is None and occasions.n_distinct == len(y):
                rows = _in_time(rows, occasions)
            many = len(clusters[0].levels) >= _MANY_YEARS
            clusters = [*clusters[:1] * many, *_stretches(occasions, rows.time is not None)]
        clusters += [_sites(occasions)] * by_site
    if added := _new_clusters(rows.groups, clusters):
        names = " and by ".join(cluster.name.replace(":", " and ") for cluster in added)
        return replace(rows, groups=(*rows.groups, *added)).noting(
            f"The rows are grouped by {names}, whose weather they share. groups=False treats "
            "them as independent."
        )
    return rows if rows.groups or timed_by_weather(rows) else _group_by_curves(rows, curves, y)


def shared_groups_of_new(
    rows: Rows, known: Mapping[str, Curves], new: Mapping[str, Curves], fitted: Rows
) -> Rows:
    """Give new rows their groups in the groupings that ``with_shared_groups`` added."""
    if fitted.grouped_by_curves:
        code = dict(zip(_fingerprints(known), fitted.groups[0].codes.tolist(), strict=True))
        codes = np.array([code.get(key, NEW) for key in _fingerprints(new)], dtype=np.int64)
        return replace(rows, groups=(replace(fitted.groups[0], codes=codes),))
    clusters, weather = list(_clusters(new)), leading_weather(new)
    if weather and (occasions := weather.occasions):
        clusters += [_sites(occasions), *(_stretch(occasions, name) for name in _STRETCHES)]
    labels = {cluster.name: cluster.levels[cluster.codes] for cluster in clusters}
    groups = list(rows.groups)
    for i in range(len(fitted.groupings), len(groups)):
        if (own := labels.get(groups[i].name)) is not None:
            groups[i] = recoded(groups[i], [pd.Series(own)], len(own))
            warn_of_new(groups[i], [pd.Series(own)])
    return replace(rows, groups=tuple(groups))


def times_of_new(fitted: Rows, new: Mapping[str, Curves]) -> Times:
    """The times of new rows, for a fit whose series ``with_shared_groups`` found."""
    assert fitted.time is not None
    weather, count = leading_weather(new), len(next(iter(new.values())).values)
    days, sites = np.full(count, np.nan), []
    if weather and weather.occasions:
        days, sites = weather.occasions.days.astype(float), [pd.Series(weather.occasions.sites)]
    series = fitted.time.series and recoded(fitted.time.series, sites, count)
    return Times(fitted.time.name, days / cast(int, fitted.recipe["days_per_step"]), series)


def timed_by_weather(rows: Rows) -> bool:
    """Whether the times were not given, but are the dates of the weather."""
    return "days_per_step" in rows.recipe


def is_grouped_by_site(rows: Rows, occasions: Occasions) -> bool:
    """Whether one of the groupings is that of the sites, under any name."""
    return any(_same_groups(grouping, _sites(occasions)) for grouping in rows.groups)


def _is_series(occasions: Occasions) -> bool:
    dates = occasions.dates
    per_year = pd.Series(dates).groupby(dates.year).nunique().median()
    if season_start(dates) is None:
        return bool(per_year >= _DATES_ALL_YEAR)
    # Nests also fall on many dates, but not on one after the other, once at each site.
    own = pd.Series(dates).groupby([dates.year, occasions.sites]).size().median()
    return bool(own >= _DATES_IN_SEASON and occasions.n_distinct == len(dates))


def _in_time(rows: Rows, occasions: Occasions) -> Rows:
    step, sites = int(np.median(np.diff(np.unique(occasions.days)))), _sites(occasions)
    time = Times("date", occasions.days / step, sites if len(sites.levels) > 1 else None)
    recipe = {**rows.recipe, "days_per_step": step, "step": f"{step} day{'s' * (step > 1)}"}
    return replace(rows, time=time, recipe=recipe).noting(
        "The rows are a series in time, so their noise is autoregressive. groups=False treats "
        "them as independent."
    )


def _stretches(occasions: Occasions, timed: bool) -> list[Grouping]:
    """The two shortest that hold several dates each, after the date itself if rows share it."""
    date, *longer = (_stretch(occasions, name) for name in _STRETCHES)
    longer = [each for each in longer if 2.5 * len(each.levels) < len(date.levels)]
    if not timed:
        return [date, *longer[:2]]
    # An autoregression runs within each site, and leaves out what the sites have in common.
    return [date, *longer[:1]] if len(date.levels) < len(date.codes) else []


def _stretch(occasions: Occasions, name: str) -> Grouping:
    starts = occasions.dates.to_period(_STRETCHES[name]).start_time
    return grouping_of({name: pd.Series(starts.strftime("%Y-%m-%d"))})


def _sites(occasions: Occasions) -> Grouping:
    return grouping_of({"site": pd.Series(occasions.sites)})


def _same_groups(first: Grouping, second: Grouping) -> bool:
    return bool((pd.factorize(first.codes)[0] == pd.factorize(second.codes)[0]).all())


def _clusters(curves: Mapping[str, Curves]) -> tuple[Grouping, ...]:
    return max((item.clusters for item in curves.values()), key=len)


def _new_clusters(given: Sequence[Grouping], clusters: Sequence[Grouping]) -> list[Grouping]:
    """Those that join some rows and not all, and that no other grouping repeats."""
    added: list[Grouping] = []
    for cluster in clusters:
        used, codes = np.unique(cluster.codes, return_inverse=True)
        repeated = any(
            other.name == cluster.name or _same_groups(other, cluster) for other in (*given, *added)
        )
        if 1 < len(used) < len(codes) and not repeated:
            added.append(Grouping(cluster.name, cluster.levels[used], codes))
    return added


def _group_by_curves(rows: Rows, curves: Mapping[str, Curves], y: np.ndarray) -> Rows:
    """A level is named after its first row."""
    codes, seen = pd.factorize(_fingerprints(curves))
    repeats = len(y) - len(seen)
    if repeats == 0:
        return rows
    first = np.unique(codes, return_index=True)[1]
    # Copies say nothing of the noise within a group: they would put its correlation at 1.
    if len(np.unique(y)) > 2 and is_copied(y, codes):
        found = f"{repeats:,} of the {len(y):,} rows repeat the curve and the response of another."
        if repeats > _FEW_COPIES * len(y):
            raise DataError(
                f"{found} Keep one of each, or pass groups=False if they are separate observations."
            )
        return rows.noting(f"{found} If they are copies, remove them.")
    if np.sum(np.bincount(codes) ** 2) <= _SLIGHT_DESIGN_EFFECT * len(y):
        return rows
    names = next(iter(curves.values())).index[first].to_flat_index()
    levels = (names if names.is_unique else pd.Index(first)).rename("curve")
    rows = replace(
        rows,
        groups=(Grouping("curve", levels, codes.astype(np.int64)),),
        recipe={**rows.recipe, "grouped_by_curves": True},
    )
    return rows.noting(
        f"The {len(y):,} rows have {len(seen):,} distinct curves, and rows with identical curves "
        "are one group. groups=False treats them as independent."
    )


def _fingerprints(curves: Mapping[str, Curves]) -> np.ndarray:
    # Adding zero makes -0.0 the same bytes as 0.0.
    values = np.hstack([item.raw for item in curves.values()]) + 0.0
    return np.array([row.tobytes() for row in values], dtype=object)
