"""Point predictions of classes and counts, and what reading a large grouped fit costs."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import bayesift as bs
from bayesift.analysis.counts import count_quantiles
from bayesift.analysis.forecast import Forecast
from bayesift.models.families import FAMILIES, UnseenEffects

QUIET = {"cores": 1, "random_seed": 1}


def test_a_predicted_rate_is_its_own_winsorised_mean():
    eta = np.random.default_rng(0).normal(size=(3, 4000)) * [[0.2], [1.5], [8.0]]
    found = FAMILIES["poisson"].predicted_mean(eta, UnseenEffects())
    assert found[0] == np.exp(eta[0]).mean()
    for rates, mean in zip(np.exp(eta), found, strict=True):
        root = brentq(lambda m, r=rates: np.minimum(r, 5 * m).mean() - m, 1e-9, rates.max())
        assert mean == pytest.approx(root)


def test_new_groups_are_averaged_over_in_full():
    effects = 2 * np.random.default_rng(0).normal(size=(1, 1000))
    found = FAMILIES["poisson"].predicted_mean(1 + effects, UnseenEffects(effects, 4.0))
    assert_allclose(found, np.exp(1 + 4 / 2))


def sparse_counts(seed):
    rng = np.random.default_rng(seed)
    shares = [0.45, 0.3, 0.19, 0.02, 0.02, 0.02]
    level, skewed = rng.choice(list("pqrstu"), 200, p=shares), rng.lognormal(0, 1.5, 200)
    y = rng.poisson(30, 200) * (rng.random(200) < 0.1)
    return pd.DataFrame({"level": level, "skewed": skewed, "y": y})


@pytest.mark.parametrize("seed", range(3))
def test_sparse_counts_get_stable_predictions_within_their_intervals(seed):
    data = sparse_counts(seed)
    fit, other = (bs.select("y ~ .", data, cores=1, random_seed=s) for s in (1, 2))
    for target in ("observation", "mean"):
        found = fit.predict(data, target=target)
        assert found["mean"].between(found["lower"], found["upper"]).all()
    assert fit.fitted.max() < data["y"].max()
    assert_allclose(fit.fitted, other.fitted, rtol=0.2)


def test_cross_validation_scores_the_prediction_that_predict_gives():
    data, folds = sparse_counts(0), np.arange(200) % 2
    left_out = bs.select("y ~ .", data, **QUIET).cross_validate(folds).predictions["average"]
    expected = bs.select("y ~ .", data[folds == 0], **QUIET).predict_mean(data[folds == 1])
    assert_allclose(left_out[folds == 1], expected, rtol=0.2)


@pytest.mark.parametrize("formula", ["y ~ a + b + x", "y ~ a * x", "y ~ a + x + I(x**2)"])
def test_laplace_predictions_agree_with_the_draws_however_the_columns_cancel(formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=["a", "b", "x"])
    data["y"] = data["a"] + 0.3 * data["b"] + 0.3 * data["x"] + rng.logistic(size=200) > 1
    data["x"] += 20240515 if "b" in formula else 2000
    fit = bs.select(formula, data, **QUIET)
    slopes = np.array([fit._draws_of(column).ravel() for column in fit.coefficients.index])
    drawn = np.c_[np.ones(200), fit.table.X] @ slopes
    gaps = fit.predict(data, scale="link")["mean"] - drawn.mean(axis=1)
    assert fit.method == "laplace"
    assert (gaps.abs() < 4 * drawn.std(axis=1) / np.sqrt(drawn.shape[1])).all()


def test_printing_a_grouped_fit_takes_under_a_kilobyte_a_row():
    rng, n = np.random.default_rng(0), 40_000
    X, group = rng.normal(size=(n, 3)), np.arange(n) // 20
    y = X[:, 0] + rng.normal(size=n // 20)[group] + rng.normal(size=n)
    fit = bs.select(X, y, groups=group, **QUIET)
    tracemalloc.start()
    str(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * n


@pytest.mark.parametrize("name", ["poisson", "negative-binomial"])
def test_the_quantiles_of_a_count_are_those_of_the_whole_mixture(name):
    """The means run from those that are summed to those that are drawn."""
    rng, levels, family = np.random.default_rng(0), np.array([0.025, 0.975]), FAMILIES[name]
    eta = np.linspace(-4, 9, 60)[:, None] + rng.normal(0, 0.08, (60, 4000))
    parameters = rng.gamma(40, 0.05, (len(family.parameters), 4000))
    forecast = Forecast(family, eta, np.ones(4000), parameters, None)
    summed = ~np.isnan(count_quantiles(family, eta, parameters, levels)[:, 0])
    assert 20 < summed.sum() < 50
    error = np.where(summed, 0.002, 4 * np.sqrt(0.025 / 4000))
    for level, found in zip(levels, forecast.quantiles(levels, rng).T, strict=True):
        below, upto = (tail.mean(axis=1) for tail in forecast.tails(found))
        assert ((below < level + error) & (upto > level - error)).all()


@pytest.mark.parametrize("family", ["bernoulli", "negative-binomial"])
def test_a_row_has_the_same_prediction_among_many_others(family):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(200, 3)), rng.normal(size=(9000, 3)).clip(-1.5, 1.5)
    fit = bs.select(X, FAMILIES[family].draw(rng, 1, X[:, 0] / 2, [3.0], 1.0), family=family)
    np.testing.assert_allclose(fit.predict(new)[::450], fit.predict(new[::450]), rtol=1e-9)
    drawn = fit.idata.posterior
    eta = drawn["intercept"].values.ravel() + new[:20] @ np.concatenate(drawn["beta"].values).T
    found = fit.predict(new[:20], scale="link")
    wanted = np.quantile(eta - eta.mean(axis=1, keepdims=True), [0.025, 0.975], axis=1).T
    np.testing.assert_allclose(found[["lower", "upper"]].sub(found["mean"], axis=0), wanted)
