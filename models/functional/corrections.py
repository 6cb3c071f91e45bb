"""``preprocess="auto"``: choose the correction of spectra that best predicts rows left out.

Ridge regression stands in for the model, since its errors on rows left out have a closed form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypedDict, cast

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from bayesift.data.curves.grid import Curves
from bayesift.data.curves.predictors import Predictors
from bayesift.data.curves.preprocessing import read_corrections
from bayesift.data.errors import DataError
from bayesift.models.families import Family
from bayesift.models.noise import noise_of

CANDIDATES = (
    (),
    ("snv",),
    ("msc",),
    ("derivative",),
    ("second-derivative",),
    ("snv", "derivative"),
    ("snv", "second-derivative"),
    ("derivative", "snv"),
    ("second-derivative", "snv"),
)
# As shares of the curves' total variance.
_PENALTIES = 10.0 ** np.arange(-12, 2.1, 0.5)
_MOST_ROWS = 600
_KEY = "preprocessing"


class Trial(TypedDict):
    """One candidate for one curve."""

    curve: str
    preprocess: str
    rmse: float
    chosen: bool


def trials_of(data: Predictors) -> list[Trial]:
    """The comparison that ``choose_corrections`` made of these data, if it made one."""
    return cast(list[Trial], data.rows.recipe.get(_KEY, []))


def choose_corrections(
    data: Predictors, y: np.ndarray, family: Family, names: Sequence[str]
) -> Predictors:
    """Correct the named curves, one after the other, and keep the comparison with the rows."""
    if not names:
        return data
    some = np.linspace(0, len(y) - 1, min(len(y), _MOST_ROWS)).astype(int)
    response, trials = _on_link_scale(data, y, family)[some], []
    unit = np.ptp(response) or 1.0
    curves = {name: c.corrected(()) if name in names else c for name, c in data.curves.items()}
    ridge = LeftOutRidge(data.scalars()[some], _units(data.take(some), family))
    for name in names:
        others = [item.values[some] for other, item in curves.items() if other != name]
        errors, steps = {}, {}
        for label, item in _candidates(curves[name]):
            found = ridge.errors([item.values[some], *others], response / unit)
            errors[label], steps[label] = float(unit * np.sqrt(np.mean(found**2))), item.corrections
        best = min(errors, key=errors.__getitem__)
        curves[name] = curves[name].corrected(steps[best])
        trials += [
            Trial(curve=name, preprocess=label, rmse=rmse, chosen=label == best)
            for label, rmse in errors.items()
        ]
    rows = replace(data.rows, recipe={**data.rows.recipe, _KEY: trials})
    return replace(data, curves=curves, rows=rows)


def _candidates(curves: Curves) -> Iterator[tuple[str, Curves]]:
    for steps in CANDIDATES:
        try:
            corrected = curves.corrected(read_corrections(steps, curves.grid))
        except DataError:
            # Such as a derivative on a grid with gaps.
            continue
        yield ", ".join(steps) or "none", corrected


def _on_link_scale(data: Predictors, y: np.ndarray, family: Family) -> np.ndarray:
    """The response less its offset, with counts as logarithms and shares as empirical logits."""
    rows = data.rows
    y = family.rough_predictor(y, rows)
    return y if rows.offset is None else y - rows.offset


def _units(data: Predictors, family: Family) -> np.ndarray:
    """A code for the rows that are left out together: those that the noise relates, or copies."""
    noise = noise_of(data.rows, family, len(data.index))
    if noise.dependent or noise.groups:
        return noise.units()
    raw = np.hstack([item.raw for item in data.curves.values()])
    return np.unique(raw, axis=0, return_inverse=True)[1].ravel()


class LeftOutRidge:
    """Ridge regression on curves, beside an intercept and `scalars` that are not penalised.

    If M takes the response to the residuals, the errors of the rows g when they are left out are
    (M_gg)⁻¹ (M y)_g. Rows with the same code in `units` are left out together.
    """

    def __init__(self, scalars: np.ndarray, units: np.ndarray) -> None:
        centred = (scalars - scalars.mean(axis=0)) / np.ptp(scalars, axis=0).clip(min=1e-300)
        # Covariates that would leave too little to judge the curves by are ignored.
        centred = centred[:, : 0 if centred.shape[1] > len(units) / 2 else None]
        self._contrasts = null_space(np.c_[np.ones(len(units)), centred].T)
        members = pd.Series(units).groupby(units).indices.values()
        self._by_size = [
            np.array([rows for rows in members if len(rows) == size])
            for size in set(map(len, members))
        ]

    def errors(self, curves: Sequence[np.ndarray], y: np.ndarray) -> np.ndarray:
        """Each row's error when it is left out, at the penalty that makes the errors least."""
        kernel = np.zeros((self._contrasts.shape[1],) * 2)
        for values in curves:
            rest = self._contrasts.T @ (values / (np.abs(values).max() or 1.0))
            rest /= max(np.linalg.norm(rest), 1e-8)
            kernel += rest @ rest.T
        variances, vectors = np.linalg.eigh(kernel)
        basis, errors = self._contrasts @ vectors, np.empty((len(_PENALTIES), len(y)))
        for penalty, found in zip(_PENALTIES, errors, strict=True):
            left = basis * (penalty / (variances.clip(min=0) + penalty))
            residuals = left @ (y @ basis)
            for rows in self._by_size:
                # A unit that has a covariate to itself makes its block singular.
                inverse = np.linalg.pinv(left[rows] @ basis[rows].swapaxes(1, 2), hermitian=True)
                found[rows] = (inverse @ residuals[rows, None])[..., 0]
        return errors[np.argmin(np.sum(errors**2, axis=1))]
