"""Fits of tables with missing predictors, as a user meets them."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import bayesift as bs
from bayesift.analysis.report import report
from bayesift.estimators import SelectionRegressor
from bayesift.inference.imputation.completion import Completion

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")

N, FORMULA = 120, "y ~ a + log(dose) + kind + flag + idle"
QUICK = {"draws": 96, "tune": 24, "chains": 2, "cores": 1, "random_seed": 1}


@cache
def whole():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=N), "idle": rng.normal(size=N)})
    data["dose"], data["kind"] = np.exp(1.5 * rng.normal(size=N)), rng.choice(list("pqr"), N)
    data["flag"], data["proxy"] = rng.random(N) < 0.4, data["a"] + 0.1 * rng.normal(size=N)
    signal = 2 * data["a"] + 0.5 * np.log(data["dose"]) + (data["kind"] == "q")
    return data.assign(y=signal + 0.5 * rng.normal(size=N), site=np.arange(N) // 6)


def holed():
    data = whole().copy()
    for j, name in enumerate(["a", "dose", "kind", "flag"]):
        data[name] = data[name].mask(np.arange(N) % (4 + j) == j)
    return data


def curves():
    return np.random.default_rng(1).normal(size=(N, 5))


def selection(data=None, formula=FORMULA, **options):
    return bs.select(formula, holed() if data is None else data, impute=True, **QUICK | options)


def functional(data=None, **options):
    data = holed() if data is None else data
    covariates = data[["a", "dose", "kind"]]
    return bs.functional(curves(), data["y"], covariates=covariates, impute=True, **QUICK | options)


fitted = cache(lambda make: make())


def predicted(fit, data):
    if isinstance(fit, bs.SelectionFit):
        return fit.predict(data)
    return fit.predict(curves()[: len(data)], data[["a", "dose", "kind"]])


BOTH = pytest.mark.parametrize("make", [selection, functional])


def test_the_error_says_what_each_argument_would_keep():
    data = holed().assign(y=lambda d: d["y"].mask(d.index < 3))
    complete = len(data.dropna())
    with pytest.raises(bs.DataError, match=f"dropna=True.* {complete} of the 120.*impute.* 117"):
        bs.select(FORMULA, data)
    with pytest.raises(bs.DataError, match=r"dropna=True.* 90 of the 120.*impute=True.* 120"):
        bs.functional(curves(), whole()["y"], covariates=data[["a"]])


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"a": np.nan}, {}, "'a' is missing in every row"),
        ({"kind": None}, {}, "'kind' is missing in every row"),
        ({"a": [1.0, np.nan] * 60}, {}, "'a' has only one distinct value left"),
        ({"kind": ["p", None] * 60}, {}, "'kind' has only one distinct value left"),
        ({"a": [np.inf, np.nan, 1.0, 2.0] * 30}, {}, "infinite"),
        ({}, {"dropna": True}, "Give one"),
        ({}, {"auxiliary": "prxy"}, "proxy"),
        ({}, {"auxiliary": "y"}, "is the response"),
        ({}, {"method": "exact"}, "by sampling"),
        ({}, {"prior": "bic"}, "unit-information"),
    ],
)
def test_what_cannot_be_imputed_is_refused(changes, options, message):
    with pytest.raises(bs.DataError, match=message):
        selection(holed().assign(**changes), **options)


@BOTH
def test_with_nothing_missing_the_fit_is_the_plain_one(make):
    data, fit = whole(), make(whole())
    plain = bs.select(FORMULA, data, **QUICK)
    if make is functional:
        plain = bs.functional(curves(), data["y"], covariates=data[["a", "dose", "kind"]], **QUICK)
    assert str(fit) == str(plain)
    assert_frame_equal(fit.summary(), plain.summary(), check_exact=True)
    assert_frame_equal(predicted(fit, data), predicted(plain, data), check_exact=True)
    assert np.isfinite(predicted(fit, holed()[:9])).all(axis=None)
    with pytest.raises(bs.DataError, match="no imputed values"):
        fit.missing_values()


def test_each_variable_stays_in_its_own_range():
    data = holed().assign(visits=np.where(np.arange(N) % 5, np.arange(N) % 11, np.nan))
    fit = selection(data, "y ~ a * kind + log(dose) + flag + bs(visits, df=4)")
    assert (fit.imputed("dose") > 0).all(axis=None)
    assert set(fit.imputed("kind").to_numpy().ravel()) == set("pqr")
    assert set(fit.imputed("flag").to_numpy().ravel()) == {False, True}
    assert set(fit.imputed("visits").to_numpy().ravel()) <= set(range(11))
    # The fit's own columns are the formula of its own completed table.
    gaps = fit.table.rows.gaps
    values = gaps.completed(gaps.current)
    table = {name: gaps.labelled(j, values[:, j]) for j, name in enumerate(gaps.names)}
    assert_allclose(fit.table.X, fit.table.design.matrix(pd.DataFrame(table))[0], atol=1e-12)


@BOTH
def test_the_printed_fit_says_what_was_missing_and_the_file_keeps_it(make, tmp_path):
    fit = fitted(make)
    text = " ".join(str(fit).split())
    assert all(part in text for part in ["a 30, dose 24, kind 20", "at random", "from missing"])
    assert fit.missing_values().loc["a", ["missing", "share"]].tolist() == [30, 0.25]
    fit.save(tmp_path / "fit.nc")
    again = bs.load(tmp_path / "fit.nc")
    assert str(again) == str(fit)
    assert_frame_equal(again.imputed("kind"), fit.imputed("kind"))
    assert_frame_equal(predicted(again, holed()[:9]), predicted(fit, holed()[:9]))


@BOTH
def test_a_row_without_a_response_is_left_out_and_counted(make):
    fit = make(holed().assign(y=lambda d: d["y"].mask(d.index < 3)))
    assert fit.n_obs == 117
    assert "3 rows of the 120 given had no response" in " ".join(str(fit).split())


@BOTH
def test_an_incomplete_new_row_has_a_wider_interval(make):
    fit, rows = fitted(make), whole()[:8]
    known, unknown = (predicted(fit, new) for new in (rows, rows.assign(a=np.nan)))
    widths = [(table["upper"] - table["lower"]).mean() for table in (known, unknown)]
    # a has a slope of 2 and an sd of 1, and no other predictor tells of it.
    assert widths[1] == pytest.approx(np.hypot(widths[0], 3.92 * 2), rel=0.15)


def test_an_auxiliary_column_sharpens_the_cells_and_stays_out_of_the_model():
    helped, plain = selection(holed().drop(columns="site"), "y ~ .", auxiliary="proxy"), selection()
    assert "proxy" not in helped.inclusion.index
    truth = whole()["a"][holed()["a"].isna()]
    gaps = [(fit.imputed("a").mean(axis=1) - truth).std() for fit in (helped, plain)]
    assert gaps[0] < 0.15 < gaps[1]
    new = whole()[:8].assign(a=np.nan)
    sure, unsure = (helped.predict(rows) for rows in (new, new.drop(columns="proxy")))
    assert ((sure["upper"] - sure["lower"]) < 0.5 * (unsure["upper"] - unsure["lower"])).all()


def test_the_share_from_missing_values_is_that_of_the_rows_when_nothing_else_tells():
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["half", "whole"])
    y = 0.3 * X.sum(axis=1) + rng.normal(size=400)
    fit = bs.select(X.assign(half=X["half"][:200]), y, impute=True, always="half", random_seed=0)
    shares = fit.summary()["missing_information"]
    assert shares["half"] == pytest.approx(0.5, abs=0.15)
    assert shares["whole"] < 0.2


@BOTH
def test_cross_validation_never_sees_a_left_out_response(make):
    folds, data = np.arange(N) // 60, holed()
    other = data.assign(y=data["y"].where(folds == 0, data["y"].to_numpy()[::-1]))
    found = [make(table, variance="constant").cross_validate(folds) for table in (data, other)]
    own, changed = (result.predictions for result in found)
    assert_allclose(own[60:], changed[60:], rtol=1e-6)
    assert not np.allclose(own[:60], changed[:60], rtol=0.1)


def test_a_variable_of_whole_groups_is_copied_within_them_or_drawn_once():
    data = whole().assign(soil=lambda d: np.sin(d["site"]))
    data["soil"] = data["soil"].mask((data["site"] == 2) | (data.index == 0))
    drawn = selection(data, "y ~ a + soil + (1 | site)").imputed("soil")
    assert (drawn.loc[0] == 0).all()
    assert (drawn.loc[12:].nunique() == 1).all()
    assert drawn.loc[12].nunique() > 5


def test_chains_that_disagree_on_the_cells_are_reported(monkeypatch):
    features, apart = Completion.features.fget, {}
    shifted = property(lambda self: features(self) + apart.setdefault(self, len(apart)))
    monkeypatch.setattr(Completion, "features", shifted)
    fit = selection(formula="y ~ a + idle", models=[["a"]])
    assert fit.missing_values().loc["a", "r_hat"] > 1.5
    assert "disagree on the imputed a" in fit.warnings[0]


@pytest.mark.parametrize("make", [selection, functional])
def test_origins_units_and_labels_change_nothing(make):
    data = holed()
    other = data.assign(a=8 * data["a"] - 64, y=2 * data["y"], kind=data["kind"] + "¹")
    fit, respelt = fitted(make), make(other)
    assert_allclose(respelt.imputed("a"), 8 * fit.imputed("a") - 64, atol=1e-4)
    assert_array_equal(respelt.imputed("kind"), fit.imputed("kind") + "¹")
    for column in ("inclusion", "missing_information"):
        assert_allclose(respelt.summary()[column], fit.summary()[column], atol=1e-4)
    assert_allclose(predicted(respelt, other[:9]), 2 * predicted(fit, data[:9]), atol=1e-3)


def test_a_selection_with_imputed_values_is_an_ordinary_fit():
    fit = fitted(selection)
    assert {"a", "log(dose)", "kind"} <= set(fit.median_model) & set(fit.predictive_model)
    assert fit.effect("a", [0, 1])["difference"].iloc[1] == pytest.approx(2, abs=0.25)
    assert len(fit.credible_sets()) >= 3
    assert (fit.sensitivity(["unit-information"], [], []).by_prior.loc["a"] > 0.99).all()
    titles = [panel.get_title("left") for panel in fit.plot_imputed()]
    assert titles == ["a: 30 missing", "dose: 24 missing", "kind: 20 missing", "flag: 17 missing"]
    assert "The imputed values" in report(fit)
    plt.close("all")
    with pytest.raises(bs.DataError, match="no one PyMC model"):
        _ = fit.model


def test_long_levels_do_not_touch_and_whole_numbers_leave_no_empty_bin():
    rng = np.random.default_rng(1)
    levels = [f"{word} while expecting" for word in ("never", "once", "often", "daily", "still")]
    data = pd.DataFrame({"smoked": rng.choice(levels, 300), "inches": rng.integers(60, 74, 300)})
    data = data.mask(rng.random(data.shape) < 0.1).assign(y=rng.normal(size=300))
    fit = bs.select("y ~ smoked + inches", data, impute=True, **QUICK)
    histogram, bars = sorted(fit.plot_imputed(), key=lambda panel: panel.get_title("left"))
    for panel in bars, fit.plot_effect("smoked", ax=plt.subplots(figsize=(4, 3))[1]):
        panel.figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in panel.get_xticklabels()]
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * 5
    shares, edges, _ = histogram.patches[0].get_data()
    assert_array_equal(edges, np.arange(59.5, 74))
    assert shares.all()
    plt.close("all")


def completions():
    shuffled = (whole().sample(frac=1, random_state=s, ignore_index=True) for s in range(3))
    return list(map(holed().fillna, shuffled))


def test_completed_tables_give_the_mean_of_their_posteriors():
    tables = completions()
    fit, *each = (bs.select(FORMULA, given, variance="constant") for given in (tables, *tables))
    assert_allclose(fit.inclusion, np.mean([one.inclusion for one in each], axis=0), atol=1e-9)
    means, sds = (np.array([one.summary()[k] for one in each]) for k in ("mean", "sd"))
    assert_allclose(fit.summary()["mean"], means.mean(axis=0), atol=1e-9)
    assert_allclose(fit.summary()["sd"] ** 2, (sds**2).mean(axis=0) + means.var(axis=0), rtol=1e-6)
    assert "The 3 completed tables differ" in str(fit)
    assert_series_equal(fit.imputed("a")[1], completions()[1]["a"][::4], check_names=False)


def test_completed_covariates_give_the_mean_of_their_posteriors():
    tables, options = [t[["a", "kind"]] for t in completions()], QUICK | {"draws": 400}
    fit, *each = (
        bs.functional(curves(), whole()["y"], covariates=given, **options).summary().loc["a"]
        for given in (tables, *tables)
    )
    means, sds = np.array([[one["mean"], one["sd"]] for one in each]).T
    assert fit["mean"] == pytest.approx(means.mean(), abs=0.2 * fit["sd"])
    assert fit["sd"] == pytest.approx(np.sqrt((sds**2).mean() + means.var()), rel=0.1)


@pytest.mark.parametrize(
    ("second", "message"),
    [(lambda t: t[1:], "other rows"), (lambda t: t[::-1], "order"), (lambda t: holed(), "lacks")],
)
def test_tables_that_are_not_completions_of_one_are_refused(second, message):
    with pytest.raises(bs.DataError, match=message):
        bs.select(FORMULA, [whole(), second(whole())])


def test_wide_genotypes_are_imputed_from_their_neighbours():
    rng = np.random.default_rng(3)
    truth = np.repeat(rng.binomial(2, 0.4, (200, 50)), 3, axis=1).astype(float)
    truth = np.where(rng.random(truth.shape) < 0.03, 1.0, truth)
    X = np.where(rng.random(truth.shape) < 0.02, np.nan, truth)
    fit = bs.select(X, truth[:, 70] + rng.normal(size=200), impute=True, **QUICK)
    assert (fit.table.rows.gaps.drawn == truth[np.isnan(X)]).mean() > 0.75
    assert fit.inclusion.iloc[69:72].sum() > 0.95


def test_the_estimator_takes_missing_values_only_when_asked():
    X, y = holed()[["a", "idle"]].assign(unknown=np.nan), whole()["y"]
    with pytest.raises(ValueError, match="NaN"):
        SelectionRegressor().fit(X, y)
    estimator = SelectionRegressor(impute=True, draws=96, chains=2, random_state=0).fit(X, y)
    assert list(estimator.get_feature_names_out()) == ["a"]
    assert estimator.score(X, y) > 0.4
    assert estimator.transform(X).shape == (N, 1)
