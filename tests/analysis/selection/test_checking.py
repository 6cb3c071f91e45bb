"""Sensitivity and cross-validation, against plain refits."""

import numpy as np
import pandas as pd
import pytest
from displayed import drawn_text, nothing_shown, row_names  # noqa: F401

import bayesift as bs

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.standard_normal((45, 4)), index=np.arange(45)[::-1], columns=list("abcd"))
X["site"] = list("xyz") * 15
y = X["a"] + 0.35 * X["b"] + (X["site"] == "z") + rng.standard_normal(45)
weights = rng.uniform(0.5, 2, 45)
RULES = {"always": "d", "max_size": 3, "model_prior": bs.priors.Bernoulli(0.4)}


@pytest.fixture(scope="module")
def fit():
    return bs.select(X, y, weights=weights, prior="robust", **RULES)


def plain(**changes):
    return bs.select(X, y, weights=weights, **{**RULES, **changes}).inclusion.drop("d").to_numpy()


def test_sensitivity_matches_refits(fit):
    result = fit.sensitivity(model_priors="uniform")
    assert list(result.by_prior.columns[:2]) == ["robust", "hyper-g/n"]
    for name in result.by_prior.columns[:-1]:
        np.testing.assert_allclose(result.table[name], plain(prior=name))
    expected = plain(prior="robust", model_prior="uniform")
    np.testing.assert_allclose(result.table["uniform models"], expected)
    assert result.by_g.columns[0] < 45 < result.by_g.columns[-1]
    for g in result.by_g:
        np.testing.assert_allclose(result.table[f"g={g:g}"], plain(prior=bs.priors.Zellner(g)))


def test_sensitivity_keeps_an_informative_mean():
    means = [{"b": 1.0}, {"c": -1.0}]
    first, second = (bs.priors.HyperG(mean=mean) for mean in means)
    fit = bs.select(X, y, weights=weights, prior=first, **RULES)
    result = fit.sensitivity(second, g=[50, 5])
    np.testing.assert_allclose(result.by_prior.T, [plain(prior=first), plain(prior=second)])
    assert list(result.by_g) == [5, 50]
    np.testing.assert_allclose(result.by_g[5], plain(prior=bs.priors.Zellner(5, mean=means[0])))


def test_sensitivity_names_and_draws_the_terms_that_cross(fit):
    result = fit.sensitivity(bs.priors.Zellner(1e30), g=[1, 100])
    assert "a" in result.unsettled
    assert "c" not in result.unsettled
    assert f"not others: {', '.join(result.unsettled)}." in repr(result)
    left, right = result.plot()
    np.testing.assert_allclose(left.lines[1].get_xdata(), fit.inclusion[row_names(left)])
    np.testing.assert_allclose(right.lines[1].get_ydata(), result.by_g.loc[row_names(left)[0]])
    assert "Along" not in drawn_text(fit.sensitivity("bic", g=[]).plot())


@pytest.mark.parametrize("wrong", [{"priors": ["hyper"]}, {"g": [10, -1]}, {"g": "ric"}])
def test_sensitivity_checks_before_any_refit(fit, wrong, monkeypatch):
    monkeypatch.delattr(type(fit), "refit")
    with pytest.raises(bs.DataError):
        fit.sensitivity(**wrong)


def test_cross_validation_matches_refits(fit):
    result = fit.cross_validate(4, random_seed=1)
    assert sorted(result.folds.value_counts()) == [11, 11, 11, 12]
    expected = pd.DataFrame(np.nan, X.index, result.table.index)
    for fold in range(4):
        out = (result.folds == fold).to_numpy()
        part = bs.select(X[~out], y[~out], weights=weights[~out], prior="robust", **RULES)
        for estimator in ("average", "best", "median"):
            expected.loc[out, estimator] = part.predict_mean(X[out], estimator=estimator)
        expected.loc[out, "intercept only"] = np.average(y[~out], weights=weights[~out])
    pd.testing.assert_frame_equal(result.predictions, expected)
    assert result.rmse**2 == pytest.approx(
        np.average((expected["average"] - y) ** 2, None, weights)
    )
    assert f"{result.rmse:.4g}" in repr(result)
    assert result.folds.equals(fit.cross_validate(4, random_seed=1).folds)


def test_given_folds_follow_the_index_and_may_hold_a_whole_level(fit):
    result = fit.cross_validate(X["site"].sort_index())
    assert list(result.folds) == list(X["site"])
    assert np.isfinite(result.table).all(axis=None)


@pytest.mark.parametrize("folds", [1, 46, 2.5, [0, 1], [0] * 45, [None, 1, 2] * 15, "site"])
def test_wrong_folds_are_refused(fit, folds):
    with pytest.raises(bs.DataError, match="folds"):
        fit.cross_validate(folds)


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_sampled_refits_that_fail_to_converge_are_reported_first():
    short = bs.select(X, y, method="mcmc", draws=3, tune=1, cores=1, random_seed=0)
    for result in (short.sensitivity("robust", g=[]), short.cross_validate(2)):
        assert repr(result).startswith("Warning: The chains did not converge")
