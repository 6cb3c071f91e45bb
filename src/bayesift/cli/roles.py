"""The options for trials, offsets, groups, times, places and events, as the library's arguments."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayesift.cli.options import RowOptions, split_names
from bayesift.cli.reader import DataFile
from bayesift.data.errors import DataError
from bayesift.data.groupings import label_texts
from bayesift.data.source import Source, listing
from bayesift.data.tables.formula import parse_formula
from bayesift.data.tables.roles import LABELS, Roles


def label_names(options: RowOptions) -> list[str]:
    """What may be the columns of labels, to be read as text."""
    named = [*(options.group or ()), *(options.strata or ())]
    given = [*named, *split_names(named), *filter(None, [options.series])]
    return [*given, *(part for name in given for part in re.split("[:/()]", name))]


def row_arguments(data: DataFile, options: RowOptions, times: Sequence[str]) -> dict[str, Any]:
    """The library's arguments, with columns spelt as in the file. ``times`` is from ``--time``."""
    names = list(data.frame.columns)
    arguments: dict[str, Any] = {}
    for argument in ("trials", "offset", "event", "entry"):
        if (text := getattr(options, argument)) is not None:
            arguments[argument] = _number_or_text(data.spelled(text), names)
    for argument, labels in (("groups", options.group), ("strata", options.strata)):
        if labels:
            arguments[argument] = [data.spelled(name) for name in split_names(labels, names)]
    if options.space:
        arguments["space"] = tuple(
            data.find(n, "--space") for n in split_names(options.space, names)
        )
    if len(times) > 1 or (options.series and not times):
        raise DataError("--time takes one column of times, and --series that of their series.")
    if times:
        time = data.find(times[0], "--time")
        series = options.series and data.find(options.series, "--series")
        arguments["time"] = (time, series) if series else time
    return arguments


def find_roles(data: DataFile, arguments: Mapping[str, Any], formula: str | None = None) -> Roles:
    """The roles that the library will give to the file's columns."""
    source = Source(data.frame, str(data.path))
    roles = Roles([source], len(data.frame), prefix="--")
    roles.add_arguments(**arguments)
    if formula is not None:
        roles.add_formula(parse_formula(formula, source.names, is_numeric=lambda name: False))
    return roles


def prepare_columns(data: DataFile, roles: Roles, dayfirst: bool | None) -> list[str]:
    """Take each column that has a role as numbers, labels or dates, and return their names."""
    data.check(roles.columns_in("trials", "offset", "event", "entry", "space"))
    for name in roles.columns_in("time"):
        data.make_dates(name, dayfirst)
    data.make_labels(roles.columns_in(*LABELS))
    return list(dict.fromkeys(roles.columns))


def order_classes(data: DataFile, response: str, order: str | None) -> None:
    """Make the response's column the ordered classes that ``--order`` lists, in any letter case."""
    if order is None:
        return
    classes, values = [name.strip() for name in order.split(",")], data.frame[response]
    place = {name.casefold(): code for code, name in enumerate(classes)}
    codes = label_texts([values]).str.casefold().map(place).set_axis(values.index)
    if len(place) < len(classes) or (codes.isna() & values.notna()).any():
        raise DataError(
            f"--order must name each class once, and {response!r} holds "
            f"{listing(values.dropna().unique(), 10)}."
        )
    data.frame[response] = pd.Categorical.from_codes(codes.fillna(-1).astype(int), classes, True)
    data.problems.pop(response, None)


def _number_or_text(text: str, columns: Sequence[str]) -> float | str:
    try:
        return text if text in columns else float(text)
    except ValueError:
        return text
