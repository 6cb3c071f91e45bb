"""The posterior of a selection in any family, by importance sampling of each model in turn.

It shares no code with the package. The densities are SciPy's, on the columns as they were given.
"""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats


class Plain(NamedTuple):
    inclusion: np.ndarray
    slopes: np.ndarray
    #: The greatest relative standard error of the evidence of a model, times its probability.
    error: float
    log_odds: np.ndarray


def _log_joint(z, family, y, X, fixed, trials, offset, groups):
    """A row of ``z``: coefficients, standardised effects, then τ, g, ν or r, σ, unconstrained."""
    total, q, k = trials.sum(), 1 + fixed.shape[1], X.shape[1]
    base = np.column_stack([np.ones(len(y)), fixed - np.average(fixed, 0, trials)])
    root = np.sqrt(trials)[:, None]
    X = X - base @ np.linalg.lstsq(base * root, X * root, rcond=None)[0]
    eta = offset + z[:, : q + k] @ np.column_stack([base, X]).T
    sigma = np.exp(z[:, -1]) if family == "student" else np.ones(len(z))
    c = {"student": sigma**2, "poisson": 1, "negative-binomial": 1, "gamma": 1}.get(family, 4)
    shape = np.exp(z[:, -2])
    # g is the quantile of a logistic variable, under hyper-g/n cut at 100n but for the t.
    kept = 1 if family == "student" else 1 - 101**-0.5
    g = total * ((1 - kept * special.expit(z[:, -3])) ** -2 - 1)
    log = stats.logistic.logpdf(z[:, -3])

    def slab(columns, values, variance):
        gram = columns.T @ (columns * trials[:, None])
        squares = np.einsum("si,ij,sj->s", values, gram, values)
        spread = len(gram) * np.log(2 * np.pi * variance) - np.linalg.slogdet(gram)[1]
        return -(spread + squares / variance) / 2

    log += slab(X, z[:, q : q + k], g * c)
    if family != "student":
        log += slab(base[:, 1:], z[:, 1:q], 4 * total * c) + stats.norm.logpdf(z[:, -1])
    if groups is not None:
        effects, tau = z[:, q + k : -4], np.exp(z[:, -4])
        eta = eta + (effects * (tau * sigma)[:, None])[:, groups]
        log += stats.norm.logpdf(effects).sum(axis=1) + stats.norm.logpdf(tau / 2.5) + z[:, -4]
    if family == "student":
        log += stats.gamma.logpdf(2 + shape, 2, scale=10) + z[:, -2]
        nu = 2 + shape[:, None]
        rows = -(nu + 1) / 2 * np.log1p(((y - eta) / sigma[:, None]) ** 2 / nu)
        rows += stats.t.logpdf(0, nu, 0, sigma[:, None])
    elif family == "negative-binomial":
        log += -(shape**-0.5) - z[:, -2] / 2
        r = np.minimum(shape, 1e8)[:, None]
        rows = stats.nbinom.logpmf(y, r, r / (r + np.exp(eta)))
    elif family == "gamma":
        log += -(shape**-0.5) - z[:, -2] / 2
        rows = stats.gamma.logpdf(y, shape[:, None], scale=np.exp(eta) / shape[:, None])
    else:
        log += stats.norm.logpdf(z[:, -2])
        rows = y * eta - (np.exp(eta) if family == "poisson" else trials * np.logaddexp(0, eta))
    return np.nan_to_num(log + rows.sum(axis=1), nan=-np.inf, neginf=-np.inf)


def _integrate(log_joint, size, rng, draws):
    mean, covariance = np.zeros(size), np.eye(size)
    for count in [draws // 8] * 8 + [draws]:
        proposal = stats.multivariate_t(mean, covariance, df=5, seed=rng)
        z = proposal.rvs(count)
        log_ratio = log_joint(z) - proposal.logpdf(z)
        # The early rounds flatten their weights, so that many draws shape the next proposal.
        for power in 0.7 ** np.arange(40):
            weight = special.softmax(power * log_ratio)
            if count == draws or weight @ weight < 8 / count:
                break
        mean = weight @ z
        covariance = 0.9 * np.cov(z.T, aweights=weight, ddof=0) + 0.1 * covariance
    return special.logsumexp(log_ratio) - np.log(draws), mean, np.sqrt(weight @ weight - 1 / draws)


def plain_posterior(family, y, X, fixed=None, trials=None, offset=0.0, groups=None, draws=12_000):
    """Under hyper-g/n and the beta-binomial. ``fixed`` columns are always in."""
    n, p = X.shape
    fixed = np.zeros((n, 0)) if fixed is None else fixed
    given = fixed, np.ones(n) if trials is None else trials, offset, groups
    q, extra = 1 + fixed.shape[1], 3 if groups is None else 5 + groups.max()
    return average_models(
        lambda z, model: _log_joint(z, family, y, X[:, model], *given), p, q, extra, draws
    )


def average_models(log_joint, p, q, extra, draws):
    """``log_joint(z, model)`` takes q values, then the model's coefficients, and ``extra`` more."""
    rng, models = np.random.default_rng(0), np.array([*itertools.product([False, True], repeat=p)])
    logs, slopes, errors = np.zeros(len(models)), np.zeros(models.shape), np.zeros(len(models))
    with np.errstate(all="ignore"):
        for i, model in enumerate(models):
            k, own = model.sum(), partial(log_joint, model=model)
            logs[i], mean, errors[i] = _integrate(own, q + k + extra, rng, draws)
            logs[i] += special.betaln(k + 1, p - k + 1)
            slopes[i, model] = mean[q : q + k]
    weight = special.softmax(logs)
    odds = [special.logsumexp(logs[held]) - special.logsumexp(logs[~held]) for held in models.T]
    return Plain(weight @ models, weight @ slopes, float((weight * errors).max()), np.array(odds))
