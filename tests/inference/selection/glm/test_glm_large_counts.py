"""Counts so large that their log-likelihood's terms dwarf the differences that matter."""

from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayesift as bs
from bayesift.models.families import FAMILIES

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1, "draws": 250, "tune": 100}
ROWS = 100


def normal_limit(X, y, trials, offset, start):
    """The maximum of the likelihood and its standard errors. The prior is nothing beside them."""
    beta = np.array(start)
    for _ in range(8):
        eta = offset + X @ beta
        mean = np.exp(eta) if trials is None else trials * expit(eta)
        information = X.T * (mean if trials is None else mean * expit(-eta)) @ X
        beta += np.linalg.solve(information, X.T @ (y - mean))
    return beta, np.sqrt(np.diag(np.linalg.inv(information)))


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
@pytest.mark.parametrize("size", [1e9, 1e12])
@pytest.mark.parametrize("kind", ["poisson", "exposure", "binomial", "negative-binomial"])
def test_the_posterior_is_the_normal_limit(kind, size, method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=list("abc"))
    trials = np.full(ROWS, size) if kind == "binomial" else None
    offset = np.log(size * rng.uniform(0.5, 2, ROWS)) if kind == "exposure" else np.zeros(ROWS)
    truth = [-1.0 if kind in ("exposure", "binomial") else np.log(size), 0.1]
    design = np.c_[np.ones(ROWS), X.a]
    eta = offset + design @ truth
    y = rng.poisson(np.exp(eta)) if trials is None else rng.binomial(int(size), expit(eta))
    family = "poisson" if kind == "exposure" else kind
    fit = bs.select(X, y, family=family, trials=trials, offset=offset, method=method, **QUIET)

    mean, sd = normal_limit(design, y, trials, offset, truth)
    found = fit.summary().loc[["Intercept", "a"]]
    assert fit.inclusion["a"] == pytest.approx(1, abs=1e-9)
    # Over 300 of the draws are effective, so these are 4 standard errors.
    assert (np.abs(found["mean"] - mean) < 0.25 * sd).all()
    # The negative binomial also allows a little more variance than these counts have.
    most = 1.35 if kind == "negative-binomial" else 1.17
    assert (found["sd"] / sd).between(0.83, most).all()


def test_counts_beyond_the_limits_are_refused():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 20))
    with pytest.raises(bs.DataError, match=r"can take 1e\+15"):
        bs.select(X[:, :2], rng.poisson(1e14, ROWS), family="poisson", **QUIET)
    with pytest.raises(bs.DataError, match=r"can take 1e\+12"):
        bs.functional(X, rng.poisson(1e12, ROWS), family="poisson", **QUIET)


def log_factorial(x):
    """Stirling's series, moved up to where it has 20 digits."""
    top = x + 1000
    series = top * top.ln() - top + (2 * Decimal(np.pi) * top).ln() / 2 + 1 / (12 * top)
    return series - 1 / (360 * top**3) - sum((x + k).ln() for k in range(1, 1001))


@pytest.mark.parametrize(
    ("family", "y", "other"),
    [
        ("poisson", 1e12, 0.0),
        ("binomial", 3e11, 1e12),
        ("binomial", 1e12 - 5, 1e12),
        ("negative-binomial", 1e12, 7.3),
        ("negative-binomial", 1e12, 1e13),
        ("negative-binomial", 4.0, 1e15),
    ],
)
def test_a_rows_log_likelihood_keeps_its_digits(family, y, other):
    """``other`` is the number of trials, or r."""
    eta = np.log(y / (other - y) if family == "binomial" else y) + 2e-6
    with localcontext(prec=50):
        count, size, link = Decimal(y), Decimal(other), Decimal(eta)
        exact = count * link - log_factorial(count)
        if family == "poisson":
            exact -= link.exp()
        elif family == "binomial":
            exact += log_factorial(size) - log_factorial(size - count)
            exact -= size * (1 + link.exp()).ln()
        else:
            exact += log_factorial(count + size - 1) - log_factorial(size - 1) + size * size.ln()
            exact -= (count + size) * (size + link.exp()).ln()
    found = FAMILIES[family].log_likelihood(
        np.array([y]), np.array([other]), np.array([[eta]]), [other], 1.0
    )
    assert found[0, 0] == pytest.approx(float(exact), abs=1e-6)
