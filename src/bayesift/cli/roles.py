"""The options for trials, offsets, groups and times, as the library's arguments."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bayesift.cli.options import RowOptions, split_names
from bayesift.cli.reader import DataFile
from bayesift.data.errors import DataError
from bayesift.data.source import Source
from bayesift.data.tables.formula import parse_formula
from bayesift.data.tables.roles import Roles


def label_names(options: RowOptions) -> list[str]:
    """What may be the columns of labels, to be read as text."""
    given = [*(options.group or ()), *split_names(options.group), *filter(None, [options.series])]
    return [*given, *(part for name in given for part in re.split("[:/()]", name))]


def row_arguments(data: DataFile, options: RowOptions, times: Sequence[str]) -> dict[str, Any]:
    """The library's arguments, with columns spelt as in the file. ``times`` is from ``--time``."""
    names = list(data.frame.columns)
    arguments: dict[str, Any] = {}
    for argument, text in (("trials", options.trials), ("offset", options.offset)):
        if text is not None:
            arguments[argument] = _number_or_text(data.spelled(text), names)
    if options.group:
        arguments["groups"] = [data.spelled(name) for name in split_names(options.group, names)]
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
    data.check(roles.columns_in("trials", "offset"))
    for name in roles.columns_in("time"):
        data.make_dates(name, dayfirst)
    data.make_labels(roles.columns_in("groups", "series"))
    return list(dict.fromkeys(roles.columns))


def _number_or_text(text: str, columns: Sequence[str]) -> float | str:
    try:
        return text if text in columns else float(text)
    except ValueError:
        return text
