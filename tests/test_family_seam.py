"""A family that the package has never heard of is fitted, used and declared like its own."""

import math
import subprocess
import sys
from dataclasses import replace
from itertools import product

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats
from scipy.special import expit, logsumexp, softmax

import bayesift as bs
from bayesift.data.rows import Rows
from bayesift.models.families import FAMILIES, LogLinkFamily, Parameter

ROWS, G = 60, 20.0
RUN = {"chains": 2, "draws": 1000, "tune": 200, "cores": 1, "random_seed": 1, "progressbar": False}


def exponential(value, xp):
    return -value / 4 - xp.log(4.0)


def normal(value, xp):
    return -(value**2) / 2 - xp.log(2 * np.pi) / 2


def draw_exponential(rng):
    return rng.exponential(4)


def draw_normal(rng):
    return rng.normal()


class HurdleGamma(LogLinkFamily):
    """Amounts with the mean exp(η): 0 with the log odds ``dry``, and otherwise gamma."""

    name = "hurdle-gamma"
    parameters = (
        Parameter("alpha", exponential, draw_exponential, start=2, scatter=(1, 4)),
        Parameter("dry", normal, draw_normal, start=0, scatter=(-1, 1), bounds=(-np.inf, np.inf)),
    )

    @staticmethod
    def row_formula(y, trials, eta, parameters, sigma):
        alpha, log_wet = parameters[0], -math.log1p(math.exp(parameters[1]))
        if y == 0:
            return parameters[1] + log_wet, 0.0, 0.0
        z = alpha * y * math.exp(log_wet - eta)
        return log_wet + alpha * math.log(z) - z - math.log(y) - math.lgamma(alpha), z - alpha, z

    def cdf(self, y, trials, eta, parameters, sigma):
        alpha, wet = parameters[0], expit(-parameters[1])
        return 1 - wet * stats.gamma.sf(y, alpha, scale=np.exp(eta) / wet / alpha)

    def draw(self, rng, trials, eta, parameters, sigma):
        alpha, wet = parameters[0], expit(-parameters[1])
        return (rng.random(eta.shape) < wet) * rng.gamma(alpha, np.exp(eta) / wet / alpha)

    def declare(self, trials, eta, parameters, sigma):
        alpha, wet = parameters[0], pm.math.sigmoid(-parameters[1])
        return pm.HurdleGamma.dist(wet, alpha=alpha, beta=alpha * wet / pm.math.exp(eta))


FAMILY, _rng = HurdleGamma(), np.random.default_rng(3)
X = _rng.normal(size=(ROWS, 2))
X -= X.mean(axis=0)
Y = FAMILY.draw(_rng, 1, 1 + 0.2 * X[:, 0], [3.0, -1.2], 1)
MODEL = {"family": FAMILY, "prior": bs.priors.Zellner(G), "model_prior": "uniform"}


def log_likelihood(eta, alpha, dry):
    """By SciPy, (..., rows)."""
    wet = expit(-dry)
    amount = stats.gamma.logpdf(np.where(Y > 0, Y, 1), alpha, scale=np.exp(eta) / wet / alpha)
    return np.where(Y > 0, np.log(wet) + amount, np.log1p(-wet))


def importance_sample(included):
    """One model's log evidence, and its means of α, ``dry`` and the first row's expectation."""
    Z = np.c_[np.ones(ROWS), X[:, included]]

    def log_joint(at):
        alpha, dry, beta = np.exp(at[..., :1]), at[..., 1:2], at[..., 2:]
        total = log_likelihood(beta @ Z.T, alpha, dry).sum(axis=-1)
        total += (stats.expon.logpdf(alpha, scale=4) + at[..., :1] + stats.norm.logpdf(dry))[..., 0]
        if any(included):
            covariance = G * np.linalg.inv(Z[:, 1:].T @ Z[:, 1:])
            total += stats.multivariate_normal(cov=covariance).logpdf(beta[..., 1:])
        return total

    mode = optimize.minimize(lambda at: -log_joint(at), np.zeros(2 + Z.shape[1]))
    proposal = stats.multivariate_t(mode.x, 1.3 * mode.hess_inv, df=8, seed=0)
    at = proposal.rvs(20_000)
    log_weight = log_joint(at) - proposal.logpdf(at)
    values = np.c_[np.exp(at[:, 0]), at[:, 1], np.exp(at[:, 2:] @ Z[0])]
    return logsumexp(log_weight), softmax(log_weight) @ values


@pytest.fixture(scope="module")
def fit():
    return bs.select(X, Y, **MODEL, **RUN)


def test_the_posterior_is_that_of_an_independent_calculation(fit):
    models = np.array(list(product([False, True], repeat=2)))
    log_evidence, means = zip(*map(importance_sample, models), strict=True)
    probability = softmax(log_evidence)
    assert (fit.family, fit.method, fit.converged) == ("hurdle-gamma", "mcmc", True)
    # Four standard errors, for 1,000 effective draws. Inclusion averages conditional probabilities.
    np.testing.assert_allclose(fit.inclusion, probability @ models, atol=0.03)
    alpha, dry, first = probability @ means
    table = fit.summary()
    for name, expected in {"alpha": alpha, "dry": dry}.items():
        assert abs(table.loc[name, "mean"] - expected) < 4 * table.loc[name, "sd"] / 1000**0.5
    mean, lower, upper = fit.predict(X[:1], target="mean").iloc[0]
    assert abs(mean - first) < (upper - lower) / 1000**0.5


def test_the_fit_is_printed_and_scored(fit):
    assert "Family: hurdle-gamma, log link" in str(fit)
    assert 0 < fit.top_models(1)["r2"].iloc[0] < 1
    assert (fit.predict(X)["lower"] == 0).all()
    drawn = fit.idata.posterior.isel(chain=1, draw=7)
    eta = drawn["intercept"].item() + X @ drawn["beta"].to_numpy()
    expected = log_likelihood(eta, drawn["alpha"].item(), drawn["dry"].item())
    np.testing.assert_allclose(fit.idata.log_likelihood["y"][1, 7], expected)


def test_cross_validation_refits_the_same_family(fit):
    half = np.arange(ROWS) % 2
    found = fit.cross_validate(half).pointwise["log_score"][half == 0]
    drawn = bs.select(X[half == 1], Y[half == 1], **MODEL, **RUN).idata.posterior
    alpha, dry, intercept = (drawn[n].to_numpy()[..., None] for n in ("alpha", "dry", "intercept"))
    density = np.exp(log_likelihood(intercept + drawn["beta"].to_numpy() @ X.T, alpha, dry))
    assert found.mean() == pytest.approx(np.log(density.mean((0, 1)))[half == 0].mean(), abs=0.02)


def test_a_declaration_has_the_family_and_its_priors():
    model = bs.models.zellner(X, Y, **MODEL)
    point = model.initial_point() | {"alpha_log__": np.log(2.5), "dry": np.array(-0.7)}
    point["gamma"] = np.zeros(2, point["gamma"].dtype)
    terms = model.logp([model[name] for name in ("y", "alpha", "dry")], jacobian=False, sum=False)
    terms += model.replace_rvs_by_values([model["intercept"]])
    found = model.compile_fn(
        terms, inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )
    *found, intercept = found(point)
    np.testing.assert_allclose(found[0], log_likelihood(intercept, 2.5, -0.7), rtol=1e-6)
    np.testing.assert_allclose(found[1:], [stats.expon.logpdf(2.5, 0, 4), stats.norm.logpdf(-0.7)])


def test_a_functional_regression_takes_the_family(tmp_path):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 20)
    curves = rng.normal(size=(200, 20))
    y = FAMILY.draw(rng, 1, 0.3 * curves[:, 5:10].sum(axis=1), [3.0, -1.2], 1)
    fit = bs.functional(curves, y, t, family=FAMILY, **RUN | {"draws": 150, "tune": 150})
    window = fit.windows().iloc[0]
    assert window["start"] < t[7] < window["end"] < t[13]
    for name, truth in {"alpha": 3.0, "dry": -1.2}.items():
        assert abs(fit.summary().loc[name, "mean"] - truth) < 4 * fit.summary().loc[name, "sd"]
    assert np.corrcoef(fit.predict(curves)["mean"], y)[0, 1] > 0.4
    assert {"alpha", "dry"} <= set(fit.model.named_vars)
    fit.save(tmp_path / "fit.nc")
    assert bs.load(tmp_path / "fit.nc").predict(curves).equals(fit.predict(curves))


ELSEWHERE = """
import pickle, sys
import numpy as np, pytest
import bayesift as bs
from bayesift.custom_steps.kernels.all_rows import fill_terms

with pytest.raises(bs.DataError, match="'HurdleGamma'.* import that class"):
    bs.load(sys.argv[1])
likelihood = pickle.loads(sys.stdin.buffer.read())
print(fill_terms(likelihood, np.ones(60), np.array([2.5, -0.7]), 1.0, *np.empty((2, 60))))
"""


def test_another_process_compiles_the_formula_again_and_needs_the_class_to_load(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    assert bs.load(path).predict(X).equals(fit.predict(X))
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, path],
        input=cloudpickle.dumps(FAMILY.likelihood(Y, Rows())),
        stdout=subprocess.PIPE,
        check=True,
    )
    assert float(done.stdout) == pytest.approx(log_likelihood(1.0, 2.5, -0.7).sum())


def test_a_family_that_the_samplers_would_misread_is_refused():
    class OtherPrior(type(FAMILIES["negative-binomial"])):
        parameters = HurdleGamma.parameters[:1]

    class Clashing(HurdleGamma):
        parameters = (replace(HurdleGamma.parameters[0], name="sigma"), HurdleGamma.parameters[1])

    with pytest.raises(bs.DataError, match="its own row_formula"):
        bs.select(X, Y.round(), family=OtherPrior())
    with pytest.raises(bs.DataError, match="a parameter 'sigma'"):
        bs.select(X, Y, family=Clashing())
    with pytest.raises(bs.DataError, match="such as -1, that have no finite"):
        bs.select(X, np.r_[-1, Y[1:]], family=FAMILY)
    with pytest.raises(bs.DataError, match="hurdle-gamma"):
        bs.select(X, Y, family=FAMILY, method="laplace")
