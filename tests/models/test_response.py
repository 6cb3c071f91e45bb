"""Families, groups and time in the declarations: each density against a dense formula."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_selection import simulate
from scipy import special, stats

import bayesift as bs
from bayesift.models import add_zellner, histogram, zellner

PYTHON = {"mode": "FAST_COMPILE"}
N = 14
X, Y = simulate(0, n=N, p=3)
SITE, YEAR = np.arange(N) % 3, np.arange(N) // 4
TIME = np.random.default_rng(0).permutation(N + 4)[:N]
TRIALS, OFFSET = 2 + np.arange(N) % 4, np.linspace(-0.5, 0.3, N)
COUNTS = np.arange(N) * 5 % 7 % 3
GAMMA, RAW = np.array([1, 0, 1], "int8"), np.array([0.4, -0.2, 0.3])


def terms(model, **values):
    """Each variable's log-density at some values, and at random ones for the other variables."""
    model = pm.model.transform.conditioning.remove_value_transforms(model)
    point = {"gamma": GAMMA, "beta_raw": RAW, "centred_intercept": 0.2} | values
    point = {rv.name: np.asarray(point[rv.name], rv.dtype) for rv in model.free_RVs}
    found = model.compile_logp(model.basic_RVs, sum=False, **PYTHON)(point)
    return {rv.name: value for rv, value in zip(model.basic_RVs, found, strict=True)}


def idle(model):
    return stats.norm.logpdf(RAW[1], 0, model["gamma"].owner.op.part.pseudo_prior_sd[1])


@pytest.mark.parametrize(
    "family", ["student", "bernoulli", "binomial", "poisson", "negative-binomial", "gamma"]
)
def test_a_familys_density_is_the_formula(family):
    y = {"student": Y, "bernoulli": np.where(np.median(Y) < Y, "yes", "no")}.get(family, COUNTS)
    y = np.exp(Y) if family == "gamma" else y
    trials = TRIALS if family == "binomial" else None
    options = {"family": family, "trials": trials, "offset": OFFSET, "groups": SITE}
    model = zellner(X, y, always="x0", prior="hyper-g", **options)
    u, sigma, g = np.array([0.3, -0.1, 0.5]), 0.8 if family == "student" else 1.0, 7.0
    found = terms(model, gamma=GAMMA[1:], g=g, sigma=sigma, nu=4.0, r=3.0, tau=0.6, effects=u)

    w = np.ones(N) if trials is None else trials
    Z, n = X - np.average(X, axis=0, weights=w), w.sum()
    eta = 0.2 + (X - X.mean(axis=0)) @ (GAMMA * RAW) + OFFSET + u[SITE]
    likelihood = {
        "student": lambda: stats.t.logpdf(y, 4, eta, sigma),
        "bernoulli": lambda: stats.bernoulli.logpmf(y == "yes", special.expit(eta)),
        "binomial": lambda: stats.binom.logpmf(y, trials, special.expit(eta)),
        "poisson": lambda: stats.poisson.logpmf(y, np.exp(eta)),
        "negative-binomial": lambda: stats.nbinom.logpmf(y, 3, 3 / (3 + np.exp(eta))),
        "gamma": lambda: stats.gamma.logpdf(y, 3, scale=np.exp(eta) / 3),
    }[family]()
    c = {"student": sigma**2, "bernoulli": 4, "binomial": 4}.get(family, 1)
    along = (w * Z[:, 0]) @ Z[:, 2] / (w @ Z[:, 0] ** 2)
    slopes = stats.norm.logpdf(RAW[2], 0, np.sqrt(g * c / (w @ (Z[:, 2] - along * Z[:, 0]) ** 2)))
    mixing = stats.lomax(0.5)
    wanted = {"y": likelihood, "beta_raw": slopes + idle(model), "g": mixing.logpdf(g)}
    wanted["tau"] = stats.halfnorm.logpdf(0.6, scale=2.5 * sigma)
    wanted["effects"] = stats.norm.logpdf(u, 0, 0.6).sum()
    if family == "student":
        nu = stats.gamma(2, scale=10)
        wanted |= {"nu": nu.logpdf(4) - nu.logsf(2), "sigma": -np.log(sigma)}
    else:
        sd = np.sqrt(4 * n * c / (w @ Z[:, 0] ** 2))
        wanted["beta_raw"] += stats.norm.logpdf(RAW[0] + along * RAW[2], 0, sd)
        wanted["g"] -= mixing.logcdf(100 * n)
    if family in ("negative-binomial", "gamma"):
        wanted["r"] = stats.invweibull.logpdf(3, 0.5)
    assert set(found) == {*wanted, "gamma", "centred_intercept"}
    for name, value in wanted.items():
        assert found[name] == pytest.approx(value), name


def same(codes):
    return codes == codes[:, None]


AR = np.abs(TIME - TIME[:, None])
STRUCTURES = {
    "one grouping": ({"groups": SITE}, {"rho": 0.4}, 0.4 * same(SITE) + 0.6 * np.eye(N), 1),
    "time": ({"time": TIME}, {"phi": -0.6}, (-0.6) ** AR, 1 / 2),
    "uneven series": (
        {"time": (np.sqrt(TIME), SITE)},
        {"phi": 0.7},
        None,
        1,
    ),
    "crossed": (
        {"groups": {"site": SITE, "year": YEAR}},
        {"rho_site": 0.2, "rho_year": 0.5},
        0.2 * same(SITE) + 0.5 * same(YEAR) + 0.3 * np.eye(N),
        2,
    ),
    "a grouping and time": (
        {"groups": SITE, "time": TIME},
        {"rho": 0.3, "phi": 0.5},
        0.3 * same(SITE) + 0.7 * 0.5**AR,
        1 / 2,
    ),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_integrating_the_effects_out_gives_the_noise_structure(name):
    options, values, V, density = STRUCTURES[name]
    w, sigma, g = np.linspace(0.5, 2, N), 0.8, 5.0
    model = zellner(X, Y, prior=bs.priors.Zellner(g), weights=w, **options)
    if V is None:
        steps = model["time_data"].get_value()
        V = same(SITE) * 0.7 ** np.abs(steps - steps[:, None])
    V = V / np.sqrt(np.outer(w, w))
    eta = 0.2 + (X - np.average(X, axis=0, weights=w)) @ (GAMMA * RAW)
    wanted = stats.multivariate_normal.logpdf(Y, eta, sigma**2 * V)

    codes = options.get("groups", {})
    codes = list(codes.values()) if isinstance(codes, dict) else [codes]
    shares = [value for role, value in values.items() if role.startswith("rho")]
    u = np.empty(0)
    if codes:
        # p(y) = p(y | u) p(u) / p(u | y), at any u.
        Z = np.hstack([pd.get_dummies(c) for c in codes]) / np.sqrt(w)[:, None]
        D = np.diag(np.repeat(shares, [c.max() + 1 for c in codes]))
        gain, u = D @ Z.T @ np.linalg.inv(V), np.linspace(-0.3, 0.4, len(D))
        wanted += stats.multivariate_normal.logpdf(
            u, gain @ (Y - eta), sigma**2 * (D - gain @ Z @ D)
        )
    found = terms(model, sigma=sigma, effects=u, **values)
    assert found["y"].shape == (N,)
    assert found["y"].sum() + found.get("effects", 0) == pytest.approx(wanted)
    assert sum(found[role] for role in values) == pytest.approx(np.log(density))
    design = np.c_[np.ones(N), X[:, [0, 2]]]
    covariance = g * sigma**2 * np.linalg.inv(design.T @ np.linalg.solve(V, design))[1:, 1:]
    slopes = stats.multivariate_normal.logpdf(RAW[[0, 2]], cov=covariance)
    assert found["beta_raw"] == pytest.approx(slopes + idle(model))


def test_replicates_have_the_structures_covariance():
    options, values, V, _ = STRUCTURES["a grouping and time"]
    model = pm.do(zellner(X, Y, **options), values | {"sigma": 2.0, "beta": RAW, "intercept": 1.0})
    drawn = pm.draw(model["y"], 1500, random_seed=0, **PYTHON)
    white = np.linalg.solve(np.linalg.cholesky(4 * V), (drawn - 1 - X @ RAW).T)
    assert np.abs(white @ white.T / 1500 - np.eye(N)).max() < 4 * np.sqrt(2 / 1500)


def test_a_code_of_no_group_is_refused():
    model = zellner(X, Y, groups=SITE)
    pm.set_data({"group_index": SITE - 1}, model=model)
    with pytest.raises(ValueError, match="'group_index' must hold codes from 0 to 2"):
        model.compile_logp(**PYTHON)(model.initial_point())


@pytest.mark.parametrize("declare", [zellner, histogram])
def test_two_values_are_not_taken_for_gaussian(declare):
    model = declare(X, np.median(Y) < Y)
    assert isinstance(model["y"].owner.op, pm.Bernoulli)
    with pytest.raises(bs.DataError, match="gaussian"):
        declare(X, COUNTS, family="poisson", time=TIME)


def test_a_formula_declares_its_groups_and_its_offset_beside_the_users():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "n": COUNTS, "site": SITE, "area": TRIALS})
    with pm.Model() as model:
        formula = "n ~ a + b + (1 | site) + offset(log(area))"
        add_zellner(formula, table, family="poisson", offset=pm.Normal("u") * X[:, 2])
    effects = np.array([0.1, 0.2, -0.4])
    values = {"gamma": [0, 0], "beta_raw": [1, 1], "g": 1, "tau": 1, "effects": effects, "u": 0.5}
    rate = TRIALS * np.exp(0.2 + effects[SITE] + 0.5 * X[:, 2])
    assert terms(model, **values)["y"] == pytest.approx(stats.poisson.logpmf(COUNTS, rate))


@pytest.fixture(scope="module")
def in_time():
    model = zellner(X, Y, groups=SITE, time=(TIME, YEAR), weights=np.linspace(1, 2, N))
    data = {d.name: d.get_value() for d in model.data_vars if d.name != "bayesift_manifest"}
    point = model.initial_point() | {"gamma": GAMMA, "beta_raw": RAW, "effects": RAW}
    logp = model.compile_logp(**PYTHON)
    return model, data, lambda: logp(point), logp(point)


@given(st.permutations(range(N)))
def test_the_density_ignores_the_order_of_the_rows(in_time, order):
    model, data, logp, wanted = in_time
    pm.set_data({name: values[order] for name, values in data.items()}, model=model)
    assert logp() == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("y", "options", "pointwise"),
    [
        (COUNTS, {"trials": TRIALS, "offset": OFFSET, "groups": SITE}, True),
        (Y, {"groups": SITE, "time": TIME}, False),
    ],
)
@pytest.mark.parametrize("fit_with", [bs.select, bs.functional])
@pytest.mark.filterwarnings("ignore::bayesift.inference.convergence.ConvergenceWarning")
def test_pymc_scores_and_replicates_a_fits_own_draws(fit_with, y, options, pointwise):
    fit = fit_with(X, y, draws=10, tune=10, chains=1, random_seed=0, **options)
    # PyMC 5 writes into the dict that it is given.
    quiet = {"progressbar": False, "compile_kwargs": dict(PYTHON)}
    with fit.model:
        found = pm.compute_log_likelihood(fit.idata, extend_inferencedata=False, **quiet)["y"]
        drawn = pm.sample_posterior_predictive(fit.idata, **quiet).posterior_predictive["y"]
    assert found.shape == drawn.shape == (1, 10, N)
    assert np.isfinite(found).all()
    # A fit conditions a row of a series on all the others, and PyMC on the earlier ones.
    assert np.allclose(found, fit.idata.log_likelihood["y"]) == pointwise


def test_the_effects_start_where_their_scale_has_a_proper_conditional():
    model = zellner(X, Y, groups=SITE)
    start, logp = model.initial_point(), model.compile_logp(**PYTHON)
    assert logp(start | {"rho_interval__": -30.0}) < logp(start)
