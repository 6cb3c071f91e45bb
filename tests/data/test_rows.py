"""Trials, offsets, groups, times and classes, for a fit and for new rows."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesift.data.curves.inputs import make_predictors
from bayesift.data.errors import DataError
from bayesift.data.row_reading import new_rows
from bayesift.data.rows import NEW
from bayesift.data.tables.inputs import make_table


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.poisson(3, 24),
            "x": rng.normal(size=24),
            "area": rng.uniform(1, 2, 24),
            "site": np.repeat(list("cab"), 8),
            "plot": np.tile([1, 2], 12),
            "year": np.tile(np.arange(2000, 2008), 3),
        },
        index=np.arange(24) + 100,
    )


def test_a_formula_gives_the_roles_and_keeps_them_out_of_the_dot(data):
    table = make_table("y ~ offset(log(area)) + . + (1 | site/plot) + ar(year, site)", data)
    rows = table.rows
    assert table.design.terms == ("x", "year")
    assert_allclose(rows.offset, np.log(data.area))
    assert [(g.name, len(g.levels)) for g in rows.groups] == [("site", 3), ("site:plot", 6)]
    assert list(rows.groups[1].levels[rows.groups[1].codes[:2]]) == ["c:1", "c:2"]
    assert_array_equal(rows.time.values, data.year - 2000)
    assert list(rows.time.series.levels[rows.time.series.codes]) == list(data.site)
    json.dumps(rows.recipe)


@pytest.mark.parametrize(
    "groups",
    [
        lambda d: ["site", "plot"],
        lambda d: [d.site, d["plot"]],
        lambda d: d[["site", "plot"]],
        lambda d: {"site": d.site, "plot": "plot"},
    ],
)
def test_crossed_groupings_however_they_are_given(data, groups):
    table = make_table(data, "y", groups=groups(data), offset="log(area)")
    assert table.design.terms == ("x", "year")
    assert [(g.name, list(g.levels)) for g in table.rows.groups] == [
        ("site", ["a", "b", "c"]),
        ("plot", [1, 2]),
    ]


def test_arrays_and_their_new_rows(data):
    site, year = data.site.to_numpy(), data.year.to_numpy()
    X, y = data[["x"]].to_numpy(), data.y.to_numpy()
    rows = make_table(X, y, trials=20, groups=list(site), time=(year, site)).rows
    assert_array_equal(rows.trials, 20)
    new = new_rows(rows, X[:2], pd.RangeIndex(2), groups=["b", "z"], time=([2009, 2001], "a"))
    assert_array_equal(new.groups[0].codes, [1, NEW])
    assert_array_equal(new.time.values, [9, 1])
    assert_array_equal(new.time.series.codes, 0)
    bare = new_rows(rows, X[:2], pd.RangeIndex(2))
    assert (bare.groups[0].codes == NEW).all()
    assert np.isnan(bare.time.values).all()


def test_new_rows_are_found_by_the_recipe(data):
    rows = make_table("y ~ x + offset(log(area)) + (1|site/plot) + ar(year, site)", data).rows
    new = pd.DataFrame({"area": 2, "site": ["a", "z", None], "plot": [2.0, 1, 1], "year": 2010})
    found = new_rows(rows, new, new.index)
    assert_allclose(found.offset, np.log(2))
    assert [g.codes.tolist() for g in found.groups] == [[0, NEW, NEW], [1, NEW, NEW]]
    assert_array_equal(found.time.values, 10)
    one = new_rows(rows, new.iloc[0], new.index[:1], offset=0, groups={"plot": 1})
    assert [one.offset[0], one.groups[1].codes[0]] == [0, 0]
    with pytest.raises(DataError, match=r"offset.*'area'"):
        new_rows(rows, new.drop(columns="area"), new.index)
    with pytest.raises(DataError, match="no trials"):
        new_rows(rows, new, new.index, trials=3)


def test_a_computed_offset_is_not_mistaken_for_the_column_of_its_name(data):
    rows = make_table("y ~ x", data, offset=np.log(data.area)).rows
    with pytest.raises(DataError, match="Pass offset="):
        new_rows(rows, data, data.index)


def test_successes_and_failures(data):
    table = make_table("cbind(y, plot) ~ . - site", data)
    assert table.design.terms == ("x", "area", "year")
    assert_array_equal(table.rows.trials, data.y + data["plot"])


STEPS = np.array([5, 0, 1, 2, 14, 3, 9, 26])


@pytest.mark.parametrize(
    "times",
    [
        1990 + 5 * STEPS,
        np.round(2000 + STEPS / 12, 3),
        pd.date_range("2023-11-30", periods=30, freq="ME")[STEPS],
        pd.date_range("1999-01-01", periods=30, freq="YS")[STEPS].strftime("%Y-%m-%d"),
        pd.period_range("2020Q1", periods=30, freq="Q")[STEPS],
        pd.date_range("2024-03-25", periods=30, tz="Europe/Paris")[STEPS],
        pd.date_range("2024-10-26 20:00", periods=30, freq="h", tz="Europe/Paris")[STEPS],
    ],
)
def test_times_count_in_their_own_step(data, times):
    rows = make_table("y ~ x", data[:8], time=times).rows
    assert_array_equal(rows.time.values, STEPS)
    assert_array_equal(new_rows(rows, None, pd.RangeIndex(2), time=times[-2:]).time.values, [9, 26])


def test_irregular_times_count_in_their_usual_gap(data):
    seconds = np.cumsum([0, 86_400, 90_001, 80_000, 86_399, 170_000, 86_400, 1])
    values = make_table("y ~ x", data[:8], time=seconds).rows.time.values
    assert_allclose(values, seconds / 86_400)


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([False, True], ("False", "True")),
        (["No", "Yes"], ("No", "Yes")),
        (["control", "case"], ("control", "case")),
        (["not spam", "spam"], ("not spam", "spam")),
        (["unemployed", "employed"], ("unemployed", "employed")),
        (pd.Categorical(["low", "high"], ["low", "mid", "high"]), ("low", "high")),
    ],
)
def test_two_classes(data, values, classes):
    event = (data.x > 0).to_numpy().astype(int)
    table = make_table("y ~ area", data.assign(y=pd.Series(values).array[event]))
    assert table.rows.classes == classes
    assert_array_equal(table.y, event)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ x + (x | site)", {}, "random slopes.*add_zellner"),
        ("y ~ x + (1 + x || site)", {}, "random slopes"),
        ("y ~ x + (1 | Site)", {}, "Did you mean 'site'"),
        ("y ~ x + (1 | site)", {"site": "a"}, "one group only"),
        ("y ~ x + (1 | site)", {"site": ["a", "b", " "] * 8}, "missing label.*row 102"),
        ("y ~ x + ar(year)", {}, r"repeat.*ar\(year, site\)"),
        ("y ~ x + ar(year, plot)", {}, "repeat within a series"),
        ("y ~ x + offset(log(x))", {}, "undefined"),
        ("y ~ x - offset(area)", {}, "cannot be subtracted"),
        ("cbind(y, area) ~ x", {}, "whole numbers"),
        ("site ~ x", {}, "3 classes"),
        ("site ~ x", {"site": "a"}, "one class only"),
        ("y ~ x", {"y": True}, "one class only"),
    ],
)
def test_refusals(data, formula, change, message):
    with pytest.raises(DataError, match=message):
        make_table(formula, data.assign(**change))


def test_dropna_covers_the_roles(data):
    data.loc[100, "site"], data.loc[101, "area"] = None, np.nan
    table = make_table("y ~ x + (1|site) + offset(log(area))", data, dropna=True)
    assert table.n_dropped == 2
    assert len(table.rows.offset) == len(table.rows.groups[0].codes) == 22


def test_labels_are_kept_whether_used_or_not(data):
    assert [g.name for g in make_table("y ~ x", data).rows.labels] == ["site", "plot"]
    assert [g.name for g in make_table("y ~ x + (1|site)", data).rows.labels] == ["plot"]


def test_identical_curves_are_one_group(data):
    X = np.random.default_rng(1).normal(size=(8, 5))[data.year - 2000]
    fitted, _ = make_predictors(X, data.x)
    assert fitted.rows.grouped_by_curves
    assert "8 distinct curves" in fitted.rows.notes[0]
    assert_array_equal(fitted.rows.groups[0].codes, data.year - 2000)
    assert_array_equal(fitted.like(np.array([X[3], X[3] + 1])).rows.groups[0].codes, [3, NEW])
    assert_array_equal(fitted.take([9, 2]).rows.groups[0].codes, [1, 2])
    assert make_predictors(X, data.x, groups=False)[0].rows.groups == ()
    assert make_predictors(X, data.x, groups=data.site)[0].rows.groups[0].name == "site"


@pytest.mark.parametrize(
    ("copied", "grouped"), [([0, 1, 2, 3], False), ([0] * 4, True), (range(8), True)]
)
def test_identical_curves_are_grouped_only_where_a_variance_could_grow_by_a_tenth(copied, grouped):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(100, 5))[np.r_[0:100, copied]]
    assert make_predictors(X, rng.normal(size=len(X)))[0].rows.grouped_by_curves == grouped


def test_curves_with_columns_that_have_roles(data):
    curves = pd.DataFrame(np.random.default_rng(1).normal(size=(24, 5)), data.index)
    table = curves.join(data[["y", "site", "area"]])
    table.iloc[0, 0] = table.iloc[1, -1] = np.nan
    fitted, y = make_predictors(table, "y", groups="site", offset="log(area)", dropna=True)
    assert fitted.n_dropped == 2
    assert y.index.equals(data.index[2:])
    new = fitted.like(table[-2:]).rows
    assert_allclose(new.offset, np.log(data.area[-2:]))
    assert_array_equal(new.groups[0].codes, 1)


def test_copies_are_not_a_group(data):
    X, y = np.random.default_rng(1).normal(size=(24, 5)), data.x.to_numpy()
    few, many = np.r_[0:24, 0:2], np.r_[0:24, 0:24]
    rows = make_predictors(X[few], y[few])[0].rows
    assert (rows.groups, rows.notes[0][:11]) == ((), "2 of the 26")
    with pytest.raises(DataError, match="Keep one of each"):
        make_predictors(X[many], y[many])
    with pytest.raises(DataError, match="never varies within"):
        make_table(X[many], y[many], groups=many)


def test_a_transformed_response_has_its_jacobian(data):
    rows = make_table("log(area) ~ x", data).rows
    assert_array_equal(rows.original, data.area)
    assert_allclose(rows.log_jacobian, -np.log(data.area), atol=1e-8)
    assert make_table("floor(area * 9) ~ x", data).rows.log_jacobian is None


def test_the_labels_of_new_curves_go_with_their_rows(data):
    curves = pd.DataFrame(np.random.default_rng(1).normal(size=(24, 5)), data.index)
    fitted, _ = make_predictors(curves, data.y, None, data[["x", "site"]], groups="site")
    for one in (data.iloc[8], data.iloc[8].to_dict()):
        assert_array_equal(fitted.like(curves.iloc[8].to_numpy(), one).rows.groups[0].codes, [0])
    fitted, _ = make_predictors(curves, data.y, time=(data.year, data.site))
    with pytest.raises(DataError, match=r"index of time .* differs"):
        fitted.like(curves, time=(data.year[::-1], data.site[::-1]))
