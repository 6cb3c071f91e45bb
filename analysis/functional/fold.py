"""The rows of one fold, without the levels and columns that its training rows cannot tell apart."""

from dataclasses import replace

import numpy as np

from bayesift.data.curves.predictors import Predictors
from bayesift.models.functional.settings import Settings

_DEPENDENT = 1e-7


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
        kept = _estimable(data.take(train), design.term_of_column, settings.selected)
        terms = design.term_of_column[kept]
        design = replace(
            design, columns=tuple(design.columns[j] for j in kept), term_of_column=terms
        )
        data = replace(data, design=design, covariates=data.covariates[:, kept])
        settings = replace(settings, selected=[term for term in settings.selected if term in terms])
    return *data.adjusted(adjustment).split(train, test), settings


def _estimable(data: Predictors, term_of_column: np.ndarray, selected: list[int]) -> list[int]:
    """The covariates' columns that add to the levels, the always-in columns and their own term."""
    columns = data.covariates - data.covariates[0]
    columns /= np.abs(columns).max(axis=0).clip(min=np.finfo(float).tiny)
    basis = np.linalg.qr(1.0 * (data.codes[:, None] == np.unique(data.codes)))[0]
    kept = []

    def extended(basis: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        for j in np.flatnonzero(candidates):
            rest = columns[:, j] - basis @ (basis.T @ columns[:, j])
            if (size := np.linalg.norm(rest)) > _DEPENDENT * np.linalg.norm(columns[:, j]):
                basis = np.c_[basis, rest / size]
                kept.append(int(j))
        return basis

    basis = extended(basis, ~np.isin(term_of_column, selected))
    for term in selected:
        extended(basis, term_of_column == term)
    return sorted(kept)
