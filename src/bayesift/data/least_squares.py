"""The small regressions behind checks and adjustments, safe for columns of any origin and unit."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import ndtri

# A column is a combination of others if they leave less than this share of its length.
_DEPENDENT = 1e-7


def residuals(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What is left of ``values`` after a regression on an intercept and the ``columns``."""
    values, columns = values - values.mean(axis=0), columns - columns.mean(axis=0)
    spread = np.abs(columns).max(axis=0)
    basis = orth(np.c_[np.ones(len(values)), columns[:, spread > 0] / spread[spread > 0]])
    return values - basis @ (basis.T @ values)


def ranges(columns: np.ndarray) -> np.ndarray:
    """What to divide centred columns by. A constant one holds only rounding, and so becomes 0."""
    spread = np.ptp(columns, axis=0)
    return np.where(spread > 0, spread, np.inf)


def powers(x: np.ndarray, degree: int) -> np.ndarray:
    """The columns of a polynomial in x, without the constant."""
    return np.vander((x - x.mean()) / (np.ptp(x) or 1.0), degree + 1)[:, :-1]


def independent_columns(columns: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which columns add to an orthonormal ``basis`` and to those before them, and the new basis.

    The basis must span the ones.
    """
    found = np.ptp(columns, axis=0) > 0
    for j in np.flatnonzero(found):
        column = (columns[:, j] - columns[:, j].mean()) / np.ptp(columns[:, j])
        rest = column - basis @ (basis.T @ column)
        found[j] = np.linalg.norm(rest) > _DEPENDENT * np.linalg.norm(column)
        if found[j]:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return found, basis


class Stepwise(NamedTuple):
    """A weighted regression on an intercept and the ``chosen`` columns, in the order of choice."""

    chosen: list[int]
    slopes: np.ndarray
    residuals: np.ndarray
    leverage: np.ndarray


def stepwise(
    y: np.ndarray, columns: np.ndarray, weights: np.ndarray, least_f: float, most: int
) -> Stepwise:
    """Forward selection of at most ``most`` columns, while the best has an F above ``least_f``."""
    n, root, share = len(y), np.sqrt(weights), weights / weights.sum()
    centred = np.subtract(columns, share @ columns, order="F")
    spread = ranges(centred)
    centred /= spread
    centred *= root[:, None]
    whole = np.einsum("ij,ij->j", centred, centred)
    rest, left = (y - share @ y) * root, whole.copy()
    basis, products, along = np.empty((most, n)), np.empty((most, len(whole))), np.empty(most)
    scores, chosen = rest @ centred, list[int]()
    while (k := len(chosen)) < most:
        gains = np.where(left > 1e-10 * whole, scores**2 / np.maximum(left, 1e-300), -1.0)
        j = int(gains.argmax())
        if gains[j] < 0 or gains[j] * (n - k - 2) < least_f * (rest @ rest - gains[j]):
            break
        basis[k] = centred[:, j] - products[:k, j] @ basis[:k]
        # Among near copies one pass leaves errors that would let a column be chosen twice.
        basis[k] -= (basis[:k] @ basis[k]) @ basis[:k]
        basis[k] /= np.linalg.norm(basis[k])
        products[k], along[k] = basis[k] @ centred, basis[k] @ rest
        rest -= along[k] * basis[k]
        scores, left = scores - along[k] * products[k], left - products[k] ** 2
        chosen.append(j)
    slopes = np.linalg.solve(products[:k, chosen], along[:k]) / spread[chosen]
    return Stepwise(
        chosen, slopes, rest / root, share + np.einsum("ki,ki->i", basis[:k], basis[:k])
    )


def normal_scores(values: np.ndarray) -> np.ndarray:
    """The normal quantile of each entry's rank along the last axis. Ties share their mid-rank."""
    n, order = values.shape[-1], np.argsort(values)
    rises = np.diff(np.sort(values)) > 0
    ranks, doubled = np.arange(n), 2 * np.arange(n)
    if not rises.all():
        first, last = np.zeros(order.shape, int), np.full(order.shape, n - 1)
        first[..., 1:], last[..., :-1] = rises * ranks[1:], np.where(rises, ranks[:-1], n - 1)
        doubled = np.maximum.accumulate(first, -1)
        doubled += np.minimum.accumulate(last[..., ::-1], -1)[..., ::-1]
    scores = np.empty(values.shape)
    np.put_along_axis(scores, order, _normal_quantiles(n)[doubled], -1)
    return scores


@lru_cache(maxsize=2)
def _normal_quantiles(n: int) -> np.ndarray:
    """Those of the ranks 0, ½, 1, ... among n."""
    return ndtri(np.arange(1, 2 * n) / (2 * n))
