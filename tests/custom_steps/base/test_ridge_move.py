"""The move of coefficients with random effects, against the exact posterior of a mixed model."""

import numpy as np
import pymc as pm
import pytest
from scipy import special

import bayesift as bs
from bayesift.custom_steps.base.ridge_move import RidgeWalk
from bayesift.inference.convergence import convergence

pytestmark = pytest.mark.long

SITES, TAU, G = 10, 1.0, 30.0
SITE = np.arange(60) % SITES
RNG = np.random.default_rng(3)
X = np.c_[RNG.normal(size=(SITES, 2))[SITE], RNG.normal(size=60)]
Y = 5 + X @ [0.5, 0, 0.05] + RNG.normal(0, TAU, SITES)[SITE] + RNG.normal(0, 0.3, 60)


def exact():
    """The means of γ, the centred intercept and its square, with σ on a grid."""
    weights, means = [], []
    for gamma in np.ndindex(2, 2, 2):
        Z = (X - X.mean(axis=0))[:, np.flatnonzero(gamma)]
        shape = np.eye(60) + G * Z @ np.linalg.pinv(Z)
        for sigma in np.geomspace(0.15, 0.7, 30):
            precision = np.linalg.inv(sigma**2 * shape + TAU**2 * (SITE[:, None] == SITE))
            level = precision.sum(axis=0) @ Y / precision.sum()
            squares = (Y - level) @ precision @ (Y - level)
            weights.append(
                (np.linalg.slogdet(precision)[1] - np.log(precision.sum()) - squares) / 2
            )
            means.append([*gamma, level, (level - 5) ** 2 + 1 / precision.sum()])
    return special.softmax(weights) @ np.array(means)


@pytest.fixture(scope="module")
def sampler():
    with pm.Model() as model:
        # With no dims, and an offset that is not linear in all that it reads.
        u = pm.Normal("u", 0, TAU, shape=SITES)
        offset = u[SITE] + 1e-3 * pm.math.tanh(pm.Normal("bent"))
        bs.models.add_zellner(
            X, Y, offset=offset, prior=bs.priors.Zellner(G), model_prior="uniform"
        )
        return bs.custom_steps.ZellnerStep(), model.initial_point()


def run(step, point, draws):
    """Our step in turn with exact draws of the effects."""
    step.start_chain(rng := np.random.default_rng(0))
    kept = []
    for _ in range(draws + 50):
        point = step.step(point)[0]
        level, variance = point["centred_intercept"], np.exp(2 * point["sigma_log__"])
        rest = Y - level - (X - X.mean(axis=0)) @ (point["gamma"] * point["beta_raw"])
        precision = 6 / variance + TAU**-2
        point["u"] = rng.normal(np.bincount(SITE, rest) / variance / precision, precision**-0.5)
        kept.append([*point["gamma"], level, (level - 5) ** 2])
    kept = np.array(kept[50:]).reshape(2, draws // 2, -1)
    found = convergence(kept)
    return np.abs(kept.mean(axis=(0, 1)) - exact()) / found.mcse, kept.var(
        axis=(0, 1)
    ) / found.mcse**2


def test_the_move_is_exact_and_mixes_the_intercept_and_the_site_columns(sampler):
    step, point = sampler
    assert step.ridges[0].keys == ["u"]
    z, ess = run(step, point, 1500)
    assert z.max() < 4
    assert ess.min() > 500


def test_without_the_move_they_crawl(sampler, monkeypatch):
    monkeypatch.setattr(sampler[0], "ridges", [None])
    assert run(*sampler, 1500)[1][3] < 100


def test_a_wrong_hastings_ratio_shows(sampler, monkeypatch):
    attempt = RidgeWalk.attempt
    monkeypatch.setattr(RidgeWalk, "attempt", lambda *arguments: attempt(*arguments[:5]))
    assert run(*sampler, 600)[0].max() > 4
