"""The rows that a fit is asked about, new or left out of a fold, and their linear predictor."""

import warnings
import zlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bayesift.analysis.functional.estimates import CoefficientEstimates
from bayesift.analysis.functional.forecast import draw_unknown
from bayesift.analysis.imputation import spread_of_linear
from bayesift.analysis.prediction import RowData
from bayesift.custom_steps.functional.layout import SHARED
from bayesift.data.arguments import Tabular
from bayesift.data.curves.grid import CurveData
from bayesift.data.curves.predictors import Predictors
from bayesift.data.curves.replicates import AveragedScans
from bayesift.data.least_squares import independent_columns
from bayesift.data.tables.filling import without_imputations
from bayesift.inference.functional.posterior import Posterior, View
from bayesift.inference.imputation.new_rows import impute_new
from bayesift.models.functional.imputed import curve_context
from bayesift.models.functional.settings import Settings

#: One kind of curve, or several by name.
CurveInput: TypeAlias = CurveData | Mapping[str, CurveData]


def new_curves(
    data: Predictors,
    X: CurveInput,
    covariates: Tabular | None,
    by: ArrayLike | Hashable,
    partial: bool = False,
    **roles: RowData,
) -> Predictors:
    """New rows, coded like ``data``. ``roles`` are their trials, offset, groups and time."""
    new = data.like(X, covariates, by, partial=partial, **roles)
    if extrapolated := sum(curves.n_extrapolated for curves in new.curves.values()):
        message = f"{extrapolated:,} values of the new curves lie beyond their records."
        warnings.warn(f"{message} They were extrapolated.", stacklevel=4)
    return new


def imputed_covariates(data: Predictors, cases: Predictors, rng: np.random.Generator) -> Predictors:
    """Rows with their missing covariates at their means, and with the spread about those."""
    design, fitted, new = data.design, data.rows.gaps, cases.rows.gaps
    if design is None or fitted is None or new is None or not cases.rows.incomplete:
        return cases
    context = list(zip(curve_context(data, data), curve_context(data, cases), strict=True))
    every = np.ones(len(design.columns), bool)
    X, spread = impute_new(design, fitted, new, cases.design_columns, every, context, rng)
    return cases.with_covariates(X, replace(cases.rows, gaps=None, spread=spread))


class LinearPredictor:
    """The intercept, the covariates' part and the integral of curve times β, for any rows."""

    def __init__(self, data: Predictors, posterior: Posterior) -> None:
        self._data, self._posterior = data, posterior

    def mean(
        self, cases: Predictors, estimates: Callable[[View], CoefficientEstimates]
    ) -> np.ndarray:
        """Its posterior mean for each row. ``estimates`` holds that of each β(t)."""
        posterior = self._posterior
        mean = posterior.draws["intercept"].mean() + cases.scalars() @ posterior.slopes.mean((0, 1))
        for c, curves in enumerate(cases.curves.values()):
            weights, values = posterior.layout.weights[c], np.nan_to_num(curves.values)
            mean += values @ (weights * estimates((c, ((SHARED, 1),))).mean)
            for code in range(len(self._data.levels)):
                rows = cases.codes == code
                mean[rows] += values[rows] @ (weights * estimates((c, ((code, 1),))).mean)
        if _is_partial(cases):
            mean += draw_unknown(self._data, posterior, cases).mean(axis=1)
        return mean

    def draws(self, cases: Predictors, draws: np.ndarray) -> np.ndarray:
        """Its value at some draws, which are counted chain after chain: (rows, draws)."""
        values = self._posterior.linear(cases, draws)
        if _is_partial(cases):
            values += draw_unknown(self._data, self._posterior, cases)[:, draws]
        if isinstance(self._data, AveragedScans) and not isinstance(cases, AveragedScans):
            values += self._scan_noise(cases, draws)
        if cases.rows.spread is not None:
            values += spread_of_linear(cases.rows.spread, self._slopes, len(values), draws)
        return values

    def _slopes(self, draws: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.concatenate(self._posterior.slopes)[np.ix_(draws, columns)]

    @cached_property
    def _scan_sd(self) -> np.ndarray:
        """For each draw, the sd of the error in η when one scan replaces a sample's average."""
        assert isinstance(self._data, AveragedScans)
        gaps = self._posterior.linear(self._data.single()) - self._posterior.linear(self._data)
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


def split(
    data: Predictors, settings: Settings, train: np.ndarray, test: np.ndarray
) -> tuple[Predictors, Predictors, Settings]:
    """The training rows, the test rows, and the settings that fit them.

    A test row whose level of ``by`` has no training row is taken for one of the commonest level.
    """
    adjustment, data = data.adjustment, data.adjusted(None)
    counts = np.bincount(data.codes[train], minlength=len(data.levels))
    if data.by and not counts.all():
        present = np.flatnonzero(counts)
        levels = tuple(data.levels[code] for code in present)
        codes = np.searchsorted(present, np.where(counts[data.codes], data.codes, counts.argmax()))
        by = replace(data.by, levels=levels, reference=levels[0]) if levels[1:] else None
        data = replace(data, by=by, codes=codes)
    if (design := data.design) is not None:
        known = data.take(train)
        X, rows = without_imputations(design, known.covariates, known.rows)
        kept = _estimable(known.with_covariates(X), design.term_of_column, settings.selected)
        terms = design.term_of_column[kept]
        design = replace(
            design, columns=tuple(design.columns[j] for j in kept), term_of_column=terms
        )
        data = replace(data, design=design, covariates=data.covariates[:, kept])
        settings = replace(settings, selected=[term for term in settings.selected if term in terms])
    known, unseen = data.adjusted(adjustment).split(train, test)
    if design is not None and known.rows.to_impute:
        known = known.with_covariates(X[:, kept], replace(known.rows, gaps=rows.gaps))
    return known, unseen, settings


def _estimable(data: Predictors, term_of_column: np.ndarray, selected: list[int]) -> list[int]:
    """The covariates' columns that add to the levels, the always-in columns and their own term."""
    levels = np.linalg.qr(1.0 * (data.codes[:, None] == np.unique(data.codes)))[0]
    kept = ~np.isin(term_of_column, selected)
    kept[kept], basis = independent_columns(data.covariates[:, kept], levels)
    for own in (term_of_column == term for term in selected):
        kept[own] = independent_columns(data.covariates[:, own], basis)[0]
    return np.flatnonzero(kept).tolist()
