"""The curves of a climate-window study, from a file of weather."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bayesift.cli.options import CurveLayout, Weather, given, split_names
from bayesift.cli.output import tell
from bayesift.cli.reader import DataFile, Dialect, read_file
from bayesift.data.curves.climate import weather_before
from bayesift.data.curves.grid import CurveData
from bayesift.data.errors import DataError
from bayesift.data.source import Source, listing
from bayesift.data.tables.roles import find_row_labels


def gather_weather(
    data: DataFile,
    options: Weather,
    sources: Mapping[str, DataFile | None],
    scalars: Sequence[str],
    layout: CurveLayout,
    dialect: Dialect,
) -> tuple[Mapping[str, CurveData], pd.DataFrame, list[str]]:
    """The curves of weather by name, the ``scalars`` of their rows, and the unused columns.

    The keys of ``sources`` name columns of the weather file.
    """
    if any(sources.values()) or layout.interpolate or layout.ends:
        raise DataError(
            "--weather makes all the curves, and fills gaps up to --max-gap. Leave out "
            "--interpolate, --ends and the files of --curve."
        )
    path, values = Path(str(options.weather)), list(sources)
    # --sheet and --skip describe the main file.
    daily = read_file(path, replace(dialect, sheet=None, skip=()), text=[options.site or ""])
    tell(daily.notes)
    dates = split_names(options.date, [*daily.frame.columns, *data.frame.columns]) or ["date"]
    if len(dates) > 2:
        raise DataError("--date takes one column, or that of the weather and then that of FILE.")
    recorded, observed = daily.find(dates[0], "--date"), data.find(dates[-1], "--date")
    daily.make_dates(recorded, dialect.dayfirst)
    data.make_dates(observed, dialect.dayfirst)
    sited = [data.find(options.site, "--site")] if options.site else []
    if options.site:
        daily.frame = daily.frame.rename(columns={daily.find(options.site, "--site"): sited[0]})
    if not values:
        taken = {recorded, *sited, *daily.labels, *find_row_labels(Source(daily.frame, ""))}
        values = [name for name in daily.frame.columns if name not in taken]
        if len(values) != 1:
            raise DataError(
                f"Say with --curve which columns of {path} to use, and with --site which holds "
                f"the sites, if any. It has: {listing(values, 10) or 'no other'}."
            )
    values = [daily.find(name, "--curve") for name in values]
    daily.check(values)
    named = [data.find(layout.label, "--id")] if layout.label else []
    frame = data.frame.set_axis(pd.Index(data.frame[named[0]])) if named else data.frame
    gap = None if layout.max_gap is None else int(layout.max_gap)
    terms = split_names(options.adjust)
    stated = given(
        days=options.days,
        until=options.until,
        site=next(iter(sited), None),
        max_gap=gap,
        adjust=() if terms == ["none"] else terms or None,
        above=_levels(options.above, "--above"),
        below=_levels(options.below, "--below"),
    )
    curves = weather_before(daily.frame, frame, values, date=(recorded, observed), **stated)
    assert isinstance(curves, dict)
    unused = [name for name in frame.columns if name not in (*scalars, observed, *sited, *named)]
    return curves, frame[list(dict.fromkeys(scalars))], unused


def _levels(texts: list[str] | None, option: str) -> list[float] | None:
    try:
        return [float(text) for text in split_names(texts)] or None
    except ValueError:
        raise DataError(f"{option} takes numbers, such as 30 or 28,30,32, not {texts}.") from None
