"""Quantiles of a new count, by summing its probabilities, which is quicker than drawing it."""

import numpy as np

from bayesift.custom_steps.kernels.likelihood import NEGATIVE_BINOMIAL, POISSON
from bayesift.models.families import Family

# So many draws serve, once they have the mean and the sd of all,
_DRAWS = 64
# if the uncertainty of the mean is at most this share of the variance of the noise.
_MOST_UNCERTAINTY = 0.25
# A greater mean takes too many terms.
_MOST_MEAN = 500.0


def count_quantiles(
    family: Family, eta: np.ndarray, parameters: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Of shape (rows, levels), with NaN in the rows for which summing would not do."""
    found = np.full((len(eta), len(levels)), np.nan)
    if type(family).row_formula not in (POISSON, NEGATIVE_BINOMIAL):
        return found
    taken = np.linspace(0, eta.shape[1] - 1, _DRAWS).astype(int)
    spreads = 1 / parameters[0] if len(parameters) else np.full(eta.shape[1], 1e-12)
    spread = spreads[taken] * spreads.mean() / spreads[taken].mean()
    mean, some = eta.mean(axis=1), eta[:, taken]
    variance = np.maximum(np.einsum("is,is->i", eta, eta) / eta.shape[1] - mean**2, 0)
    centre = np.exp(mean.clip(-100, 100))
    sure = variance < np.minimum(_MOST_UNCERTAINTY * (1 / centre + spread.mean()), 0.1)
    rows = np.flatnonzero(sure & (centre * (1 + spread.mean()) < _MOST_MEAN))
    some = some[rows] - some[rows].mean(axis=1, keepdims=True)
    stretch = np.sqrt(variance[rows] / np.maximum(some.var(axis=1), 1e-300))
    found[rows] = _summed(centre[rows, None] * np.exp(stretch[:, None] * some), spread, levels)
    return found


def _summed(means: np.ndarray, spread: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For equal mixtures of negative binomials, (rows, draws), whose ``spread`` is 1/r."""
    chance, ratio = np.exp(-np.log1p(spread * means) / spread), means / (1 + spread * means)
    below, found = np.zeros(len(means)), np.zeros((len(means), len(levels)))
    rows = np.arange(len(means))
    for count in range(int(40 * _MOST_MEAN)):
        below += chance.mean(axis=1)
        found[rows] += (short := below[:, None] < levels)
        if (going := short.any(axis=1)).sum() <= 0.75 * len(rows):
            rows, below, chance, ratio = rows[going], below[going], chance[going], ratio[going]
        if not len(rows):
            break
        chance *= ratio
        chance *= (1 + count * spread) / (count + 1)
    found[rows[below < levels.max()]] = np.nan
    return found
