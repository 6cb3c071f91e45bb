"""Imputing chains against sums and integrals over the missing cells."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesift as bs
from bayesift.inference.convergence import convergence
from bayesift.inference.imputation import completion, history, response
from bayesift.inference.selection.imputed import sampled
from bayesift.models.imputation.regressions import polya_gamma
from bayesift.models.imputation.unequal import UnequalNoise
from bayesift.models.selection.imputed import CoefficientPrior
from bayesift.models.variance.model import Feature, VarianceModel
from bayesift.models.variance.search import Found

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CHAINS = 2


def standardised(values):
    return (values - np.nanmean(values)) / np.nanstd(values)


def errors(fit, inclusion, cells):
    """How many Monte Carlo errors the inclusion probabilities and x's cells are from the truth."""
    drawn = fit.imputed("x").to_numpy(float).T
    found = convergence(drawn.reshape(CHAINS, -1, drawn.shape[1]))
    mcse = fit.summary()["mcse"][fit.inclusion.index]
    # The additions stand for the reference's own error.
    return np.r_[
        (fit.inclusion - inclusion) / (mcse + 0.002),
        (drawn.mean(axis=0) - cells) / (found.mcse + 0.004),
    ]


@pytest.fixture(autouse=True)
def every_table(monkeypatch):
    monkeypatch.setattr(history, "_MOST_TABLES", 10**6)


# A number, under a transform and an interaction

G, TERMS = 10.0, ["x", "z", "I(x ** 2)", "x:z"]


@cache
def small_table():
    rng = np.random.default_rng(3)
    z = rng.normal(size=12)
    x = 0.5 * z + rng.normal(size=12)
    y = x + 0.4 * x**2 + 0.5 * rng.normal(size=12)
    return pd.DataFrame({"x": np.where(y >= np.sort(y)[-2], np.nan, x), "z": z, "y": y})


@cache
def by_quadrature():
    """The inclusion probabilities and the two cells' means. Nothing is shared with the package."""
    x, z, y = small_table().to_numpy().T
    n, missing, y = len(y), np.isnan(x), y - y.mean()
    grid = np.nanmean(x) + np.nanstd(x) * np.linspace(-9, 9, 90)
    cells = np.array([*itertools.product(grid, grid)])
    tables = np.tile(x, (len(cells), 1))
    tables[:, missing] = cells
    scores, own = (tables - np.nanmean(x)) / np.nanstd(x), standardised(z)
    slopes = 100 + np.outer(own, own)
    densities = [
        stats.multivariate_normal(cov=slopes + variance * np.eye(n)).logpdf(scores)
        for variance in np.geomspace(0.02, 100, 60)
    ]
    columns = np.stack([tables, z + 0 * tables, tables**2, tables * z], axis=2)
    columns -= columns.mean(axis=1, keepdims=True)
    models, logs = np.array([*itertools.product([False, True], repeat=4)]), []
    for model in models:
        unexplained = 1 - ((y @ np.linalg.qr(columns[:, :, model])[0]) ** 2).sum(axis=1) / (y @ y)
        logs.append((n - 1 - model.sum()) * np.log1p(G) - (n - 1) * np.log1p(G * unexplained))
    weight = special.softmax(np.array(logs) / 2 + special.logsumexp(densities, axis=0))
    return pd.Series(weight.sum(axis=1) @ models, TERMS), weight.sum(axis=0) @ cells


def number_errors(draws=8000):
    fit = bs.select(
        f"y ~ {' + '.join(TERMS)}",
        small_table(),
        impute=True,
        family="gaussian",
        prior=bs.priors.Zellner(G),
        model_prior="uniform",
        heredity="none",
        chains=CHAINS,
        draws=draws,
        random_seed=0,
    )
    return np.abs(errors(fit, *by_quadrature()))


@pytest.mark.long
def test_a_missing_number_matches_quadrature():
    assert number_errors().max() < 4


def test_cells_that_ignore_the_response_are_caught(monkeypatch):
    monkeypatch.setattr(response._Gaussian, "gains", lambda self, rows, changes, _: 0 * changes)
    assert number_errors(1000).max() > 6


@pytest.mark.long
def test_a_g_prior_that_ignores_the_cells_is_caught(monkeypatch):
    monkeypatch.setattr(CoefficientPrior, "__call__", lambda self, X: 0.0)
    assert number_errors().max() > 4


# A column of two values, under every kind of likelihood

ROWS = 48
KINDS = {
    "weights": ("y ~ x + z", {"weights": "w"}),
    "groups": ("y ~ x + z + (1 | site)", {}),
    "time": ("y ~ x + z + ar(day)", {}),
    "bernoulli": ("ill ~ x + z", {}),
    "bernoulli in groups": ("ill ~ x + z + (1 | site)", {}),
    "binomial": ("successes ~ x + z", {"trials": "trials"}),
    "poisson": ("count ~ x + z", {"family": "poisson", "offset": "w"}),
    "negative-binomial": ("count ~ x + z", {"family": "negative-binomial"}),
    "gamma": ("cost ~ x + z", {"family": "gamma"}),
    "student": ("y ~ x + z", {"family": "student"}),
    "ordinal": ("grade ~ x + z", {"family": "ordinal"}),
    "cox": ("Surv(time, died) ~ x + z", {}),
    "cox in strata": ("Surv(time, died) ~ x + z + strata(ward)", {}),
    "matched": ("case ~ x + z + strata(set)", {}),
}


@cache
def clinic():
    """Three neighbouring rows of one site lack x."""
    rng = np.random.default_rng(1)
    z, day = rng.normal(size=ROWS), np.arange(ROWS)
    x = 1.0 * (rng.logistic(z) > 0)
    eta, site = 1.5 * x + 0.2 * z, day // 8
    data = pd.DataFrame({"x": x, "z": z, "day": day, "site": site, "set": day // 3})
    data = data.assign(
        w=rng.uniform(0.3, 2, ROWS),
        y=eta + 0.6 * rng.normal(size=ROWS) + 1.5 * rng.normal(size=6)[site],
        ill=rng.logistic(1.5 * eta - 1) > 0,
        trials=3,
        successes=rng.binomial(3, special.expit(eta - 1)),
        count=rng.poisson(np.exp(eta / 2)),
        cost=rng.gamma(2, np.exp(eta / 2)),
        grade=1 + np.digitize(rng.logistic(1.5 * eta), [0, 2]),
        time=np.ceil(30 * rng.exponential(np.exp(-eta))),
        died=rng.random(ROWS) < 0.8,
        ward=day % 2,
        case=pd.Series(rng.gumbel(eta)).groupby(day // 3).rank() == 3,
    )
    return data.assign(x=data["x"].mask(day // 3 == 3))


def log_chance_of(x, z):
    """Of a complete column, under its logistic regression on z, by quadrature."""
    a, b = np.meshgrid(*[np.linspace(-5, 5, 101)] * 2)
    logits = (a[..., None] + b[..., None] * standardised(z)) * (2 * x - 1)
    return special.logsumexp(special.log_expit(logits).sum(axis=2) - a**2 / 200 - b**2 / 12.5)


@cache
def by_enumeration(kind):
    """The Bayes factors of each completed table are those of an ordinary fit."""
    (formula, options), data = KINDS[kind], clinic()
    cells, logs = np.array([*itertools.product([0.0, 1.0], repeat=3)]), []
    for values in cells:
        whole = data.copy()
        whole.loc[data["x"].isna(), "x"] = values
        fit = bs.select(formula, whole, **options, variance="constant", random_seed=0)
        factors = [0, *(fit.log_bayes_factor(terms, []) for terms in (["z"], ["x"], ["x", "z"]))]
        logs.append(log_chance_of(*whole[["x", "z"]].to_numpy().T) + np.log([2, 1, 1, 2]) + factors)
    weight = special.softmax(logs)
    inclusion = weight.sum(axis=0) @ [[0, 0], [0, 1], [1, 0], [1, 1]]
    return inclusion, weight.sum(axis=1) @ cells


def level_errors(kind, monkeypatch, draws=4000):
    # The reference has x regressed on z alone.
    monkeypatch.setattr("bayesift.models.imputation.model.from_relatives", lambda *_: [])
    monkeypatch.setattr("bayesift.inference.selection.imputed.sampled.row_context", lambda *_: [])
    formula, options = KINDS[kind]
    options = options | {"variance": "constant", "chains": CHAINS, "draws": draws, "random_seed": 0}
    fit = bs.select(formula, clinic(), impute=True, **options)
    return np.abs(errors(fit, *by_enumeration(kind)))


@pytest.mark.long
@pytest.mark.parametrize("kind", KINDS)
def test_missing_levels_match_their_enumeration(kind, monkeypatch):
    assert level_errors(kind, monkeypatch).max() < 4


@pytest.mark.long
def test_related_rows_drawn_as_if_independent_are_caught(monkeypatch):
    def unrelated(self, rows, changes, together):
        scaled = changes * self._scale[rows, None]
        precision = self._solved(slice(None), np.eye(ROWS))
        residuals = np.linalg.solve(precision, self._solved_residuals)
        return scaled * (residuals[rows, None] - scaled / 2)

    monkeypatch.setattr(response._Gaussian, "gains", unrelated)
    monkeypatch.setattr(completion, "_chosen_in_blocks", completion._chosen_alone)
    assert level_errors("groups", monkeypatch).max() > 6


@pytest.mark.long
def test_a_partial_likelihood_without_its_baseline_is_caught(monkeypatch):
    monkeypatch.setattr(response, "draw_log_baseline", lambda sets, eta, rng: 0 * eta)
    assert level_errors("cox", monkeypatch).max() > 6


# x raises the variance twentyfold.
UNEQUAL = VarianceModel([Feature("x", [0], [0.0], [1.0], [0.0, 1.0], [0.0, 3.0])], 0.0, 0.0, 0.02)


def unequal_errors(grouped, monkeypatch):
    """The reference is dense, with Zellner's prior and a grid of the groups' correlation."""
    data, ones = clinic(), np.ones((ROWS, 1))
    cells, logs = np.array([*itertools.product([0.0, 1.0], repeat=3)]), []
    same_site = np.equal.outer(*[data["site"].to_numpy()] * 2)
    rhos = np.arange(0.005, 1, 0.01) if grouped else [0.0]
    chance = cache(lambda x: log_chance_of(np.array(x), data["z"].to_numpy()))
    for values, rho in itertools.product(cells, rhos):
        X = data[["x", "z"]].to_numpy(copy=True)
        X[np.isnan(X)] = values
        root = np.linalg.cholesky(np.diag(np.exp(3 * X[:, 0])) + rho / (1 - rho) * same_site)
        white = np.linalg.solve(root, np.c_[ones, X, data["y"]])
        base, rest = white[:, 0], white[:, 1:]
        rest = rest - np.outer(base, base @ rest) / (base @ base)
        for model in [], [1], [0], [0, 1]:
            explained = ((rest[:, 2] @ np.linalg.qr(rest[:, model])[0]) ** 2).sum()
            squares = rest[:, 2] @ rest[:, 2] - explained * G / (1 + G)
            twice = np.log(base @ base) + len(model) * np.log1p(G) + (ROWS - 1) * np.log(squares)
            logs.append(chance(tuple(X[:, 0])) - np.log(root.diagonal()).sum() - twice / 2)
    weight = special.softmax(logs).reshape(len(cells), len(rhos), 4).sum(axis=1)

    found = Found(UNEQUAL, 99.0, np.zeros(0), [])
    monkeypatch.setattr("bayesift.models.variance.choice.search_variance", lambda *_: found)
    monkeypatch.setattr("bayesift.models.imputation.model.from_relatives", lambda *_: [])
    options = {"prior": bs.priors.Zellner(G), "model_prior": "uniform", "chains": CHAINS}
    formula = "y ~ x + z" + " + (1 | site)" * grouped
    fit = bs.select(formula, data, impute=True, draws=4000, random_seed=0, **options)
    inclusion = weight.sum(axis=0) @ [[0, 0], [0, 1], [1, 0], [1, 1]]
    return np.abs(errors(fit, inclusion, weight.sum(axis=1) @ cells))


@pytest.mark.long
@pytest.mark.parametrize("grouped", [False, True])
def test_a_variance_that_follows_the_missing_cells_matches_dense_matrices(grouped, monkeypatch):
    assert unequal_errors(grouped, monkeypatch).max() < 4


@pytest.mark.long
def test_a_variance_that_stands_still_is_caught(monkeypatch):
    monkeypatch.setattr(UnequalNoise, "of", lambda *_: None)
    assert unequal_errors(False, monkeypatch).max() > 6


@pytest.mark.parametrize("tilt", [0.0, 1.5, 12.0])
def test_polya_gamma_draws_have_the_known_mean_and_variance(tilt):
    drawn, c = polya_gamma(np.full(200_000, tilt), np.random.default_rng(0)), max(tilt, 0.01)
    assert drawn.mean() == pytest.approx(np.tanh(c / 2) / (2 * c), rel=0.01)
    variance = (np.sinh(c) - c) / (4 * c**3 * np.cosh(c / 2) ** 2)
    assert drawn.var() == pytest.approx(variance, rel=0.04)


# Curves


@pytest.mark.long
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "cox"])
def test_covariates_beside_idle_curves_have_the_posterior_of_a_selection(family, monkeypatch):
    monkeypatch.setattr("bayesift.inference.functional.imputed.curve_context", lambda *_: [])
    rng, n = np.random.default_rng(0), 400
    X = pd.DataFrame(rng.normal(size=(n, 2)) + 0.7 * rng.normal(size=(n, 1)), columns=["x", "z"])
    eta = (0.8 * X["x"] - 0.5 * X["z"]).to_numpy()
    latent = rng.gumbel(eta) if family == "cox" else rng.logistic(eta)
    y = {"gaussian": latent, "bernoulli": latent > 0, "cox": np.exp(-latent)}[family]
    holed = X.assign(x=X["x"].mask(rng.random(n) < special.expit(2 * np.sign(latent) - 1.5)))
    options = {"impute": True, "family": family, "random_seed": 0}
    options |= {"event": np.ones(n, bool)} if family == "cox" else {}
    curves = bs.functional(rng.normal(size=(n, 3)), y, covariates=holed, **options)
    chosen = bs.select(holed, y, prior=bs.priors.Zellner(n), **options)
    found, expected = (fit.summary().loc[["x", "z"]] for fit in (curves, chosen))
    assert ((found["mean"] - expected["mean"]).abs() < 0.25 * expected["sd"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.15)


def test_a_short_run_spaces_its_tables_out_only_once(monkeypatch):
    counts_of_updates, chain = set(), sampled._ImputingSampler.chain

    def noting(sampler, *given):
        counts_of_updates.add(sampler.updates)
        return chain(sampler, *given)

    monkeypatch.setattr(sampled._ImputingSampler, "chain", noting)
    # No run is precise enough.
    monkeypatch.setattr(sampled, "MCSE_LIMIT", 1e-4)
    monkeypatch.setattr("bayesift.inference.chains._MCSE", 1e-4)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    y = 0.3 * X[:, 0] + rng.normal(size=60)
    X[:20, 0] = np.nan
    bs.select(X, y, family="gaussian", impute=True, draws=250, tune=20, chains=2, random_seed=0)
    assert len(counts_of_updates) == 2
