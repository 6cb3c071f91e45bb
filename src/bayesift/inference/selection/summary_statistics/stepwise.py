"""Stepwise searches for the few things that explain the scores: effects, and outlying scores.

Each candidate is a row of a whitened design, and is kept if it lowers the sum of squares by more
than its price.
"""

from collections.abc import Callable

import numpy as np

_MOST_STEPS = 30


def forward(X: np.ndarray, y: np.ndarray, price: float, p: int) -> np.ndarray:
    """The rows of ``X`` that forward selection takes. The first ``p`` rows are effects.

    Row p + j, if there is one, says that score j is an outlier. It brings in row j as its rival,
    since an effect that another one masks also shows as a score that its neighbours contradict.
    """
    lengths = np.einsum("ij,ij->i", X, X)
    norms, residual, basis = lengths.copy(), y.copy(), np.empty((0, len(y)))
    chosen: list[int] = []
    for _ in range(_MOST_STEPS):
        usable = norms > 1e-8 * lengths
        gains = usable * (X @ residual) ** 2 / np.where(usable, norms, 1.0)
        if gains[best := int(gains.argmax())] <= price:
            break
        for j in (best, best % p):
            if norms[j] > 1e-8 * lengths[j]:
                direction = X[j] - (basis @ X[j]) @ basis
                direction /= np.linalg.norm(direction)
                basis, chosen = np.vstack([basis, direction]), [*chosen, j]
                residual -= (direction @ residual) * direction
                norms -= (X @ direction) ** 2
    return np.array(chosen, int)


def backward(
    X: np.ndarray,
    y: np.ndarray,
    chosen: np.ndarray,
    prices: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Those of the ``chosen`` rows that are worth their ``prices(rows, coefficients)``."""
    while len(chosen):
        inverse = np.linalg.pinv(X[chosen].T)
        sizes = inverse @ y
        worth = sizes**2 / (inverse**2).sum(axis=1) - prices(chosen, sizes)
        if worth.min() > 0:
            break
        chosen = np.delete(chosen, worth.argmin())
    return chosen
