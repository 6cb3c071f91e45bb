"""Products with a design X in compressed sparse rows, at a cost that ignores its zeros."""

import numpy as np

from bayesift.custom_steps.kernels.compiling import kernel


@kernel()
def cross_products(
    starts: np.ndarray, column: np.ndarray, entry: np.ndarray, weight: np.ndarray, size: int
) -> np.ndarray:
    """X'WX, where X has ``size`` columns."""
    out = np.zeros((size, size))
    for i in range(len(weight)):
        for a in range(starts[i], starts[i + 1]):
            for b in range(starts[i], starts[i + 1]):
                out[column[a], column[b]] += weight[i] * entry[a] * entry[b]
    return out


@kernel()
def row_variances(
    starts: np.ndarray, column: np.ndarray, entry: np.ndarray, covariance: np.ndarray
) -> np.ndarray:
    """The diagonal of X·covariance·X'."""
    out = np.zeros(len(starts) - 1)
    for i in range(len(out)):
        for a in range(starts[i], starts[i + 1]):
            for b in range(starts[i], starts[i + 1]):
                out[i] += entry[a] * covariance[column[a], column[b]] * entry[b]
    return out
