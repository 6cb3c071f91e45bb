"""Each fault is told from the others and named first, and its remedy gives a right answer."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import bayesift as bs
from bayesift.models.families import FAMILIES

SHORT = {"draws": 300, "tune": 100, "chains": 2, "cores": 1, "random_seed": 1}
pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "a", "b"]), rng


def only_warning(fit, words):
    (warning,) = fit.warnings
    assert words in warning
    return warning


def advised(warning):
    return re.findall(r'"([^"]+ ~ [^"]+)"', warning)


def assert_finds(fit, slope, name="x"):
    row = fit.summary(0.99).loc[name]
    assert row["lower"] < slope < row["upper"]
    assert row["inclusion"] > 0.95
    assert fit.inclusion.drop(name).max() < 0.8
    assert not fit.warnings


def test_a_logarithm_makes_a_proxy_sure_until_the_bend_is_fitted():
    data, rng = table()
    data = data.assign(
        y=data.x + 0.5 * rng.normal(size=400), a=data.x + 0.5 * data.a, x=np.exp(data.x)
    )
    fit = bs.select("y ~ .", data)
    assert fit.inclusion["a"] > 0.95
    assert advised(only_warning(fit, "The effect of x bends")) == ["y ~ . + s(x)"]
    cured = bs.select("y ~ . + s(x)", data)
    assert cured.inclusion["a"] < 0.5
    assert cured.shapes().loc["x", "curved"] > 0.99
    assert cured.method == "exact"
    assert not cured.warnings


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "gamma"])
def test_a_u_shape_is_named_in_any_family(family):
    data, rng = table()
    eta = 1.5 * np.minimum(np.abs(data.x), 2).to_numpy() - 1
    data["y"] = FAMILIES[family].draw(rng, 1, eta, np.array([3.0]), 1.0)
    (formula,) = advised(only_warning(bs.select("y ~ .", data, family=family), "x bends"))
    shapes = bs.select("y ~ s(.)", data, family=family).shapes()
    assert formula == "y ~ . + s(x)"
    assert shapes.idxmax(axis=1).tolist() == ["curved", "out", "out"]


def test_a_bend_is_found_among_many_columns_and_in_sorted_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 80))
    X[:, 57].sort()
    fit = bs.select(X, X[:, 57] ** 2 + 0.5 * rng.normal(size=300), max_size=2)
    only_warning(fit, "Refit with a formula that has s(x57)")


def test_a_bend_and_a_grouping_are_both_named_with_the_greater_first():
    data, rng = table()
    site = np.arange(400) % 20
    data = data.assign(site=site, y=rng.normal(size=20)[site] + rng.normal(size=400))
    for size, order in ((0.3, ["(1 | site)", "s(x)"]), (1.5, ["s(x)", "(1 | site)"])):
        fit = bs.select("y ~ x + a", data.assign(y=data.y + size * data.x**2))
        assert [advised(warning)[0].split("a + ")[1] for warning in fit.warnings] == order


@pytest.mark.long
def test_straight_sets_are_left_alone_whatever_their_noise():
    bent = 0
    for seed in range(150):
        data, rng = table(120, seed)
        data["a"] = np.exp(data["a"])
        noise = [rng.normal(size=120), data.a * rng.normal(size=120), rng.standard_t(3, 120)]
        fit = bs.select(
            "y ~ .", data.assign(y=data.x + data.a + noise[seed % 3]), family="gaussian"
        )
        bent += "bend" in str(fit.warnings)
    assert bent <= 3


def test_a_response_that_bends_against_the_curves_is_named():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 10))
    y = np.arctan(X[:, 2:5].sum(axis=1) + 0.2 * rng.normal(size=150))
    assert "bends against the fitted value" in bs.functional(X, y, **SHORT).warnings[0]
    cured = bs.functional(X, np.tan(y), **SHORT)
    assert not cured.warnings
    assert cured.windows()[["start", "end"]].to_numpy().tolist() == [[2, 4]]


@pytest.mark.parametrize("family", ["auto", "gaussian", "student"])
def test_skewed_costs_are_not_called_outliers(family):
    data, rng = table()
    data["y"] = rng.gamma(0.8, np.exp(5 + 0.7 * data.x) / 0.8)
    warning = only_warning(bs.select("y ~ .", data, family=family, **SHORT), "y is skewed")
    assert "family='gamma'" in warning
    assert "student" not in warning
    assert_finds(cured := bs.select("y ~ .", data, family="gamma"), 0.7)
    assert cured.fitted.mean() == pytest.approx(data.y.mean(), rel=0.1)


def test_log_normal_costs_are_sent_to_their_logarithm_from_either_family():
    data, rng = table(1500)
    data["y"] = rng.lognormal(4 + 0.5 * data.x, 1.3)
    for family, words in (("auto", "is skewed"), ("gamma", "overdispersed")):
        assert advised(only_warning(bs.select("y ~ .", data, family=family), words)) == [
            "log(y) ~ ."
        ]
    assert_finds(cured := bs.select("log(y) ~ .", data), 0.5)
    mean = cured.predict(data, scale="original")["mean"]
    assert np.median(mean / np.exp(4 + 0.5 * data.x + 1.3**2 / 2)) == pytest.approx(1, abs=0.12)


def test_a_long_tail_that_no_logarithm_cures_is_not_sent_to_student():
    data, rng = table()
    warning = only_warning(
        bs.select("y ~ .", data.assign(y=data.x + rng.lognormal(size=400))), "skewed"
    )
    assert "family='student' would bias the mean" in warning


def test_outliers_in_a_positive_response_are_not_called_skew():
    data, rng = table(150)
    data["y"] = 50 + data.x + rng.normal(size=150)
    data.loc[[5, 70, 99], "y"] *= 10
    only_warning(bs.select("y ~ .", data), "gross outliers")
    assert_finds(bs.select("y ~ .", data, family="student", **SHORT), 1.0)


def test_unequal_noise_is_not_called_outliers():
    data, rng = table()
    data = data.assign(a=np.exp(data.a), y=0.3 * data.x + np.exp(data.a) * rng.normal(size=400))
    warning = only_warning(bs.select("y ~ .", data, family="gaussian"), "it grows with a")
    assert warning.endswith("Refit with variance='auto'.")
    assert_finds(bs.select("y ~ .", data, family="gaussian", variance="auto"), 0.3)


@pytest.mark.parametrize("family", ["auto", "poisson", "amounts"])
def test_excess_zeros_get_two_fits(family):
    data, rng = table(800)
    mean = np.exp(1.5 + 0.4 * data.x)
    size = rng.gamma(3, mean / 3) if family == "amounts" else 1 + rng.poisson(mean)
    data["y"] = size * (rng.random(800) < expit(0.5 + data.a))
    fit = bs.select("y ~ .", data, family=family.replace("amounts", "auto"))
    first, *second = advised(fit.warnings[0])
    assert "excess zeros" in fit.warnings[0]
    assert len(fit.warnings) == 1
    assert_finds(bs.select(first, data), 1.0, "a")
    named = re.search(r"family='(.*)'", fit.warnings[0])[1]
    assert_finds(bs.select(*second or ["y ~ ."], data[data.y > 0], family=named), 0.4)


def test_overdispersed_counts_are_not_called_excess_zeros():
    data, rng = table()
    data["y"] = rng.poisson(rng.gamma(0.7, np.exp(1 + 0.5 * data.x) / 0.7))
    only_warning(bs.select("y ~ .", data, family="poisson"), "overdispersed")
    assert_finds(bs.select("y ~ .", data), 0.5)


@pytest.mark.long
def test_slopes_that_vary_by_group_get_a_pymc_model():
    import pymc as pm

    data, rng = table(300, seed=1)
    site, slopes = np.arange(300) % 10, rng.normal(size=10)
    slopes += 0.35 - slopes.mean()
    data = data.assign(
        site=site, y=0.5 * data.a + slopes[site] * data.x + 0.5 * rng.normal(size=300)
    )
    fit = bs.select("y ~ x + a + b + (1 | site)", data)
    only_warning(fit, "The slope of x varies by 'site'")
    assert fit.inclusion["x"] > 0.9
    with pm.Model():
        slope = pm.Normal("slope", 0, pm.HalfNormal("spread"), shape=10)
        bs.models.add_zellner(data[["x", "a", "b"]], data.y, offset=slope[site] * data.x.to_numpy())
        cured = bs.from_idata(
            pm.sample(**SHORT, progressbar=False, compute_convergence_checks=False)
        )
    assert cured.inclusion["x"] < 0.7
    assert cured.inclusion["a"] > 0.99
    assert "slope" not in str(cured.warnings)


def test_survey_weights_are_told_from_precisions():
    data, rng = table()
    w, noise = rng.lognormal(size=400), rng.normal(size=400)
    assert not bs.select("y ~ .", data.assign(y=data.x + noise / w**0.5), weights=w).warnings
    data["y"] = data.x + noise
    only_warning(bs.select("y ~ .", data, weights=w), "taken as precisions")
    assert_finds(bs.select("y ~ .", data), 1.0)


def test_a_panel_is_told_its_label_and_one_series_its_time():
    data, rng = table(600)
    data["site"] = np.repeat([f"s{k}" for k in range(30)], 20)
    shocks = rng.normal(size=600)
    panel, series = (lfilter([1], [1, -0.9], e).ravel() for e in (shocks.reshape(30, 20), shocks))
    panel += np.repeat(2 * rng.normal(size=30), 20)
    fits = [bs.select("y ~ x + a", data.assign(y=data["x"] + e)) for e in (panel, series)]
    assert advised(fits[0].warnings[0]) == ["y ~ x + a + (1 | site)"]
    assert advised(fits[1].warnings[0])[0] == "y ~ x + a + ar(time)"


@pytest.mark.parametrize("zeros", [False, True])
def test_the_remedy_for_skew_is_one_that_the_fit_s_correlation_allows(zeros):
    data, rng = table()
    y = rng.gamma(2, np.exp(0.8 * data.x))
    data = data.assign(year=np.arange(400), y=rng.poisson(6 * y) if zeros else y)
    plain = bs.select("y ~ x + a", data, family="gaussian").warnings[0]
    assert f"family={'negative-binomial' if zeros else 'gamma'!r}" in plain
    warning = bs.select("y ~ x + a + ar(year)", data, family="gaussian").warnings[0]
    (formula,) = advised(warning)
    assert formula == f"{'log1p' if zeros else 'log'}(y) ~ x + a + ar(year)"
    assert bs.select(formula, data).inclusion["x"] > 0.99
