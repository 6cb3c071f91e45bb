"""How far a new curve lies from the training curves.

The distance is Mahalanobis's, with a ridge added to the curves' covariance. A large ridge sees a
curve that goes too far in a usual direction, and a small one a shape that no training curve has.
Each is measured against the furthest that a training curve lies from the others.
"""

import numpy as np

#: A curve is outside if it lies this many times as far out as any training curve.
LIMIT = 1.5
# As shares of the curves' largest variance.
_RIDGES = 10.0 ** np.arange(0, -13, -2)
_MOST_CURVES = 500


class Envelope:
    """The training curves' extent."""

    def __init__(self, curves: np.ndarray) -> None:
        # A curve that is left out must not leave a copy behind.
        curves = np.unique(curves, axis=0)
        step = -(-len(curves) // _MOST_CURVES)
        some = curves[::step]
        self._centre, self._unit = some.mean(axis=0), np.ptp(curves, axis=0).max()
        basis, s, self._directions = np.linalg.svd(
            (some - self._centre) / self._unit, full_matrices=False
        )
        self._variances, self._ridges = s[:, None] ** 2, _RIDGES * s[0] ** 2
        # By Sherman and Morrison, with the mean as well as the covariance taken from the others.
        share, factor = self._variances / (self._variances + self._ridges), 1 - 1 / len(some)
        leverage = basis**2 @ share / factor
        left_out = leverage / (factor * np.maximum(1 - leverage, 1e-15))
        self._furthest = np.vstack([left_out, self._squares(curves)]).max(axis=0)

    def _squares(self, curves: np.ndarray) -> np.ndarray:
        """Squared distances, (curve, ridge)."""
        centred = (curves - self._centre) / self._unit
        scores = centred @ self._directions.T
        rest = np.sum((centred - scores @ self._directions) ** 2, axis=1, keepdims=True)
        return scores**2 @ (1 / (self._variances + self._ridges)) + rest / self._ridges

    def distance(self, curves: np.ndarray) -> np.ndarray:
        """For each curve, as a multiple of the furthest training curve's."""
        with np.errstate(over="ignore"):
            return np.sqrt((self._squares(curves) / self._furthest).max(axis=1))
