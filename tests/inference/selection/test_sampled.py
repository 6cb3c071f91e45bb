"""Sampled fits through the front door, wide data included."""

import math
import pickle

import arviz as az
import numpy as np
import pytest
from numpy.testing import assert_allclose
from plain_selection import simulate
from scipy.stats import betabinom

import bayesift as bs
from bayesift.custom_steps.selection.chain import GammaChain
from bayesift.models.selection.priors import PRIORS

SHORT = {"draws": 200, "tune": 60, "cores": 1, "random_seed": 1}


@pytest.mark.parametrize("prior", PRIORS)
def test_every_prior_agrees_with_enumeration_under_the_wide_sampler(prior):
    X, y = simulate(0, n=60, p=20)
    exact = bs.select(X, y, prior=prior)
    fit = bs.select(X, y, prior=prior, sampler="wide", **SHORT)
    assert (fit.method, fit.converged) == ("mcmc", True)
    # Under eb-global, g itself is estimated from 800 draws.
    slack = 0.005 if prior == "eb-global" else 1e-4
    assert (abs(fit.inclusion - exact.inclusion) < 5 * fit.diagnostics()["mcse"] + slack).all()
    truth = exact.summary()
    assert (abs(fit.coefficients - truth["mean"]) < 5 * truth["sd"] / np.sqrt(800)).all()
    assert fit.g == (exact.g and pytest.approx(exact.g, rel=0.05))


def test_summaries_of_a_sampled_fit_match_the_exact_ones():
    data = bs.datasets.bodyfat()
    exact = bs.select("bodyfat ~ .", data, always="age", max_size=5)
    fit = bs.select(
        "bodyfat ~ .", data, always="age", max_size=5, method="mcmc", cores=1, random_seed=2
    )
    error = 4 * 0.5 / np.sqrt(4000)
    assert_allclose(fit.model_size(), exact.model_size(), atol=error)
    assert_allclose(fit.joint_inclusion(), exact.joint_inclusion(), atol=error)
    assert_allclose(fit.predict(data[:5]), exact.predict(data[:5]), atol=0.05)
    top = fit.top_models(4)
    assert top["terms"].equals(exact.top_models(4)["terms"])
    assert_allclose(top["probability"], exact.top_models(4)["probability"], rtol=0.02)
    assert_allclose(top["frequency"], top["probability"], atol=error)
    assert float(az.rhat(fit.idata, var_names=["beta"])["beta"].max()) < 1.01


def test_listed_models_can_be_sampled():
    X, y = simulate(1)
    models = [["x0"], ["x0", "x1"], ["x2"]]
    fit = bs.select(X, y, models=models, method="mcmc", **SHORT)
    assert_allclose(fit.inclusion, bs.select(X, y, models=models).inclusion, atol=1e-12)


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
def test_one_seed_gives_one_result_on_any_number_of_cores():
    X, y = simulate(2, n=40, p=200)
    one, two = (bs.select(X, y, **SHORT | {"cores": cores, "draws": 70}) for cores in (1, 2))
    assert one.summary().equals(two.summary())
    assert len({chain.tobytes() for chain in one._size_draws}) == 4
    assert pickle.loads(pickle.dumps(one)).summary().equals(one.summary())


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
def test_stated_errors_match_the_spread_over_seeds():
    X, y = simulate(3, n=60, p=300, rho=0, effects=(1, 0.7, 0.5, 0.4))
    options = {"draws": 96, "tune": 40, "cores": 1, "prior": "unit-information"}
    fits = [bs.select(X, y, random_seed=seed, **options).diagnostics() for seed in range(16)]
    spread = np.var([fit["inclusion"] for fit in fits], axis=0, ddof=1)
    stated = np.mean([fit["mcse"] ** 2 for fit in fits], axis=0)
    leading = np.argsort(-stated)[:30]
    # Each ratio is χ²(15)/15, and their mean has an sd of 0.07 to 0.37 as they are correlated.
    assert 0.6 < np.mean(spread[leading] / stated[leading]) < 1.6


def test_blocks_of_copies_and_near_copies_share_their_effects():
    rng = np.random.default_rng(4)
    X = rng.standard_normal((100, 1500))
    copies, near = np.arange(0, 1500, 150), np.arange(7, 1500, 75)
    X[:, copies] = X[:, :1]
    X[:, near] = X[:, 7:8] + 1e-3 * X[:, near + 1]
    fit = bs.select(X, X[:, 0] - X[:, 7] + 0.7 * rng.standard_normal(100), **SHORT)
    inclusion, error = fit.inclusion.to_numpy(), fit.diagnostics()["mcse"].to_numpy()
    assert fit.converged
    assert np.all(np.abs(inclusion[copies] - 0.1) < 5 * error[copies])
    assert error[copies].max() < 0.01
    assert_allclose(inclusion[near], 0.05, atol=0.02)


def test_wide_data_keeps_no_dense_trace(tmp_path, monkeypatch):
    X, y = simulate(5, n=100, p=5000, rho=0, effects=(1.5, -1.5, 1.0))
    fit = bs.select(X, y, **SHORT)
    assert fit.median_model == ("x0", "x1", "x2")
    unvisited = fit.summary()[1:][fit.diagnostics()["frequency"].to_numpy() == 0]
    assert unvisited["mean_given_inclusion"].isna().all()
    assert (unvisited[["mean", "lower", "upper"]] == 0).all(axis=None)
    assert len(repr(fit).splitlines()) < 60

    monkeypatch.setattr("bayesift.analysis.idata.DENSE_LIMIT", 1000)
    posterior = fit.idata.posterior
    assert not posterior["beta"].variable._in_memory
    assert_allclose(posterior["beta"].sel(coefficient=["x2", "x0"])[..., 0], fit._draws_of("x2"))
    assert posterior["gamma"][1, 5].sum() == fit._size_draws[1, 5]
    fit.save(tmp_path / "wide.nc")
    assert bs.load(tmp_path / "wide.nc").idata.posterior["beta"].shape == (4, 200, 5000)


# In the second set a column has 0.47 by chance, which 1,000 draws do not tell from one half.
@pytest.mark.parametrize(("seed", "draws"), [(0, 1000), (1, 5000), (2, 1000)])
def test_on_wide_noise_the_chains_agree_on_small_models(seed, draws):
    data = np.random.default_rng(seed).standard_normal((100, 2001))
    fit = bs.select(data[:, 1:], data[:, 0], draws=draws, cores=1, random_seed=1)
    assert fit.converged
    assert fit.diagnostics()["r_hat"].max() < 1.05
    assert fit.inclusion.max() < 0.5
    assert fit._size_draws.mean() < 10


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
@pytest.mark.parametrize(
    ("p", "options", "tapered"),
    [
        (400, {}, True),
        (400, {"model_prior": "beta-binomial"}, True),
        (128, {}, False),
        (400, {"max_size": 14}, False),
        (400, {"model_prior": bs.priors.BetaBinomial(1, 1 + 1e-12)}, False),
    ],
)
def test_only_the_default_prior_on_wide_data_is_tapered(p, options, tapered):
    fit = bs.select(*simulate(7, n=30, p=p), **options, draws=4, tune=0, chains=1)
    flat_to = max(k for k in range(15) if math.comb(p, k) <= math.exp(29)) if tapered else 14
    b = p / 5 if p > 128 and "model_prior" not in options else 1
    expected = 4.0 ** -np.maximum(np.arange(15) - flat_to, 0) * betabinom(p, 1, b).pmf(range(15))
    assert_allclose(fit.model_size()["prior"], expected / expected.sum())
    assert any(f"past {flat_to} terms" in note for note in fit.notes) == tapered


def test_chains_that_disagree_are_reported_first():
    X, y = simulate(6, n=200, p=12, rho=0, effects=(3.0,), noise=0.1)
    X[:, 1:6] = X[:, :1]
    with pytest.warns(bs.ConvergenceWarning, match="not converged"):
        fit = bs.select(X, y, sampler="gibbs", **SHORT)
    assert not fit.converged
    assert "not converged" in repr(fit).splitlines()[0]
    assert bs.select(X, y, sampler="collapsed", **SHORT).converged


def test_ctrl_c_is_not_taken_for_a_short_run(monkeypatch):
    run = GammaChain.run

    def interrupted(self, gamma, rng, tuning, draws=1):
        if not tuning:
            raise KeyboardInterrupt
        return run(self, gamma, rng, tuning, draws)

    monkeypatch.setattr(GammaChain, "run", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bs.select(*simulate(0), method="mcmc", **SHORT)
