"""Weights w on an ascending grid, such that ``w @ f`` is the integral of f."""

import numpy as np


def cell_widths(grid: np.ndarray, period: float | None = None) -> np.ndarray:
    """Each point stands for a cell that reaches halfway to its neighbours.

    On a line the two end cells reach as far outwards. On a circle the ends are neighbours.
    """
    steps = np.diff(grid)
    before, after = steps[[0, -1]] if period is None else [max(period - np.ptp(grid), 0.0)] * 2
    return (np.append(before, steps) + np.append(steps, after)) / 2


def trapezoid_weights(grid: np.ndarray) -> np.ndarray:
    """The trapezoid rule, whose cells stop at the first point and at the last."""
    return cell_widths(grid, np.ptp(grid))


def running_integrals(values: np.ndarray, weights: np.ndarray, turns: int = 1) -> np.ndarray:
    """Return C, (n, turns·T + 1), whose differences are the curves' integrals over index ranges.

    The constant of integration makes each row's mean zero. That keeps the columns short, and the
    rounding error of their Gram matrix with them.
    """
    C = np.zeros((len(values), turns * len(weights) + 1))
    np.cumsum(np.tile(values * weights, turns), axis=1, out=C[:, 1:])
    C -= C.mean(axis=1, keepdims=True)
    return C
