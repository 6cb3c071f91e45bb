"""What a functional fit says of new curves."""

import warnings
import zlib
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesift.analysis.fit import Fit, IntervalFor, Scale
from bayesift.analysis.functional.data_types import CurveData, RowData, TableData
from bayesift.analysis.functional.effects import CurveEffects
from bayesift.analysis.functional.forecast import draw_unknown
from bayesift.analysis.functional.outside import LIMIT, Envelope
from bayesift.custom_steps.functional.layout import SHARED
from bayesift.data.curves.predictors import Predictors
from bayesift.data.curves.replicates import AveragedScans
from bayesift.data.source import where
from bayesift.inference.chains import Seed


class CurvePredictions(CurveEffects, Fit):
    """The part of a functional fit that predicts."""

    def predict(
        self,
        X: CurveData,
        covariates: TableData | None = None,
        by: ArrayLike | Hashable = None,
        *,
        ci_prob: float = 0.95,
        target: IntervalFor = "observation",
        scale: Scale = "response",
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
    ) -> pd.DataFrame:
        """Predict the response of new curves, with a warning for those far from the training ones.

        The arguments take the forms that they took in the fit, and `by` may be one level for all
        rows. Rows without `groups` belong to new groups.

        Parameters
        ----------
        target : {"observation", "mean"}, default "observation"
            Whether the interval is for a new response, or for its mean.
        scale : {"response", "link"}, default "response"
            "link" gives the linear predictor in place of a probability or a rate.

        Returns
        -------
        DataFrame
            ``mean``, ``lower`` and ``upper``, on the new rows' index. ``attrs["outside"]`` lists
            the labels of the rows that ``outside`` flags, and ``attrs["n_interpolated"]`` counts
            the values of the new curves that were interpolated.
        """
        new = self._new(X, covariates, by, trials=trials, offset=offset, groups=groups, time=time)
        return self._annotated(self._predict(new, ci_prob, target, scale), new)

    def forecast(
        self,
        X: CurveData,
        covariates: TableData | None = None,
        by: ArrayLike | Hashable = None,
        *,
        ci_prob: float = 0.95,
        target: IntervalFor = "observation",
        scale: Scale = "response",
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
    ) -> pd.DataFrame:
        """As ``predict``, for curves that are known only in part, such as a season so far.

        Points that are missing, or have no column, are drawn from what the training curves say of
        them given the known ones, so the interval is wider. Returns ``mean``, ``lower``, ``upper``.
        """
        rows = {"trials": trials, "offset": offset, "groups": groups, "time": time}
        new = self._new(X, covariates, by, partial=True, **rows)
        return self._annotated(self._predict(new, ci_prob, target, scale), new)

    def predict_mean(
        self,
        X: CurveData,
        covariates: TableData | None = None,
        by: ArrayLike | Hashable = None,
        *,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
    ) -> np.ndarray:
        """The ``mean`` of ``predict`` alone, which is far cheaper."""
        return self._predict_mean(
            self._new(X, covariates, by, offset=offset, groups=groups, time=time)
        )

    def predict_draws(
        self,
        X: CurveData,
        covariates: TableData | None = None,
        by: ArrayLike | Hashable = None,
        *,
        partial: bool = False,
        random_seed: Seed = None,
        trials: RowData = None,
        offset: RowData = None,
        groups: RowData = None,
        time: RowData = None,
    ) -> pd.DataFrame:
        """Draws of new responses: a row for each new curve, and a column for each draw.

        With `partial` the curves may be known only in part, as in ``forecast``.
        """
        rows = {"trials": trials, "offset": offset, "groups": groups, "time": time}
        new = self._new(X, covariates, by, partial=partial, **rows)
        return self._annotated(self._predict_draws(new, random_seed), new)

    def outside(self, X: CurveData) -> pd.DataFrame:
        """How unlike the training curves each new curve is, in level, in shape or by a shift.

        ``distance`` is a multiple of the furthest that a training curve lies from the others, and
        ``outside`` says whether it is above 1.5. A prediction there is an extrapolation. Spectra
        from an instrument whose wavelengths are slightly off are outside.
        """
        bare = Predictors(
            self.data.curves, None, self.data.covariates, None, self.data.codes, self.data.index
        )
        new = bare.like(X)
        distance = self._distance(new)
        return pd.DataFrame({"distance": distance, "outside": distance > LIMIT}, new.index)

    @cached_property
    def _single(self) -> Predictors:
        """The training rows as new ones come: one scan each, even if the fit averaged several."""
        return self.data.single() if isinstance(self.data, AveragedScans) else self.data

    @cached_property
    def _envelopes(self) -> dict[str, Envelope]:
        return {name: Envelope(curves.values) for name, curves in self._single.curves.items()}

    def _distance(self, new: Predictors) -> np.ndarray:
        """The greatest over a row's curves, each on the points at which it is known."""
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

    def _new(self, X: CurveData, covariates: Any, by: Any, **others: Any) -> Predictors:
        new = self.data.like(X, covariates, by, **others)
        if extrapolated := sum(curves.n_extrapolated for curves in new.curves.values()):
            message = f"{extrapolated:,} values of the new curves lie beyond their records."
            warnings.warn(f"{message} They were extrapolated.", stacklevel=3)
        return new

    def _annotated(self, table: pd.DataFrame, new: Predictors) -> pd.DataFrame:
        outside = self._distance(new) > LIMIT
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

    def _linear_mean(self, cases: Predictors) -> np.ndarray:
        posterior = self._posterior
        mean = posterior.draws["intercept"].mean() + cases.scalars() @ posterior.slopes.mean((0, 1))
        for c, curves in enumerate(cases.curves.values()):
            weights, values = posterior.layout.weights[c], np.nan_to_num(curves.values)
            mean += values @ (weights * self._of((c, ((SHARED, 1),))).mean)
            for code in range(len(self.levels)):
                rows = cases.codes == code
                mean[rows] += values[rows] @ (weights * self._of((c, ((code, 1),))).mean)
        if _is_partial(cases):
            mean += draw_unknown(self.data, posterior, cases).mean(axis=1)
        return mean

    def _linear_draws(self, cases: Predictors, draws: np.ndarray) -> np.ndarray:
        values = self._posterior.linear(cases, draws)
        if _is_partial(cases):
            values += draw_unknown(self.data, self._posterior, cases)[:, draws]
        if isinstance(self.data, AveragedScans) and not isinstance(cases, AveragedScans):
            values += self._scan_noise(cases, draws)
        return values

    @cached_property
    def _scan_sd(self) -> np.ndarray:
        """For each draw, how far η strays when one scan takes the place of a sample's average."""
        gaps = self._posterior.linear(self._single) - self._posterior.linear(self.data)
        return np.hypot.reduce(gaps, axis=0) / np.sqrt(len(gaps))

    def _scan_noise(self, cases: Predictors, draws: np.ndarray) -> np.ndarray:
        """Draws of that error, (row, draw). A scan's are the same whatever rows come with it."""
        scans = np.hstack([curves.raw for curves in cases.curves.values()])
        noise = np.empty((len(scans), len(draws)))
        for row, scan in zip(noise, scans, strict=True):
            rng = np.random.default_rng(zlib.crc32(scan.tobytes()))
            row[:] = rng.normal(scale=self._scan_sd)[draws]
        return noise


def _is_partial(cases: Predictors) -> bool:
    return any(np.isnan(curves.values).any() for curves in cases.curves.values())
