"""The small regressions behind checks and adjustments, safe for columns of any origin and unit."""

import numpy as np
from scipy.linalg import orth

# A column is a combination of others if they leave less than this share of its length.
_DEPENDENT = 1e-7


def residuals(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """What is left of ``values`` after a regression on an intercept and the ``columns``."""
    values, columns = values - values.mean(axis=0), columns - columns.mean(axis=0)
    spread = np.abs(columns).max(axis=0)
    basis = orth(np.c_[np.ones(len(values)), columns[:, spread > 0] / spread[spread > 0]])
    return values - basis @ (basis.T @ values)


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
