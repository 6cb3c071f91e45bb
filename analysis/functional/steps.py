"""The step estimate: the sum of a few intervals that is nearest to the posterior mean."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.functional.projection import anneal, best_disjoint

# Each round cools through these multiples of the disjoint optimum's loss per interval.
_COOLING = np.geomspace(3.0, 1e-3, 30)
_ROUNDS = 8
_MOVES_PER_INTERVAL = 100


class Steps(NamedTuple):
    """Interval k holds the grid points ``first[k]`` to ``last[k]``. Overlapping heights add."""

    first: np.ndarray
    last: np.ndarray
    height: np.ndarray


def step_functions(
    first: np.ndarray, last: np.ndarray, height: np.ndarray, size: int
) -> np.ndarray:
    """Sum intervals along the last axis, into (..., size). Uncovered points are exactly 0."""
    values = np.zeros((*height.shape[:-1], size))
    flat, t = values.reshape(-1, size), np.arange(size)
    for k in range(height.shape[-1]):
        start, end, rise = (array[..., k].reshape(-1, 1) for array in (first, last, height))
        used = np.flatnonzero(rise)
        flat[used] += ((start[used] <= t) & (t <= end[used])) * rise[used]
    return values


def project(mean: np.ndarray, weights: np.ndarray, n_intervals: int, reach: np.ndarray) -> Steps:
    """Minimise Σ weights·(steps − mean)² over sums of at most `n_intervals` intervals.

    Simulated annealing starts from the exact optimum over disjoint intervals, so the result is
    never worse than that. An interval that starts at j ends before ``reach[j]``. The generator's
    seed is fixed, so that a fit always gives the same estimate.
    """
    size = np.abs(mean).max()
    if n_intervals == 0 or size == 0:
        return Steps(np.empty(0, int), np.empty(0, int), np.empty(0))
    f, w = mean / size, weights / weights.sum()
    W, F = np.append(0.0, np.cumsum(w)), np.append(0.0, np.cumsum(w * f))
    ends = best_disjoint(W, F, reach, n_intervals)
    lo, hi = ends.T
    total = w @ f**2
    loss = max(total - np.sum((F[hi] - F[lo]) ** 2 / (W[hi] - W[lo])), 0.0)
    temperatures = np.tile(_COOLING, _ROUNDS) * loss / len(ends)
    n_moves, rng = _MOVES_PER_INTERVAL * len(ends), np.random.default_rng(0)
    ends, height = anneal(W, F, reach, ends, temperatures, n_moves, 1e-9 * total, rng)
    order = np.lexsort(ends.T[::-1])
    order = order[np.abs(height[order]) > 1e-9]
    return Steps(ends[order, 0], ends[order, 1] - 1, height[order] * size)
