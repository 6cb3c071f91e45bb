"""A group, a grouping or a day is the same however it is written."""

import numpy as np
import pandas as pd
import pytest

import bayesift as bs
from bayesift.data.points import parse_points
from bayesift.data.row_reading import new_rows
from bayesift.data.rows import NEW
from bayesift.data.tables.formula import parse_formula
from bayesift.data.tables.inputs import make_table

pytestmark = pytest.mark.filterwarnings("error::bayesift.data.errors.NewGroupWarning")

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["y", "x"])
DAYS = ["2023-01-28", "2023-02-01"]


def codes(fitted, new, grouping="g"):
    data = TABLE.assign(g=fitted * (12 // len(fitted)), h="a:b")
    rows = make_table(f"y ~ x + (1 | {grouping})", data).rows
    new = pd.DataFrame({"g": new, "h": "a:b"})
    return new_rows(rows, new, new.index).groups[0].codes.tolist()


@pytest.mark.parametrize("grouping", ["g", "h:g"])
@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        (["001", "002"], [2, 1]),
        ([1, 2], ["02", "1.0"]),
        (DAYS, ["01/02/2023", "28/01/2023"]),
        (DAYS, ["2/1/23", "1/28/23"]),
        (DAYS, ["1 Feb 2023", "2023-01-28T00:00:00+01:00"]),
        (DAYS, [20230201, 20230128]),
        (["01/28/2023", "02/01/2023"], pd.to_datetime(DAYS[::-1]).tz_localize("Asia/Tokyo")),
    ],
)
def test_the_same_number_or_day_is_the_same_group(fitted, new, grouping):
    assert codes(fitted, new, grouping) == [1, 0]


@pytest.mark.parametrize(
    ("fitted", "new"), [(DAYS, "01/02/2023"), (["oak", "ash"], "Oak"), (["1.10", "1.2"], 1.1)]
)
def test_a_doubtful_match_is_refused(fitted, new):
    with pytest.raises(bs.DataError, match="may be the fit's"):
        codes(fitted, [new])


@pytest.mark.parametrize("labels", [[*DAYS, "28/01/2023"], ["001", "1", "2"]])
def test_two_spellings_in_one_column_are_refused(labels):
    with pytest.raises(bs.DataError, match="spelt in two ways"):
        codes(labels, labels)


@pytest.mark.parametrize(
    "labels", [["1.1", "1.10"], ["AA", "Aa"], ["1.13.10", "13.1.10"], ["01/02/2023", "13/02/2023"]]
)
def test_labels_that_only_look_alike_stay_apart(labels):
    assert codes(labels, labels) == [0, 1]


def test_a_column_of_dates_in_one_order_has_no_second_spelling():
    assert codes(["01/02/2023", "02/01/2023"], ["2/1/2023"]) == [1]
    with pytest.warns(bs.NewGroupWarning):
        assert codes(["01/02/2023", "01/03/2023"], ["02/01/2023"]) == [NEW]


def test_rows_of_unseen_groups_are_counted():
    with pytest.warns(bs.NewGroupWarning, match="'g' of 2 of the 3 new rows: 'aa'") as raised:
        assert codes(["AA", "Aa"], ["aa", "AA", None]) == [NEW, 0, NEW]
    assert raised[0].filename == __file__


def test_groups_that_are_meant_to_be_new_are_not_remarked_on():
    fit = bs.select("y ~ x + (1 | g)", TABLE.assign(g=list("abcd") * 3), cores=1)
    fit.cross_validate(2)
    meant = fit.predict_mean(TABLE, groups=False)
    with pytest.warns(bs.NewGroupWarning, match="12 of the 12"):
        np.testing.assert_array_equal(fit.predict_mean(TABLE), meant)


@pytest.mark.parametrize(
    ("written", "groups"),
    [
        ("1 | factor(a)", ["a"]),
        ("1 || a", ["a"]),
        ("1 | (a:b)", ["ab"]),
        ("1 | as.factor(a):C(b)", ["ab"]),
        ("1 | a/b/c", ["a", "ab", "abc"]),
        ("1 | (a/b):c", ["ac", "abc"]),
    ],
)
def test_groupings_as_lme4_writes_them(written, groups):
    assert parse_formula(f"y ~ x + ({written})", list("yxabc")).groups == list(map(tuple, groups))


def test_a_second_bar_is_refused():
    with pytest.raises(bs.DataError, match="more than one bar"):
        parse_formula("y ~ x + (1 | a | b)", list("yxab"))


def written(times, zone="Europe/Paris"):
    return [time.isoformat() for time in pd.DatetimeIndex(times).tz_localize(zone)]


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Denver", "Pacific/Auckland"])
def test_weather_and_observations_are_on_the_day_written(zone):
    days = pd.date_range("2004-01-01", "2004-12-31")
    weather = pd.DataFrame({"date": written(days, zone), "heat": days.day})
    seen = ["2004-01-10 23:30", "2004-01-10 00:10", "2004-07-10 23:30", "2004-07-10 00:10"]
    curves = bs.weather_before(weather, pd.DataFrame({"date": written(seen, zone)}), "heat", days=2)
    np.testing.assert_array_equal(curves.values, [[9, 10]] * 4)


@pytest.mark.parametrize(("step", "name"), [("MS", "1 month"), ("D", "1 day"), ("h", "1 hour")])
def test_times_with_offsets_count_in_their_own_step(step, name):
    times = pd.date_range("2024-03-30 20:00", periods=12, freq=step, tz="Europe/Paris")
    times = times if step == "h" else times.normalize()
    data = TABLE.assign(t=[time.isoformat() for time in times])
    rows = make_table("y ~ x + ar(t)", data).rows
    assert rows.recipe["step"] == name
    np.testing.assert_array_equal(rows.time.values, range(12))
    assert new_rows(rows, data[-1:], data.index[-1:]).time.values == 11


def test_the_points_of_a_curve_keep_their_days():
    days = pd.date_range("2024-03-29", periods=5)
    assert list(parse_points(written(days), "t")) == list(days)
    hours = pd.date_range("2024-05-10", periods=24, freq="h")
    assert set(parse_points(written(hours), "t").day) == {10}
