"""How the wide sampler learns, during tuning, which terms are worth looking at.

Nothing here affects what is sampled, only how fast, so approximations are harmless.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, softmax

from bayesift.custom_steps.selection.evidence import Evidence

# A term joins a working set this many times as often as it is expected in the model,
_EAGERNESS = 32.0
# this many more terms join at random,
_EXPLORERS = 16.0
# and a set is kept to about this many terms, plus three for each in the model.
_BUDGET = 96.0
_MOST_SWAPS = 16


def interest(evidence: Evidence, gamma: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For every term, about how likely it is to be added to the model or to replace a member."""
    r, space, widths = evidence.regression, evidence.space, evidence.widths[:-1]
    inside = gamma.astype(bool)
    active = np.flatnonzero(np.repeat(inside, widths))
    k, terms = len(active), int(inside.sum())
    basis, triangle = np.linalg.qr(r.columns[active].T)
    explained = r.responses @ basis
    residuals = r.responses - explained @ basis.T
    # The rows of R⁻¹ are the directions that the model loses with each of its columns.
    leaving = rng.permutation(k)[:_MOST_SWAPS]
    directions = solve_triangular(triangle, np.eye(k))[leaving] if k else np.empty((0, 0))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    products = np.vstack([residuals, basis.T]) @ r.columns.T
    norms = np.einsum("ij,ij->i", r.columns, r.columns) - (products[2:] ** 2).sum(axis=0)
    rss, fit = residuals[1] @ residuals[1], explained[0] @ explained[0]

    def log_weights(size: int, along: np.ndarray, lost: np.ndarray) -> np.ndarray:
        norm = norms + along**2
        gains = (products[:2] + lost[:, None] * along) ** 2 / np.maximum(norm, 1e-12)
        gains = np.add.reduceat(gains * (norm > 1e-12), space.starts[:-1], axis=1)
        before, sizes = rss + lost[1] ** 2, size + widths
        sizes[inside | (sizes > space.max_columns)] = -1
        left = np.maximum(before - gains[1], 1e-12 * before)
        fits = np.maximum(fit - lost[0] ** 2, 0) + gains[0]
        return evidence.score(sizes, left, fits)[0] + space.log_odds

    current = evidence.score(np.array([k]), np.array([rss]), np.array([fit]))[0, 0]
    chance = np.zeros(evidence.p)
    if terms < space.max_terms:
        step = space.size_log_prior[terms + 1] - space.size_log_prior[terms]
        chance += expit(log_weights(k, np.zeros(len(norms)), np.zeros(2)) - current + step)
    owners = np.searchsorted(space.starts, active[leaving], side="right") - 1
    for direction, owner in zip(directions, owners, strict=True):
        weights = log_weights(k - 1, direction @ products[2:], explained @ direction)
        weights[owner] = current + space.log_odds[owner]
        chance += softmax(weights) * k / len(leaving)
    return chance


def joining_chances(expected: np.ndarray, terms: float) -> np.ndarray:
    """Each term's chance of joining a working set, from how often it is expected in the model."""
    eagerness = _EAGERNESS
    while np.minimum(eagerness * expected, 1).sum() > _BUDGET + 3 * terms:
        eagerness /= 2
    chance = np.minimum(eagerness * expected + _EXPLORERS / len(expected), 1)
    # Rounded, so that the last bits of a threaded matrix product cannot change the chain.
    return np.minimum(2.0 ** (np.round(4 * np.log2(chance)) / 4), 1 - 1e-9)
