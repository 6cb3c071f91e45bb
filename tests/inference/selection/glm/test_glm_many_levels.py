"""Factors of many levels, which Laplace's method must score without falling back on sampling."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesift as bs
from bayesift.custom_steps.selection.glm import evidence
from bayesift.inference.selection.engines import glm_chains, laplace
from bayesift.models.selection.glm import glm_target

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}


def farms(family, levels, rows, level=0.0, spread=1.0, columns=1):
    rng, farm = np.random.default_rng(0), np.arange(rows) % levels
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    eta = level + 0.1 * data.x0 + spread * rng.normal(size=levels)[farm]
    if family == "bernoulli":
        y = eta + rng.logistic(size=rows) > 0
    else:
        y = rng.poisson(np.exp(eta) * (1 if family == "poisson" else rng.gamma(3, 1 / 3, rows)))
    return data.assign(y=y, farm=[f"farm {k:03}" for k in farm])


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(
        glm_chains, "sample_models", lambda *_: pytest.fail("It fell back on sampling.")
    )


def by_quadrature(y, levels, family):
    """The posterior mean of log g, and that of the second level's coefficient.

    With m rows to each level, the levels' η are independent N(μ, g·c/m) about a flat μ.
    """
    n, sums = len(y), y.reshape(-1, levels).sum(axis=0)
    m, c = n // levels, 4 if family == "bernoulli" else 1
    eta, mu = np.linspace(-12, 10, 1101), np.linspace(-1, 1, 81)
    log_likelihood = np.outer(sums, eta) - m * (np.logaddexp(0, eta) if c == 4 else np.exp(eta))
    likelihood, logs, gaps = special.softmax(log_likelihood, axis=1), [], []
    log_g = np.linspace(0, 4, 81)
    for g in np.exp(log_g):
        prior = stats.norm.pdf(eta[:, None], mu, np.sqrt(g * c / m))
        mass = likelihood @ prior
        logs.append(np.log(mass).sum(axis=0) + np.log(g) - 1.5 * np.log1p(g / n))
        gaps.append(np.diff((likelihood[:2] * eta) @ prior / mass[:2], axis=0)[0])
    weight = special.softmax(logs)
    return weight.sum(axis=1) @ log_g, (weight * gaps).sum()


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_wide_factor_matches_quadrature(family, no_sampling):
    data = farms(family, 150, 1500)
    fit = bs.select("y ~ farm", data, family=family, **QUIET)
    log_g, gap = by_quadrature(data.y.to_numpy(float), 150, family)
    drawn, second = np.log(fit.idata.posterior["g"].values), fit.summary().iloc[1]
    # Four standard errors of 4,000 effective draws, and those resampled.
    assert drawn.mean() == pytest.approx(log_g, abs=4 * drawn.std() / np.sqrt(2000))
    assert second["mean"] == pytest.approx(gap, abs=4 * second["sd"] / np.sqrt(4000))


def test_a_wide_factor_that_is_always_in_matches_the_conditional_likelihood(no_sampling):
    """Under a nearly flat prior the levels' rates integrate out, and leave a multinomial."""
    data, slopes = farms("poisson", 150, 1500, level=1, spread=0.3), np.linspace(-0.1, 0.3, 401)
    prior = bs.priors.Zellner(1500)
    fit = bs.select("y ~ .", data, family="poisson", always=["farm"], prior=prior, **QUIET)
    x, y = (data[name].to_numpy().reshape(-1, 150) for name in ("x0", "y"))
    weight = special.softmax([(y * special.log_softmax(b * x, axis=0)).sum() for b in slopes])
    mean, found = weight @ slopes, fit.summary().loc["x0"]
    sd = np.sqrt(weight @ (slopes - mean) ** 2)
    assert found["mean"] == pytest.approx(mean, abs=4 * sd / np.sqrt(4000))
    assert found["sd"] == pytest.approx(sd, rel=4 / np.sqrt(8000))


@pytest.mark.parametrize("always", [[], ["farm"]])
def test_most_draws_are_effective_where_levels_have_next_to_no_events(always, no_sampling):
    data = farms("poisson", 100, 600, level=-1.5)
    fit = bs.select("y ~ .", data, family="poisson", always=always, **QUIET)
    correction = fit._posterior.engine.record
    assert correction.ess > 0.5 * correction.draws


@pytest.mark.parametrize("always", [[], ["farm"]])
@pytest.mark.parametrize("family", ["bernoulli", "negative-binomial"])
def test_sparse_and_dense_designs_give_the_same_evidence(family, always, monkeypatch):
    data, found = farms(family, 6, 300, spread=0.3, columns=2), []
    for many in (100, 1):
        monkeypatch.setattr(evidence, "MANY", many)
        fit = bs.select("y ~ .", data, family=family, always=always, method="laplace", **QUIET)
        found.append(fit.top_models(8).set_index("terms")["log_bf"].head(4).to_dict())
    assert found[1] == pytest.approx(found[0], abs=0.03)


def test_the_screen_keeps_a_wide_factor_of_large_counts():
    data = farms("poisson", 60, 180, level=27, columns=7)
    problem = bs.select("y ~ .", data, family="poisson", method="laplace", **QUIET)._problem
    scorer = evidence.LaplaceEvidence(glm_target(problem))
    with_farm, without = scorer.screened(np.array([[0, 7], [0, -1]]))
    assert with_farm > without


@pytest.mark.parametrize(("rows", "expected"), [(200, False), (6000, True)])
def test_long_scoring_shows_progress(rows, expected, monkeypatch):
    bars = []
    monkeypatch.setattr(
        laplace, "progress", lambda *bar: contextlib.nullcontext(bars.append(bar[2]))
    )
    bs.select("y ~ .", farms("bernoulli", 4, rows), **QUIET | {"progressbar": True})
    assert bars == [expected]
