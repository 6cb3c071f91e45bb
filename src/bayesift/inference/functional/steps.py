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

    def integrals(self, cells: np.ndarray) -> np.ndarray:
        """Σₜ cells[i, t] · β(t) for intervals of shape (draw, k), as (i, draw).

        It is exactly 0 where no interval meets a cell that is not 0.
        """
        running = np.cumsum(np.vstack([np.zeros(len(cells)), cells.T, cells.T]), axis=0)
        values = np.zeros((len(self.height), len(cells)))
        for k in np.flatnonzero(self.height.any(axis=0)):
            at = np.flatnonzero(self.height[:, k])
            areas = running[self.last[at, k] + 1] - running[self.first[at, k]]
            values[at] += areas * self.height[at, k, None]
        return values.T


def step_functions(
    first: np.ndarray, last: np.ndarray, height: np.ndarray, size: int
) -> np.ndarray:
    """Sum intervals along the last axis, into (..., size). Uncovered points are exactly 0.

    An interval whose `last` is `size` or more goes on from the first point, as on a circle.
    """
    shape = height.shape[:-1]
    values = np.zeros((int(np.prod(shape)), size))
    first, last, height = (a.reshape(len(values), a.shape[-1]) for a in (first, last, height))
    # Slot by slot, only the covered points are touched, and no rounding reaches the others.
    for k in np.flatnonzero(height.any(axis=0)):
        rows = np.flatnonzero(height[:, k])
        lengths = last[rows, k] - first[rows, k] + 1
        points = np.repeat(first[rows, k] - np.cumsum(lengths) + lengths, lengths)
        points += np.arange(len(points))
        cells = np.repeat(rows * size, lengths) + points % size
        values.ravel()[cells] += np.repeat(height[rows, k], lengths)
    return values.reshape(*shape, size)


def runs(values: np.ndarray, circular: bool) -> Steps:
    """The disjoint stretches on which `values` is constant and not zero."""
    changes = values != np.roll(values, 1)
    changes[0] |= not (circular and changes.any())
    first = np.flatnonzero(changes)
    last = np.append(first[1:], first[0] + len(values)) - 1
    kept = values[first] != 0
    return Steps(first[kept], last[kept], values[first[kept]])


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
