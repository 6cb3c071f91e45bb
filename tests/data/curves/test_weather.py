"""What a fit of weather is adjusted for, and weather that is not plain daily values."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesift as bs
from bayesift.analysis.functional.prediction import split
from bayesift.data.errors import NewGroupWarning
from bayesift.data.least_squares import residuals
from bayesift.models.functional.arguments import read_arguments

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
QUICK = {"draws": 150, "tune": 100, "chains": 2, "cores": 1, "random_seed": 0}
DAYS = pd.date_range("1999-01-01", "2021-12-31")


def weather_at(sites, seed=0):
    rng = np.random.default_rng(seed)
    usual = -9 * np.cos(2 * np.pi * DAYS.day_of_year.to_numpy() / 365) + np.arange(len(DAYS)) / 3e3
    return pd.concat(
        pd.DataFrame({"date": DAYS, "site": site, "heat": rng.normal(usual + k % 5, 2)})
        for k, site in enumerate(sites)
    )


def nests_at(sites, years=range(2000, 2020), each=1, seed=1):
    """The mass owes nothing to the weather: it has a site, a trend and a season."""
    rng = np.random.default_rng(seed)
    nests = pd.DataFrame(product(years, sites, range(each)), columns=["y", "s", "k"])
    day = rng.integers(0, 60, len(nests))
    date = pd.to_datetime(nests["y"].astype(str) + "-05-01") + pd.to_timedelta(day, "D")
    mean = 3 * pd.factorize(nests["s"])[0] + 0.2 * (nests["y"] - 2000) - 0.05 * day
    columns = {"date": date, "site": nests["s"], "year": nests["y"], "day": day, "usual": mean}
    return pd.DataFrame(columns).assign(mass=rng.normal(mean, 0.3))


WEATHER, NESTS = weather_at("ABCD"), nests_at("ABC")


def heat(rows=NESTS, weather=WEATHER, **options):
    return bs.weather_before(weather, rows, "heat", **{"days": 12, "site": "site"} | options)


def data_of(rows=NESTS, curves=None, **options):
    return read_arguments(curves or heat(rows), rows["mass"], **options)[0]


@pytest.fixture(scope="module")
def fit():
    return bs.functional(heat(), NESTS["mass"], **QUICK)


def test_site_trend_and_season_are_no_window(fit):
    assert fit.windows().empty
    assert "adjusted for the site, a linear trend over the years and the season" in fit.notes[0]
    found = fit.summary().loc[["site[B]", "site[C]", "trend per year"]]
    assert (abs(found["mean"] - [3, 6, 0.2]) < 4 * found["sd"]).all()
    falling = NESTS["mass"] - NESTS["usual"] - 0.05 * NESTS["day"]
    plain = bs.functional(heat(adjust=()), falling, groups=False, **QUICK)
    assert len(plain.windows())


def test_a_new_year_is_predicted_with_the_adjustment_also_after_saving(fit, tmp_path):
    new = nests_at("ABC", [2021], 2, seed=2)
    fit.save(tmp_path / "fit.nc")
    with pytest.warns(NewGroupWarning):
        here, loaded = (each.predict(heat(new)) for each in (fit, bs.load(tmp_path / "fit.nc")))
    assert_allclose(here["mean"], new["usual"], atol=0.3)
    pd.testing.assert_frame_equal(here, loaded)
    known = heat(new, weather=WEATHER[WEATHER["date"] < new["date"].max() - pd.Timedelta(days=3)])
    last = new["date"].argmax()
    forecast = fit.forecast(known.take([last]), groups=False)
    assert_allclose(forecast["mean"], new["usual"][last], atol=0.3)
    with pytest.raises(bs.DataError, match="needs the dates"):
        fit.predict(heat(new).values)


def test_an_unseen_site_is_the_average_one_with_their_spread(fit):
    new = NESTS[:1].assign(site="D")
    with pytest.warns(NewGroupWarning, match="site 'D'"):
        mean, lower, upper = fit.predict(heat(new), groups=False).iloc[0]
    first = new["usual"][0]
    assert mean == pytest.approx(first + 3, abs=0.4)
    assert lower < first
    assert upper > first + 6


def test_a_fold_learns_its_own_adjustment(fit):
    test = (NESTS["site"] == "A").to_numpy()
    kept, left, _ = split(fit.data, fit.settings, np.flatnonzero(~test), np.flatnonzero(test))
    assert [name for name in kept.columns if "site" in name] == ["site[C]"]
    assert left.columns == kept.columns
    assert left.at_unseen_sites().all()
    assert fit.cross_validate(2, random_seed=0).rmse < 0.4


def test_the_declared_model_holds_the_adjustment(fit):
    assert_array_equal(fit.model["covariates"].get_value(), fit.data.scalars())
    assert list(fit.model.coords["coefficient"]) == fit.data.columns


def test_anomalies_have_no_season_left(fit):
    anomalies = fit.data.anomalies("X")
    assert_allclose(anomalies.T @ fit.data.scalars(), 0, atol=1e-7)
    assert anomalies.std() == pytest.approx(2, rel=0.1)
    assert data_of(curves=heat(until="1 May")).anomalies("X") is None


@pytest.mark.parametrize("own", [["year"], ["site"], ["day", "year", "site"], ["altitude"]])
def test_covariates_may_hold_what_is_adjusted_for(own):
    rows = NESTS.assign(altitude=NESTS["site"].map({"A": 10, "B": 400, "C": 450}))
    scalars, whole = data_of(covariates=rows[own]).scalars(), data_of().scalars()
    assert scalars.shape == whole.shape
    assert residuals(whole, scalars).std(axis=0).max() < 0.05


@pytest.mark.parametrize(
    ("rows", "options", "terms"),
    [
        (NESTS, {"adjust": "trend"}, ("trend",)),
        (NESTS, {"until": "1 May"}, ("site", "trend")),
        (nests_at("A"), {}, ("trend", "season")),
        (nests_at("ABC", [2005], 20), {}, ("site", "season")),
        (nests_at("ABCD", [2005], 5), {"until": "1 May"}, ()),
    ],
)
def test_only_what_is_asked_for_and_can_be_told_apart_is_adjusted(rows, options, terms):
    assert data_of(rows, heat(rows, **options)).adjustment.terms == terms


def test_many_sites_or_the_caller_s_are_a_grouping_with_their_climate():
    rows = nests_at(range(40), range(2000, 2004), 1)
    many = data_of(rows, heat(rows, weather_at(range(40))))
    own = data_of(groups=NESTS["site"].rename("wood"))
    for data, name, count in ((many, "site", 3), (own, "wood", 1)):
        assert name in [grouping.name for grouping in data.rows.groups]
        assert sum("site" in column for column in data.columns) == count


@pytest.mark.parametrize(
    "code",
    [
        lambda rows: rows["date"].dt.day_of_year,
        lambda rows: rows["date"].dt.isocalendar().week.astype(int),
        lambda rows: rows["day"] + 30,
        lambda rows: -rows["day"] / 7,
        lambda rows: np.log(rows["day"] + 120),
        lambda rows: rows["date"].map(pd.Timestamp.toordinal),
    ],
)
def test_the_date_itself_needs_until(code):
    rows = NESTS.assign(mass=code(NESTS))
    with pytest.raises(bs.DataError, match="until="):
        data_of(rows)
    assert data_of(rows, heat(rows, until="1 May")).adjustment


def test_a_response_that_follows_the_date_closely_is_not_the_date():
    noise = np.random.default_rng(0).normal(0, 2, len(NESTS))
    assert data_of(NESTS.assign(mass=NESTS["day"] + noise)).adjustment


def test_daily_rows_are_a_series_and_not_three_years():
    rows = pd.DataFrame({"date": pd.date_range("2001-01-01", "2003-12-31"), "site": "A"})
    rows["mass"] = np.random.default_rng(0).poisson(30, len(rows))
    counts, measured = data_of(rows, family="poisson"), data_of(rows)
    assert [grouping.name for grouping in counts.rows.groups] == ["week", "month"]
    assert not measured.rows.groups
    later = heat(rows[-1:].assign(date=pd.Timestamp("2004-01-02")))
    assert measured.like(later).rows.time.values == measured.rows.time.values[-1] + 2
    codes = [grouping.codes[-1] for grouping in counts.like(heat(rows[-1:])).rows.groups]
    assert codes == [grouping.codes[-1] for grouping in counts.rows.groups]


def test_a_table_of_years_is_adjusted_for_a_shared_trend():
    rng, time = np.random.default_rng(0), np.arange(40)
    table = pd.DataFrame(rng.normal(0.1 * time[:, None], 1, (40, 12)), 1980 + time)
    crop = rng.normal(0.2 * time, 0.5)
    fit = bs.functional(table, crop, **QUICK)
    assert fit.windows().empty
    assert "share a trend" in str(fit)
    assert fit.predict_mean(table[-1:].set_axis([2030])) == pytest.approx(10, abs=0.7)
    assert "share a trend" in bs.functional(table.to_numpy(), crop, **QUICK).warnings[-1]
    assert read_arguments(table, crop - 0.2 * time)[0].adjustment is None


def test_thresholds_give_the_excess_and_the_fit_names_the_best():
    plain, curves = heat(), heat(above=[5, 8, 11])
    assert_allclose(heat(below=5).values, (5 - plain.values).clip(min=0))
    assert_allclose(curves["heat above 8"].values, (plain.values - 8).clip(min=0))
    mass = NESTS["mass"] - curves["heat above 8"].values[:, 3:8].sum(axis=1)
    fit = bs.functional(curves, mass, groups=False, **QUICK)
    assert any("favour heat above 8." in note for note in fit.notes)
    with pytest.raises(bs.DataError, match="above=8"):
        curves["heat above 8"].align(plain)


def test_a_threshold_that_is_never_passed_is_left_out():
    assert list(data_of(curves=heat(above=[8, 60])).curves) == ["heat above 8"]
    with pytest.raises(bs.DataError, match="threshold"):
        data_of(curves=heat(above=60))


@pytest.mark.parametrize("bad", [{"above": "hot"}, {"below": []}, {"adjust": "year"}])
def test_bad_options_are_named(bad):
    with pytest.raises(bs.DataError, match=next(iter(bad))):
        heat(**bad)


@pytest.mark.parametrize("dated", ["MS", "ME"])
def test_monthly_weather_has_a_point_a_month(dated):
    months = pd.date_range("2000-01-01", "2003-12-31", freq=dated)
    weather = pd.DataFrame({"date": months, "heat": months.month})
    rows = pd.DataFrame({"date": ["2002-03-10"]})
    lags = bs.weather_before(weather, rows, "heat", days=120)
    assert_array_equal(lags.values, [[12, 1, 2, 3]])
    assert lags.names[-2:] == ("1 month before", "the month")
    fixed = bs.weather_before(weather, rows, "heat", days=400, until="28 Feb")
    assert fixed.names[:2] + fixed.names[-2:] == ("Feb (year -1)", "Mar", "Jan", "Feb")
    assert_array_equal(fixed.values, [[*range(2, 13), 1, 2]])


def test_weekly_weather_has_a_point_a_week_and_bridges_a_missing_one():
    weeks = pd.date_range("2001-01-01", periods=20, freq="7D")
    weather = pd.DataFrame({"date": weeks, "heat": range(20)}).drop(8)
    rows = pd.DataFrame({"date": [weeks[9] + pd.Timedelta(days=6), weeks[10]]})
    curves = bs.weather_before(weather, rows, "heat", days=28)
    assert_array_equal(curves.values, [[6, 7, 8, 9], [7, 8, 9, 10]])
    assert (curves.n_interpolated, curves.names[0]) == (2, "3 weeks before")
