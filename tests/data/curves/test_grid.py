import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bayesift.data.curves.grid import Curves
from bayesift.data.curves.making import make_curves
from bayesift.data.curves.matching import match_rows
from bayesift.data.curves.records import recorded
from bayesift.data.errors import DataError

VALUES = np.arange(12.0).reshape(3, 4) ** 2


def wide(headers):
    return pd.DataFrame(VALUES, index=list("abc"), columns=headers)


def long_table():
    return pd.DataFrame(
        {"id": list("bbbaaaa"), "t": [4, 0, 1, 0, 2, 3, 4], "value": [8.0, 0, 2, 1, 1, np.nan, 5]}
    )


@pytest.mark.parametrize(
    ("headers", "grid"),
    [
        ([1, 2, 4, 8], [1, 2, 4, 8]),
        (["850.00", "852.5", "9e2", " 1000"], [850, 852.5, 900, 1000]),
        (["-2", "-1", "0", "5"], [-2, -1, 0, 5]),
        (["X850", "X851.5", "X860", "X870"], [850, 851.5, 860, 870]),
        (["1 nm", "2 nm", "3 nm", "5 nm"], [1, 2, 3, 5]),
        (["400 cm-1", "500 cm-1", "600 cm-1", "701 cm-1"], [400, 500, 600, 701]),
        (["2024-02-27", "2024-02-28", "2024-03-01", "2024-03-01 12:00"], [0, 1, 3, 3.5]),
        (["11/01/2024", "12/01/2024", "13/01/2024", "01/02/2024"], [0, 1, 2, 21]),
        (["01/11/2024", "01/12/2024", "01/13/2024", "02/01/2024"], [0, 1, 2, 21]),
        (["1 Jan 2024", "2 Jan 2024", "5 Jan 2024", "1 Feb 2024"], [0, 1, 4, 31]),
        (pd.date_range("2024-03-30", periods=4, freq="24h", tz="Europe/Paris"), [0, 1, 2, 3]),
        (pd.period_range("2023-01", periods=4, freq="M"), [0, 31, 59, 90]),
        (["20240530", "20240531", "20240601", "20240602"], [0, 1, 2, 3]),
        ([20240530, 20240531, 20240601, 20240602], [0, 1, 2, 3]),
        (["X20241231", "X20250101", "X20250102", "X20250103"], [0, 1, 2, 3]),
        (
            ["rain_2024-05-31", "rain_2024-06-01", "rain_2024-06-02", "rain_2024-06-04"],
            [0, 1, 2, 4],
        ),
        (["202211", "202212", "202301", "202302"], [0, 30, 61, 92]),
        ([2022.1, 2022.11, 2022.12, 2023.01], [0, 31, 61, 92]),
        (["Nov 2022", "Dec 2022", "Jan 2023", "Feb 2023"], [0, 30, 61, 92]),
        ([2022.01, 2022.02, 2022.03, 2022.04], [2022.01, 2022.02, 2022.03, 2022.04]),
        ([450, 500, 550, 600], [450, 500, 550, 600]),
        (["day_-4", "day_-3", "day_-2", "day_-1"], [-4, -3, -2, -1]),
        (["day −2", "day −1", "day 0", "day +1"], [-2, -1, 0, 1]),
        (["t-2", "t-1", "t0", "t+1"], [-2, -1, 0, 1]),
        (["day-4", "day-3", "day-2", "day-1"], [-4, -3, -2, -1]),
        (["X.4", "X.3", "X.2", "X.1"], [-4, -3, -2, -1]),
        (["day-1", "day-2", "day-3", "day-4"], [1, 2, 3, 4]),
        (["Nov", "december", "JAN", "Mar."], [11, 12, 13, 15]),
        (["rain_Jan", "rain_Feb", "rain_Mar", "rain_Apr"], [1, 2, 3, 4]),
        (["30 Dec", "31 Dec", "Jan 1", "2-Jan"], [364, 365, 366, 367]),
        (pd.to_timedelta([6, 12, 24, 48], unit="h"), [0.25, 0.5, 1, 2]),
    ],
)
def test_the_grid_comes_from_the_headers(headers, grid):
    curves = make_curves(wide(headers))
    assert_array_equal(curves.grid, grid)
    assert_array_equal(curves.values, VALUES)
    assert_allclose(curves.to_numbers(curves.labels), grid)
    again = Curves.from_dict(json.loads(json.dumps(curves.to_dict())), curves.values)
    pd.testing.assert_index_equal(again.labels, curves.labels)
    assert_array_equal(again.grid, grid)
    assert_array_equal(again.align(wide(headers).iloc[:, ::-1]).values, VALUES)


def test_a_descending_grid_is_turned_round_for_new_curves_too():
    curves = make_curves(VALUES, grid=[9, 5, 2, 1])
    assert curves.descending
    assert_array_equal(curves.grid, [1, 2, 5, 9])
    assert_array_equal(curves.values, VALUES[:, ::-1])
    assert_array_equal(curves.align(VALUES[1]).values, VALUES[1:2, ::-1])
    assert_array_equal(curves.align(wide([1, 2, 5, 9])).values, VALUES)


def test_the_values_are_a_copy():
    X, grid = VALUES.copy(), np.arange(4.0)
    curves = make_curves(X, grid)
    X[:], grid[:] = 0, 0
    assert_array_equal(curves.values, VALUES)
    assert_array_equal(curves.labels, np.arange(4))


@pytest.mark.parametrize(
    ("X", "grid", "message"),
    [
        (np.where(VALUES == 36, np.nan, VALUES), None, r"missing .* row 1, at t = 2.*recorded"),
        (np.where(VALUES == 36, np.inf, VALUES), None, "infinite"),
        (VALUES, [1, 2, 2, 3], "2 is repeated"),
        (VALUES, [1, 3, 2, 4], "not sorted"),
        (VALUES, [1, 2, 3], "3 points and X has 4"),
        (VALUES, [1, 2, np.nan, 4], "missing"),
        (VALUES[0], None, "a row per curve"),
        ([[1, 2, 3], [1, 2]], None, "unequal lengths"),
        (wide(["fat", "1", "2", "3"]), None, "'fat'"),
        (wide(["0529", "0530", "0531", "0601"]), None, "531 to 601.*days of a month"),
        (wide([241229, 241230, 241231, 250101]), None, "days of a month"),
        (wide([2023363, 2023364, 2023365, 2024001]), None, "days of a year"),
        (wide([202350, 202351, 202352, 202401]), None, "weeks"),
        (wide([930, 940, 950, 1000]), None, "minutes"),
        (wide([2022.2, 2022.3, 2022.4, 2023.1]), None, "quarters"),
        (wide(["Apr", "Feb", "Jan", "Mar"]), None, "order of the calendar"),
        (wide(["1.5", "1.5.1", "2", "3"]), None, "repeat '1.5'"),
        (wide(["01/02/2024", "01/03/2024", "01/04/2024", "01/05/2024"]), None, "day or the month"),
        (wide([1, 2, 3, 4]).astype(object).replace(36.0, "n/a"), None, "'n/a'"),
    ],
)
def test_bad_curves_are_refused(X, grid, message):
    with pytest.raises(DataError, match=message):
        make_curves(X, grid)


def test_new_curves_are_matched_by_header():
    curves = make_curves(wide(["1.0", "2.0", "3.0", "4.0"]))
    new = wide([1, 2, 3, 4.001]).assign(fat=1.0).iloc[:, [2, 4, 0, 3, 1]]
    assert_array_equal(curves.align(new).values, VALUES)
    assert list(curves.align(new.loc["b"]).index) == ["b"]
    named = make_curves(wide(list("pqrs")), grid=[1, 2, 3, 4])
    assert_array_equal(named.align(wide(list("pqrs"))[list("srqp")]).values, VALUES)
    with pytest.raises(DataError, match="no column 's'"):
        named.align(wide(list("pqrz")))


@pytest.mark.parametrize(
    "new",
    [
        VALUES[:, :3],
        wide([2, 3, 4, 5]),
        wide([1, 2, 3.5, 4]),
        wide([1, 2, 3, 4]).assign(**{"2.5": 0.0}),
        wide(pd.date_range("2024-01-01", periods=4)),
    ],
)
def test_new_curves_on_another_grid_are_refused(new):
    with pytest.raises(DataError, match="grid does not fit"):
        make_curves(wide([1, 2, 3, 4])).align(new)


def test_a_long_table_is_interpolated_and_counted():
    curves = make_curves(long_table())
    assert list(curves.index) == ["b", "a"]
    assert_array_equal(curves.grid, [0, 1, 2, 4])
    assert_array_equal(curves.values, [[0, 2, 4, 8], [1, 1, 1, 5]])
    assert curves.n_interpolated == 2
    assert "2 of 8 values" in curves.notes[0]
    assert "up to 3" in curves.notes[0]


def test_every_recorded_form_gives_the_same_curves():
    table = long_table().dropna()
    series = {
        name: group.set_index("t")["value"] for name, group in table.groupby("id", sort=False)
    }
    gaps = table.pivot(index="id", columns="t", values="value").loc[["b", "a"]]
    dated = table.assign(t=pd.Timestamp("2024-05-01") + pd.to_timedelta(table["t"], unit="D"))
    for form in (
        recorded(series),
        list(series.values()),
        recorded(gaps),
        recorded(gaps.to_numpy(), t=gaps.columns),
        recorded(dated.set_axis(["plot", "day", "rain"], axis=1), id="plot", t="day", value="rain"),
        dated.astype({"t": str}),
    ):
        curves = make_curves(form)
        assert_array_equal(curves.values, [[0, 2, 4, 8], [1, 1, 1, 5]])
        assert curves.n_interpolated == 2


def test_nothing_is_extrapolated_unasked():
    short = long_table().iloc[1:]
    with pytest.raises(DataError, match="curve 'b' covers only 0 to 1"):
        make_curves(short)
    held = make_curves(recorded(short, ends="hold"))
    assert_array_equal(held.values[0], [0, 2, 2, 2])
    assert held.n_extrapolated == 2
    assert held.align(short).n_extrapolated == 2
    trimmed = make_curves(recorded(short, ends="trim"))
    assert_array_equal(trimmed.grid, [0, 1])
    assert "2 recorded values lie outside" in trimmed.notes[0]
    with pytest.raises(DataError, match="covers only"):
        make_curves(long_table()).align(short)


def test_a_coarse_grid_is_reported():
    curves = make_curves(long_table(), grid=[0, 4])
    assert curves.notes == ("2 recorded values are not next to a grid point, and are unused.",)


@given(st.integers(0, 1000), st.sampled_from([3, 40]))
def test_straight_lines_survive_any_grids(seed, n):
    rng = np.random.default_rng(seed)
    slopes = rng.normal(size=n)
    grids = [np.r_[0, rng.random(20), 1] for _ in slopes]
    curves = make_curves([pd.Series(s * t, index=t) for s, t in zip(slopes, grids, strict=True)])
    assert_allclose(curves.values, np.outer(slopes, curves.grid), atol=1e-12)
    assert len(curves.grid) == (62 if n == 3 else 44)
    assert ("evenly spaced" in curves.notes[0]) == (n == 40)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"t": [4, 0, 0, 0, 2, 3, 4]}, {}, "'b' has more than one value at t = 0"),
        ({"id": list("bbcaaaa")}, {}, "fewer: 'c'"),
        ({"id": ["b", None, *"baaaa"]}, {}, "no id in row 1"),
        ({"value": np.inf}, {}, "infinite"),
        ({}, {"max_gap": 2}, "Curve 'b': a gap of up to 3"),
        ({}, {"ends": "linear"}, "ends must be"),
        ({}, {"value": "valeu"}, "Did you mean 'value'"),
    ],
)
def test_bad_records_are_refused(change, options, message):
    with pytest.raises(DataError, match=message):
        make_curves(recorded(long_table().assign(**change), **options))


def test_recorded_curves_are_matched_by_id():
    y = pd.Series({"a": 1.0, "b": 2.0})
    by = pd.Series({"b": "north", "a": "south"})
    curves, others, index = match_rows({"X": make_curves(long_table())}, y=y, by=by, extra=None)
    assert list(index) == ["a", "b"]
    assert_array_equal(curves["X"].values[:, -1], [5, 8])
    assert list(others["by"]) == ["south", "north"]
    assert others["extra"] is None


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (long_table(), pd.Series({"a": 1, "c": 2}), "'c' in y but not.*'b' in the curves"),
        (long_table(), pd.Series([1, 2, 3], list("aab")), "ids of y repeat: 'a'"),
        (long_table(), np.ones(2), "y has no ids"),
        (wide(range(4)), pd.Series([1, 2, 3], list("cba")), "index .* differs"),
        (VALUES, np.ones(4), "lengths differ"),
    ],
)
def test_rows_that_do_not_match_are_refused(X, y, message):
    with pytest.raises(DataError, match=message):
        match_rows({"X": make_curves(X)}, y=y)


def test_rows_without_labels_take_those_of_the_rest():
    y = pd.Series([1, 2, 3], list("xyz"))
    curves, _, index = match_rows({"X": make_curves(VALUES)}, y=y, covariates={"age": [1, 2, 3]})
    assert list(index) == list(curves["X"].index) == list("xyz")
