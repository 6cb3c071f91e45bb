"""Sampled fits with groups or serial noise, against enumeration and by calibration."""

import pickle

import numpy as np
import pandas as pd
import plain_noise
import pytest
from numpy.testing import assert_allclose
from plain_noise import sites
from scipy import stats

import bayesift as bs
from bayesift.custom_steps.selection import correlated
from bayesift.inference.selection.engines import lattice_sampler

GROUPED = "y ~ a + b + c + (1 | site)"
SHORT = {"draws": 500, "tune": 50, "random_seed": 1, "method": "mcmc", "cores": 1}


def table():
    data = sites(3, effects=(0.25, 0.4, 0.1))
    return data.assign(day=np.arange(len(data)) % 5, year=np.arange(len(data)))


def worst_error(fit, exact):
    """The largest gap in an inclusion probability, in Monte Carlo errors."""
    return ((fit.inclusion - exact.inclusion).abs() / (fit.diagnostics()["mcse"] + 1e-4)).max()


@pytest.mark.parametrize(
    "noise",
    ["(1 | site)", "ar(year)", "(1 | site/day)", "(1 | site) + ar(year)"],
)
def test_sampling_agrees_with_enumeration(noise):
    data, formula = table(), f"y ~ a + b + c + {noise}"
    weights = np.linspace(1, 3, len(data))
    fit = bs.select(formula, data, weights=weights, **SHORT)
    exact = bs.select(formula, data, weights=weights, method="exact", random_seed=0)
    assert fit.converged
    assert worst_error(fit, exact) < 4.5
    found = fit.summary().iloc[:4]
    # The noise moves at least 120 times.
    assert ((found["mean"] - exact.coefficients).abs() < 4 * found["sd"] / np.sqrt(120)).all()
    top, best = fit.top_models(3), exact.top_models(3)
    assert list(top["terms"]) == list(best["terms"])
    assert_allclose(top["log_bf"], best["log_bf"], atol=5e-3)
    assert_allclose(top["probability"], best["probability"], rtol=0.08)


def test_that_comparison_catches_proposals_that_are_not_reweighted(monkeypatch):
    exact, proposals = bs.select(GROUPED, table()), lattice_sampler.LatticeChain._proposals
    monkeypatch.setattr(
        lattice_sampler.LatticeChain, "_proposals", lambda *given: (proposals(*given)[0], 0.0)
    )
    monkeypatch.setattr(
        lattice_sampler.LatticeChain, "_window", lattice_sampler.LatticeChain._proposals
    )
    wrong = bs.select(GROUPED, table(), **SHORT | {"draws": 4000})
    assert wrong.summary().loc["rho", "sd"] < 0.9 * exact.summary().loc["rho", "sd"]


def test_rho_has_the_spread_of_its_posterior():
    fit = bs.select(GROUPED, table(), **SHORT | {"draws": 4000})
    ratio = fit.summary().loc["rho", "sd"] / bs.select(GROUPED, table()).summary().loc["rho", "sd"]
    # 1,000 moves give the sd a relative error of 0.022.
    assert abs(ratio - 1) < 0.08


def test_a_sure_term_is_weighed_against_the_best_rho_without_it():
    data = sites(1, 60, 0.6, (3.0, 0.3, 0.0))
    fit, exact = bs.select(GROUPED, data, **SHORT), bs.select(GROUPED, data)
    assert exact.inclusion_log_bf["a"] > 100
    assert_allclose(fit.inclusion_log_bf, exact.inclusion_log_bf, atol=0.3)


@pytest.mark.long
def test_data_too_wide_to_keep_every_node_give_the_same_posterior(monkeypatch):
    monkeypatch.setattr(correlated, "_KEPT_CELLS", 1)
    monkeypatch.setattr(correlated, "_FEWEST_DROPPED", 1)
    fit = bs.select(GROUPED, table(), sampler="wide", **SHORT)
    assert worst_error(fit, bs.select(GROUPED, table())) < 4.5


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
def test_several_structures_are_sampled_by_default_and_saved(tmp_path):
    data, options = table(), {"draws": 100, "tune": 20, "random_seed": 2}
    fit = bs.select(GROUPED + " + (1 | day)", data, cores=2, **options)
    again = bs.select(GROUPED + " + (1 | day)", data, cores=1, **options)
    assert fit.method == "mcmc"
    pd.testing.assert_frame_equal(fit.summary(), again.summary())
    fit.save(tmp_path / "fit.nc")
    for other in bs.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit)):
        pd.testing.assert_frame_equal(other.summary(), fit.summary())
    assert {"rho_site", "rho_day", "effects"} <= set(fit.idata.posterior.data_vars)


def test_too_many_structures_are_refused():
    data = table().assign(**{f"g{j}": lambda d, j=j: d["year"] % j for j in range(2, 7)})
    with pytest.raises(bs.DataError, match="limit of 4"):
        bs.select(data[["a", "b"]], data["y"], groups=data.filter(regex=r"g\d"))


def test_the_continuous_move_of_rho_keeps_its_posterior():
    data = sites(1)
    exact = bs.select(GROUPED, data, models=[["a"]])
    joint, rng = exact._problem.correlated(), np.random.default_rng(0)
    thetas = [np.zeros(1)]
    for _ in range(300):
        thetas.append(joint.redraw(thetas[-1], np.array([0]), rng))
    rho = exact._problem.noise.constrain(np.ravel(thetas[3::3]))
    assert stats.ks_2samp(rho, exact._posterior.parameter_values("rho")).pvalue > 0.01


def calibration_ranks(count, seed):
    """The ranks of the true ρ's, σ and a slope among the draws, for data from the prior."""
    rng, site, day = np.random.default_rng(seed), np.arange(24) // 4, np.arange(24) % 4
    X, prior = (
        rng.standard_normal((24, 2)),
        bs.priors.Zellner(8.0, proper=bs.priors.Proper(3, 2, 0, 1)),
    )
    ranks = []
    for _ in range(count):
        shares, sigma = rng.dirichlet(np.ones(3)), np.sqrt(2 / rng.gamma(3))
        V = np.tensordot(shares, [plain_noise.within(site), plain_noise.within(day), np.eye(24)], 1)
        inverse, held = np.linalg.inv(V), rng.random(2) < rng.random()
        C = (X - inverse.sum(axis=0) @ X / inverse.sum())[:, held]
        beta = np.zeros(2)
        root = np.linalg.cholesky(8 * np.linalg.inv(C.T @ inverse @ C))
        beta[held] = sigma * root @ rng.standard_normal(held.sum())
        y = C @ beta[held] + sigma * (
            rng.normal() + np.linalg.cholesky(V) @ rng.standard_normal(24)
        )
        groups = {"site": site, "day": day}
        fit = bs.select(
            X, y, groups=groups, prior=prior, draws=32, tune=8, chains=1, random_seed=rng
        )
        drawn = [fit._parameters()[name] for name in ("rho_site", "rho_day", "sigma")]
        pairs = zip([*drawn, fit._draws_of("x0")], [*shares[:2], sigma, beta[0]], strict=True)
        ranks.append([(d < true).mean() + rng.random() * (d == true).mean() for d, true in pairs])
    return np.array(ranks)


@pytest.mark.filterwarnings("ignore::bayesift.ConvergenceWarning")
@pytest.mark.long
def test_calibration(monkeypatch):
    assert stats.kstest(calibration_ranks(25, 0), "uniform").pvalue.min() > 0.002
    monkeypatch.setattr(
        "bayesift.models.noise.components.Components.log_det", lambda _, values: 24 * values[0]
    )
    assert stats.kstest(calibration_ranks(12, 0), "uniform").pvalue.min() < 0.002
