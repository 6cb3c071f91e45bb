"""The slow, obvious twin of variable selection: each model in turn, from the textbook formulas.

It shares no code with the package. Terms are lists of columns of X.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import optimize, special, stats

LOG_G = np.arange(-35, 90, 0.1)


def g_nodes(prior, n, p, k, q, f_statistic):
    """Values of g and the logs of their prior weights."""
    fixed = {"unit-information": n, "ric": p**2, "bric": max(n, p**2), "aic": np.inf, "bic": np.inf}
    fixed["eb-local"] = max(f_statistic - 1, 0)
    if prior in fixed or not isinstance(prior, str):
        return np.array([fixed.get(prior, prior)], float), np.zeros(1)
    g, r = np.exp(LOG_G), (n + 1) / (k + q)
    log_density = {
        "hyper-g": lambda: np.log(0.5) - 1.5 * np.log1p(g),
        "hyper-g/n": lambda: np.log(0.5 / n) - 1.5 * np.log1p(g / n),
        "zellner-siow": lambda: stats.invgamma.logpdf(g, 0.5, scale=n / 2),
        "jeffreys": lambda: -np.log1p(g),
        "robust": lambda: np.log(0.5 * np.sqrt(r)) - 1.5 * np.log(g + r),
    }[prior]()
    return g + (r - 1) * (prior == "robust"), log_density + LOG_G + np.log(0.1)


@dataclass
class Model:
    """Given ``g[i]``, the coefficients are t with ``dof``, ``means[i]`` and ``scales[i]``."""

    log_evidence: float
    r2: float
    weights: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    sigma2: np.ndarray
    dof: float


def fit_model(X, y, columns, always, prior, p, w, mean=None, inside=False, proper=None):
    n, q, k = len(y), 1 + len(always), len(columns)
    centre = np.average(X, axis=0, weights=w)
    root, where = np.sqrt(w)[:, None], np.r_[0, np.array([*always, *columns], int) + 1]
    full = np.column_stack([np.ones(n), X - centre])
    D, yw = full[:, where] * root, y * root[:, 0]
    norms = np.linalg.norm(D, axis=0)
    if k + q >= n or np.linalg.matrix_rank(D / norms, 1e-9) < k + q:
        return None
    inside = inside or prior == "jeffreys"
    solve, Z = np.linalg.pinv(D / norms) / norms[:, None], D[:, :q]
    solve_base = np.zeros_like(solve)
    solve_base[:q] = np.linalg.pinv(Z / norms[:q]) / norms[:q, None]
    solve_free = solve - solve_base
    f = np.zeros(n) if mean is None else (mean[0] + X @ mean[1:]) * root[:, 0]
    rss = np.sum((yw - D @ (solve @ yw)) ** 2)
    shrunk = solve if inside else solve_free
    a, b, size = rss, np.sum((D @ (shrunk @ (yw - f))) ** 2), k + q * inside
    dof, base_mean, base_share = n if inside else n - q, solve_base @ yw, 1.0
    if proper:
        g0, gap = proper[3] * w.sum(), solve_base @ (yw - proper[2] * root[:, 0])
        a += 2 * proper[1] + np.sum((D @ gap) ** 2) / (1 + g0)
        dof, base_mean, base_share = n + 2 * proper[0], base_mean - gap / (1 + g0), g0 / (1 + g0)

    g, log_weights = g_nodes(prior, n, p, k, q, b / a * (dof - size) / max(size, 1))
    if prior in ("aic", "bic"):
        log_weights = np.array([-(n * np.log(rss) + k * (2 if prior == "aic" else np.log(n))) / 2])
        dof = n - q - k
    else:
        log_weights = log_weights - size / 2 * np.log1p(g) - dof / 2 * np.log(a + b / (1 + g))
    weights = special.softmax(log_weights)
    g, weights = g[weights > 1e-15], weights[weights > 1e-15]
    t = 1 / (1 + g)
    means = shrunk @ yw - t[:, None] * (shrunk @ (yw - f)) + (0 if inside else base_mean)
    scales = (1 - t)[:, None, None] * (shrunk @ shrunk.T)
    scales += 0 if inside else base_share * solve_base @ solve_base.T
    sigma2 = (a + b * t) / dof
    # From the model's centred columns to the intercept and all of X as given.
    lift = np.eye(X.shape[1] + 1)
    lift[0, 1:] = -centre
    lift = lift[:, where]
    r2 = 1 - rss / np.sum(w * (y - np.average(y, weights=w)) ** 2)
    scales = sigma2[:, None, None] * (lift @ scales @ lift.T)
    return Model(special.logsumexp(log_weights), r2, weights, means @ lift.T, scales, sigma2, dof)


class Posterior:
    """``tau`` is None for the beta-binomial(1, 1). ``allowed`` restricts the prior."""

    def __init__(
        self, X, y, prior, *, terms=None, always=(), tau=None, allowed=None, w=None, **form
    ):
        X, y = np.asarray(X, float), np.asarray(y, float)
        self.terms = terms or [[j] for j in range(X.shape[1]) if j not in always]
        p, w = len(self.terms), np.ones(len(y)) if w is None else w
        subsets = [s for k in range(p + 1) for s in combinations(range(p), k)]
        subsets = list(filter(allowed, subsets)) if allowed else subsets
        held = np.array([[j in s for j in range(p)] for s in subsets])
        if tau is None:
            weight = 1 / special.comb(p, held.sum(axis=1))
        else:
            weight = np.where(held, tau, 1 - np.asarray(tau)).prod(axis=1)
        weight = weight / weight.sum()
        self.prior_inclusion = weight @ held
        self.prior_sizes = np.bincount(held.sum(axis=1), weight)

        def fit_all(prior):
            columns = [[c for j in s for c in self.terms[j]] for s in subsets]
            models = [fit_model(X, y, c, always, prior, p, w, **form) for c in columns]
            logs = np.array([m.log_evidence if m else -np.inf for m in models]) + np.log(weight)
            return models, logs

        if prior == "eb-global":
            best = optimize.minimize_scalar(
                lambda x: -special.logsumexp(fit_all(np.exp(x))[1]),
                bounds=(-12, 15),
                options={"xatol": 1e-7},
            )
            prior = self.g = float(np.exp(best.x))
        models, logs = fit_all(prior)
        alive = np.isfinite(logs)
        self.models = [m for m in models if m]
        self.subsets = [s for s, m in zip(subsets, models, strict=True) if m]
        self.held, self.logs = held[alive], logs[alive] - special.logsumexp(logs)
        self.probability = np.exp(self.logs)
        self.inclusion = self.probability @ self.held
        self.joint = (self.held.T * self.probability) @ self.held
        self.sizes = np.bincount(self.held.sum(axis=1), self.probability)

    def log_odds(self, term):
        inside = self.held[:, term]
        return special.logsumexp(self.logs[inside]) - special.logsumexp(self.logs[~inside])

    def mixture(self, x, noise=0.0, given=None):
        """Weights, locations, scales and degrees of freedom of ``x @ coefficients`` plus noise."""
        chance = self.probability * (1 if given is None else given)
        parts = [
            (
                c * m.weights,
                m.means @ x,
                np.sqrt(m.scales @ x @ x + noise * m.sigma2),
                m.dof + 0 * m.weights,
            )
            for c, m in zip(chance / chance.sum(), self.models, strict=True)
        ]
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    def moments(self, x, given=None):
        weight, location, scale, dof = self.mixture(x, given=given)
        mean = weight @ location
        return mean, np.sqrt(weight @ (scale**2 * dof / (dof - 2) + (location - mean) ** 2))

    def mass_below(self, value, x, noise=0.0, given=None):
        """P(x @ coefficients + noise < value), and the same for ≤."""
        weight, location, scale, dof = self.mixture(x, noise, given)
        spike = scale == 0
        slab = weight[~spike] @ special.stdtr(
            dof[~spike], (value - location[~spike]) / scale[~spike]
        )
        return slab + weight[spike].sum() * np.array([value > 0, value >= 0])


def simulate(seed, n=30, p=5, rho=0.4, effects=(1.0, -0.6, 0.3), noise=1.0):
    """Equally correlated columns on different scales and origins."""
    rng = np.random.default_rng(seed)
    Z = np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))
    y = 2 + Z[:, : len(effects)] @ np.array(effects[:p]) + noise * rng.standard_normal(n)
    return Z * rng.uniform(0.5, 3, p) + rng.uniform(-4, 4, p), y
