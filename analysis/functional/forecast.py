"""What the training curves say of the part of a new curve that is not known yet.

For each draw of β, the integral over the unknown part is one number a curve. It is regressed on the
known part by ridge regressions of several strengths, which look more or less far from the unknown
part. Each is scored by its errors on curves left out one at a time, and those errors are also the
spread of its forecast, as a t with a degree of freedom less than there are curves. So the forecast
is wide where few curves cannot tell, and no covariance of the curves is estimated.
"""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, stdtrit

from bayesift.data.curves.predictors import Predictors
from bayesift.inference.functional.posterior import Posterior

# The distance, as a share of the domain, over which a known point's weight falls by a factor e.
_REACHES = (np.inf, 0.1, 0.02)
# As shares of the known part's largest variance.
_PENALTIES = 10.0 ** np.arange(-4, 1.5)
_MOST_CURVES, _SCORED_DRAWS = 500, 200


class _Ridge(NamedTuple):
    """The fitted values are ``basis @ (shrink * basis.T @ z)``, and new rows lie at ``new``."""

    basis: np.ndarray
    shrink: np.ndarray
    new: np.ndarray

    def left_out_errors(self, z: np.ndarray) -> np.ndarray:
        leverage = 1 / len(z) + self.basis**2 @ self.shrink
        return (z - (self.basis * self.shrink) @ (self.basis.T @ z)) / (1 - leverage[:, None])

    def predict(self, z: np.ndarray) -> np.ndarray:
        return self.new @ (self.basis.T @ z)


def draw_unknown(training: Predictors, posterior: Posterior, new: Predictors) -> np.ndarray:
    """Draws of what the points of the new curves that are NaN add to η, (row, draw)."""
    old, given = (np.hstack([c.values for c in data.curves.values()]) for data in (training, new))
    grids = [curves.grid for curves in training.curves.values()]
    position = np.concatenate([(grid - grid[0]) / np.ptp(grid) for grid in grids])
    values = np.empty((len(given), posterior.draws["intercept"].size))
    for code in np.unique(new.codes):
        rows, integrate = new.codes == code, partial(posterior.joint_integrals, code)
        values[rows] = unknown_integrals(old, given[rows], position, integrate)
    return values


def unknown_integrals(
    training: np.ndarray,
    new: np.ndarray,
    position: np.ndarray,
    integrate: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Draws of the integral of curve times β over each new row's NaN points, (row, draw).

    `position` places each point in its domain, from 0 to 1, and ``integrate(curves)`` gives the
    draws for complete curves. Equal curves get equal draws, whatever other rows come with them.
    """
    values = integrate(np.zeros(new.shape))
    # Rows that share a curve, such as those of one year, say nothing new about curves.
    training = np.unique(training, axis=0)
    training = training[:: -(-len(training) // _MOST_CURVES)]
    patterns, pattern_of = np.unique(np.isnan(new), axis=0, return_inverse=True)
    for code, unknown in enumerate(patterns):
        if unknown.any():
            rows = np.flatnonzero(pattern_of == code)
            known = new[rows][:, ~unknown]
            ridges = list(_ridges(training[:, ~unknown], known, _distances(position, unknown)))
            # The known points seed a row's draws, so they are freed of their origin and unit.
            seeds = ((known - training.min()) / (np.ptp(training) or 1.0)).round(6)
            values[rows] += _draw(integrate(training * unknown), ridges, seeds)
    return values


def _distances(position: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """From each known point to the nearest unknown one."""
    gaps, known = np.r_[-np.inf, np.sort(position[unknown]), np.inf], position[~unknown]
    after = np.searchsorted(gaps, known)
    return np.minimum(gaps[after] - known, known - gaps[after - 1])


def _ridges(training: np.ndarray, new: np.ndarray, distances: np.ndarray) -> Iterator[_Ridge]:
    """The regression on nothing, and then the others."""
    yield _Ridge(np.empty((len(training), 0)), np.empty(0), np.empty((len(new), 0)))
    spread = np.ptp(training, axis=0)
    if not (varies := spread > 0).any():
        return
    centre = training.mean(axis=0)
    training, new = ((values - centre)[:, varies] / spread[varies] for values in (training, new))
    for reach in _REACHES:
        weights = np.exp((distances[varies].min() - distances[varies]) / reach)
        weights /= training.std(axis=0)
        basis, s, directions = np.linalg.svd(training * weights, full_matrices=False)
        scores = (new * weights) @ directions.T
        for penalty in _PENALTIES * s[0] ** 2:
            yield _Ridge(basis, s**2 / (s**2 + penalty), scores * s / (s**2 + penalty))


def _draw(z: np.ndarray, ridges: list[_Ridge], seeds: np.ndarray) -> np.ndarray:
    """Forecast z, (curve, draw), for the new rows, with a regression picked for each draw."""
    (n, count), centre = z.shape, z.mean(axis=0)
    z = z - centre
    if not (unit := np.abs(z).max()):
        return np.tile(centre, (len(seeds), 1))
    z /= unit
    varying = np.flatnonzero(z.any(axis=0))
    scored = z[:, varying[:: -(-len(varying) // _SCORED_DRAWS)]]
    errors = np.array([np.mean(ridge.left_out_errors(scored) ** 2) for ridge in ridges])
    # That the known part says nothing is as likely beforehand as all the rest together.
    log_weights = -(n - 1) / 2 * np.log(errors + 1e-300)
    log_weights[0] += np.log(max(len(ridges) - 1, 1))
    picked = np.random.default_rng(0).choice(len(ridges), count, p=softmax(log_weights))

    t = stdtrit(n - 1, (np.arange(count) + 0.5) / count)
    values = np.array(
        [np.random.default_rng(zlib.crc32(row.tobytes())).permutation(t) for row in seeds]
    )
    for choice in np.unique(picked):
        ridge, at = ridges[choice], picked == choice
        scale = np.sqrt(np.mean(ridge.left_out_errors(z[:, at]) ** 2, axis=0))
        values[:, at] = ridge.predict(z[:, at]) + scale * values[:, at]
    return centre + unit * values
