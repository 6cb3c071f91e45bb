"""Data on which maximum likelihood or the Gaussian family goes wrong, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesift as bs

SHORT = {"draws": 300, "tune": 100, "chains": 2, "random_seed": 0}
pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged closely")
BOTH = pytest.mark.parametrize("method", ["laplace", "mcmc"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@BOTH
def test_five_events_in_two_thousand_rows(method, rng):
    X, y = rng.normal(size=(2000, 3)), np.zeros(2000)
    y[np.argsort(X[:, 0] + rng.normal(size=2000))[-5:]] = 1
    fit = bs.select(X, y, method=method, **SHORT)
    assert fit.median_model == ("x0",)
    assert fit.fitted.sum() == pytest.approx(5, abs=0.5)


@BOTH
@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_counts_in_the_millions(method, family, rng):
    X = rng.normal(size=(60, 4))
    y = rng.poisson(np.exp(15 + 0.5 * X[:, 0] + 0.001 * X[:, 1]))
    fit = bs.select(X, y, family=family, method=method, **SHORT)
    assert fit.median_model == ("x0", "x1")
    np.testing.assert_allclose(fit.summary()["mean"][:3], [15, 0.5, 0.001], atol=3e-4)


@BOTH
def test_a_level_with_only_zeros(method, rng):
    data = pd.DataFrame({"site": np.repeat(list("abc"), 20), "x": rng.normal(size=60)})
    data["y"] = rng.poisson(np.where(data.site == "c", 0, 2))
    fit = bs.select("y ~ .", data, method=method, **SHORT | {"draws": 600})
    assert (fit.family, fit.median_model) == ("negative-binomial", ("site",))
    assert np.isfinite(fit.summary()[["mean", "sd", "lower", "upper"]].to_numpy()).all()
    assert 0 < fit.fitted[data.site == "c"].max() < 0.1


def test_rare_indicators_of_noise_are_not_found(rng):
    X, y = (rng.random((1000, 15)) < 0.01) * 1.0, np.arange(1000) < 10
    X[0, 0] = 1
    assert bs.select(X, y, **SHORT).inclusion.max() < 0.7
    assert bs.select(X, y, family="gaussian").inclusion.max() > 0.2


def test_a_posterior_far_from_normal_is_sampled_unasked(rng):
    X = rng.normal(size=(50, 12))
    y, models = X[:, :3].sum(axis=1) > 0, [[f"x{j}" for j in range(k)] for k in (11, 12)]
    assert "too far from normal" in bs.select(X, y, models=models, method="laplace").warnings[0]
    assert bs.select(X, y, models=models, **SHORT | {"draws": 1000}).method == "mcmc"


def test_overdispersed_noise_finds_nothing(rng):
    X, y = rng.normal(size=(200, 6)), rng.negative_binomial(0.4, 0.04, 200)
    assert bs.select(X, y).inclusion.max() < 0.3
    poisson = bs.select(X, y, family="poisson")
    assert poisson.inclusion.max() > 0.95
    assert "negative-binomial" in poisson.warnings[0]


def test_an_outlier_does_not_move_a_heavy_tailed_fit(rng):
    X = rng.normal(size=(50, 4))
    y = X[:, 0] + rng.normal(size=50)
    spoilt = y + 40 * (np.arange(50) == 0)
    assert bs.select(X, spoilt).inclusion["x0"] < 0.5
    assert bs.select(X, spoilt, family="student", **SHORT).inclusion["x0"] > 0.9


def test_columns_measured_by_site_are_not_found_by_chance(rng):
    site = np.repeat(np.arange(15), 8)
    X = np.column_stack([rng.normal(size=120), rng.normal(size=(15, 4))[site]])
    y = rng.poisson(np.exp(3 + 0.2 * X[:, 0] + rng.normal(size=15)[site]))
    assert bs.select(X, y, family="poisson").inclusion[1:].max() > 0.99
    fit = bs.select(
        X, y, family="poisson", groups={"site": site, "plot": np.arange(120) // 4}, random_seed=0
    )
    assert fit.converged
    assert fit.inclusion["x0"] > 0.99
    assert fit.inclusion[1:].max() < 0.8
    assert 0.5 < fit.summary().loc["tau_site", "mean"] < 2


def test_wide_data_with_near_copies(rng):
    X = rng.normal(size=(200, 400))
    X[:, 1:4] = X[:, :1] + 0.03 * rng.normal(size=(200, 3))
    fit = bs.select(X, rng.random(200) < expit(1.5 * X[:, 0] - 1.5 * X[:, 300]), **SHORT)
    assert fit.method == "mcmc"
    sets = {frozenset(terms) for terms in fit.credible_sets().terms}
    assert sets == {frozenset(["x300"]), frozenset(["x0", "x1", "x2", "x3"])}


@pytest.mark.parametrize(
    "options",
    [
        {"family": "negative-binomial"},
        {"family": "student"},
        {"groups": np.arange(60) % 5, "family": "poisson"},
    ],
)
def test_a_fit_is_saved_and_used_again(options, rng, tmp_path):
    X = rng.normal(size=(60, 3))
    fit = bs.select(X, rng.poisson(np.exp(1 + 0.5 * X[:, 0])), **options, **SHORT)
    fit.save(tmp_path / "fit.nc")
    for other in (bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert str(other) == str(fit)
        pd.testing.assert_frame_equal(other.predict(X[:3]), fit.predict(X[:3]))
    best = other.predict(X[:3], estimator="best")["mean"]
    np.testing.assert_allclose(best, fit.predict(X[:3])["mean"], rtol=0.2)
    assert fit.refit(prior="hyper-g").family == fit.family


def test_one_seed_gives_one_answer_on_any_number_of_cores():
    voters = bs.datasets.election().iloc[::5]
    fits = [bs.select("vote ~ .", voters, method="mcmc", cores=c, **SHORT) for c in (1, 2)]
    pd.testing.assert_frame_equal(*(fit.summary() for fit in fits))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        *(({"prior": name}, name) for name in ("jeffreys", "eb-local", "eb-global", "aic", "bic")),
        ({"prior": bs.priors.HyperG(intercept_inside=True)}, "intercept_inside"),
        ({"prior": bs.priors.Zellner(mean={"x0": 1})}, "mean="),
        ({"weights": np.arange(1, 61)}, "weights="),
        ({"sampler": "gibbs"}, "sampler="),
        ({"method": "exact"}, "closed form"),
        ({"method": "laplace"}, "at most 2"),
        ({"method": "laplace", "groups": np.arange(60) % 5}, "a grouping"),
        ({"family": "student"}, "values are equal"),
    ],
)
def test_refusals(options, named, rng):
    with pytest.raises(bs.DataError, match=named):
        bs.select(rng.normal(size=(60, 25)), 1.0 * (np.arange(60) < 9), **options)
