"""Rows that are neighbours on a map."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayesift.data.proximity.places import Places, distances
from bayesift.data.rows import Rows
from bayesift.models.noise.spectral import Spectral

if TYPE_CHECKING:
    from bayesift.models.response import ResponseModel

# The nodes are at most this far apart in the logarithm of the range, unless there would be more
# of them than the most, or their eigenvectors would hold more numbers than that.
_SPACING, _FEWEST_NODES, _MOST_NODES, _MOST_CELLS = 0.33, 7, 41, 2.9e8
# The least range lies between these shares of the greatest.
_NARROWEST, _WIDEST = 1e-6, 0.5
# How steeply the log prior of θ falls past the last cell.
_WALL = 1e3


class Spatial(Spectral):
    """K is exp(−distance / range).

    The range is uniform in its logarithm, from the median distance to the nearest neighbour up to
    the greatest distance. Each range needs an eigendecomposition, so it is integrated by a
    Gauss–Legendre rule. Each node has a cell as wide as its weight, throughout which K is the
    node's. ``theta[1]`` counts cells, from 0 in the middle.
    """

    names, scope = ("rho", "range"), "between neighbours"

    def __init__(self, places: Places) -> None:
        self._points, codes = places.distinct
        super().__init__(codes)
        self._axes, self._on_globe = places.names, places.latitude is not None
        low, high = self._limits()
        self.bounds = np.array([0, low]), np.array([1, high])
        width = np.log(high / low)
        most = min(_MOST_NODES, _MOST_CELLS / len(self._points) ** 2)
        count = int(np.clip(np.pi / 2 * width / _SPACING + 1, _FEWEST_NODES, most - 1)) | 1
        nodes, weights = np.polynomial.legendre.leggauss(count)
        self._ranges, self._chances = low * np.exp(width * (nodes + 1) / 2), weights / 2
        #: The ends of the cells, in θ and in the logarithm of the range.
        self._ends = np.arange(count + 1) - count / 2
        self._log_ends = np.log(low) + width * np.r_[0, np.cumsum(self._chances)]

    def _limits(self) -> tuple[float, float]:
        apart = distances(self._points, self._points, self._on_globe)
        high = float(apart.max()) or 1.0
        np.fill_diagonal(apart, np.inf)
        return float(np.clip(np.median(apart.min(axis=1)), _NARROWEST * high, _WIDEST * high)), high

    @property
    def discrete(self) -> np.ndarray:
        return np.array([False, True])

    def constrain(self, theta: np.ndarray) -> np.ndarray:
        values, last = super().constrain(theta), self._ends[-1] - 1e-6
        values[1] = np.exp(np.interp(np.clip(theta[1], -last, last), self._ends, self._log_ends))
        return values

    def log_prior(self, theta: np.ndarray) -> float:
        chance = self._chances[np.searchsorted(self._ends[1:-1], theta[1])]
        beyond = max(abs(theta[1]) - self._ends[-1], 0)
        return super().log_prior(theta[:1]) + float(np.log(chance) - _WALL * beyond)

    def _number(self, values: np.ndarray) -> int:
        return int(np.searchsorted(self._log_ends[1:-1], np.log(values[1])))

    def _of(self, number: int, points: np.ndarray) -> np.ndarray:
        """K between some points and the sites."""
        K = distances(points, self._points, self._on_globe)
        K /= -self._ranges[number]
        return np.exp(K, out=K)

    def _among_sites(self, number: int) -> np.ndarray:
        return self._of(number, self._points)

    def _with_new(self, number: int, new: Rows) -> tuple[np.ndarray, np.ndarray]:
        assert isinstance(new.proximity, Places)
        between = np.nan_to_num(self._of(number, new.proximity.points), copy=False)
        return between, np.ones(len(between))

    def _separations(self) -> np.ndarray:
        from scipy.spatial.distance import pdist

        return pdist(self._points)

    def describe(self, estimate: Callable[[str], str]) -> list[str]:
        by = " by " + " and ".join(self._axes) if self._axes[0] != "space" else ""
        unit = "km on the globe" if self._on_globe else "the coordinates' units"
        return [
            f"Rows lie at {len(self._points):,} places{by}. The spatial share of the noise's "
            f"variance: {estimate('rho')} The distance, in {unit}, at which its correlation falls "
            f"to 0.37: {estimate('range')}"
        ]

    def declare(self, response: ResponseModel) -> None:
        response.add_parameter("rho", 0.5)
        response.add_length("range", *np.array(self.bounds)[:, 1])
