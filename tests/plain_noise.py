"""The slow, obvious twin of selection with correlated rows: dense matrices on a fixed grid.

It shares no code with the package. Every candidate is one column.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from plain_selection import g_nodes
from scipy import special, stats


def within(labels):
    return np.equal.outer(np.asarray(labels), np.asarray(labels)).astype(float)


def logit_grid(low=-11.0, high=9.0, step=0.25):
    """Shares between 0 and 1, and their weights under a uniform prior."""
    share = special.expit(np.arange(low, high, step))
    return share, share * (1 - share)


def grouped(labels, **grid):
    """For each node: the parameter, its prior weight and the correlation matrix."""
    same = within(labels)
    for rho, weight in zip(*logit_grid(**grid), strict=True):
        yield rho, weight, rho * same + (1 - rho) * np.eye(len(same))


def serial(times, series=None, signed=True, **grid):
    gaps = np.abs(np.subtract.outer(np.asarray(times), np.asarray(times)))
    for share, weight in zip(*logit_grid(**grid), strict=True):
        phi = 2 * share - 1 if signed else share
        yield phi, weight, phi**gaps * (1 if series is None else within(series))


def related(K, **grid):
    for rho, weight in zip(*logit_grid(**grid), strict=True):
        yield rho, weight, rho * K / K.diagonal().mean() + (1 - rho) * np.eye(len(K))


def spatial(distances, ranges=17, shares=24):
    """Simpson's rule in the log of the range. A node's parameter is ρ and that log."""
    first = np.unique((distances < 1e-9).argmax(axis=1))
    nearest = np.sort(distances[np.ix_(first, first)])[:, 1]
    logs = np.linspace(np.log(np.median(nearest)), np.log(distances.max()), ranges)
    for log, simpson in zip(logs, np.r_[1, np.resize([4, 2], ranges - 2), 1], strict=True):
        for rho, weight in zip(*special.roots_sh_legendre(shares), strict=True):
            V = rho * np.exp(-distances / np.exp(log)) + (1 - rho) * np.eye(len(distances))
            yield (rho, log), simpson * weight, V


def crossed(first, second, points=20):
    """A uniform Dirichlet by stick-breaking, with Gauss-Legendre nodes."""
    nodes, weights = special.roots_sh_legendre(points)
    for a, weight_a in zip(nodes, weights, strict=True):
        for v, weight_v in zip(nodes, weights, strict=True):
            b = (1 - a) * v
            V = a * within(first) + b * within(second) + (1 - a - b) * np.eye(len(first))
            yield a, weight_a * weight_v * (1 - a), V


class DensePosterior:
    """Under hyper-g/n and the beta-binomial. ``joint`` is (nodes, models)."""

    def __init__(self, X, y, nodes, always=(), w=None):
        X, y, n = np.asarray(X, float), np.asarray(y, float), len(y)
        free = [j for j in range(X.shape[1]) if j not in always]
        p, q, root = len(free), 1 + len(always), np.sqrt(np.ones(n) if w is None else w)
        self.subsets = [s for k in range(p + 1) for s in combinations(range(p), k)]
        self.held = np.array([[j in s for j in range(p)] for s in self.subsets])
        self.log_prior = -np.log(special.comb(p, self.held.sum(axis=1)))
        g, log_g = g_nodes("hyper-g/n", n, p, 0, q, 0)
        g, log_g = g[::3], log_g[::3]
        values, logs, means = [], [], []
        for value, weight, V in nodes:
            L = np.linalg.cholesky(V / np.outer(root, root))
            white = np.linalg.solve(L, np.column_stack([np.ones(n), X, y]))
            Z = white[:, [0, *(j + 1 for j in always)]]
            along = np.linalg.lstsq(Z, white, rcond=None)[0]
            rest = white - Z @ along
            total = rest[:, -1] @ rest[:, -1]
            shared = np.log(weight) - np.log(np.diag(L)).sum() - np.linalg.slogdet(Z.T @ Z)[1] / 2
            values.append(value)
            for subset in self.subsets:
                columns = [free[j] + 1 for j in subset]
                slopes = np.linalg.lstsq(rest[:, columns], rest[:, -1], rcond=None)[0]
                u = np.sum((rest[:, -1] - rest[:, columns] @ slopes) ** 2) / total
                terms = (
                    log_g + (n - q - len(subset)) / 2 * np.log1p(g) - (n - q) / 2 * np.log1p(g * u)
                )
                scaled = np.exp(terms - terms.max())
                log_bf = terms.max() + np.log(scaled.sum())
                logs.append(shared - (n - q) / 2 * np.log(total) + log_bf)
                mean = np.zeros(X.shape[1] + 1)
                mean[columns] = slopes * (scaled @ (g / (1 + g))) / scaled.sum()
                mean[[0, *(j + 1 for j in always)]] = (
                    along[:, -1] - along[:, columns] @ mean[columns]
                )
                means.append(mean)
        self.values, logs = np.array(values), np.reshape(logs, (len(values), -1))
        self.log_evidence = special.logsumexp(logs, axis=0)
        self.joint = special.softmax(logs + self.log_prior)
        self.probability = self.joint.sum(axis=0)
        self.inclusion = self.probability @ self.held
        self.means = self.joint.ravel() @ np.array(means)
        self.noise_mean = self.joint.sum(axis=1) @ self.values

    def log_odds(self):
        logs = (self.log_evidence + self.log_prior)[:, None]
        inside, outside = (np.where(h, logs, -np.inf) for h in (self.held, ~self.held))
        return special.logsumexp(inside, axis=0) - special.logsumexp(outside, axis=0)


def proper_inclusion(X, y, nodes, g, proper, mean):
    """Under a fixed g and a proper prior, where y is a multivariate t in each model."""
    n, p = X.shape
    a, b, m0, v0 = proper
    subsets = [list(s) for k in range(p + 1) for s in combinations(range(p), k)]
    logs = []
    for _, weight, V in nodes:
        inverse, ones = np.linalg.inv(V), np.ones(n)
        centred = X - ones @ inverse @ X / (ones @ inverse @ ones)
        for subset in subsets:
            C = centred[:, subset]
            hat = C @ np.linalg.solve(C.T @ inverse @ C, C.T)
            law = stats.multivariate_t(
                m0 + hat @ inverse @ centred @ mean, b / a * (V + v0 + g * hat), 2 * a
            )
            logs.append(np.log(weight / special.comb(p, len(subset))) + law.logpdf(y))
    probability = special.softmax(logs).reshape(-1, len(subsets)).sum(axis=0)
    return probability @ np.array([[j in s for j in range(p)] for s in subsets])


def sites(seed, groups=10, rho=0.5, effects=(0.6, 0.25, 0.0), sizes=(1, 9)):
    """Unbalanced groups in shuffled rows. Column ``b`` is measured once a site."""
    rng = np.random.default_rng(seed)
    site = rng.permutation(np.repeat(np.arange(groups), rng.integers(*sizes, groups)))
    X = rng.standard_normal((len(site), 3)) + np.array([5, 0, -3])
    X[:, 1] = rng.standard_normal(groups)[site]
    noise = np.sqrt(rho) * rng.standard_normal(groups)[site]
    noise += np.sqrt(1 - rho) * rng.standard_normal(len(site))
    data = pd.DataFrame(X, columns=["a", "b", "c"])
    return data.assign(y=2 + X @ effects + noise, site=[f"s{code}" for code in site])
