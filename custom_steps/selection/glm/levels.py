"""A normal approximation to a posterior with many levels, and a map that restores their skew.

Each level rests on a few rows, so its coefficient is skewed. Those small errors add up in the
importance weights, and with a hundred levels next to no normal draw is effective. But given the
rest, a level's posterior is a curve on one line, which can be tabulated. Moving a normal draw
along each line, to the same quantile of that curve, leaves weights that are nearly even.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, ndtri_exp, softmax

from bayesift.custom_steps.kernels.selection.glm import newton
from bayesift.custom_steps.kernels.selection.glm.newton import ETA, GRADIENT, WEIGHT, Response

# Distances along a line, in standard deviations. A level with no events has a wall near 0 and a
# long tail, so they are close in the middle and reach far.
_KNOTS = np.sinh(np.linspace(-3.5, 3.5, 113))
# Gauss-Hermite quadrature for N(0, 1). It serves for a standard deviation of η up to about 1.
_HERMITE = ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))
_ROUNDS = 4


class Quadratic(NamedTuple):
    """The quadratic in η that is nearest to the log-likelihood, on average over a normal η."""

    #: The log-likelihood's mean, and the quadratic's value at the mean of η.
    mean: float
    value: float
    gradient: np.ndarray
    weight: np.ndarray


def nearest_quadratic(response: Response, eta: np.ndarray, sd: np.ndarray) -> Quadratic:
    point, sd = np.zeros((4, len(eta))), np.minimum(sd, 1.0)
    mean, derivatives = 0.0, np.zeros((2, len(eta)))
    for node, share in _HERMITE:
        point[ETA] = eta + node * sd
        mean += share * newton.evaluate(response, point)
        derivatives += share * point[GRADIENT : WEIGHT + 1]
    gradient, weight = derivatives
    return Quadratic(mean, mean + weight @ sd**2 / 2, gradient, weight)


class QuantileMap:
    """A one-to-one map of draws z that are about N(0, I), at which η is about ``eta``.

    Line j runs along the unit vector ``directions[j]``, and a step of 1 on it adds ``moves[j]``
    to η. ``log_mass`` is what the lines' own curves add to the normal's log evidence.
    """

    def __init__(
        self, response: Response, eta: np.ndarray, directions: np.ndarray, moves: sparse.csr_array
    ) -> None:
        rows, move, firsts = moves.indices, moves.data, moves.indptr[:-1]
        whole = response.likelihood
        some = whole._replace(y=whole.y[rows], trials=whole.trials[rows])
        response = response._replace(likelihood=some)
        eta, point = eta[rows], np.zeros((4, len(rows)))
        normal = nearest_quadratic(response, eta, np.abs(move))

        # What the quadratic misses of the log-likelihood on each line, by integrating its slope.
        slopes = np.empty((len(_KNOTS), len(firsts)))
        for slope, knot in zip(slopes, _KNOTS, strict=True):
            point[ETA] = eta + knot * move
            newton.evaluate(response, point)
            slope[:] = np.add.reduceat(point[GRADIENT] * move, firsts)
        slopes -= np.add.reduceat(normal.gradient * move, firsts)
        slopes += np.outer(_KNOTS, np.add.reduceat(normal.weight * move**2, firsts))
        widths, middles = np.diff(_KNOTS)[:, None], (_KNOTS[1:] + _KNOTS[:-1])[:, None] / 2
        below, above = np.split((slopes[1:] + slopes[:-1]) / 2 * widths, 2)
        missed = np.r_[
            (below / 2 - np.cumsum(below[::-1], axis=0)[::-1]),
            (np.cumsum(above, axis=0) - above / 2),
        ]

        cells = np.log(widths) - middles**2 / 2
        cells = np.maximum(cells - logsumexp(cells) + missed, -700.0)
        # The prior ties the levels of a factor, so each is drawn towards the others' means.
        apart = (abs(moves) @ abs(moves).T).toarray() == 0
        ties, means = directions @ directions.T * apart, np.zeros(len(firsts))
        for _ in range(_ROUNDS):
            means = middles.ravel() @ softmax(cells - middles * (ties @ means), axis=0)
        cells -= middles * (ties @ means)
        totals = logsumexp(cells, axis=0)
        left = np.logaddexp.accumulate(cells - totals)[:-1]
        right = np.logaddexp.accumulate((cells - totals)[::-1])[::-1][1:]
        scores = np.where(left < right, 1, -1) * ndtri_exp(np.minimum(left, right))
        point[ETA] = eta
        self.log_mass = totals.sum() + newton.evaluate(response, point) - normal.value
        self.log_mass += means @ ties @ means / 2
        self._directions, self._scores = directions, scores.T.copy()
        self._origins = np.tril(ties) @ means

    def apply(self, z: np.ndarray) -> np.ndarray:
        """Move each row of ``z`` in place, and return the logarithms of the Jacobians."""
        knots, log_jacobian = _KNOTS[1:-1], np.zeros(len(z))
        lines = zip(self._directions, self._origins, self._scores, strict=True)
        for direction, origin, scores in lines:
            at = z @ direction - origin
            z += np.outer(np.interp(at, scores, knots - scores), direction)
            stretch = np.r_[1.0, np.diff(scores) / np.diff(knots), 1.0]
            log_jacobian -= np.log(stretch[np.searchsorted(scores, at)])
        return log_jacobian
