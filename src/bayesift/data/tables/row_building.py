"""From roles to the ``Rows`` of a fit."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
from pandas.api import types

from bayesift.data.arguments import Column, Json
from bayesift.data.errors import DataError
from bayesift.data.groupings import check_spellings, grouping_of
from bayesift.data.proximity.places import Places, read_places
from bayesift.data.proximity.relatedness import Relatedness
from bayesift.data.rows import Grouping, Rows, Times
from bayesift.data.source import (
    Source,
    as_numbers,
    as_series,
    listing,
    missing_values,
    where,
    without_blanks,
)
from bayesift.data.survival import read_events
from bayesift.data.tables.design import Design
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.roles import ARGUMENTS, LABELS, Role, Roles
from bayesift.data.times import learn_clock

_MOST_LABEL_COLUMNS = 20
_LABEL_KINDS = ("string", "categorical", "date", "datetime", "datetime64", "period")
# Numbers are labels only if their header says so.
_LABEL_HEADER = re.compile(
    r"(.*[^a-z])?(id|batch|block|cluster|group|patient|plot|school|site|station|subject"
    r"|pair|set|stratum)",
    re.IGNORECASE,
)


def columns_for(values: Mapping[str, Column | None], index: pd.Index) -> dict[str, pd.Series]:
    """Matched values as Series on ``index``. A single value stands for every row."""
    return {
        key: without_blanks(
            as_series(value, key).set_axis(index)
            if types.is_list_like(value)
            else pd.Series([value] * len(index), index)
        )
        for key, value in values.items()
    }


def make_rows(roles: Roles, columns: Mapping[str, pd.Series]) -> Rows:
    """The rows of a fit. ``columns`` holds each role's values on the rows that are used."""
    for key, values in columns.items():
        if (missing := values.isna().to_numpy()).any():
            kind = "label" if roles.found[key].argument in LABELS else "value"
            raise missing_values(f"There is a missing {kind} for {key}", values.index, missing)
    given = by_argument(list(roles.found.values()), columns)
    check_spellings(given["groups"] | given["series"] | given["strata"])
    groups = [grouping_of({name: given["groups"][name] for name in g}) for g in roles.groupings]
    for grouping in groups:
        if len(grouping.levels) == 1:
            raise DataError(
                f"The grouping {grouping.name!r} has one group only, {listing(grouping.levels)}, "
                "which cannot be told from the intercept. Leave the grouping out."
            )
    recipe: Json = {
        "roles": [[r.argument, r.name, r.expression] for r in roles.found.values()],
        "columns": roles.columns,
        "text_columns": [
            column
            for key, role in roles.found.items()
            if role.argument in LABELS and isinstance(columns[key].iloc[0], str)
            for column in columns_of(role.expression or {})
        ],
        "groupings": [list(names) for names in roles.groupings],
    }
    time = None
    for name, times in given["time"].items():
        series = grouping_of(given["series"]) if given["series"] else None
        codes = series.codes if series else np.zeros(len(times), np.int64)
        clock = learn_clock(times, codes, the_times(name))
        time = Times(name, clock.count(times, codes, the_times(name)), series)
        recipe |= {"clock": asdict(clock), "step": clock.step_name}
    trials, offset, entry = (
        checked_numbers(argument, given[argument]) for argument in ("trials", "offset", "entry")
    )
    event, strata = None, grouping_of(given["strata"]) if given["strata"] else None
    for name, values in given["event"].items():
        event, recipe["event"] = read_events(values, name)
    rows = Rows(trials, offset, tuple(groups), time, event=event, entry=entry, strata=strata)
    return replace(rows, proximity=_proximity(roles, given), recipe=recipe if roles.found else {})


def _proximity(
    roles: Roles, given: Mapping[str, Mapping[str, pd.Series]]
) -> Places | Relatedness | None:
    if len(used := [name for name in ("space", "covariance", "time") if given[name]]) > 1:
        raise DataError(
            f"The noise can follow {used[0]} or {used[1]}, and not both. Keep one, and make the "
            "other a grouping, such as (1 | site), (1 | family) or (1 | year)."
        )
    for name, values in given["covariance"].items():
        return roles.relatedness(name, values)
    return read_places(given["space"]) if given["space"] else None


def find_labels(source: Source, design: Design, skip: Collection[str] = ()) -> list[Grouping]:
    """The columns of labels by which rows could cluster, those that the model ignores first.

    A factor of the design is not among them, since its levels have coefficients already.
    """
    factors = [f.expression.get("column", "") for f in design.factors if f.levels is not None]
    used, skip = set(design.inputs), {*skip, *factors}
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
        if len(labels) == _MOST_LABEL_COLUMNS:
            break
    return labels


def the_times(name: str) -> str:
    """The phrase by which error messages refer to the column of times."""
    return "The times" if name == "time" else f"The times in {name!r}"


def by_argument(
    roles: Sequence[Role], columns: Mapping[str, pd.Series]
) -> dict[str, dict[str, pd.Series]]:
    """The columns of each argument, by name."""
    return {
        argument: {role.name: columns[role.key] for role in roles if role.argument == argument}
        for argument in ARGUMENTS
    }


def checked_numbers(argument: str, given: Mapping[str, pd.Series]) -> np.ndarray | None:
    """The checked trials, offsets or times of entry, or None if there are none."""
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
