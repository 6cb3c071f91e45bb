"""The options for trials, offsets, groups and times, as the library's arguments."""

import re
from collections.abc import Sequence
from typing import Any

from bayesift.cli.options import RowOptions, split_names
from bayesift.cli.reader import DataFile
from bayesift.data.errors import DataError
from bayesift.data.tables.expression import columns_of
from bayesift.data.tables.formula import parse_expression, parse_grouping


def label_names(options: RowOptions) -> list[str]:
    """What may be the columns of labels, to be read as text."""
    given = [*(options.group or ()), *split_names(options.group), *filter(None, [options.series])]
    return [*given, *(part for name in given for part in re.split("[:/()]", name))]


def row_arguments(
    data: DataFile, options: RowOptions, times: Sequence[str], dayfirst: bool | None
) -> tuple[dict[str, Any], list[str]]:
    """The arguments by name, and the columns that they read. ``times`` are those of the rows."""
    names = list(data.frame.columns)
    arguments: dict[str, Any] = {}
    numbers: list[str] = []
    for argument, text in (("trials", options.trials), ("offset", options.offset)):
        if text is not None:
            arguments[argument] = _number_or_text(data.spelled(text), names)
        if isinstance(arguments.get(argument), str):
            factor = parse_expression(arguments[argument], names, f"--{argument}")
            numbers += columns_of(factor.expression)
    data.check(numbers)
    labels: list[str] = []
    if options.group:
        groups = arguments["groups"] = [data.spelled(g) for g in split_names(options.group, names)]
        labels += [name for g in groups for part in parse_grouping(g, names) for name in part]
    if len(times) > 1 or (options.series and not times):
        raise DataError("--time takes one column of times, and --series that of their series.")
    used = [*numbers, *labels]
    if times:
        time = data.find(times[0], "--time")
        series = [data.find(options.series, "--series")] if options.series else []
        arguments["time"] = (time, *series) if series else time
        data.make_dates(time, dayfirst)
        used += [time, *series]
        labels += series
    data.make_labels(labels)
    return arguments, list(dict.fromkeys(used))


def _number_or_text(text: str, columns: Sequence[str]) -> float | str:
    try:
        return text if text in columns else float(text)
    except ValueError:
        return text
