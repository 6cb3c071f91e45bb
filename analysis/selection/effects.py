"""The effect of one variable: the average prediction over the data's rows, with it set to a value.

It is averaged over the models, and through every term that reads the variable, so it means the
same for a straight line, a spline and an interaction.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias, get_args

import numpy as np
import pandas as pd

from bayesift.analysis.original_scale import OriginalScale
from bayesift.analysis.prediction import Scale
from bayesift.analysis.responses import offset_of
from bayesift.analysis.selection.linear import Points
from bayesift.analysis.selection.prediction import points_of
from bayesift.data.arguments import check_choice
from bayesift.data.errors import DataError
from bayesift.data.rows import Rows
from bayesift.data.source import suggestion
from bayesift.data.tables.design import Design
from bayesift.data.tables.table import Table
from bayesift.inference.t_mixture import tails

if TYPE_CHECKING:
    from bayesift.analysis.selection.fit import SelectionFit

#: A second variable, by name, or as a dict from its name to the values to set it to.
By: TypeAlias = str | Mapping[str, Iterable[Hashable]] | None
USUAL_QUANTILES, _QUANTILES_OF_BY = (0.1, 0.25, 0.5, 0.75, 0.9), (0.1, 0.5, 0.9)
# An average that is not linear in the coefficients takes so many rows and draws.
_MOST_ROWS, _MOST_DRAWS = 500, 1000
_MOST_VALUES = 10_000


def variable_named(design: Design, name: str, argument: str) -> str:
    """The input that ``name`` is, or that is the only one of the term that it is."""
    if name in design.inputs:
        return name
    if name in design.terms and len(read := design.variables_of(design.terms.index(name))) == 1:
        return min(read)
    hint = suggestion(str(name), design.inputs)
    raise DataError(f"{argument}: {name!r} is not a variable of the model. {hint}")


def levels_of(table: Table, name: str) -> list[Hashable] | None:
    """A category's levels with its reference first, or the values of a variable that has few."""
    if (factor := table.design.category_of(name)) and factor.levels:
        return sorted(factor.levels, key=lambda level: level != factor.reference)
    values = pd.unique(table.variable(name))
    if values.dtype == object:
        return sorted(values, key=str)
    return np.sort(values).tolist() if len(values) <= len(USUAL_QUANTILES) else None


def _values(table: Table, name: str, given: object, quantiles: Iterable[float]) -> list[Hashable]:
    if given is None:
        found = levels_of(table, name)
        return found or np.unique(np.quantile(table.variable(name), list(quantiles))).tolist()
    values = list(given) if pd.api.types.is_list_like(given) else [given]  # type: ignore[call-overload]
    if not 0 < len(values) <= _MOST_VALUES:
        raise DataError(f"Give from 1 to {_MOST_VALUES:,} values to set {name!r} to.")
    return values


def effect_table(
    fit: SelectionFit, name: str, at: object, by: By, ci_prob: float, scale: Scale
) -> pd.DataFrame:
    """See ``SelectionFit.effect``."""
    table, levels = fit.table, tails(ci_prob)
    name = variable_named(table.design, name, "name")
    settings = {name: _values(table, name, at, USUAL_QUANTILES)}
    if by is not None:
        if isinstance(by, Mapping) and len(by) != 1:
            raise DataError("by takes one variable, as in by='sex' or by={'age': [40, 60]}.")
        ((other, given),) = by.items() if isinstance(by, Mapping) else [(by, None)]
        if (other := variable_named(table.design, other, "by")) == name:
            raise DataError(f"by must be another variable than {name!r}.")
        settings = {other: _values(table, other, given, _QUANTILES_OF_BY), **settings}
    average = _Average(fit, list(settings), check_choice("scale", scale, get_args(Scale)))
    index = pd.MultiIndex.from_product(list(settings.values()), names=list(settings))
    # The mean comes first, and then its draws.
    found = np.array([average.at(values) for values in index])
    first = found[np.arange(len(found)) // len(settings[name]) * len(settings[name])]
    compared = {"mean": found, "difference": found - first}
    if not (average.is_linear or fit._problem.family.is_ordinal) and (first > 0).all():
        compared["ratio"] = found / first
    columns = {}
    for head, values in compared.items():
        ends = ("lower", "upper") if head == "mean" else (f"{head}_lower", f"{head}_upper")
        columns[head] = values[:, 0]
        columns |= dict(zip(ends, np.quantile(values[:, 1:], levels, axis=1), strict=True))
    return pd.DataFrame(columns, index if by is not None else index.get_level_values(0))


class _Average:
    """The average prediction over the fit's rows, with some ``variables`` set."""

    def __init__(self, fit: SelectionFit, variables: list[str], scale: str) -> None:
        responses, table = fit._with_rows("effect"), fit.table
        self._fit, self._variables, self._family = fit, variables, responses.family
        self._original = OriginalScale(responses) if scale == "original" else None
        self.is_linear = scale == "link" or (self._family.has_scale and not self._original)
        terms = table.design.terms_reading(set(variables))
        self._design = table.design.with_terms(terms)
        self._changed = np.isin(table.design.term_of_column, terms)
        cases, rows = points_of(table), np.arange(len(table.y))
        self._draws = np.arange(responses.count)
        if self.is_linear:
            self._X, self._rest = table.X.mean(axis=0)[None], offset_of(cases).mean()
        else:
            # Rows that are evenly spread over the fitted values stand for the rest.
            count, ranked = min(len(rows), _MOST_ROWS), np.argsort(responses.typical.eta[:, 0])
            rows = ranked[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]
            self._X, self._draws = table.X[rows], responses.spread_out(_MOST_DRAWS)
            self._rest = offset_of(cases)[rows, None]
            if not self._family.has_scale:
                self._own = responses.own(rows, self._draws)
                self._rest = self._own.eta - fit._linear_draws(cases.take(rows), self._draws)
        others = [name for name in self._design.inputs if name not in variables]
        rows = rows if others or not self.is_linear else rows[:1]
        self._data = pd.DataFrame({name: table.variable(name)[rows] for name in others}, rows)

    def at(self, values: tuple[Hashable, ...]) -> np.ndarray:
        """Its posterior mean at these values of the variables, and then its draws."""
        fit, X = self._fit, self._X
        data = self._data.assign(**dict(zip(self._variables, values, strict=True)))
        columns = self._design.matrix(data)[0]
        X[:, self._changed] = columns.mean(axis=0) if self.is_linear else columns
        points = Points(X, np.arange(len(X)), pd.RangeIndex(len(X)), Rows())
        eta = fit._linear_draws(points, self._draws)
        eta += (fit._linear_mean(points) - eta.mean(axis=1))[:, None] + self._rest
        if self.is_linear:
            return np.r_[eta.mean(), eta[0]]
        if self._original is None:
            forecast = replace(self._own, eta=eta)
            return np.r_[forecast.mean().mean(), forecast.mean_draws().mean(axis=0)]
        weights = fit._new_weights(points)
        sd = self._original.sd / np.sqrt(np.ones(len(X)) if weights is None else weights)
        draws = self._original.mean(eta, sd[:, None]).mean(axis=0)
        return np.r_[draws.mean(), draws]


def shape_table(fit: SelectionFit) -> pd.DataFrame:
    """See ``SelectionFit.shapes``."""
    terms, inclusion, rows = fit.table.design.terms, fit.inclusion, {}
    for bend, line in ((terms[b], terms[x]) for b, x in fit.table.design.bends.items()):
        both = inclusion[bend]
        if fit._problem.restrictions["heredity"] == "none":
            both = fit.joint_inclusion([line, bend]).iloc[0, 1]
        straight = max(inclusion[line] - both, 0.0)
        rows[line] = max(1 - straight - inclusion[bend], 0.0), straight, inclusion[bend]
    columns = ["out", "straight", "curved"]
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="variable"), columns, float)
