"""From what the caller passes to a checked table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesift.data.arguments import Column, Tabular, check_choice
from bayesift.data.errors import DataError
from bayesift.data.gaps import Gaps
from bayesift.data.missing_codes import check_no_codes, checked_ranges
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
    as_numbers,
    as_series,
    check_finite,
    check_same_rows,
    is_labelled,
    listing,
    where,
    without_blanks,
)
from bayesift.data.survival import check_event_not_among, check_follow_up
from bayesift.data.tables.bends import FEWEST_VALUES
from bayesift.data.tables.building import build_design, inputs_of
from bayesift.data.tables.design import Design, check_complete
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.formula import Formula, parse_formula
from bayesift.data.tables.incomplete import Missing, differing, pooled_gaps, read_gaps, split_tables
from bayesift.data.tables.roles import Roles, find_row_labels, row_label_notes
from bayesift.data.tables.row_building import columns_for, find_labels, make_rows
from bayesift.data.tables.table import Table, hidden_inputs

# An intercept, one slope, and the two degrees of freedom that give the slope a variance.
MIN_ROWS = 4


def make_table(
    X: Tabular,
    y: Tabular,
    *,
    weights: Column | None = None,
    dropna: bool = False,
    impute: bool | None = None,
    auxiliary: str | Sequence[str] | None = None,
    heredity: str = "strong",
    **arguments: Tabular | None,
) -> Table:
    """Check the data of a regression and copy them into its columns.

    Parameters
    ----------
    X, y
        A formula and a table; or the predictors, (n, p), and the response, (n,); or a table and
        the name of its response column. The table may be a list of completed tables.
    weights : array of shape (n,), or the name of a column, optional
        Positive precisions. A column named here is not a predictor unless the formula names it.
    dropna : bool, default False
        Leave out the rows that lack a value that the model uses.
    impute, auxiliary : optional
        Keep those that lack only predictors, and note the gaps. See :class:`Missing`.
    heredity : {"strong", "none"}, default "strong"
        Decides how interactions of factors are coded.
    **arguments
        ``trials``, ``offset``, ``groups``, ``time``, ``event``, ``entry``, ``strata`` and
        ``space``. Each is a value for each row, or text: a column, arithmetic such as
        ``"log(area)"``, or a nesting such as ``"site/plot"``. ``time`` may be a pair of those, the
        times and their series, and ``space`` has one for each coordinate. Also ``covariance``.
    """
    check_choice("heredity", heredity, ("strong", "none"))
    argument, data = ("data", y) if isinstance(X, str) else ("X", X)
    missing, (data, others) = Missing(dropna, impute, auxiliary), split_tables(data)
    if others and impute is None:
        raise DataError(f"{argument} is a list of tables, which only bs.select pools. Give one.")
    frame, named = as_frame(data, argument)
    source = Source(frame, argument, is_labelled(data))
    roles = Roles([source] if named else [], len(frame))
    roles.add_arguments(**arguments)
    weighted = [weights] if isinstance(weights, str) else []
    row_labels = find_row_labels(source)
    formula = _formula(X, y, source, [*weighted, *roles.reserved, *row_labels, *missing.helpers])
    roles.add_formula(formula)
    response_inputs = list(columns_of(formula.response.expression))
    inputs = inputs_of(formula.factors)
    source.require([*response_inputs, *inputs, *weighted, *missing.helpers])
    if response_inputs and set(response_inputs) <= set(inputs):
        raise DataError(
            f"The response {formula.response.label!r} is also among the predictors. "
            "Remove it from the right of the formula."
        )

    if clash := set(missing.helpers) & {*response_inputs, *roles.columns_in("event")}:
        raise DataError(f"auxiliary: {min(clash)!r} is the response, which is used already.")

    given = {} if response_inputs else {"y": y}
    if weights is not None:
        given["weights"] = source.own(weights) if isinstance(weights, str) else weights
    columns = _match(source, given, roles.values())
    what = f"The response {formula.response.label!r}"
    if "y" in columns:
        _check_not_among(columns["y"], source, inputs)
    unusable = np.any([source.incomplete(response_inputs), *map(pd.isna, columns.values())], axis=0)
    if others:
        unusable |= differing(frame, others, [*response_inputs, *weighted, *roles.columns])
    if dropna or impute or others:
        keep = ~(unusable | source.incomplete(inputs if dropna else []))
        source.keep(keep)
        columns = {name: values[keep] for name, values in columns.items()}
    n_dropped, gaps = len(frame) - len(source.index), None
    check_enough_rows(len(source.index), n_dropped)
    if others:
        gaps = pooled_gaps([source, *(Source(other[keep], argument) for other in others)], inputs)
    elif impute:
        source, gaps = read_gaps(source, list(dict.fromkeys([*inputs, *missing.helpers])))
    with missing.offering(unusable, partial(source.incomplete, inputs)):
        if response_inputs:
            columns["y"] = _response(formula.response, source)
        ordered = formula.response.levels is not None
        response, classes = _checked_response(columns.pop("y"), what, source.index, ordered)
        precisions = _weights(columns.pop("weights")) if "weights" in columns else None
        rows = make_rows(roles, columns)
        design, matrix = build_design(formula, source, named, heredity)
    check_not_matched_on(matrix, design.columns, rows)
    check_event_not_among(matrix, design.columns, rows)
    grouped = [*(grouping.name for grouping in rows.groups), *roles.columns_in("event", "strata")]
    labels = find_labels(
        source, design, [*response_inputs, *grouped, *formula.subtracted, *missing.helpers]
    )
    coordinates = None if rows.proximity else find_coordinates(source, response_inputs)
    rows = replace(rows, classes=classes, labels=tuple(labels), gaps=gaps, coordinates=coordinates)
    check_varies_within(response, rows.groups, what)
    check_follow_up(response, rows, what, source.index)
    if isinstance(X, str):
        rows = replace(rows, recipe={**rows.recipe, "formula": X})
    if classes is None:
        rows = _with_jacobian(rows, formula.response, source)
    if formula.dotted:
        used = {*inputs, *response_inputs, *weighted, *roles.columns}
        rows = rows.noting(*row_label_notes([name for name in row_labels if name not in used]))
    name = weighted[0] if weighted else None
    table = Table(design, matrix, response, precisions, source.index, n_dropped, name, rows)
    return replace(table, hidden=hidden_inputs(design, source))


def responding(table: Table, y: pd.Series) -> Table:
    """The same predictors with another response, which is named and has a value for each row."""
    name, design = str(y.name), table.design
    what = f"The response {name!r}"
    values, classes = _checked_response(without_blanks(y), what, table.index)
    check_varies_within(values, table.rows.groups, what)
    if name in design.columns and (table.X[:, design.columns.index(name)] == values).all():
        raise DataError(f"{what} is also a column of X, where it would explain itself.")
    rows = replace(table.rows, classes=classes)
    return replace(table, design=replace(design, response=name), y=values, rows=rows)


def _checked_response(
    y: pd.Series, what: str, index: pd.Index, ordered: bool = False
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    response, classes = read_response(y, what, ordered)
    check_finite(response, what, index)
    check_no_codes(response, what, index)
    check_varies(response, classes, what)
    return response, classes


def _match(
    source: Source, given: Mapping[str, Tabular], others: dict[str, Column]
) -> dict[str, pd.Series]:
    """Pair the values with the rows of the table, which takes their labels if it has none."""
    series = {name: as_series(values, name) for name, values in given.items()}
    values = {n: s if is_labelled(given[n]) else s.array for n, s in series.items()} | others
    own = pd.DataFrame(index=source.index) if source.labelled else range(len(source.index))
    check_same_rows({source.argument: own, **values})
    labelled: list[Any] = [data for data in (own, *values.values()) if is_labelled(data)]
    source.index = (labelled[0] if labelled else source).index.copy(deep=True)
    columns = columns_for(values, source.index)
    return columns | {name: columns[name].rename(item.name) for name, item in series.items()}


def _with_jacobian(rows: Rows, response: Factor, source: Source) -> Rows:
    """Add the column that a transformed response reads, and the slope, by central differences."""
    names = set(columns_of(response.expression))
    if "call" not in response.expression or len(names) != 1:
        return rows
    (name,) = names
    if not source.holds_numbers(name):
        return rows
    values = as_numbers(source.column(name), name)
    size = np.abs(values)
    step = 1e-6 * np.where(size > 0, size, size[size > 0].min())
    above, below = (
        response.evaluated({name: pd.Series(values + shift)}.__getitem__) for shift in (step, -step)
    )
    with np.errstate(all="ignore"):
        slope = np.ravel(above - below) / (2 * step)
    if not np.isfinite(slope).all() or not ((slope > 0).all() or (slope < 0).all()):
        return rows
    recipe = {**rows.recipe, "transform": response.expression}
    return replace(rows, original=values, log_jacobian=np.log(np.abs(slope)), recipe=recipe)


def _weights(column: pd.Series) -> np.ndarray:
    weights = as_numbers(column, "weights")
    check_finite(weights, "weights", column.index)
    check_no_codes(weights, "weights", column.index)
    if (unusable := weights <= 0).any():
        raise DataError(
            f"weights must be positive, and are not in {where(column.index, unusable)}. "
            "To give a row no weight, remove it."
        )
    return weights


def make_design(
    X: Tabular, missing: Missing, others: Sequence[Tabular] = ()
) -> tuple[Design, np.ndarray, Gaps | None]:
    """Check covariates, which come without a response: their design, columns and gaps.

    ``others`` are further completions of the same table.
    """
    frame, named = as_frame(X, "covariates")
    source, gaps = Source(frame, "covariates"), None
    source.require([*source.names, *missing.helpers])
    check_enough_rows(len(frame), 0)
    inputs = [name for name in source.names if name not in missing.helpers]
    if others:
        frames = [frame, *(as_frame(other, "covariates")[0] for other in others)]
        gaps = pooled_gaps([Source(table, "covariates") for table in frames], inputs)
    elif missing.impute:
        source, gaps = read_gaps(source, [*inputs, *missing.helpers])
    return *build_design(_main_effects(Factor("", {}), inputs), source, named, "strong"), gaps


def _formula(X: Tabular, y: Tabular, source: Source, reserved: list[str]) -> Formula:
    if isinstance(X, str):
        return parse_formula(
            X, source.names, reserved, source.is_numeric, partial(_can_bend, source)
        )
    if isinstance(y, str):
        if "~" in y and y not in source.names:
            raise DataError("The formula comes first and the data second. Swap the arguments.")
        response, reserved = Factor(y, {"column": y}), [*reserved, y]
    else:
        name = as_series(y, "y").name
        # Arithmetic on a predictor passes its name on to the result.
        response = Factor("y" if name is None or str(name) in source.names else str(name), {})
    left_out = set(reserved)
    return _main_effects(response, [name for name in source.names if name not in left_out])


def _can_bend(source: Source, name: str) -> bool:
    return source.holds_numbers(name) and source.column(name).nunique() >= FEWEST_VALUES


def _main_effects(response: Factor, names: Sequence[str]) -> Formula:
    factors = [Factor(name, {"column": name}) for name in names]
    return Formula(response, factors, [(i,) for i in range(len(names))])


def _check_not_among(y: pd.Series, source: Source, inputs: Sequence[str]) -> None:
    name = str(y.name)
    if name in inputs and source.column(name).set_axis(y.index).astype(object).equals(
        y.astype(object)
    ):
        raise DataError(
            f"The response {name!r} is also a column of X, where it would explain itself. "
            f"Pass X.drop(columns={y.name!r})."
        )


def check_enough_rows(n: int, n_dropped: int) -> None:
    """Refuse fewer rows than any fit needs."""
    if n < MIN_ROWS:
        after = f" after dropping {n_dropped:,} incomplete ones" if n_dropped else ""
        raise DataError(f"Too few rows: there are {n}{after}, and a fit needs at least {MIN_ROWS}.")


def _response(response: Factor, source: Source) -> pd.Series:
    if "column" not in response.expression:
        check_complete(source, [response])
        checked_ranges(source, inputs_of([response]))
    values = response.categories(source)
    if len(order := response.levels or ()) <= 2:
        return values
    values = without_blanks(values)
    if not values.dropna().isin(order).all() or len(set(order)) < len(order):
        raise DataError(
            f"The levels of {response.label!r} must name each class once, and the data hold "
            f"{listing(values.dropna().unique(), 10)}."
        )
    return pd.Series(pd.Categorical(values, order, ordered=True), values.index)
