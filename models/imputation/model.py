"""Which regression each incomplete variable has, and on which of the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesift.data.gaps import Gaps
from bayesift.data.rows import Rows
from bayesift.data.tables.design import Design
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.filling import Filler
from bayesift.models.imputation.regressions import Linear, Multinomial, Regression
from bayesift.models.imputation.relatives import from_relatives, groupings_of, shared_by
from bayesift.models.imputation.scales import FEW_VALUES, Levels, Numbers, Scale

# A regression has at most so many predictors, or so many among more than _WIDE variables, and
# at least so many observed rows for each.
_MOST, _FEW, _WIDE, _ROWS_EACH = 24, 6, 128, 4
# They are sought at least this far to each side, which keeps the time linear in the columns.
_WINDOW = 1024


@dataclass(frozen=True, eq=False)
class Incomplete:
    """A variable with missing cells. A *unit* is a row, or a group if all its rows share a value.

    Attributes
    ----------
    own, predictors
        Where it and its predictors lie among the model's features.
    averaging
        From rows to groups, or None if the units are rows.
    scores
        By unit. Those of the ``missing`` units mean nothing.
    observed
        The units from which the regression may learn without regard to the response.
    rows, cell
        The rows of the missing units, and the position of each one's unit in ``missing``.
    start
        The regression from which chains begin.
    """

    number: int
    scale: Scale
    own: slice
    predictors: np.ndarray
    averaging: sparse.csr_array | None
    scores: np.ndarray
    observed: np.ndarray
    missing: np.ndarray
    rows: np.ndarray
    cell: np.ndarray
    start: Regression


class PredictorModel:
    """The regressions of a table's incomplete variables.

    ``context`` holds further complete columns that may predict them. Only the first
    ``fitted`` rows inform the regressions, by default all.

    Attributes
    ----------
    values : ndarray, shape (rows, variables)
        Those of ``gaps``, and any that another row of the same group gives.
    features : ndarray, shape (features, rows)
        The ones, each variable's standardised scores or indicators, and the context.
    variables : list of Incomplete
    """

    def __init__(
        self,
        design: Design,
        gaps: Gaps,
        rows: Rows,
        context: list[np.ndarray],
        fitted: int | None = None,
    ) -> None:
        self.gaps, self.filler = gaps, Filler(design, gaps)
        self.values, self._fitted = gaps.values.copy(order="F"), fitted or len(gaps.values)
        holed = np.flatnonzero(np.isnan(self.values).any(axis=0)).tolist()
        units = {j: self._shared(j, rows) for j in holed}
        scales = list(self._scales(design, units))
        blocks = [np.ones((1, len(self.values)))]
        for scale, values in zip(scales, self.values.T, strict=True):
            known = ~np.isnan(values)
            blocks.append(known * scale.features(scale.scores(np.nan_to_num(values))))
        starts = np.cumsum([len(block) for block in blocks])
        blocks += [
            _standardised(c, self._fitted)[None] for c in context if np.ptp(c[: self._fitted])
        ]
        common, own = np.vstack(blocks), [slice(*starts[j : j + 2]) for j in holed]
        likeness = _likeness(common[:, : self._fitted], own)
        self.variables, further = [], list[np.ndarray]()
        for j, place, ranked in zip(holed, own, likeness, strict=True):
            known = ~np.isnan(self.values[:, j])
            if known.all():
                continue
            extra = from_relatives(common[place], known, rows) if units[j] is None else []
            self.variables.append(
                self._incomplete(j, scales[j], place, ranked, units[j], common, extra, len(further))
            )
            further += extra
        self.features = np.vstack([common, *further])

    @property
    def is_wide(self) -> bool:
        """Whether there are so many variables that each is imputed from a few."""
        return self.values.shape[1] > _WIDE

    @cached_property
    def holes(self) -> tuple[np.ndarray, ...]:
        """Each missing entry of ``features``: its place in ``variables``, its feature, its row."""
        grids = [
            np.meshgrid(j, np.arange(v.own.start, v.own.stop), v.rows)
            for j, v in enumerate(self.variables)
        ]
        return tuple(np.hstack([np.zeros((3, 0), int), *(np.reshape(g, (3, -1)) for g in grids)]))

    def _shared(self, j: int, rows: Rows) -> np.ndarray | None:
        """The groups that share variable j, if any do, whose known values then fill the rest."""
        values = self.values[:, j]
        if (units := shared_by(values, groupings_of(rows))) is not None:
            by_unit = np.full(units.max() + 1, np.nan)
            np.fmax.at(by_unit, units, values)
            values[:] = by_unit[units]
        return units

    def _scales(self, design: Design, units: dict[int, np.ndarray | None]) -> Iterator[Scale]:
        """A B-spline is not defined past the values from which its knots were placed."""
        splines = (f for f in design.factors if f.expression.get("call") in ("bs", "cr", "cc"))
        confined = {name for factor in splines for name in columns_of(factor.expression)}
        factors = {factor.expression.get("column") for factor in design.factors if factor.levels}
        for j, name in enumerate(self.gaps.names):
            values = self.values[: self._fitted, j]
            if (codes := units.get(j)) is not None:
                values = values[np.unique(codes, return_index=True)[1]]
            observed = values[~np.isnan(values)]
            is_level = name in factors or name in self.gaps.labels
            if is_level or len(np.unique(observed)) <= FEW_VALUES:
                yield Levels.of(observed, ordered=not is_level)
            else:
                yield Numbers.of(observed, name in confined)

    def _incomplete(
        self,
        j: int,
        scale: Scale,
        own: slice,
        ranked: np.ndarray,
        units: np.ndarray | None,
        common: np.ndarray,
        extra: list[np.ndarray],
        earlier: int,
    ) -> Incomplete:
        """``extra`` are its further predictors, which follow those ``earlier`` past ``common``."""
        values, averaging, every = self.values[:, j], None, np.arange(len(self.values))
        rows = missing = np.flatnonzero(np.isnan(values))
        if units is not None:
            averaging = sparse.csr_array((1 / np.bincount(units)[units], (units, every)))
            values, missing = values[np.unique(units, True)[1]], np.unique(units[rows])
        cell = np.searchsorted(missing, rows if units is None else units[rows])
        observed = np.flatnonzero(~np.isnan(values[: self._fitted]))
        most = min(_FEW if self.is_wide else _MOST, len(observed) // _ROWS_EACH)
        chosen, scores = np.r_[0, np.sort(ranked[:most])], scale.scores(np.nan_to_num(values))
        features = by_unit(np.vstack([common[chosen], *extra]), averaging)
        kind = Multinomial if isinstance(scale, Levels) else Linear
        start = kind(features[:, observed], scores[observed])
        predictors = np.r_[chosen, len(common) + earlier + np.arange(len(extra))]
        return Incomplete(
            j, scale, own, predictors, averaging, scores, observed, missing, rows, cell, start
        )


def by_unit(features: np.ndarray, averaging: sparse.csr_array | None) -> np.ndarray:
    """Features of rows as those of a variable's units."""
    return features if averaging is None else (averaging @ features.T).T


def row_context(rows: Rows, weights: np.ndarray | None) -> list[np.ndarray]:
    """The columns on which the response's model conditions, besides the predictors."""
    logs = (np.log(values) for values in (rows.trials, weights) if values is not None)
    return [values for values in (rows.offset, rows.entry, *logs) if values is not None]


def _standardised(column: np.ndarray, fitted: int) -> np.ndarray:
    column = (column - column[0]) / np.ptp(column[:fitted])
    return (column - column[:fitted].mean()) / column[:fitted].std()


def _likeness(features: np.ndarray, wanted: list[slice]) -> Iterator[np.ndarray]:
    """For each of some ascending runs of features, the others that correlate with it most."""
    unit = features / np.maximum(np.linalg.norm(features, axis=1), 1e-300)[:, None]
    first = end = low = 0
    for own in wanted:
        if own.stop > end:
            first, end = own.start, max(own.start + _WINDOW, own.stop)
            low = max(first - _WINDOW, 1)
            products = np.abs(unit[first:end] @ unit[low : end + _WINDOW].T)
        strength = products[own.start - first : own.stop - first].max(axis=0, initial=0)
        strength[own.start - low : own.stop - low] = -1.0
        best = np.argsort(-strength.round(9), kind="stable")[:_MOST]
        yield low + best[strength[best] >= 0]
