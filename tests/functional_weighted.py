"""Posteriors of tiny functional regressions under any family or noise, by weighting prior draws.

The priors are written out from docs/reference/functional-method.md and the densities are
SciPy's, so that nothing is shared with the kernels but the unit of height and the ceiling on g.
"""

import numpy as np
from functional_exact import cells, geometric, placements
from plain_outcomes import ordinal_log_likelihood, partial_log_likelihood
from scipy import special, stats

C = {"bernoulli": 4, "binomial": 4, "poisson": 1, "negative-binomial": 1, "gamma": 1}
C |= {"cox": 1, "ordinal": 4}


def weighted_draws(
    X, y, t, layout, family, rows, proper=None, always=None, positive=0.5, size=200_000
):
    """Draws by name, with at most two intervals, and their normalised weights.

    Without `proper`, the intercept is flat, and the family has to be one that has no σ.
    """
    rng, n, found = np.random.default_rng(0), len(y), {}
    if family in C:
        sigma = np.full(size, np.sqrt(C[family]))
    else:
        sigma = found["sigma"] = np.sqrt(proper.b / rng.gamma(proper.a, size=size))
    g = 1 / rng.chisquare(1, size)
    log_weight = np.where(g <= layout.scales[0, 2], 0.0, -np.inf)
    places, points = placements(t), np.arange(len(t))
    first, last = rng.choice(list(places), (2, size), p=list(places.values())).transpose(2, 0, 1)
    used = np.arange(2)[:, None] < rng.choice(3, size, p=geometric(2))
    heights = np.abs(rng.normal(0, sigma * np.sqrt(g) * layout.units[0], (2, size))) * used
    heights *= np.where(rng.random((2, size)) < positive, 1, -1)
    covers = (first[..., None] <= points) & (points <= last[..., None])
    found |= {"g": g, "beta": np.einsum("ks,kst->st", heights, covers)}
    eta = found["beta"] @ (X * cells(t)).T
    if always is not None:
        # The curves' part is made orthogonal to the column, whose share then has a g-prior.
        z = always - always.mean()
        sd = np.sqrt(4 * n * C[family] / (z @ z))
        share = rng.normal(0, sd / 4, size)
        log_weight += stats.norm.logpdf(share, 0, sd) - stats.norm.logpdf(share, 0, sd / 4)
        found["slope_always"] = share - eta @ z / (z @ z)
        eta += found["slope_always"][:, None] * always
    if family == "cox":
        centre = 0.0
    elif proper is None:
        spread = 1 + eta.std(axis=1) / 2
        centre = spread * rng.standard_t(3, size)
        log_weight -= stats.t.logpdf(centre, 3, scale=spread)
    else:
        centre = rng.normal(proper.intercept_mean, sigma * np.sqrt(proper.intercept_variance))
    found["intercept"] = centre - eta.mean(axis=1)
    eta += found["intercept"][:, None] + (0 if rows.offset is None else rows.offset)
    if family == "gaussian":
        log_weight += _correlated(y - eta, sigma, rows, rng, found)
    else:
        for grouping in rows.groups:
            name = "tau" if len(rows.groups) == 1 else f"tau_{grouping.name}"
            found[name] = np.abs(rng.normal(0, 2.5 * (1 if family in C else sigma), size))
            effects = found[name][:, None] * rng.standard_normal((size, len(grouping.levels)))
            found.setdefault("effects", effects)
            eta += effects[:, grouping.codes]
        log_weight += _independent(y, eta, sigma, family, rows, rng, found)
    return found, special.softmax(np.nan_to_num(log_weight, nan=-np.inf))


def _independent(y, eta, sigma, family, rows, rng, found):
    size, rate, trials = len(eta), np.exp(eta.clip(-50, 50)), rows.trials
    if family == "cox":
        return partial_log_likelihood(eta, y, rows.event, rows.entry)
    if family == "ordinal":
        # Three classes, whose lower cut point is at 0, and a gap that is Exponential(1).
        found["gap_1"] = rng.standard_exponential(size)
        return ordinal_log_likelihood(eta, y.astype(int), np.c_[np.zeros(size), found["gap_1"]])
    if family == "student":
        nu = rng.gamma(2, 10, 2 * size)
        nu = found["nu"] = nu[nu >= 2][:size]
        return stats.t.logpdf(y, nu[:, None], eta, sigma[:, None]).sum(axis=1)
    if family == "negative-binomial":
        r = found["r"] = rng.standard_exponential(size) ** -2
        return stats.nbinom.logpmf(y, r[:, None], r[:, None] / (r[:, None] + rate)).sum(axis=1)
    if family == "gamma":
        found["r"] = r = rng.exponential(size=len(eta)) ** -2
        return stats.gamma.logpdf(
            y, r[:, None], scale=np.exp(eta.clip(-200, 200)) / r[:, None]
        ).sum(axis=1)
    if family == "poisson":
        return stats.poisson.logpmf(y, rate).sum(axis=1)
    failures = (1 if trials is None else trials) - y
    return special.log_expit(eta) @ y + special.log_expit(-eta) @ failures


def _correlated(residuals, sigma, rows, rng, found):
    size, n = residuals.shape
    shares = rng.dirichlet(np.ones(1 + len(rows.groups)), size).T
    V = np.eye(n)
    if rows.time:
        found["phi"] = rng.uniform(-1, 1, size)
        gaps = np.abs(np.subtract.outer(rows.time.values, rows.time.values)).astype(int)
        V = (found["phi"][:, None] ** np.arange(gaps.max() + 1))[:, gaps]
    V = shares[0, :, None, None] * V
    for share, grouping in zip(shares[1:], rows.groups, strict=True):
        found["rho" if len(rows.groups) == 1 else f"rho_{grouping.name}"] = share
        V += share[:, None, None] * np.equal.outer(grouping.codes, grouping.codes)
    squares = np.einsum("si,si->s", residuals, np.linalg.solve(V, residuals[..., None])[..., 0])
    return -(np.linalg.slogdet(V)[1] + squares / sigma**2) / 2 - n * np.log(sigma)


def worst_gap(posterior, reference, batches=40):
    """The largest difference between two means, in standard errors of both Monte Carlo parts.

    Every quantity is squashed first, since several have no variance.
    """
    found, weights = reference
    assert 1 / (weights @ weights) > 300
    draws = {**posterior.draws, "beta": posterior.function((0, ((-1, 1),)))}
    worst = 0.0
    for name, values in found.items():
        theirs = values.reshape(len(weights), -1)
        ours = draws[name].reshape(posterior.draws["g"].shape[1], -1)[:, : theirs.shape[1]]
        unit = np.median(np.abs(ours[ours != 0]))
        for squash in (np.arctan, lambda x: np.arctan(np.abs(x)), np.sign):
            a, b = squash(theirs / unit), squash(ours / unit)
            mean, by_batch = weights @ a, b.reshape(batches, -1, b.shape[1]).mean(axis=1)
            variance = weights**2 @ (a - mean) ** 2 + by_batch.var(axis=0, ddof=1) / batches
            worst = max(worst, np.max(np.abs(b.mean(axis=0) - mean) / np.sqrt(variance + 1e-6)))
    return worst
