"""The sum of K intervals that is nearest to a function f, in weighted L².

An interval (lo, hi) holds the grid points lo to hi − 1, and may have hi ≤ reach[lo]. W and F are
the running sums of w and of w·f, from 0. Given the intervals, the best heights solve Ah = b, where
A holds the weights of the overlaps and b those of f. The *gain* b'A⁻¹b is ‖f‖² less the loss.
"""

import math

import numpy as np

from bayesift.custom_steps.kernels.compiling import inner_kernel, kernel
from bayesift.custom_steps.kernels.dense import solve_upper
from bayesift.custom_steps.kernels.functional.gibbs import cholesky_solve


def best_disjoint(W: np.ndarray, F: np.ndarray, reach: np.ndarray, K: int) -> np.ndarray:
    """Return the best K or fewer disjoint intervals, by dynamic programming in O(KT²)."""
    T = len(reach)
    gain = np.zeros((K + 1, T + 1))
    stop = np.zeros((K + 1, T + 1), np.int64)
    for lo in range(T - 1, -1, -1):
        his = slice(lo + 1, reach[lo] + 1)
        values = (F[his] - F[lo]) ** 2 / (W[his] - W[lo]) + gain[:-1, his]
        # The first choice is to start no interval here.
        choices = np.hstack([gain[1:, lo + 1, None], values])
        best = choices.argmax(axis=1)
        gain[1:, lo], stop[1:, lo] = choices.max(axis=1), np.where(best, lo + best, 0)
    ends = np.empty((K, 2), np.int64)
    found = lo = 0
    while found < K and lo < T:
        hi = stop[K - found, lo]
        if hi:
            ends[found, 0], ends[found, 1] = lo, hi
            found += 1
        lo = max(hi, lo + 1)
    return ends[:found]


@inner_kernel()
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


@inner_kernel()
def _neighbour(
    ends: np.ndarray, trial: np.ndarray, reach: np.ndarray, rng: np.random.Generator
) -> bool:
    """Write a random neighbour of `ends` into `trial`, and say whether it is allowed."""
    K, T = len(ends), len(reach)
    k, side = divmod(int(rng.random() * 2 * K), 2)
    other, far = divmod(int(rng.random() * 2 * K), 2)
    u = rng.random()
    step = int(T ** rng.random()) * (1 if rng.random() < 0.5 else -1)
    for i in range(K):
        for j in range(2):
            # Intervals that meet at a point keep meeting.
            trial[i, j] = ends[i, j] + step * (u < 0.2 and ends[i, j] == ends[k, side])
    if u >= 0.8:
        trial[k, 0] = int(rng.random() * (T + 1))
        trial[k, 1] = trial[k, 0] + step
    elif u >= 0.7:
        trial[k, side], trial[other, far] = ends[other, far], ends[k, side]
    elif u >= 0.55:
        trial[k, side] = ends[other, far]
    elif u >= 0.2:
        trial[k, side] += step
    for i in range(K):
        lo, hi = min(trial[i, 0], trial[i, 1]), max(trial[i, 0], trial[i, 1])
        if not (0 <= lo < hi <= T and hi <= reach[lo]):
            return False
        trial[i, 0], trial[i, 1] = lo, hi
    return True


@kernel()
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
    K = len(start)
    A, b = np.empty((K, K)), np.empty(K)
    ends, trial, best = start.copy(), start.copy(), start.copy()
    gain = record = _gain(W, F, ends, A, b)
    for temperature in temperatures:
        for _ in range(n_moves):
            if not _neighbour(ends, trial, reach, rng):
                continue
            value = _gain(W, F, trial, A, b)
            if value >= 0.0 and value - gain > temperature * math.log(1.0 - rng.random()):
                gain, ends, trial = value, trial, ends
                if gain > record + margin:
                    record, best = gain, ends.copy()
    _gain(W, F, best, A, b)
    solve_upper(A, len(b), b)
    return best, b
