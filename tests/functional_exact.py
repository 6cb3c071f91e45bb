"""Exact posteriors of tiny functional regressions, by listing every state.

The priors are written out from docs/reference/functional-method.md, and the evidence comes from the
n × n covariance of y, so that nothing is shared with the kernels.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations_with_replacement, product
from math import comb, factorial, prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import gammaln

from bayesift.custom_steps.functional.start import prepare_chains
from bayesift.data.curves.inputs import make_predictors
from bayesift.inference.functional.posterior import Posterior
from bayesift.models.families import FAMILIES
from bayesift.models.functional.assembly import make_layout
from bayesift.models.functional.settings import make_settings
from bayesift.models.noise import noise_of

LOG_G = np.arange(-4.0, 16.0, 0.8)


def tiny(size=4, n=16, seed=0, slope=1.0, uneven=False):
    """Correlated curves with a non-zero mean, and a response that leaves the intervals in doubt."""
    rng = np.random.default_rng(seed)
    t = np.cumsum(rng.uniform(0.5, 1.5, size)) if uneven else np.arange(size, dtype=float)
    X = 0.5 + rng.normal(size=(n, size)) + 0.6 * rng.normal(size=(n, 1))
    return X, 1 + slope * (X[:, 1] - 0.7 * X[:, -1]) + rng.normal(size=n), t


def cells(t):
    """The width of each point's cell."""
    return np.gradient(np.asarray(t, float))


class Item(NamedTuple):
    """A regressor whose coefficient is N(0, σ²g), and what a coefficient of 1 adds to `name`."""

    column: np.ndarray
    scale: str
    name: str
    adds: np.ndarray
    positive: float = 0.5


def placements(t, width=0.1, weight=lambda a, b: 1.0):
    """The prior probability of each (first, last)."""
    w = cells(t) / cells(t).sum()
    found = {
        (a, b): (w[a] + width * (a == 0))
        * (w[b] + width * (b == len(t) - 1))
        * np.exp(-w[a : b + 1].sum() / width)
        * weight(a, b)
        for a, b in combinations_with_replacement(range(len(t)), 2)
    }
    return {ends: p / sum(found.values()) for ends, p in found.items() if p}


def geometric(most, none=0.5):
    some = (2 / 3) ** np.arange(most)
    return [none, *((1 - none) * some / some.sum())]


def interval_sets(X, t, unit, counts, places, scale="X", name="beta", positive=lambda a, b: 0.5):
    """Every multiset of intervals, as (prior probability, items)."""
    items = {}
    for a, b in places:
        adds = unit * ((a <= np.arange(len(t))) & (np.arange(len(t)) <= b))
        items[a, b] = Item(X @ (cells(t) * adds), scale, name, adds, positive(a, b))
    return _multisets(items, counts, places)


def arc_sets(X, widths, unit, counts, width):
    """The same on a circle, where an interval starts anywhere and may go all the way round."""
    items, places, size = {}, {}, len(widths)
    for start, length in product(range(size), range(1, size + 1)):
        held = (start + np.arange(length)) % size
        adds = unit * np.isin(np.arange(size), held)
        items[start, length] = Item(X @ (widths * adds), "X", "beta", adds)
        share = widths[held].sum() / widths.sum()
        places[start, length] = widths[held[0]] * widths[held[-1]] * np.exp(-share / width)
    return _multisets(items, counts, {k: p / sum(places.values()) for k, p in places.items()})


def _multisets(items, counts, places):
    return [
        (
            chance
            * factorial(k)
            * prod(places[e] ** chosen.count(e) / factorial(chosen.count(e)) for e in set(chosen)),
            [items[ends] for ends in chosen],
        )
        for k, chance in enumerate(counts)
        if chance
        for chosen in combinations_with_replacement(places, k)
    ]


def term_sets(terms, fixed):
    """Every set of terms under the beta-binomial prior, each with its own g-prior."""
    items, total, start = [], sum(term.shape[1] for term in terms), 0
    for term in terms:
        rest = term - fixed @ np.linalg.lstsq(fixed, term)[0]
        root = np.linalg.cholesky(len(term) * np.linalg.inv(rest.T @ rest))
        padded = np.pad(root, ((start, total - start - len(root)), (0, 0)))
        items.append(
            [Item(term @ r, "terms", "slope", p) for r, p in zip(root.T, padded.T, strict=True)]
        )
        start += len(root)
    return [
        (
            1 / (len(terms) + 1) / comb(len(terms), sum(gamma)),
            [item for on, some in zip(gamma, items, strict=True) if on for item in some],
        )
        for gamma in product((0, 1), repeat=len(terms))
    ]


def exact(y, families, fixed=None, proper=None):
    """Posterior means of each function, of its support, and of 1/σ²; and the evidence.

    `proper` is (a, b, mean, variance) with the intercept alone in `fixed`; otherwise the prior is
    flat on `fixed` and log σ.
    """
    fixed = np.ones((len(y), 1)) if fixed is None else fixed
    if proper is None:
        into, a, b = null_space(fixed.T).T, 0.0, 0.0
        through, z = into, into @ y
    else:
        a, b, mean, variance = proper
        into = np.linalg.inv(np.linalg.cholesky(np.eye(len(y)) + variance))
        through, z = into - into.mean(axis=1, keepdims=True), into @ (y - mean)
    shape, sums = a + len(z) / 2, defaultdict(float)
    for state in product(*families):
        items = [item for _, some in state for item in some]
        scales = sorted({item.scale for item in items})
        g = np.exp(np.array(list(product(LOG_G, repeat=len(scales)))))
        weight = prod(p for p, _ in state) * np.prod(
            0.8 * np.exp(-0.5 / g) / np.sqrt(2 * np.pi * g), 1
        )
        D = g[:, [scales.index(item.scale) for item in items]]
        X = through @ np.array([item.column for item in items]).reshape(-1, len(y)).T
        covariance = np.eye(len(z)) + (X * D[:, None]) @ X.T
        solved = np.linalg.solve(covariance, z)
        rate = b + solved @ z / 2
        weight = weight * np.exp(-0.5 * np.linalg.slogdet(covariance)[1] - shape * np.log(rate))
        heights, precision = D * (solved @ X), shape / rate
        if any(item.positive != 0.5 for item in items):
            tilt, heights, precision = _tilted(items, X, D, heights, shape, rate)
            weight = weight * tilt
        sums["evidence"] += weight.sum()
        sums["precision"] += weight @ precision
        for name in {item.name for item in items}:
            own = [(i, item) for i, item in enumerate(items) if item.name == name]
            sums[name] += sum(weight @ heights[:, i] * item.adds for i, item in own)
            sums[f"support {name}"] += weight.sum() * np.any([item.adds for _, item in own], axis=0)
            sums[f"count {name}"] += weight.sum() * len(own)
    evidence = sums.pop("evidence")
    return {name: value / evidence for name, value in sums.items()}, evidence


def _tilted(items, X, D, mean, shape, rate, size=20_000):
    """Average the tilt, and the heights and 1/σ² under it, over the conjugate posterior."""
    rng = np.random.default_rng(0)
    precision = rng.gamma(shape, size=size) / rate[:, None]
    root = np.linalg.cholesky(np.linalg.inv(X.T @ X + np.eye(len(items)) / D[:, None]))
    heights = (
        mean[..., None] + root @ rng.normal(size=(len(items), size)) / precision[:, None] ** 0.5
    )
    positive = np.array([item.positive for item in items])[:, None]
    tilt = np.prod(2 * np.where(heights > 0, positive, 1 - positive), axis=1)
    share = tilt / (tilt.sum(axis=1, keepdims=True) + 1e-300)
    return tilt.mean(axis=1), np.einsum("gks,gs->gk", heights, share), (precision * share).sum(1)


def exact_published(X, y, t, prior, most):
    """Posterior means under a fully given NIG prior, over every (m, ℓ) with ℓ in mean steps."""
    eta, V = np.array(prior.height_mean), np.array(prior.height_variance)
    step, sums = np.ptp(t) / (len(t) - 1), defaultdict(float)
    shape, v0 = prior.a + len(y) / 2, prior.intercept_variance
    pairs = list(product(range(len(t)), range(1, most + 1)))
    for state in product(pairs, repeat=len(eta)):
        inside = np.array([np.abs(t - t[m]) <= (ell + 0.05) * step for m, ell in state])
        columns = X @ (inside * cells(t)).T
        covariance = np.eye(len(y)) + v0 + columns @ V @ columns.T
        gap = y - prior.intercept_mean - columns @ eta
        solved = np.linalg.solve(covariance, gap)
        rate = prior.b + gap @ solved / 2
        weight = np.exp(
            gammaln(shape) - np.linalg.slogdet(covariance)[1] / 2 - shape * np.log(rate)
        )
        found = {
            "evidence": 1.0,
            "beta": (eta + V @ columns.T @ solved) @ inside,
            "support beta": inside.any(axis=0),
            "precision": shape / rate,
            "intercept": prior.intercept_mean + v0 * solved.sum(),
            "center": np.array([m for m, _ in state]),
            "half_width": np.array([ell for _, ell in state]),
        }
        for name, value in found.items():
            sums[name] += weight * value
    evidence = sums.pop("evidence")
    return {name: value / evidence for name, value in sums.items()}, evidence


def prepare(X, y, t, covariates=None, by=None, rows=None, **choices):
    data, _ = make_predictors(X, y, t, covariates, by)
    data = data if rows is None else replace(data, rows=rows)
    return data, make_layout(data, y, make_settings(data, **choices))


def chain_of(data, layout, y, moves=30, seed=0, gibbs=False, family="gaussian"):
    """A chain that runs without PyMC."""
    values, family = (
        [curves.values for curves in data.curves.values()],
        FAMILIES.get(family, family),
    )
    predictors, noise = (values, data.scalars(), data.codes), noise_of(data.rows, family, len(y))
    sampler = "gibbs" if gibbs else "collapsed"
    start = prepare_chains(layout, sampler, *predictors, y, data.rows, family, noise)
    return start(moves, np.random.default_rng(seed))


def sample(chain, layout, draws=12_000):
    chain.run(100, tuning=False)
    return Posterior(layout, {k: v[None] for k, v in chain.run(draws, tuning=False).items()})


def statistics(posterior, views=None):
    """Draws of what `exact` gives the means of."""
    found = {**posterior.draws, "precision": posterior.draws["sigma"] ** -2}
    for name, view in (views or {"beta": (0, ((-1, 1),))}).items():
        values = posterior.function(view)
        found |= {
            name: values,
            f"support {name}": values != 0,
            f"count {name}": posterior.count(view),
        }
    slopes = np.delete(posterior.slopes, posterior.layout.always, axis=-1)
    return found | {
        "slope": slopes,
        "support slope": slopes != 0,
        "count slope": (slopes != 0).sum(-1),
    }


def worst_z(draws, means, batches=40):
    """The largest error of a mean, in standard errors from batch means."""
    worst = 0.0
    for name, wanted in means.items():
        values = np.asarray(draws[name], float).reshape(batches, -1, np.size(wanted)).mean(axis=1)
        error = np.hypot(values.std(axis=0, ddof=1) / np.sqrt(batches), 3e-4)
        worst = max(worst, np.max(np.abs(values.mean(axis=0) - wanted) / error))
    return worst


#: A t statistic on 39 degrees of freedom passes this with probability 6e-5.
Z_LIMIT = 4.5
