"""The likelihoods of survival times and of ordered classes, written out, and posteriors from them.

Nothing is shared with the package. η is (draws, rows).
"""

import numpy as np
from plain_glm import average_models
from scipy import special


def partial_log_likelihood(eta, stop, event, start=None, strata=None):
    """Efron's, one risk set at a time."""
    start = np.full(len(stop), -np.inf) if start is None else start
    strata, total = np.zeros(len(stop)) if strata is None else strata, eta @ event
    for stratum, time in set(zip(strata[event > 0], stop[event > 0], strict=True)):
        at_risk = (strata == stratum) & (start < time) & (time <= stop)
        tied = ((stop == time) & (event > 0))[at_risk]
        for j in range(tied.sum()):
            total = total - special.logsumexp(eta[:, at_risk], 1, 1 - tied * j / tied.sum())
    return total


def ordinal_log_likelihood(eta, y, cuts):
    """``cuts`` is (draws, classes − 1)."""
    edges = np.pad(cuts, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    return np.log(special.expit(edges[:, y + 1] - eta) - special.expit(edges[:, y] - eta)).sum(1)


def plain_posterior(X, log_likelihood, c, n_cuts=0, strata=None, groups=None):
    """Under the default priors. ``log_likelihood`` takes η, and the cut points if there are any."""
    n, strata = len(X), np.zeros(len(X), int) if strata is None else strata
    X = X - np.array([X[strata == s].mean(axis=0) for s in strata])
    n_effects = 0 if groups is None else groups.max() + 2

    def log_joint(z, model):
        k, gram = model.sum(), X[:, model].T @ X[:, model]
        beta, cuts, effects = np.split(z[:, :-2], [k, k + n_cuts], axis=1)
        g = n * ((1 - (1 - 101**-0.5) * special.expit(z[:, -1])) ** -2 - 1)
        log = special.log_expit(z[:, -1]) + special.log_expit(-z[:, -1]) - z[:, -2] ** 2 / 2
        log += (np.linalg.slogdet(gram)[1] - k * np.log(2 * np.pi * g * c)) / 2
        log -= np.einsum("si,ij,sj->s", beta, gram, beta) / (2 * g * c)
        eta = beta @ X[:, model].T
        if n_effects:
            tau = np.exp(effects[:, -1])
            eta += tau[:, None] * effects[:, groups]
            log += effects[:, -1] - (tau / 2.5) ** 2 / 2 - (effects[:, :-1] ** 2).sum(axis=1) / 2
        if n_cuts:
            log += cuts[:, 1:].sum(axis=1)
            log += log_likelihood(eta, np.c_[cuts[:, 0], np.exp(cuts[:, 1:])].cumsum(axis=1))
        else:
            log += log_likelihood(eta)
        return np.nan_to_num(log, nan=-np.inf, neginf=-np.inf)

    return average_models(log_joint, X.shape[1], 0, n_cuts + n_effects + 2, 12_000)
