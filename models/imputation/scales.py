"""A variable's *scores*, on which it is regressed, and the way back to its own values."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

#: A number with no more distinct values than this is drawn from among them.
FEW_VALUES = 5
# A normal sample of n has a normal plot whose correlation r gives n·(1 − r) above this less than
# once in a thousand, up to n = 5,000.
_NOT_NORMAL = 4.0
# The map reaches this many standard deviations, along the slope of the outer tenth of the values.
_FAR, _OUTER = 12.0, 0.1
# So many rows at the least or the greatest value make it a floor or a ceiling.
_PILE = 3


class Levels(NamedTuple):
    """A variable that takes some ``values``. Its score is the position of one."""

    values: np.ndarray
    #: What each value is as a predictor of other variables, (features, values).
    coding: np.ndarray

    @classmethod
    def of(cls, observed: np.ndarray, ordered: bool) -> "Levels":
        """A number predicts through its size, and a label through indicators."""
        values, counts = np.unique(observed, return_counts=True)
        coding = np.eye(len(values))[np.arange(len(values)) != counts.argmax()]
        if ordered and len(values) > 1:
            coding = (values[None] - values[0]) / np.ptp(values)
        coding -= (coding @ counts / len(observed))[:, None]
        return cls(values, coding / np.sqrt(coding**2 @ counts / len(observed))[:, None])

    def scores(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.values, values).clip(max=len(self.values) - 1)

    def features(self, scores: np.ndarray) -> np.ndarray:
        return self.coding[:, scores]

    def undone(self, scores: np.ndarray) -> np.ndarray:
        return self.values[scores]


class Numbers(NamedTuple):
    """A measurement. Its score is its standardised value or, if it is far from normal, the normal
    quantile of its rank."""

    #: The knots of the map from scores to values, and those of the map back, which has no ties.
    forth: tuple[np.ndarray, np.ndarray]
    back: tuple[np.ndarray, np.ndarray]
    limits: tuple[float, float]
    whole: bool

    @classmethod
    def of(cls, observed: np.ndarray, confined: bool) -> "Numbers":
        """The values of one that is ``confined`` stay within those observed."""
        x, n = np.sort(observed), len(observed)
        z, width = ndtri((np.arange(n) + 0.625) / (n + 0.25)), x[-1] - x[0]
        unit = (x - x[0]) / width
        if n * (1 - np.corrcoef(unit, z)[0, 1]) < _NOT_NORMAL:
            z = (unit - unit.mean()) / unit.std()
        inner = max(int(_OUTER * n), 1)
        rises = x[[inner, -1]] - x[[0, -1 - inner]]
        slopes = rises / np.maximum(z[[inner, -1]] - z[[0, -1 - inner]], 1e-300)
        scores = np.r_[z[0] - _FAR, z, z[-1] + _FAR]
        knots = np.r_[x[0] - _FAR * slopes[0], x, x[-1] + _FAR * slopes[1]]
        values, place = np.unique(x, return_inverse=True)
        means = np.bincount(place, z) / np.bincount(place)
        back = np.r_[knots[0], values, knots[-1]], np.r_[scores[0], means, scores[-1]]
        own = slice(int(slopes[0] == 0), len(values) + 1 + int(slopes[1] > 0))
        limits = (x[0], x[-1]) if confined else _limits(x)
        return cls((scores, knots), (back[0][own], back[1][own]), limits, not (x % 1).any())

    def scores(self, values: np.ndarray) -> np.ndarray:
        return np.interp(values, *self.back)

    def features(self, scores: np.ndarray) -> np.ndarray:
        return scores[None]

    def undone(self, scores: np.ndarray) -> np.ndarray:
        values = np.minimum(
            np.maximum(np.interp(scores, *self.forth), self.limits[0]), self.limits[1]
        )
        return values.round() if self.whole else values


def _limits(x: np.ndarray) -> tuple[float, float]:
    """What sorted values suggest that the variable cannot pass.

    Their own range would be too narrow where the response decides which are missing.
    """
    low, high = -np.inf, np.inf
    if x[0] >= 0:
        low = x[0] / 2 if (x % 1).any() else np.ceil(x[0] / 2)
        high = 1.0 if x[-1] <= 1 else 100.0 if x[-1] <= 100 else high
    return x[0] if x[_PILE - 1] == x[0] else low, x[-1] if x[-_PILE] == x[-1] else high


Scale = Levels | Numbers
