"""The checked data of a functional regression: curves, covariates, levels and the response."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeGuard, cast

import numpy as np
import pandas as pd

from bayesift.data.arguments import Column, Points, RowIndex, Tabular
from bayesift.data.curves import confounding
from bayesift.data.curves.adjustment import (
    MAX_SITE_COLUMNS,
    Adjustment,
    learn_adjustment,
    residuals,
)
from bayesift.data.curves.grid import CurveData, Curves, marked
from bayesift.data.curves.making import make_curves, preprocessed
from bayesift.data.curves.matching import (
    complete_rows,
    match_rows,
    rows_of,
    unanswered,
    without_ids,
)
from bayesift.data.curves.occasions import Occasions
from bayesift.data.curves.records import long_columns
from bayesift.data.curves.sharing import (
    is_grouped_by_site,
    shared_groups_of_new,
    timed_by_weather,
    times_of_new,
    with_shared_groups,
)
from bayesift.data.errors import DataError
from bayesift.data.missing_codes import check_no_codes
from bayesift.data.points import is_point
from bayesift.data.proximity.places import find_coordinates
from bayesift.data.response import (
    check_not_matched_on,
    check_varies,
    check_varies_within,
    read_response,
)
from bayesift.data.row_reading import new_rows
from bayesift.data.rows import Rows
from bayesift.data.source import (
    Source,
    as_frame,
    as_series,
    check_finite,
    is_constant,
    is_labelled,
    listing,
    suggestion,
)
from bayesift.data.survival import check_event_not_among, check_follow_up
from bayesift.data.tables.design import Design, check_complete
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.incomplete import Missing, differing, read_new, split_tables
from bayesift.data.tables.inputs import check_enough_rows, make_design
from bayesift.data.tables.roles import Roles, find_row_labels, row_label_notes
from bayesift.data.tables.row_building import columns_for, find_labels, make_rows

#: The name of a curve that was given without one.
LONE = "X"
#: Grid points over all curves, counted once more for each level. Their Gram matrix takes 1.2 GB.
MAX_POINTS = 12_000
MAX_COVARIATE_COLUMNS = 1_000

_FEWEST_PAST_THRESHOLD = 3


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
        return int(self.by.codes(_source([level]))[0])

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
        by, covariates = _take_by(by, covariates, self.levels)
        if self.design is None and self.rows.roles and isinstance(covariates, pd.DataFrame):
            covariates = None
        given = _named(X) if _is_several(X) else {self.name_of(None, "a dict of curves by name"): X}
        if absent := [name for name in self.curves if name not in given]:
            raise DataError(f"The new curves lack {listing(absent)}. Give every curve of the fit.")
        if self.design is None and covariates is not None and not _has_no_columns(covariates):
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
            source = _source([by] * len(index) if np.isscalar(by) else others["by"], index)
            check_complete(source, [self.by])
            codes = self.by.codes(source)
        if self.adjustment:
            confounding.check_new_rows(self.adjustment, curves, index)
        new = Predictors(
            curves, self.design, matrix, self.by, codes, index, replace(rows, gaps=gaps)
        )
        return new.adjusted(self.adjustment)


def make_predictors(
    X: CurveData | Mapping[str, CurveData],
    y: Column,
    grid: Points | Mapping[str, Points] | None = None,
    covariates: Tabular | None = None,
    by: Column | None = None,
    *,
    groups: Tabular | None = None,
    preprocess: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
    dropna: bool = False,
    impute: bool | None = None,
    auxiliary: str | Sequence[str] | None = None,
    is_gaussian: Callable[[pd.Series, Rows], bool] = lambda y, rows: False,
    **arguments: Tabular | None,
) -> tuple[Predictors, pd.Series]:
    """Check and copy the data of a fit. The arguments are those of ``bayesift.functional``.

    ``is_gaussian(y, rows)`` says whether the family will allow autoregressive noise.
    Returns the predictors, and the response as numbers.
    """
    missing = Missing(dropna, impute, auxiliary)
    covariates, completions = split_tables(covariates)
    whole = covariates
    if completions and impute is None:
        raise DataError("covariates is a list of tables, which only bs.functional pools. Give one.")
    dropna = dropna or bool(impute or completions)
    tables = [t for t in (covariates, X) if isinstance(t, pd.DataFrame) and not long_columns(t)]
    if isinstance(y, str):
        name, y = y, next((table[y] for table in tables if y in table), y)
        X, covariates = _without(X, [name]), _without(covariates, [name])
    # A number or a name in place of a column gets its message here.
    response = as_series(y, "y")
    sources = [Source(table, "the data") for table in tables]
    roles = Roles(sources, len(response))
    roles.add_arguments(groups=groups, **arguments)
    row_labels = [name for s in sources for name in find_row_labels(s) if name not in roles.columns]
    X = _without(X, [*roles.columns, *row_labels])
    by, covariates = _take_by(by, covariates)
    covariates = _without(covariates, [*roles.reserved, *row_labels])
    label = None if by is None else as_series(by, "by").name
    if covariates is not None and _has_no_columns(covariates):
        covariates = None
    several = _is_several(X)
    given = {name: marked(item) for name, item in (_named(X) if several else {LONE: X}).items()}
    waiting = unanswered(y, given)
    grids = per_curve(grid, list(given), "grid")
    curves = {
        name: make_curves(
            without_ids(item, waiting),
            grids[name],
            f"the curves {name!r}" if several else "X",
            not dropna,
        )
        for name, item in given.items()
    }
    others = {"y": y, "covariates": covariates, "by": by, **roles.values()}
    completed = _completions(whole, covariates, completions)
    others |= completed
    others = {name: without_ids(values, waiting) for name, values in others.items()}
    curves, others, index = match_rows(curves, **others)
    covariates, completions = others.pop("covariates"), list(map(others.pop, completed))
    columns = columns_for({k: v for k, v in others.items() if v is not None}, index)
    n_dropped = 0
    if dropna:
        keep = complete_rows(curves, covariates if missing.dropna else None, columns)
        curves = {name: item.take(keep) for name, item in curves.items()}
        columns = {name: values[keep] for name, values in columns.items()}
        covariates = None if covariates is None else rows_of(covariates, keep)
        completions = [rows_of(table, keep) for table in completions]
        index, n_dropped = index[keep], int(np.count_nonzero(~keep))
    check_enough_rows(len(index), n_dropped)
    unusable = ~complete_rows(curves, None, columns)
    offering = partial(missing.offering, unusable, lambda: ~complete_rows(curves, covariates, {}))
    with offering():
        values, classes = read_response(columns.pop("y"), "The response y")
        check_finite(values, "The response y", index)
    check_no_codes(values, "The response y", index)
    check_varies(values, classes, "The response y")
    confounding.check_not_the_date(curves, values)
    asked = per_curve(preprocess, list(curves), "preprocess")
    curves = {name: preprocessed(item, asked[name]) for name, item in curves.items()}
    curves, unpassed = _without_rare_thresholds(curves)
    for name, item in curves.items():
        if is_constant(item.values.min(axis=0), item.values.max(axis=0)).all():
            raise DataError(f"All the curves {name!r} are the same, so they explain nothing.")

    design, matrix, gaps = None, np.empty((len(index), 0)), None
    if covariates is not None:
        with offering():
            design, matrix, gaps = make_design(covariates, missing, completions)
        if len(design.columns) > MAX_COVARIATE_COLUMNS:
            raise DataError(
                f"covariates has {len(design.columns):,} columns, past the limit of "
                f"{MAX_COVARIATE_COLUMNS:,}. Screen them first with bayesift.select."
            )
        if (same := (matrix == values[:, None]).all(axis=0)).any():
            raise DataError(
                f"The covariate {design.columns[same.argmax()]!r} is the response, which would "
                "explain itself. Leave it out."
            )
    factor, codes = None, np.zeros(len(index), np.int64)
    with offering():
        if by is not None:
            factor, codes = _levels(_source(columns.pop("by"), index), str(label or "by"))
        rows = replace(make_rows(roles, columns), classes=classes, gaps=gaps)
    if design is not None:
        source = Source(as_frame(covariates, "covariates")[0], "covariates")
        labels = tuple(find_labels(source, design, missing.helpers))
        coordinates = None if rows.proximity else find_coordinates(source)
        rows = replace(rows, labels=labels, coordinates=coordinates)
    check_varies_within(values, rows.groups, "The response y")
    check_follow_up(values, rows, "The response y", index)
    if len(waiting):
        rows = rows.noting(f"There is no response for {listing(waiting)}, whose data are unused.")
    rows = rows.noting(*row_label_notes(row_labels), *unpassed)
    predictors = Predictors(curves, design, matrix, factor, codes, index, rows, n_dropped)
    _check_size(predictors)
    check_not_matched_on(predictors.scalars(), predictors.columns, rows)
    check_event_not_among(predictors.scalars(), predictors.columns, rows)
    response = pd.Series(values, index, name="y" if response.name is None else str(response.name))
    predictors = _with_adjustment(predictors, values, groups is not False)
    if groups is not False:
        by_site = bool(predictors.adjustment and predictors.adjustment.grouped)
        weather = bool(confounding.leading_weather(curves))
        serial = weather and not rows.proximity and is_gaussian(response, rows)
        rows = with_shared_groups(predictors.rows, curves, values, by_site, serial)
        predictors = replace(predictors, rows=rows)
    return predictors, response


def _completions(
    whole: Tabular, covariates: Tabular | None, others: list[pd.DataFrame]
) -> dict[str, Tabular]:
    """The other completed tables, cut down as the first, ``whole``, was to the ``covariates``."""
    if not others or not isinstance(whole, pd.DataFrame):
        return {f"completed table {k}": table.to_numpy() for k, table in enumerate(others, 2)}
    kept = list(getattr(covariates, "columns", ()))
    for name in (name for name in whole.columns if name not in kept):
        if differing(whole, others, [str(name)]).any():
            raise DataError(
                f"The completed tables differ in {name!r}, which is no covariate. Leave out the "
                "rows in which it was missing."
            )
    tables = (table[kept].set_axis(whole.index) for table in others if kept)
    return {f"completed table {k}": table for k, table in enumerate(tables, 2)}


def _without_rare_thresholds(curves: dict[str, Curves]) -> tuple[dict[str, Curves], list[str]]:
    """Leave out the thresholds that the weather hardly passes, with a note that says so."""
    rare = [
        name
        for name, item in curves.items()
        if {"above", "below"} & set(item.origin or ())
        and len(np.unique(item.values[item.values.any(axis=1)], axis=0)) < _FEWEST_PAST_THRESHOLD
    ]
    found = f"Fewer than {_FEWEST_PAST_THRESHOLD} curves pass the threshold of {listing(rare)}"
    if len(rare) == len(curves):
        raise DataError(f"{found}. Choose one that the weather passes more often.")
    kept = {name: item for name, item in curves.items() if name not in rare}
    return kept, [f"{found}, which is left out."] * bool(rare)


def _with_adjustment(data: Predictors, y: np.ndarray, may_group: bool) -> Predictors:
    """Add the site, trend and season that the curves call for, and the notes that say so."""
    if not (terms := confounding.terms_wanted(data.curves, y, data.index)):
        if data.rows.time or not confounding.trend_in_order(
            data.curves, y, data.index, data.scalars()
        ):
            return data
        recipe = data.rows.recipe | {"warnings": [confounding.TREND_IN_ORDER]}
        return replace(data, rows=replace(data.rows, recipe=recipe))
    occasions = confounding.occasions_of(data.curves, data.index)
    assert occasions is not None
    many = may_group and len(np.unique(occasions.sites)) > MAX_SITE_COLUMNS
    grouped = "site" in terms and (many or is_grouped_by_site(data.rows, occasions))
    data = data.adjusted_for(terms, grouped)
    assert data.adjustment is not None
    if taken := [name for name in data.adjustment.columns if data.columns.count(name) > 1]:
        raise DataError(f"The covariate {taken[0]!r} is named like an adjustment. Rename it.")
    notes = confounding.adjustment_notes(data.adjustment, data.curves)
    return replace(data, rows=data.rows.noting(*notes))


def _has_no_columns(table: Tabular) -> bool:
    return not isinstance(table, Mapping) and np.shape(table)[1:] == (0,)


def _without(table: Any, names: Sequence[str]) -> Any:
    if not isinstance(table, pd.DataFrame) or long_columns(table):
        return table
    found = [name for name in table.columns if str(name) in names]
    return table.drop(columns=found) if found else table


def per_curve(value: Any, names: list[str], argument: str, default: Any = None) -> dict[str, Any]:
    """A setting for each curve, from one for all or a dict by name."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(names, value)
    given = {str(name): item for name, item in value.items()}
    if unknown := [name for name in given if name not in names]:
        raise DataError(
            f"{argument} names no curve: {unknown[0]!r}. {suggestion(unknown[0], names)}"
        )
    return {name: given.get(name, default) for name in names}


def _is_several(X: object) -> TypeGuard[Mapping[str, CurveData]]:
    return isinstance(X, Mapping)


def _named(X: Mapping[str, CurveData]) -> dict[str, CurveData]:
    named = {str(name): curves for name, curves in X.items()}
    if not named or len({variable_suffix(name) for name in named}) < len(X):
        raise DataError("A dict of curves needs at least one entry, and a distinct name for each.")
    return named


def variable_suffix(name: str) -> str:
    """A curve's name as part of a variable's, without what PyMC and NetCDF reserve."""
    return "_" + name.replace("/", "_").replace(":", "_").rstrip()


def _take_by(
    by: Column | None, covariates: Tabular | None, levels: tuple[object, ...] = ()
) -> tuple[Column | None, Tabular | None]:
    """Let `by` name a column of the covariates."""
    if not isinstance(by, str) or by in levels:
        return by, covariates
    if isinstance(covariates, pd.DataFrame) and by in covariates:
        return covariates[by], covariates.drop(columns=by)
    return by, covariates


def _source(by: Column | None, index: pd.Index | None = None) -> Source:
    return Source(pd.DataFrame({"by": as_series(by, "by").array}, index), "by")


def _levels(source: Source, label: str) -> tuple[Factor, np.ndarray]:
    factor = Factor(label, {"column": "by"}, levels=())
    check_complete(source, [factor])
    factor = factor.learn(source, False)
    return factor, factor.codes(source)


def _check_size(predictors: Predictors) -> None:
    points = sum(len(curves.grid) for curves in predictors.curves.values())
    blocks = 1 + len(predictors.levels)
    if points * blocks > MAX_POINTS:
        levels = f", which count {blocks} times with {blocks - 1} levels" if blocks > 1 else ""
        raise DataError(
            f"The curves have {points:,} points{levels}, past the limit of {MAX_POINTS:,}. "
            f"Average neighbouring points{', or merge levels' if levels else ''}."
        )
