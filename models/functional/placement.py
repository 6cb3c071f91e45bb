"""Where one interval lies a priori, as a table by its first grid point and its length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesift.data.errors import DataError
from bayesift.models.functional.settings import Belief, in_steps

# Headers are often rounded, which must not decide whether a point is in an interval.
_SLACK = 0.05


class Placement(NamedTuple):
    """Entry [i, j] of a table is for the interval of j + 1 points that starts at ``first + i``."""

    first: int
    log_place: np.ndarray
    positive: np.ndarray | None
    start_cdf: np.ndarray
    coverage: np.ndarray


def reach(
    grid: np.ndarray, max_half_width: float | None, period: float | None = None
) -> np.ndarray:
    """For each first point, one past the last that an interval may hold. On a circle, up to 2T."""
    size = len(grid)
    whole = np.full(size, size) if period is None else np.arange(size) + size
    if max_half_width is None:
        return whole
    points = in_steps((grid if period is None else np.append(grid, grid + period)) - grid[0], grid)
    ends = np.round(points[:size] + 2 * max_half_width + _SLACK, 5)
    return np.minimum(np.searchsorted(points, ends, "right"), whole)


def adaptive_placement(
    widths: np.ndarray,
    stops: np.ndarray,
    periodic: bool,
    width: float,
    beliefs: Sequence[Belief],
    own: Belief | None = None,
) -> Placement:
    """Intervals of exponential width that fall anywhere on a circle, or on a line that is then cut.

    So every point, at the ends too, is equally likely to be covered. `widths` are the cells', and
    `stops` is the :func:`reach`. With `own`, the interval is that region's instead: inside it, and
    weighted by the square of the share that it covers.
    """
    size, weights = len(widths), np.tile(widths / widths.sum(), 1 + periodic)
    edges = np.append(0.0, np.cumsum(weights))
    opening, closing, starts = weights.copy(), weights.copy(), np.arange(size)
    if own is not None:
        starts = np.arange(own.first, own.last + 1)
        stops = np.minimum(np.append(stops, stops + size), own.last + 1)
    elif not periodic:
        # What would have begun before the domain begins at its first point.
        opening[0] += width
        closing[-1] += width
    table = np.zeros((len(starts), (stops[starts] - starts).max()))
    positive = np.full(table.shape, 0.5) if any(belief.sign for belief in beliefs) else None
    for row, start in enumerate(starts):
        last = np.arange(start, stops[start])
        span = edges[last + 1] - edges[start]
        shape = span**2 if own else np.exp(-(span - weights.min()) / width)
        by_sign = np.ones((2, len(last)))
        for belief in beliefs:
            if belief.sign or not belief.matters:
                inside = (last - belief.first) % size <= belief.last - belief.first
                against = slice(None) if not belief.sign else int(belief.sign > 0)
                by_sign[against, np.logical_or.accumulate(inside)] *= 1 - belief.strength
        if own and own.sign:
            by_sign[int(own.sign > 0)] = 0.0
        both = by_sign.sum(axis=0)
        table[row, : len(last)] = opening[start] * closing[last] * shape * both
        if positive is not None:
            np.divide(by_sign[0], both, out=positive[row, : len(last)], where=both > 0)
    if not table.any():
        raise DataError(
            "The regions leave no room for an interval: some of strength 1 contradict each other, "
            "or rule out the whole domain. Lower a strength, or shorten a region."
        )
    return _normalised(int(starts[0]), table, positive, size)


def published_ends(grid: np.ndarray, max_half_width: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return lo and hi by [m, ℓ − 1], with ℓ in mean steps. By default ℓ ≤ ¼ of the domain."""
    points = in_steps(grid - grid[0], grid)
    most = points[-1] / 4 if max_half_width is None else max_half_width
    if most > points[-1] + 1:
        raise DataError("max_half_width is longer than the domain. Give it in the units of t.")
    half_widths = np.arange(1, max(int(most + _SLACK), 1) + 1) + _SLACK
    lo = np.searchsorted(points, np.round(points[:, None] - half_widths, 5), "left")
    hi = np.searchsorted(points, np.round(points[:, None] + half_widths, 5), "right")
    return lo, hi


def published_placement(lo: np.ndarray, hi: np.ndarray) -> Placement:
    """The law that uniform m and ℓ give an interval. Near an end, several pairs give the same."""
    table = np.zeros((len(lo), (hi - lo).max()))
    np.add.at(table, (lo, hi - lo - 1), 1.0)
    return _normalised(0, table, None, len(lo))


def _normalised(first: int, table: np.ndarray, positive: np.ndarray | None, size: int) -> Placement:
    table /= table.sum()
    coverage = np.zeros(3 * size)
    for start, row in enumerate(table, first):
        coverage[start : start + len(row)] += np.cumsum(row[::-1])[::-1]
    start_cdf = np.cumsum(table.sum(axis=1))
    # Rounding must not leave a chance of a start beyond the last possible one.
    start_cdf[start_cdf == start_cdf[-1]] = 1.0
    with np.errstate(divide="ignore"):
        np.log(table, out=table)
    return Placement(
        first, table, positive, start_cdf, coverage.reshape(3, size).sum(0).clip(max=1)
    )
