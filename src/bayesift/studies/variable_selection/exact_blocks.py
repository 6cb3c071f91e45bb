"""A correlated design whose exact posterior can be had far beyond the reach of enumeration.

When blocks of columns are orthogonal to each other and to the ones, y'Pγy is a sum over blocks.
Under the Jeffreys prior and a uniform model prior the blocks are then independent given g and σ²,
which leaves one small enumeration per block and an integral in two dimensions.
"""

from itertools import product

import numpy as np
from scipy.special import logsumexp


def orthogonalise_blocks(X: np.ndarray, size: int) -> np.ndarray:
    """Make each run of `size` columns orthogonal to the ones and to the other runs.

    The sample covariance inside a run is kept.
    """
    centred = X - X.mean(axis=0)
    basis = np.linalg.qr(centred)[0]
    runs = [slice(start, start + size) for start in range(0, X.shape[1], size)]
    return np.hstack([basis[:, run] @ np.linalg.qr(centred[:, run], mode="r") for run in runs])


def block_inclusion(X: np.ndarray, y: np.ndarray, size: int) -> np.ndarray:
    """Return the inclusion probabilities, of shape (p,), for X from `orthogonalise_blocks`."""
    n, total = len(y), y @ y
    models = np.array(list(product([False, True], repeat=size)))
    # With c = g / (2σ²(1+g)), a model's term is exp(c·y'Pγy) · (1+g)^(−k/2): a matrix product.
    c = np.exp(np.arange(-22, 14, 0.5 * np.sqrt(2 / n)))[:, None] * n / total
    g = np.exp(np.arange(-22, 22, 0.1))
    by_size = (1 + g) ** (-models.sum(axis=1)[:, None] / 2)
    precision = c * (1 + g) / g
    logs = n / 2 * np.log(precision) - precision * total + c * n * y.mean() ** 2
    logs += np.log(g) - 1.5 * np.log1p(g)
    blocks = []
    for block in np.split(X, X.shape[1] // size, axis=1):
        explained = np.array([_explained(block[:, model], y) for model in models])
        by_fit = np.exp(c * (explained - explained.max()))
        logs += np.log(by_fit @ by_size) + c * explained.max()
        blocks.append(by_fit)
    weights = np.exp(logs - logsumexp(logs))
    probabilities = [
        np.sum(by_fit * ((weights / (by_fit @ by_size)) @ by_size.T), axis=0) for by_fit in blocks
    ]
    return (np.array(probabilities) @ models).ravel()


def _explained(columns: np.ndarray, y: np.ndarray) -> float:
    return float(np.sum((np.linalg.qr(columns)[0].T @ y) ** 2))
