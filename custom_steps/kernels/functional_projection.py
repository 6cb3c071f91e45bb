"""The sum of K intervals that is nearest to a function f, in weighted L².

An interval (lo, hi) holds the grid points lo to hi − 1, and may have hi ≤ reach[lo]. W and F are
the running sums of w and of w·f, from 0. Given the intervals, the best heights solve Ah = b, where
A holds the weights of the overlaps and b those of f. The *gain* b'A⁻¹b is ‖f‖² less the loss.
"""

import math

import numpy as np
from numba import njit

from bayesift.custom_steps.kernels.functional_gibbs import back_solve, cholesky_solve


@njit(cache=True)
def best_disjoint(W: np.ndarray, F: np.ndarray, reach: np.ndarray, K: int) -> np.ndarray:
    """Return the best K or fewer disjoint intervals, by dynamic programming in O(KT²)."""
    T = len(reach)
    gain = np.zeros((K + 1, T + 1))
    stop = np.zeros((K + 1, T + 1), np.int64)
    for k in range(1, K + 1):
        for lo in range(T - 1, -1, -1):
            gain[k, lo] = gain[k, lo + 1]
            for hi in range(lo + 1, reach[lo] + 1):
                value = (F[hi] - F[lo]) ** 2 / (W[hi] - W[lo]) + gain[k - 1, hi]
                if value > gain[k, lo]:
                    gain[k, lo], stop[k, lo] = value, hi
    ends = np.empty((K, 2), np.int64)
    found = lo = 0
    while found < K and lo < T:
        hi = stop[K - found, lo]
        if hi:
            ends[found, 0], ends[found, 1] = lo, hi
            found += 1
        lo = max(hi, lo + 1)
    return ends[:found]


@njit(cache=True)
def _gain(W: np.ndarray, F: np.ndarray, ends: np.ndarray, A: np.ndarray, b: np.ndarray) -> float:
    """Return the gain, or −1 if one interval is a combination of the others."""
    K = len(ends)
    for i in range(K):
        b[i] = F[ends[i, 1]] - F[ends[i, 0]]
        for j in range(i + 1):
            A[i, j] = max(W[min(ends[i, 1], ends[j, 1])] - W[max(ends[i, 0], ends[j, 0])], 0.0)
    cholesky_solve(A, b, K)
    gain = 0.0
    for i in range(K):
        if A[i, i] ** 2 < 1e-11 * (W[ends[i, 1]] - W[ends[i, 0]]):
            return -1.0
        gain += b[i] ** 2
    return gain


@njit(cache=True)
def anneal(
    W: np.ndarray,
    F: np.ndarray,
    reach: np.ndarray,
    start: np.ndarray,
    temperatures: np.ndarray,
    n_moves: int,
    margin: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best intervals met from `start` on, and their heights.

    Makes `n_moves` Metropolis moves at each temperature. A gain counts as better only by more than
    `margin`, so that rounding cannot exchange the start for overlapping intervals of the same sum.
    """
    K, T = len(start), len(reach)
    A, b = np.empty((K, K)), np.empty(K)
    ends, best = start.copy(), start.copy()
    gain = record = _gain(W, F, ends, A, b)
    for temperature in temperatures:
        for _ in range(n_moves):
            k = int(rng.random() * K)
            lo, hi = old = ends[k, 0], ends[k, 1]
            u = rng.random()
            step = int(T ** rng.random()) * (1 if rng.random() < 0.5 else -1)
            if u < 0.6:
                lo, hi = (lo + step, hi) if u < 0.3 else (lo, hi + step)
            elif u < 0.8:
                # An end of another interval: the same sum can often be written in several ways.
                end = ends[int(rng.random() * K), int(rng.random() * 2)]
                lo, hi = (end, hi) if u < 0.7 else (lo, end)
            else:
                lo = int(rng.random() * T)
                hi = lo + step
            lo, hi = min(lo, hi), max(lo, hi)
            if not (0 <= lo < hi <= T and hi <= reach[lo]):
                continue
            ends[k, 0], ends[k, 1] = lo, hi
            value = _gain(W, F, ends, A, b)
            if value >= 0.0 and value - gain > temperature * math.log(1.0 - rng.random()):
                gain = value
                if gain > record + margin:
                    record, best = gain, ends.copy()
            else:
                ends[k, 0], ends[k, 1] = old
    _gain(W, F, best, A, b)
    back_solve(A, b)
    return best, b
