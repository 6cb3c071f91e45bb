"""Curves in calendar time: months, yearly records, partial curves and weather windows."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesift.analysis.storage.migrations import upgraded
from bayesift.data.curves.climate import weather_before
from bayesift.data.curves.grid import Curves
from bayesift.data.curves.inputs import make_predictors
from bayesift.data.curves.making import make_curves
from bayesift.data.curves.records import recorded
from bayesift.data.errors import DataError
from bayesift.data.record import Record
from bayesift.data.rows import NEW

MONTHS = ["Oct", "Nov", "Dec", "Jan", "Feb", "Mar"]
YEARS = pd.Index(range(2015, 2025), name="year")
RNG = np.random.default_rng(0)
RAIN = pd.DataFrame(RNG.normal(size=(10, 6)), YEARS, MONTHS)
CROP = pd.Series(RNG.normal(size=10), YEARS)
DAYS = pd.date_range("2014-01-01", "2025-01-31")
WEATHER = pd.DataFrame({"date": DAYS, "heat": RNG.normal(size=len(DAYS))})
HEAT = WEATHER.set_index("date")["heat"]


def reloaded(curves):
    return Curves.from_dict(json.loads(json.dumps(curves.to_dict())), curves.raw)


def winters(last="03-10"):
    """A record for each year, from 20 December before it."""
    return {year: HEAT[f"{year - 1}-12-20" : f"{year}-{last}"] for year in YEARS}


def test_months_name_their_points():
    long = RAIN.rename_axis(columns="month").stack().rename("mm").reset_index()
    for X in (RAIN, recorded(long, id="year", t="month", value="mm")):
        curves = reloaded(make_curves(X))
        assert curves.names == tuple(MONTHS)
        assert_array_equal(curves.values, RAIN)
        assert_array_equal(curves.to_numbers(["december", "Feb", 11]), [12, 14, 11])
        assert_array_equal(curves.align(RAIN.rename(columns=str.upper).iloc[:, ::-1]).values, RAIN)
        spring = curves.align(recorded(RAIN[MONTHS[3:]]), partial=True).values
        assert_array_equal(spring, RAIN.assign(Oct=np.nan, Nov=np.nan, Dec=np.nan))


def test_yearly_records_are_aligned_by_the_day_of_the_year():
    curves = reloaded(make_curves(recorded(winters())))
    assert (curves.names[0], curves.names[-1], len(curves.grid)) == ("20 Dec", "10 Mar", 81)
    assert_array_equal(np.diff(curves.grid), 1)
    for day, date in (("1 Jan", "01-01"), ("5 Mar", "03-05")):
        assert_array_equal(
            curves.values[:, curves.names.index(day)], [HEAT[f"{y}-{date}"] for y in YEARS]
        )
    leap = curves.values[YEARS.get_loc(2020), curves.names.index("28 Feb")]
    assert leap == pytest.approx(HEAT["2020-02-28":"2020-02-29"].mean())
    assert_array_equal(curves.to_numbers(["2031-01-02", "31 December"]), [367, 365])
    later = HEAT["2023-07-01":"2024-06-01"]
    for new in (recorded({"next": later}), later["2023-12-20":"2024-03-10"].to_frame().T):
        assert_array_equal(curves.align(new).values, curves.values[-1:])


def test_holding_is_neither_advised_nor_done_where_it_would_mislead():
    apart = {i: pd.Series([1.0, 2.0], [10 * i, 10 * i + 5]) for i in range(5)}
    with pytest.raises(DataError, match="no stretch of t in common"):
        make_curves(recorded(apart, ends="hold"))
    fitted = make_curves(recorded(winters(), ends="hold"))
    assert fitted.align(recorded(winters("03-08"))).n_extrapolated == 20
    with pytest.raises(DataError, match="forecast") as refusal:
        fitted.align(recorded(winters("01-05")))
    assert "hold" not in str(refusal.value)
    one_year = make_curves(pd.DataFrame(RAIN.to_numpy(), columns=DAYS[:6]))
    with pytest.raises(DataError, match="grid's year"):
        one_year.align(recorded({"next": HEAT["2016"]}, ends="hold"))


def test_a_partial_curve_is_unknown_where_it_ends():
    fitted, _ = make_predictors(RAIN, CROP)
    expected = RAIN.assign(Jan=np.nan, Feb=np.nan, Mar=np.nan)
    for so_far in (RAIN[MONTHS[:3]], RAIN.to_numpy()[:, :3], expected):
        assert_array_equal(fitted.like(so_far, partial=True).curves["X"].values, expected)
        with pytest.raises(DataError, match="forecast"):
            fitted.like(so_far)


def test_a_year_with_no_response_yet_is_left_out_and_named():
    records = winters() | {2025: HEAT["2024-12-20":]}
    for X, y in [
        (recorded(records), CROP),
        (recorded(records), CROP.reindex(records)),
        (RAIN.reindex(records), CROP),
    ]:
        fitted, response = make_predictors(X, y)
        assert_array_equal(response, CROP)
        assert "no response for 2025" in fitted.rows.notes[0]


def nests(dates):
    return pd.DataFrame({"date": [f"{year}-{date}" for year in YEARS for date in dates]})


def test_weather_is_counted_back_from_each_row_s_date():
    rows = nests(["03-02", "04-20"])
    curves = weather_before(WEATHER.sample(frac=1, random_state=0), rows, "heat", days=30)
    assert_array_equal(curves.values, [HEAT[:date].iloc[-30:] for date in rows["date"]])
    assert curves.names[-3:] == ("2 days before", "1 day before", "the day")
    fitted, _ = make_predictors(curves, np.arange(20.0))
    (years,) = fitted.rows.groups
    assert_array_equal(years.levels[years.codes], np.repeat(YEARS, 2))
    new = pd.DataFrame({"date": ["2016-04-01", "2014-04-01"]})
    found = fitted.like(weather_before(WEATHER, new, "heat", days=30)).rows
    assert_array_equal(found.groups[0].codes, [1, NEW])
    assert make_predictors(curves, np.arange(20.0), groups=False)[0].rows.groups == ()


def test_weather_is_counted_back_from_a_fixed_day():
    expected = [HEAT[: f"{year}-05-20"].iloc[-400:] for year in np.repeat(YEARS, 2)]
    for rows in (nests(["04-10", "06-30"]), pd.DataFrame({"date": np.repeat(YEARS, 2)})):
        curves = reloaded(weather_before(WEATHER, rows, "heat", days=400, until="May 20"))
        assert_array_equal(curves.values, expected)
    assert (curves.names[0], curves.names[-1]) == ("16 Apr (year -1)", "20 May")
    assert_array_equal(curves.to_numbers(["10 May", "10 May (year -1)", -3]), [-10, -375, -3])


def test_a_season_over_the_new_year_is_one_group():
    rows = nests(["01-10", "12-15"])
    (seasons,) = weather_before(WEATHER, rows, "heat", days=9).clusters
    assert list(seasons.levels[seasons.codes[:3]]) == ["2014/15", "2015/16", "2015/16"]


def test_each_site_has_its_own_weather():
    weather = pd.concat([WEATHER.assign(site="a"), WEATHER.assign(site="b", heat=-WEATHER.heat)])
    rows = nests(["05-01"] * 4).assign(site=list("aabb") * 10)
    curves = weather_before(weather, rows, ["heat"], days=9, until="1 May", site="site")
    assert_array_equal(curves["heat"].values[0], -curves["heat"].values[2])
    fitted, _ = make_predictors(curves, np.arange(40.0))
    assert [(g.name, len(g.levels)) for g in fitted.rows.groups] == [
        ("year", 10),
        ("year:site", 20),
    ]
    assert_array_equal(fitted.like(curves).rows.groups[1].codes, fitted.rows.groups[1].codes)
    with pytest.raises(DataError, match=r"several rows for 2014-01-01.*site="):
        weather_before(weather, rows, "heat")
    with pytest.raises(DataError, match="no weather for the site 'c'"):
        weather_before(weather, rows.assign(site="c"), "heat", site="site")


def test_short_gaps_are_bridged_and_long_ones_are_not():
    lost = (DAYS == "2016-04-25") | ((DAYS >= "2018-04-10") & (DAYS < "2018-04-18"))
    curves = weather_before(WEATHER[~lost], nests(["05-01"]), "heat", days=30)
    assert curves.n_interpolated == 1
    assert_allclose(curves.values[1, -7], HEAT[["2016-04-24", "2016-04-26"]].mean())
    with pytest.raises(DataError, match=r"row 3, at t = 21 days before.*max_gap.*dropna"):
        make_predictors(curves, CROP.to_numpy())
    assert make_predictors(curves, CROP.to_numpy(), dropna=True)[0].n_dropped == 1


@pytest.mark.parametrize(
    ("dates", "options", "message"),
    [
        (["02-10", "02-25"], {"until": "20 May"}, "unclear in which year"),
        (["05-01"], {"until": "29 Feb"}, "every year has"),
        (["05-01"], {"until": "05/06"}, "such as '20 May'"),
        (["05-01"], {"days": 10**6}, "from 2 to"),
        (["05-01"], {"date": "Date"}, "Did you mean 'date'"),
    ],
)
def test_unclear_studies_are_refused(dates, options, message):
    with pytest.raises(DataError, match=message):
        weather_before(WEATHER, nests(dates), "heat", **options)


def test_a_saved_grid_of_numbers_like_dates_stays_numbers():
    headers = ["20240530", "20240531", "20240601"]
    stored = make_curves(RAIN.iloc[:, :3].set_axis([1, 2, 3], axis=1)).to_dict()
    stored["labels"]["values"], stored["headers"] = list(map(int, headers)), headers
    for added in ("most_held", "names", "yearly", "corrections", "origin", "occasions"):
        del stored[added]
    meta = {"curves": ["rain"], "design": None, "curves.0": stored}
    record = Record("functional", meta, {"curves.0": RAIN.to_numpy()[:, :3]}, format=2)
    old = upgraded(record).get_curves("curves.0")
    assert_array_equal(old.to_numbers(headers), old.grid)
    new = RAIN.iloc[:, :3].set_axis(list(map(float, headers)), axis=1)
    assert_array_equal(old.align(new).values, new)
