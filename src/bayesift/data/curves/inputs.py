"""From the arguments of a functional regression to its checked predictors and response."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesift.data.arguments import Column, Points, Tabular
from bayesift.data.curves import confounding
from bayesift.data.curves.adjustment import (
    MAX_SITE_COLUMNS,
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
from bayesift.data.curves.predictors import (
    LONE,
    Predictors,
    by_source,
    curves_by_name,
    has_no_columns,
    is_several,
    take_by,
)
from bayesift.data.curves.records import long_columns
from bayesift.data.curves.sharing import (
    is_grouped_by_site,
    with_shared_groups,
)
from bayesift.data.errors import DataError
from bayesift.data.missing_codes import check_no_codes
from bayesift.data.proximity.places import find_coordinates
from bayesift.data.response import (
    check_not_matched_on,
    check_varies,
    check_varies_within,
    read_response,
)
from bayesift.data.rows import Rows
from bayesift.data.source import (
    Source,
    as_frame,
    as_series,
    check_finite,
    is_constant,
    listing,
    suggestion,
)
from bayesift.data.survival import check_event_not_among, check_follow_up
from bayesift.data.tables.design import check_complete
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.incomplete import Missing, differing, split_tables
from bayesift.data.tables.inputs import check_enough_rows, make_design
from bayesift.data.tables.roles import Roles, find_row_labels, row_label_notes
from bayesift.data.tables.row_building import columns_for, find_labels, make_rows

#: Grid points over all curves, counted once more for each level. Their Gram matrix takes 1.2 GB.
MAX_POINTS = 12_000
MAX_COVARIATE_COLUMNS = 1_000

_FEWEST_PAST_THRESHOLD = 3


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
    by, covariates = take_by(by, covariates)
    covariates = _without(covariates, [*roles.reserved, *row_labels])
    label = None if by is None else as_series(by, "by").name
    if covariates is not None and has_no_columns(covariates):
        covariates = None
    several = is_several(X)
    given = {
        name: marked(item) for name, item in (curves_by_name(X) if several else {LONE: X}).items()
    }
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
            factor, codes = _levels(by_source(columns.pop("by"), index), str(label or "by"))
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
