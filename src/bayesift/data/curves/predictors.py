"""The checked data of a functional regression: curves, covariates, levels and the response."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeGuard, cast

import numpy as np
import pandas as pd

from bayesift.data.arguments import Column, RowIndex, Tabular
from bayesift.data.curves import confounding
from bayesift.data.curves.adjustment import (
    Adjustment,
    learn_adjustment,
    residuals,
)
from bayesift.data.curves.grid import CurveData, Curves
from bayesift.data.curves.matching import (
    match_rows,
)
from bayesift.data.curves.occasions import Occasions
from bayesift.data.curves.records import long_columns
from bayesift.data.curves.sharing import (
    shared_groups_of_new,
    timed_by_weather,
    times_of_new,
)
from bayesift.data.errors import DataError
from bayesift.data.points import is_point
from bayesift.data.row_reading import new_rows
from bayesift.data.rows import Rows
from bayesift.data.source import (
    Source,
    as_series,
    is_labelled,
    listing,
    suggestion,
)
from bayesift.data.tables.design import Design, check_complete
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.incomplete import read_new

#: The name of a curve that was given without one.
LONE = "X"


@dataclass(frozen=True, eq=False)
class Predictors:
    """Everything that a prediction needs, in arrays that nobody else holds.

    Attributes
    ----------
    curves : dict of str to Curves
    design : Design or None
    covariates : ndarray, shape (n, columns)
        The design's columns, if there is one, and then the adjustment's.
    by : Factor or None
    codes : ndarray of int, shape (n,)
        Each row's position in ``levels``; zeros without ``by``.
    index : pandas.Index
    rows : Rows
    n_dropped : int
        How many incomplete rows were left out.
    adjustment : Adjustment or None
        The site, trend and season that a fit of weather is adjusted for.
    """

    curves: dict[str, Curves]
    design: Design | None
    covariates: np.ndarray
    by: Factor | None
    codes: np.ndarray
    index: pd.Index
    rows: Rows = field(default_factory=Rows)
    n_dropped: int = 0
    adjustment: Adjustment | None = None

    @property
    def levels(self) -> tuple[object, ...]:
        return (self.by.levels or ()) if self.by else ()

    @property
    def columns(self) -> list[str]:
        """The scalar columns: the covariates', the adjustment's, and the later levels'."""
        names = list(self.design.columns) if self.design else []
        names += self.adjustment.columns if self.adjustment else ()
        return names + (self.by.column_names("treatment", self.codes) if self.by else [])

    def scalars(self) -> np.ndarray:
        """The values of ``columns``, (n, columns)."""
        dummies = self.codes[:, None] == np.arange(1, len(self.levels))
        return np.hstack([np.ascontiguousarray(self.covariates), dummies])

    @property
    def adjusting(self) -> slice:
        """Where the adjustment's columns lie among ``columns``, and in ``covariates``."""
        return slice(len(self.design.columns) if self.design else 0, self.covariates.shape[1])

    @property
    def design_columns(self) -> np.ndarray:
        """Those of ``covariates`` that the caller gave."""
        return self.covariates[:, : self.adjusting.start]

    def anomalies(self, name: str) -> np.ndarray | None:
        """A curve's values less their regression on the adjustment, if that has the season."""
        if self.adjustment is None or "season" not in self.adjustment.terms:
            return None
        return residuals(self.curves[name].values, self.adjustment.basis(self._occasions))

    def at_unseen_sites(self) -> np.ndarray:
        """Which rows are of a site that the adjustment has no effect for."""
        if self.adjustment is None:
            return np.zeros(len(self.index), bool)
        return self.adjustment.unseen(self._occasions)

    @property
    def _occasions(self) -> Occasions:
        assert self.adjustment is not None
        return confounding.occasions_of(self.curves, self.index) or self.adjustment.latest(
            len(self.index)
        )

    def with_covariates(self, X: np.ndarray, rows: Rows | None = None) -> "Predictors":
        """The same with other values of the design's columns, and with any other ``rows``."""
        covariates = np.c_[X, self.covariates[:, self.adjusting]]
        return replace(self, covariates=covariates, rows=rows or self.rows)

    def adjusted(self, adjustment: Adjustment | None) -> "Predictors":
        """The same rows with the columns of this adjustment in place of their own."""
        own = self.design_columns
        data = replace(self, covariates=own, adjustment=adjustment)
        if adjustment is None:
            return data
        return replace(data, covariates=np.c_[own, adjustment.matrix(data._occasions)])

    def adjusted_for(self, terms: Sequence[str], grouped: bool) -> "Predictors":
        """The same rows with an adjustment that is learnt from them. See ``learn_adjustment``."""
        plain, values = self.adjusted(None), [item.values for item in self.curves.values()]
        occasions = confounding.occasions_of(self.curves, self.index)
        assert occasions is not None
        return plain.adjusted(learn_adjustment(terms, occasions, values, plain.scalars(), grouped))

    def name_of(self, name: Hashable, argument: str = "name") -> str:
        """The curve that `name` means. It may be None if there is just one."""
        if name is None and len(self.curves) == 1:
            return next(iter(self.curves))
        if name is None:
            raise DataError(f"There are several curves: give {argument}, {listing(self.curves)}.")
        if str(name) not in self.curves:
            raise DataError(f"There is no curve {name!r}. {suggestion(str(name), self.curves)}")
        return str(name)

    def code_of(self, level: object) -> int:
        """The position of a level."""
        if self.by is None:
            raise DataError("The fit has no levels. Leave level out, or fit with by=.")
        return int(self.by.codes(by_source([level]))[0])

    def take(self, rows: RowIndex) -> "Predictors":
        """Some of the rows, given as positions or a mask. Levels and codes keep their meaning."""
        rows = np.arange(len(self.index))[rows]
        return replace(
            self,
            curves={name: curves.take(rows) for name, curves in self.curves.items()},
            covariates=self.covariates[rows],
            codes=self.codes[rows],
            index=self.index[rows],
            rows=self.rows.take(rows),
            n_dropped=0,
        )

    def split(self, train: RowIndex, test: RowIndex) -> "tuple[Predictors, Predictors]":
        """Two sets of rows, both with corrections and an adjustment learnt from the first."""
        first, second = self.take(train), self.take(test)
        if self.adjustment:
            first = first.adjusted_for(self.adjustment.asked, self.adjustment.grouped)
            second = second.adjusted(first.adjustment)
        learnt = {name: curves.relearnt() for name, curves in first.curves.items()}
        alike = {name: c.corrected(learnt[name].corrections) for name, c in second.curves.items()}
        return replace(first, curves=learnt), replace(second, curves=alike)

    def like(
        self,
        X: CurveData | Mapping[str, CurveData],
        covariates: Tabular | None = None,
        by: Column | None = None,
        *,
        trials: Column | None = None,
        offset: Column | None = None,
        groups: Tabular | None = None,
        time: Tabular | None = None,
        strata: Tabular | None = None,
        space: Tabular | None = None,
        partial: bool = False,
    ) -> "Predictors":
        """Check new rows against these predictors, and give them the same grids and codes."""
        held = {
            name: table[name]
            for table in (X, covariates)
            if self.rows.roles and isinstance(table, pd.DataFrame) and not long_columns(table)
            for name in table.columns
            if not is_point(name)
        }
        # One row may hold its labels beside its covariates, or beside its curve.
        single = next((t for t in (covariates, X) if isinstance(t, pd.Series)), None)
        by_name = self.by.label if self.by else None
        if by is None and by_name in getattr(covariates, "columns", ()):
            by = cast(pd.DataFrame, covariates)[by_name]
            covariates = covariates if self.design else None
        by, covariates = take_by(by, covariates, self.levels)
        if self.design is None and self.rows.roles and isinstance(covariates, pd.DataFrame):
            covariates = None
        given = (
            curves_by_name(X)
            if is_several(X)
            else {self.name_of(None, "a dict of curves by name"): X}
        )
        if absent := [name for name in self.curves if name not in given]:
            raise DataError(f"The new curves lack {listing(absent)}. Give every curve of the fit.")
        if self.design is None and covariates is not None and not has_no_columns(covariates):
            raise DataError("The fit has no covariates. Leave covariates out.")
        if self.by is None and by is not None:
            raise DataError("The fit has no levels. Leave by out.")
        for argument, needed, value in (
            ("covariates", self.design, covariates),
            ("by", self.by, by),
        ):
            if needed is not None and value is None:
                raise DataError(
                    f"The fit has {argument}=, so give {argument} for the new rows too."
                )
        aligned = {
            name: curves.align(
                given[name], "the new curves" + f" {name!r}" * (name != LONE), partial
            )
            for name, curves in self.curves.items()
        }
        # One row of covariates may come as a Series, whose index is not that of the rows.
        one_row = isinstance(covariates, pd.Series | np.ndarray) and covariates.ndim == 1
        if self.design and one_row and len(next(iter(aligned.values())).values) == 1:
            matrix, _, gaps = read_new(self.design, self.rows.gaps, covariates)
            covariates = None
        stated = {"trials": trials, "offset": offset, "groups": groups, "time": time}
        stated |= {"strata": strata, "space": space}
        labelled = {name: value for name, value in stated.items() if is_labelled(value)}
        table = pd.DataFrame(held) if held else None
        curves, others, index = match_rows(
            aligned, covariates=covariates, by=by, table=table, **labelled
        )
        stated |= {name: others[name] for name in labelled}
        table = others["table"]
        if table is None and isinstance(others["covariates"], Mapping | pd.DataFrame):
            table = others["covariates"]
        elif table is None and single is not None and len(index) == 1:
            table = single
        elif table is None and any(item.rows != "position" for item in curves.values()):
            # Labelled values must then agree with the curves' labels.
            table = pd.DataFrame(index=index)
        if timed_by_weather(self.rows):
            rows = new_rows(replace(self.rows, time=None), table, index, **stated)
            rows = replace(rows, time=times_of_new(self.rows, curves))
        else:
            rows = new_rows(self.rows, table, index, **stated)
        if groups is not False:
            rows = shared_groups_of_new(rows, self.curves, curves, self.rows)
        if self.design is None:
            matrix, gaps = np.empty((len(index), 0)), None
        elif covariates is not None:
            matrix, _, gaps = read_new(self.design, self.rows.gaps, others["covariates"])
        codes = np.zeros(len(index), np.int64)
        if self.by is not None:
            source = by_source([by] * len(index) if np.isscalar(by) else others["by"], index)
            check_complete(source, [self.by])
            codes = self.by.codes(source)
        if self.adjustment:
            confounding.check_new_rows(self.adjustment, curves, index)
        new = Predictors(
            curves, self.design, matrix, self.by, codes, index, replace(rows, gaps=gaps)
        )
        return new.adjusted(self.adjustment)


def has_no_columns(table: Tabular) -> bool:
    """Whether a table is empty once the columns with other roles have left it."""
    return not isinstance(table, Mapping) and np.shape(table)[1:] == (0,)


def is_several(X: object) -> TypeGuard[Mapping[str, CurveData]]:
    """Whether X holds several curves by name."""
    return isinstance(X, Mapping)


def curves_by_name(X: Mapping[str, CurveData]) -> dict[str, CurveData]:
    """The same curves under names that are text, and distinct."""
    named = {str(name): curves for name, curves in X.items()}
    if not named or len({variable_suffix(name) for name in named}) < len(X):
        raise DataError("A dict of curves needs at least one entry, and a distinct name for each.")
    return named


def variable_suffix(name: str) -> str:
    """A curve's name as part of a variable's, without what PyMC and NetCDF reserve."""
    return "_" + name.replace("/", "_").replace(":", "_").rstrip()


def take_by(
    by: Column | None, covariates: Tabular | None, levels: tuple[object, ...] = ()
) -> tuple[Column | None, Tabular | None]:
    """Let `by` name a column of the covariates."""
    if not isinstance(by, str) or by in levels:
        return by, covariates
    if isinstance(covariates, pd.DataFrame) and by in covariates:
        return covariates[by], covariates.drop(columns=by)
    return by, covariates


def by_source(by: Column | None, index: pd.Index | None = None) -> Source:
    """The values of ``by`` as a table of one column."""
    return Source(pd.DataFrame({"by": as_series(by, "by").array}, index), "by")
