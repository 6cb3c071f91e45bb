"""Products of long rows, and Cholesky factors of small matrices that grow a row at a time."""

import math

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel

FAST = {"contract", "reassoc", "nsz"}
#: A column is dependent on others that leave less than this share of its sum of squares.
DEPENDENT = 1e-12


@inner_kernel(fastmath=FAST, forceinline=True, _nrt=False)
def row_dot(rows: np.ndarray, row: int, vector: np.ndarray) -> float:
    """``rows[row] @ vector``, over the length of ``vector``."""
    total = 0.0
    for i in range(len(vector)):
        total += rows[row, i] * vector[i]
    return total


@inner_kernel(fastmath=FAST, forceinline=True, _nrt=False)
def add_row(rows: np.ndarray, row: int, times: float, out: np.ndarray) -> None:
    """``out += times * rows[row]``."""
    for i in range(len(out)):
        out[i] += times * rows[row, i]


@inner_kernel(forceinline=True, _nrt=False)
def copy(source: np.ndarray, out: np.ndarray) -> None:
    """``out[:] = source``, which numba compiles slowly and does not vectorise."""
    for i in range(len(out)):
        out[i] = source[i]


@inner_kernel(error_model="numpy", _nrt=False)
def extend(matrix: np.ndarray, index: np.ndarray, first: int, end: int, factor: np.ndarray) -> bool:
    """Fill the rows ``first:end`` of the lower Cholesky factor of ``matrix[index][:, index]``.

    Returns whether those columns are independent. A pivot that is not is raised to the least.
    """
    independent = True
    for a in range(first, end):
        for b in range(a + 1):
            value = matrix[index[a], index[b]]
            for c in range(b):
                value -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = value / factor[b, b]
            else:
                least = max(DEPENDENT * matrix[index[a], index[a]], 1e-300)
                independent &= value > least
                factor[a, a] = math.sqrt(max(value, least))
    return independent


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
def solve_lower(factor: np.ndarray, first: int, end: int, vector: np.ndarray) -> float:
    """Make ``vector[first:end]`` those entries of L⁻¹·vector, and return their sum of squares."""
    squares = 0.0
    for a in range(first, end):
        value = vector[a]
        for b in range(a):
            value -= factor[a, b] * vector[b]
        vector[a] = value / factor[a, a]
        squares += vector[a] ** 2
    return squares


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
def solve_upper(factor: np.ndarray, size: int, vector: np.ndarray) -> None:
    """Replace ``vector[:size]`` by L⁻ᵀ times it."""
    for a in range(size - 1, -1, -1):
        vector[a] = value = vector[a] / factor[a, a]
        for b in range(a):
            vector[b] -= factor[a, b] * value


@inner_kernel(error_model="numpy", forceinline=True, _nrt=False)
def log_diagonal(factor: np.ndarray, size: int) -> float:
    """Half the log-determinant of LL'."""
    total, product = 0.0, 1.0
    for a in range(size):
        product *= factor[a, a]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)
