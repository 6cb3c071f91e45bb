"""From roles to ``Rows``: for a fit, and for the new rows of a prediction."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.errors import DataError
from bayesift.data.groupings import grouping_of, recoded
from bayesift.data.roles import Role, Roles, computed, several, split_time
from bayesift.data.rows import Grouping, Rows, Times
from bayesift.data.source import (
    Source,
    as_frame,
    as_numbers,
    as_series,
    check_same_rows,
    listing,
    suggestion,
    where,
    without_blanks,
)
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.factors import Factor
from bayesift.data.tables.formula import parse_expression
from bayesift.data.times import Clock, learn_clock

MAX_LABELS = 20
_LABEL_KINDS = ("string", "categorical", "date", "datetime", "datetime64", "period")
# Numbers are labels only if their header says so.
_LABEL_HEADER = re.compile(
    r"(.*[^a-z])?(id|batch|block|cluster|group|patient|plot|school|site|station|subject)",
    re.IGNORECASE,
)


def columns_for(values: Mapping[str, Any], index: pd.Index) -> dict[str, pd.Series]:
    """Matched values as Series on ``index``. A single value stands for every row."""
    return {
        key: without_blanks(
            as_series(value, key).set_axis(index)
            if types.is_list_like(value)
            else pd.Series([value] * len(index), index)
        )
        for key, value in values.items()
    }


def make_rows(roles: Roles, columns: Mapping[str, pd.Series], remedy: str) -> Rows:
    """The rows of a fit. ``columns`` holds each role's values on the rows that are used."""
    for key, values in columns.items():
        if (missing := values.isna().to_numpy()).any():
            kind = "label" if roles.found[key].argument in ("groups", "series") else "value"
            raise DataError(
                f"There is a missing {kind} for {key} in {where(values.index, missing)}. {remedy}"
            )
    given = _by_argument(list(roles.found.values()), columns)
    groups = [grouping_of({name: given["groups"][name] for name in g}) for g in roles.groupings]
    for grouping in groups:
        if len(grouping.levels) == 1:
            raise DataError(
                f"The grouping {grouping.name!r} has one group only, {listing(grouping.levels)}, "
                "which cannot be told from the intercept. Leave the grouping out."
            )
    recipe: dict[str, Any] = {
        "roles": [[r.argument, r.name, r.expression] for r in roles.found.values()],
        "columns": roles.columns,
        "text_columns": [
            column
            for key, role in roles.found.items()
            if role.argument in ("groups", "series") and isinstance(columns[key].iloc[0], str)
            for column in columns_of(role.expression or {})
        ],
        "groupings": [list(names) for names in roles.groupings],
    }
    time = None
    for name, times in given["time"].items():
        series = grouping_of(given["series"]) if given["series"] else None
        codes = series.codes if series else np.zeros(len(times), np.int64)
        clock = learn_clock(times, codes, _the_times(name))
        time = Times(name, clock.count(times, codes, _the_times(name)), series)
        recipe |= {"clock": asdict(clock), "step": clock.step_name}
    trials, offset = (_numbers(argument, given[argument]) for argument in ("trials", "offset"))
    return Rows(trials, offset, tuple(groups), time, recipe=recipe if roles.found else {})


def new_rows(
    rows: Rows,
    new: Any,
    index: pd.Index,
    *,
    trials: Any = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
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
    trials, offset, groups, time : optional
        A value for each row, one for all, or the name of a column. Several groupings are a dict
        or a table by name, or a list in order. ``groups=False`` makes every group new.

    Returns
    -------
    Rows
        A group that is unseen, missing or not given is ``NEW``, and such a time is NaN. Trials
        that are not given are None. An offset that is not given is an error.
    """
    recipe: Mapping[str, Any] = rows.recipe
    roles = [Role(*role, None) for role in rows.roles]
    table = _table(new, index)
    passed = _passed(rows, roles, table, trials, offset, groups, time)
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
    given = _by_argument(roles, columns)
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
    coded = [
        recoded(grouping, [given["groups"][name] for name in names[i]], len(index))
        for i, grouping in enumerate(rows.groups)
    ]
    times = None
    if rows.time is not None:
        parts = list(given["series"].values())
        series = rows.time.series and recoded(rows.time.series, parts, len(index))
        codes = series.codes if series else np.zeros(len(index), np.int64)
        clock = Clock(**{**recipe["clock"], "phases": tuple(recipe["clock"]["phases"])})
        what = _the_times(rows.time.name).replace("The", "The new", 1)
        times = Times(
            rows.time.name, clock.count(given["time"][rows.time.name], codes, what), series
        )
    trials, offset = (_numbers(argument, given[argument]) for argument in ("trials", "offset"))
    return Rows(trials, offset, tuple(coded), times, rows.classes, recipe=rows.recipe)


def find_labels(source: Source, used: Collection[str], skip: Collection[str]) -> list[Grouping]:
    """The columns of labels by which rows could cluster, those that the model ignores first."""
    used, skip = set(used), set(skip)
    names = [
        name
        for name in source.names
        if name not in skip and (not source.is_numeric(name) or _LABEL_HEADER.fullmatch(name))
    ]
    labels: list[Grouping] = []
    for name in sorted(dict.fromkeys(names), key=used.__contains__):
        values = source.column(name)
        plain = source.is_numeric(name) or types.infer_dtype(values, skipna=True) in _LABEL_KINDS
        if plain and 2 <= values.nunique() <= 0.75 * len(values):
            labels.append(grouping_of({name: values}))
        if len(labels) == MAX_LABELS:
            break
    return labels


def _the_times(name: str) -> str:
    return "The times" if name == "time" else f"The times in {name!r}"


def _by_argument(
    roles: Sequence[Role], columns: Mapping[str, pd.Series]
) -> dict[str, dict[str, pd.Series]]:
    return {
        argument: {role.name: columns[role.key] for role in roles if role.argument == argument}
        for argument in ("trials", "offset", "groups", "time", "series")
    }


def _numbers(argument: str, given: Mapping[str, pd.Series]) -> np.ndarray | None:
    for name, column in given.items():
        what = argument if name == argument else f"{argument} ({name})"
        values = as_numbers(column, what)
        if (faulty := ~np.isfinite(values)).any():
            raise DataError(
                f"{what} is missing, infinite or undefined in {where(column.index, faulty)}. "
                "Correct those values, or remove the rows."
            )
        if argument == "trials" and (faulty := (values < 1) | (values % 1 != 0)).any():
            raise DataError(
                f"{what} must be whole numbers from 1 up, and are not in "
                f"{where(column.index, faulty)}. Correct them, or remove the rows."
            )
        return values
    return None


def _table(new: Any, index: pd.Index) -> Source:
    """The named columns of new data, if they have any."""
    frame = pd.DataFrame(index=index)
    if isinstance(new, pd.Series):
        frame = new.to_frame().T.infer_objects() if len(index) == 1 else new.to_frame()
    elif isinstance(new, Mapping) and not any(map(types.is_list_like, new.values())):
        frame = pd.DataFrame([dict(new)])
    elif isinstance(new, Mapping) or hasattr(new, "columns"):
        frame = as_frame(new, "The new data")[0]
    return Source(frame, "the new data", labelled=False)


def _look_up(role: Role, table: Source) -> Any:
    if role.expression is None or not set(columns_of(role.expression)) <= set(table.names):
        return None
    if "value" in role.expression:
        return role.expression["value"]
    table.require(list(columns_of(role.expression)))
    return computed(Factor(role.name, role.expression), table)


def _passed(
    rows: Rows,
    roles: Sequence[Role],
    table: Source,
    trials: Any,
    offset: Any,
    groups: Any,
    time: Any,
) -> dict[str, Any]:
    """The values that the arguments of a prediction give, by the key of their role."""
    n_rows = len(table.index)
    times, series = split_time(time, n_rows)
    passed = {}
    arguments = {"trials": trials, "offset": offset, "time": times, "series": series}
    for argument, value in (arguments | {"groups": None if groups is False else groups}).items():
        keys = {role.name: role.key for role in roles if role.argument == argument}
        if value is None:
            continue
        if not keys:
            automatic = argument == "groups" and rows.groups
            had = "found its groups by itself" if automatic else f"has no {argument}"
            raise DataError(f"The fit {had}. Leave {argument} out.")
        items: Sequence[tuple[str | None, Any]] = [(None, value)]
        if argument == "groups" and (len(keys) > 1 or isinstance(value, Mapping)):
            one_each = isinstance(value, list | tuple) and len(value) == len(keys)
            items = [(None, v) for v in value] if one_each else several(value, table.names, n_rows)
        for place, (name, item) in enumerate(items):
            own = item if isinstance(item, str) else str(getattr(item, "name", None))
            name = name or (own if own in keys else None)
            if name is None and len(items) == len(keys):
                name = list(keys)[place]
            if name not in keys:
                hint = suggestion(name, keys) if name else f"Give a dict of {listing(keys)}."
                raise DataError(f"{argument} does not match the groupings of the fit. {hint}")
            if isinstance(item, str) and argument in ("trials", "offset"):
                item = computed(parse_expression(item, table.names, argument), table)
            elif isinstance(item, str) and item in table.names:
                item = table.own(item)
            passed[keys[name]] = item
    return passed
