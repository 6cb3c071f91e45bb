"""The ``Rows`` of new data, for a prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.arguments import Column, Tabular
from bayesift.data.errors import DataError
from bayesift.data.groupings import recoded, warn_of_new
from bayesift.data.proximity.places import Places, new_places
from bayesift.data.proximity.relatedness import Relatedness, new_relatedness
from bayesift.data.rows import Rows, Times
from bayesift.data.source import (
    Source,
    as_frame,
    check_same_rows,
    listing,
    suggestion,
)
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.formula import parse_expression
from bayesift.data.tables.roles import Role, by_coordinate, computed, several, split_time
from bayesift.data.tables.row_building import by_argument, checked_numbers, columns_for, the_times
from bayesift.data.times import Clock

# The arguments that may hold several columns.
_SEVERAL = ("groups", "strata", "space")


def new_rows(
    rows: Rows,
    new: Tabular | None,
    index: pd.Index,
    *,
    trials: Column | None = None,
    offset: Column | None = None,
    groups: Tabular | None = None,
    time: Tabular | None = None,
    strata: Tabular | None = None,
    space: Tabular | None = None,
) -> Rows:
    """The ``Rows`` of new data, coded as those of a fit.

    Parameters
    ----------
    rows : Rows
        The fit's.
    new : table, one row as a Series or a dict, or None
        Searched for the columns that the fit used, unless an argument gives the values.
    index : pandas.Index
        The labels of the new rows.
    trials, offset, groups, time, strata, space : optional
        A value for each row, one for all, or the name of a column. Several groupings are a dict
        or a table by name, or a list in order. ``groups=False`` makes every group new.

    Returns
    -------
    Rows
        A group or stratum that is unseen or not given is ``NEW``, and such a time or place is
        NaN. Trials that are not given are None. An offset that is not given is an error.
    """
    recipe: Mapping[str, Any] = rows.recipe
    roles = [Role(*role) for role in rows.roles if role[0] not in ("event", "entry")]
    table = _table(new, index)
    times, series = split_time(time, len(index))
    arguments = {"trials": trials, "offset": offset, "time": times, "series": series}
    arguments |= {"strata": strata, "space": space, "groups": None if groups is False else groups}
    passed = _passed(rows, roles, table, arguments)
    values = {}
    for role in roles:
        if role.key in passed:
            values[role.key] = passed[role.key]
        elif not (groups is False and role.argument == "groups"):
            values[role.key] = _look_up(role, table)
    # Rows that came without labels pair with anything of their length.
    leader = pd.DataFrame(index=index) if isinstance(new, pd.DataFrame) else range(len(index))
    check_same_rows({"the new data": leader, **values})
    columns = columns_for({role.key: values.get(role.key) for role in roles}, index)
    given = by_argument(roles, columns)
    for role in roles:
        if role.argument in ("trials", "offset") and values[role.key] is None:
            if role.argument == "offset":
                held = listing(columns_of(role.expression or {}))
                raise DataError(
                    "The fit has an offset, and the new rows have none. Pass offset="
                    + (f", or give the new data the column {held}." if held else ".")
                )
            given["trials"] = {}
    # A grouping that the fit found by itself has no roles, and so all its groups are new here.
    names = [*rows.groupings, *[[]] * len(rows.groups)]
    coded = []
    for grouping, own in zip(rows.groups, names, strict=False):
        parts = [given["groups"][name] for name in own]
        coded.append(recoded(grouping, parts, len(index)))
        if parts and groups is not False:
            warn_of_new(coded[-1], parts)
    new_times = None
    if rows.time is not None:
        parts = list(given["series"].values())
        labels = rows.time.series and recoded(rows.time.series, parts, len(index))
        if labels and groups is not False:
            warn_of_new(labels, parts)
        codes = labels.codes if labels else np.zeros(len(index), np.int64)
        clock = Clock(**{**recipe["clock"], "phases": tuple(recipe["clock"]["phases"])})
        what = the_times(rows.time.name).replace("The", "The new", 1)
        new_times = Times(
            rows.time.name, clock.count(given["time"][rows.time.name], codes, what), labels
        )
    trials, offset = (
        checked_numbers(argument, given[argument]) for argument in ("trials", "offset")
    )
    strata = rows.strata and recoded(rows.strata, list(given["strata"].values()), len(index))
    found = Rows(trials, offset, tuple(coded), new_times, rows.classes, (), rows.recipe)
    proximity = _proximity(rows, roles, given, index, groups is not False)
    return replace(found, strata=strata, proximity=proximity)


def _proximity(
    rows: Rows,
    roles: Sequence[Role],
    given: Mapping[str, Mapping[str, pd.Series]],
    index: pd.Index,
    related: bool,
) -> Places | Relatedness | None:
    if not isinstance(fitted := rows.proximity, Relatedness):
        return fitted and new_places(fitted, given["space"])
    (role,) = (role for role in roles if role.argument == "covariance")
    labels = given["covariance"][role.name] if role.expression else None
    return new_relatedness(fitted, labels, index, related)


def _table(new: Tabular | None, index: pd.Index) -> Source:
    """The named columns of new data, if they have any."""
    frame = pd.DataFrame(index=index)
    if isinstance(new, pd.Series):
        frame = new.to_frame().T.infer_objects() if len(index) == 1 else new.to_frame()
    elif isinstance(new, Mapping) and not any(map(types.is_list_like, new.values())):
        frame = pd.DataFrame([dict(new)])
    elif isinstance(new, Mapping) or hasattr(new, "columns"):
        frame = as_frame(new, "The new data")[0]
    return Source(frame, "the new data", labelled=False)


def _look_up(role: Role, table: Source) -> Column | None:
    if role.expression is None or not set(columns_of(role.expression)) <= set(table.names):
        return None
    if "value" in role.expression:
        return role.expression["value"]
    table.require(list(columns_of(role.expression)))
    return computed(Factor(role.name, role.expression), table)


def _passed(
    rows: Rows, roles: Sequence[Role], table: Source, arguments: Mapping[str, Tabular | None]
) -> dict[str, Column]:
    """The values that the arguments of a prediction give, by the key of their role."""
    n_rows, passed = len(table.index), {}
    for argument, value in arguments.items():
        keys = {role.name: role.key for role in roles if role.argument == argument}
        if value is None:
            continue
        if not keys:
            automatic = argument == "groups" and rows.groups
            had = "found its groups by itself" if automatic else f"has no {argument}"
            raise DataError(f"The fit {had}. Leave {argument} out.")
        items: Sequence[tuple[str | None, Any]] = [(None, value)]
        if argument == "space":
            value = by_coordinate(value, n_rows)
        if argument in _SEVERAL and (len(keys) > 1 or isinstance(value, Mapping)):
            if isinstance(value, list | tuple) and len(value) == len(keys):
                items = [(None, item) for item in value]
            else:
                items = several(value, table.names, n_rows)
        for place, (name, item) in enumerate(items):
            own = item if isinstance(item, str) else str(getattr(item, "name", None))
            name = name or (own if own in keys else None)
            if name is None and len(items) == len(keys):
                name = list(keys)[place]
            if name not in keys:
                hint = suggestion(name, keys) if name else f"Give a dict of {listing(keys)}."
                parts = "coordinates" if argument == "space" else "groupings"
                raise DataError(f"{argument} does not match the {parts} of the fit. {hint}")
            if isinstance(item, str) and argument in ("trials", "offset"):
                item = computed(parse_expression(item, table.names, argument), table)
            elif isinstance(item, str) and item in table.names:
                item = table.own(item)
            passed[keys[name]] = item
    return passed
