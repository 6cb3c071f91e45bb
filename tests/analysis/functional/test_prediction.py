"""Forecasts from part of a curve, curves unlike the training ones, and rows left out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from functional_cases import QUICK, T, stepped
from scipy import stats

import bayesift as bs
from bayesift.analysis.functional.forecast import unknown_integrals
from bayesift.analysis.functional.outside import LIMIT, Envelope

X, Y, BETA = stepped()

pytestmark = pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")


@pytest.fixture(scope="module")
def fit():
    return bs.functional(pd.DataFrame(X, columns=T), Y, **QUICK)


def seasons(rng, n, persistence, size=12):
    covariance = persistence ** np.abs(np.subtract.outer(range(size), range(size)))
    return 5 + rng.normal(size=(n, size)) @ np.linalg.cholesky(covariance).T


def rest_of_season(training, new):
    """Draws of the sum of the last three points, and its true value."""
    known = np.where(np.arange(12) < 9, new, np.nan)
    total = lambda curves: np.tile(curves.sum(axis=1, keepdims=True), 400)  # noqa: E731
    draws = unknown_integrals(training, known, np.linspace(0, 1, 12), total)
    return draws, new[:, 9:].sum(axis=1)


@pytest.mark.parametrize(("n", "persistence"), [(8, 0.0), (8, 0.9), (25, 0.0), (25, 0.9)])
def test_the_rest_of_a_curve_is_covered_with_few_training_curves(n, persistence):
    rng, shares = np.random.default_rng(0), []
    for _ in range(150):
        draws, truth = rest_of_season(seasons(rng, n, persistence), seasons(rng, 20, persistence))
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=1)
        shares.append(np.mean((lower <= truth) & (truth <= upper)))
    assert abs(np.mean(shares) - 0.9) < 0.02 + 3 * stats.sem(shares)


def test_with_many_curves_the_forecast_is_the_conditional_distribution():
    rng = np.random.default_rng(1)
    new = seasons(rng, 200, 0.9)
    draws, _ = rest_of_season(seasons(rng, 400, 0.9), new)
    powers = 0.9 ** np.arange(1, 4)
    sd = np.sqrt(0.19 * np.sum(np.cumsum(powers / 0.9) ** 2))
    assert np.std(draws.mean(axis=1) - 15 - powers.sum() * (new[:, 8] - 5)) < 0.25 * sd
    assert draws.std(axis=1).mean() == pytest.approx(sd, rel=0.1)


def test_copies_of_the_training_curves_do_not_narrow_a_forecast():
    rng = np.random.default_rng(2)
    training, new = seasons(rng, 10, 0.5), seasons(rng, 3, 0.5)
    np.testing.assert_array_equal(
        rest_of_season(training.repeat(6, axis=0), new)[0], rest_of_season(training, new)[0]
    )


def test_a_forecast_is_wider_until_the_windows_have_passed(fit):
    curves, y, _ = stepped(300, seed=4)
    new = pd.DataFrame(curves, columns=T)
    whole, early, late = (
        fit.predict(new),
        fit.forecast(new.loc[:, :130]),
        fit.forecast(new.loc[:, :156]),
    )
    width = lambda table: (table["upper"] - table["lower"]).mean()  # noqa: E731
    assert width(early) > 2 * width(whole)
    assert 0.9 < np.mean((early["lower"] <= y) & (y <= early["upper"])) < 0.99
    np.testing.assert_allclose(late, whole, atol=0.05)
    pd.testing.assert_frame_equal(fit.forecast(new), whole)
    mixed = new[:2].mask(np.outer([1, 0], T > 130) > 0)
    np.testing.assert_allclose(fit.forecast(mixed), [early.iloc[0], whole.iloc[1]])
    draws = fit.predict_draws(new.loc[:4, :130], partial=True, random_seed=0)
    np.testing.assert_allclose(draws.lt(early["mean"][:5], axis=0).mean(axis=1), 0.5, atol=0.07)
    with pytest.raises(bs.DataError, match="forecast"):
        fit.predict(mixed)


def test_distance_is_measured_against_curves_that_are_left_out():
    curves = stepped(12)[0]
    envelope = Envelope(curves)
    squares = []
    for i, curve in enumerate(curves / envelope._unit):
        others = np.delete(curves, i, axis=0) / envelope._unit
        gap, centred = curve - others.mean(axis=0), others - others.mean(axis=0)
        matrices = [centred.T @ centred + ridge * np.eye(30) for ridge in envelope._ridges]
        squares.append([gap @ np.linalg.solve(matrix, gap) for matrix in matrices])
    np.testing.assert_allclose(envelope._furthest, np.max(squares, axis=0), rtol=1e-2)


def test_unusual_spectra_are_flagged_and_usual_ones_are_not():
    spectra = bs.datasets.tecator().drop(columns="fat").to_numpy()
    envelope, typical = Envelope(spectra[:172]), spectra[172]
    assert envelope.distance(spectra[172:]).max() < LIMIT
    dent = 0.01 * (np.arange(100) == 40)
    assert envelope.distance(np.array([typical + 4, typical + dent, typical[::-1]])).min() > LIMIT


def test_predict_names_the_curves_that_lie_outside(fit):
    new = pd.DataFrame(stepped(3, seed=5)[0] * [[1], [6], [1]], list("abc"), T)
    with pytest.warns(UserWarning, match="far outside.*'b'"):
        found = fit.predict(new)
    assert (list(found), found.attrs["outside"]) == (["mean", "lower", "upper"], ["b"])
    assert fit.outside(new)["outside"].to_dict() == {"a": False, "b": True, "c": False}


@pytest.mark.parametrize("factor", [1e-160, 1e160])
def test_every_table_scales_with_the_response(fit, factor):
    other = bs.functional(pd.DataFrame(X, columns=T), Y * factor, **QUICK)
    partial = np.where(T < 130, X[:3], np.nan)
    for read in (
        lambda f: f.summary().drop(columns="inclusion"),
        lambda f: f.coefficient()[["mean", "lower", "upper", "steps", "mode"]],
        lambda f: f.windows()[["effect", "lower", "upper"]],
        lambda f: f.intervals()[["height", "lower", "upper"]],
        lambda f: f.predict(X[:3]),
        lambda f: f.forecast(partial),
        lambda f: f.predict_draws(X[:3], random_seed=0),
        lambda f: f.diagnostics(pointwise=True)[["mcse"]],
    ):
        np.testing.assert_allclose(read(other) / factor, read(fit), rtol=1e-4, atol=1e-8)
    pd.testing.assert_frame_equal(other.diagnostics(), fit.diagnostics(), rtol=1e-3)
    assert repr(other).split("R²")[1][:6] == repr(fit).split("R²")[1][:6]


def test_cross_validation_refits_with_the_saved_options(fit):
    folds = np.arange(len(Y)) % 3
    checked = pickle.loads(pickle.dumps(fit)).cross_validate(folds)
    alone = bs.functional(X[folds > 0], Y[folds > 0], T, **QUICK).predict_mean(X[folds == 0])
    np.testing.assert_allclose(checked.predictions["average"][folds == 0], alone)
    assert np.sqrt(np.mean(fit.residuals**2)) < checked.rmse < 0.65


@pytest.mark.parametrize("select", [False, True])
def test_a_fold_may_lack_a_level_or_a_category(select):
    rare = np.arange(len(Y)) < 3
    covariates = pd.DataFrame({"soil": np.where(rare, "a", ["b", "c"] * 60), "wet": 1.0 * rare})
    covariates["wet"] *= np.arange(len(Y))
    by = np.where(np.arange(len(Y)) < 6, "early", "late")
    found = bs.functional(X, Y, T, covariates=covariates, select=select, by=by, **QUICK)
    assert found.cross_validate(np.arange(len(Y)) < 40).rmse < 0.8


def test_a_levels_contrast_is_at_the_mean_curve():
    by, curves = np.array(["a", "b"] * 60), X + 50
    y = Y + (by == "b") * (2 + X[:, 12:15].sum(axis=1))
    found = bs.functional(curves, y, T, by=by, **QUICK)
    contrast, mean = found.summary().loc["by[T.b]"], curves.mean(axis=0)[None]
    gap = found.predict_mean(mean, by="b") - found.predict_mean(mean, by="a")
    assert contrast["mean"] == pytest.approx(gap[0])
    assert contrast["mean"] == pytest.approx(2 + X[:, 12:15].mean(axis=0).sum(), abs=0.3)
    assert contrast["sd"] < 0.15
