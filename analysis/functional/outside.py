"""How far a new curve lies from the training curves.

The distance is Mahalanobis's, with a ridge added to the curves' covariance. A large ridge sees a
curve that goes too far in a usual direction, and a small one a shape that no training curve has.
Each is measured against the furthest that a training curve lies from the others.

A small shift along the axis, as from a second instrument, is lost among the many directions of that
distance. So it is also estimated by itself: to first order it adds a multiple of the mean curve's
slope, and that multiple is found by generalised least squares under the same covariances.
"""

import warnings
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.data.curves.predictors import Predictors
from bayesift.data.curves.replicates import AveragedScans
from bayesift.data.source import where

#: A curve is outside if it lies this many times as far out as any training curve.
LIMIT = 1.5
# As shares of the curves' largest variance.
_RIDGES = 10.0 ** np.arange(0, -13, -2)
_MOST_CURVES = 500
# Shifts are measured against twice this quantile of the training curves' own, and not against the
# largest, which one odd training curve can make several times too large.
_USUAL_SHIFT = 0.95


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
        growth = 1 / (factor * np.maximum(1 - leverage, 1e-15))
        self._furthest = np.vstack([leverage * growth, self._squares(curves)]).max(axis=0)
        self._filters = self._shift_filters()
        usual = np.quantile(self._shifts(some) * growth, _USUAL_SHIFT, axis=0)
        self._widest = np.vstack([2 * usual, self._shifts(curves)]).max(axis=0).clip(min=1e-12)

    def _shift_filters(self) -> np.ndarray:
        """The inverse covariance times the mean curve's slope, (point, ridge)."""
        slope = np.gradient(self._centre / self._unit) if self._centre[1:].size else np.zeros(1)
        scores = self._directions @ slope
        within = self._directions.T @ (scores[:, None] / (self._variances + self._ridges))
        return within + (slope - scores @ self._directions)[:, None] / self._ridges

    def _shifts(self, curves: np.ndarray) -> np.ndarray:
        """The size of each curve's shift, up to a factor for each ridge, (curve, ridge)."""
        return np.abs((curves - self._centre) / self._unit @ self._filters)

    def _squares(self, curves: np.ndarray) -> np.ndarray:
        """Squared distances, (curve, ridge)."""
        centred = (curves - self._centre) / self._unit
        scores = centred @ self._directions.T
        rest = np.sum((centred - scores @ self._directions) ** 2, axis=1, keepdims=True)
        return scores**2 @ (1 / (self._variances + self._ridges)) + rest / self._ridges

    def distance(self, curves: np.ndarray) -> np.ndarray:
        """For each curve, its distance or its shift as a multiple of the training curves'."""
        with np.errstate(over="ignore"):
            distances = np.sqrt(self._squares(curves) / self._furthest)
            return np.fmax(distances, self._shifts(curves) / self._widest).max(axis=1)


class TrainingCurves:
    """The envelope of each of a fit's curves."""

    def __init__(self, data: Predictors) -> None:
        # New rows come as one scan each, even if the fit averaged several.
        self._single = data.single() if isinstance(data, AveragedScans) else data

    @cached_property
    def _envelopes(self) -> dict[str, Envelope]:
        return {name: Envelope(curves.values) for name, curves in self._single.curves.items()}

    def distance(self, new: Predictors) -> np.ndarray:
        """For each new row, the largest distance of its curves, each on its known points."""
        distance = np.zeros(len(new.index))
        for name, curves in new.curves.items():
            patterns, pattern_of = np.unique(~np.isnan(curves.values), axis=0, return_inverse=True)
            for code, known in enumerate(patterns):
                training, rows = self._single.curves[name].values[:, known], pattern_of == code
                if np.ptp(training, axis=0).any():
                    envelope = self._envelopes[name] if known.all() else Envelope(training)
                    found = envelope.distance(curves.values[rows][:, known])
                    distance[rows] = np.maximum(distance[rows], found)
        return distance

    def annotate(self, table: pd.DataFrame, new: Predictors) -> pd.DataFrame:
        """Warn of new rows that are outside, and list them in the predictions' ``attrs``."""
        outside = self.distance(new) > LIMIT
        if outside.any():
            warnings.warn(
                f"The new curves lie far outside the training curves in {where(new.index, outside)}"
                ", so those predictions are extrapolations. fit.outside(X) says how far. Curves "
                "that are shifted along their axis, as by another instrument, count as outside.",
                stacklevel=3,
            )
        table.attrs["outside"] = list(new.index[outside])
        table.attrs["n_interpolated"] = sum(curves.n_interpolated for curves in new.curves.values())
        return table
