"""Curves, and the data that go with them, gathered from the command line's files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesift.cli.options import Layout
from bayesift.cli.output import tell
from bayesift.cli.reader import DataFile, Dialect, read_file
from bayesift.data.curves.points import is_point, parse_points
from bayesift.data.curves.records import long_columns, recorded
from bayesift.data.errors import DataError
from bayesift.data.row_labels import find_row_labels
from bayesift.data.source import Source, listing, where

_JOINERS = " _-.:@"


def curve_files(specs: Sequence[str] | None) -> dict[str, Path | None]:
    """From each ``--curve NAME[=FILE]``, the name and the file."""
    parts = [spec.partition("=") for spec in specs or ()]
    files = {name: Path(path) if path else None for name, _, path in parts}
    if len(files) < len(parts) or "" in files:
        raise DataError("--curve: give each curve a name of its own, as NAME or NAME=FILE.")
    return files


def gather(
    data: DataFile,
    files: Mapping[str, Path | None],
    scalars: Sequence[str],
    layout: Layout,
    dialect: Dialect,
) -> tuple[dict[str, Any], pd.DataFrame, list[str]]:
    """The curves by name, the ``scalars`` with a row per curve, and the columns left unused.

    With no ``files``, or none for the name "", the one curve is whatever ``data`` holds.
    """
    data.check(scalars)
    curves = {}
    used = set(scalars)
    for name, path in (files or {"": None}).items():
        source = data
        if path is not None:
            # --sheet and --skip describe the main file.
            own = replace(dialect, sheet=None, skip=())
            source = read_file(path, own, text=[layout.label or "id"])
            tell(source.notes)
            if not layout.label:
                raise DataError(f"--curve {name}={path} needs --id, to match the files' rows.")
        curves[name], taken = _curve(source, name, path is not None, scalars, layout)
        used.update(taken if path is None else ())
    rows = data.frame[list(dict.fromkeys(scalars))]
    if layout.label:
        used.add(data.find(layout.label, "--id"))
        long = data.spelled(layout.time or "") in data.frame.columns
        rows = _one_row_each(rows, _ids(data, layout.label), long)
        for name, curve in curves.items():
            if isinstance(curve, pd.DataFrame) and set(curve.index) == set(rows.index):
                curves[name] = curve.loc[rows.index]
            elif isinstance(curve, pd.DataFrame):
                odd = listing(curve.index.symmetric_difference(rows.index))
                raise DataError(
                    f"The ids do not match: {odd} in only one of {data.path} and {files[name]}. "
                    "Give both files the same ids."
                )
    return curves, rows, [name for name in data.frame.columns if name not in used]


def _marked(table: pd.DataFrame, layout: Layout) -> Any:
    return recorded(table, ends=layout.ends and layout.ends.value, max_gap=layout.max_gap)


def _ids(data: DataFile, label: str) -> pd.Index:
    ids = data.frame[data.find(label, "--id")]
    if ids.hasnans:
        rows = where(ids.index, ids.isna().to_numpy())
        raise DataError(f"Column {ids.name!r} of {data.path} has no id in {rows}. Fill it in.")
    return pd.Index(ids.astype(str), name=label)


def _one_row_each(rows: pd.DataFrame, ids: pd.Index, long: bool) -> pd.DataFrame:
    rows = rows.set_axis(ids)
    if ids.is_unique:
        return rows
    if not long:
        raise DataError(
            f"The id {listing(ids[ids.duplicated()].unique())} is on several rows. If there is a "
            "row per measurement, name the column of t with --time."
        )
    groups = rows.groupby(level=0, sort=False)
    for name, counts in groups.nunique().items():
        if (counts > 1).any():
            raise DataError(
                f"Column {name!r} changes within id {listing(counts.index[counts > 1])}. "
                "It must have one value for each curve."
            )
    return groups.first()


def _curve(
    data: DataFile, name: str, whole_file: bool, scalars: Sequence[str], layout: Layout
) -> tuple[Any, list[str]]:
    """One curve from a file, and the columns that it took."""
    roles = long_columns(data.frame) if whole_file else None
    time = roles["t"] if roles else layout.time
    if time and (not name or data.spelled(time) in data.frame.columns):
        return _long(data, name, whole_file, scalars, replace(layout, time=time))
    label = data.find(layout.label, "--id") if layout.label else None
    free = [c for c in data.frame.columns if c not in scalars and c != label]
    if name and not whole_file:
        rest = {c: c[len(name) :] for c in free if c.casefold().startswith(name.casefold())}
        # One joiner only: in "temp_-5" the point is negative.
        points = {c: t[1:] if t[:1] in _JOINERS else t for c, t in rest.items()}
        points = {c: t for c, t in points.items() if is_point(t)}
    else:
        points = {c: c for c in free if is_point(c)}
        points = points or {c: c for c in free if any(map(str.isdigit, c))}
    if len(points) < 2:
        wanted = f"named like {name}_1, {name}_2" if name and not whole_file else "headed by t"
        raise DataError(
            f"{data.path} has no curve: it needs columns {wanted}, where t is a number or a date. "
            "For a table with a row per measurement, pass --id and --time."
        )
    taken = list(points)
    between = free[free.index(taken[0]) : free.index(taken[-1])]
    if (not name or whole_file) and (odd := [c for c in between if c not in points]):
        raise DataError(
            f"Column {listing(odd)} of {data.path} lies among the curve's columns, but its header "
            "is not a number or a date. Correct the header, or move the column."
        )
    data.check(taken)
    try:
        grid = parse_points(
            list(points.values()), f"The curve's headers in {data.path}", layout.dayfirst
        )
    except DataError as error:
        raise DataError(f"{error} For several curves, name each with --curve.") from None
    table = data.frame[taken].set_axis(grid, axis=1)
    if layout.label:
        table = _one_row_each(table, _ids(data, layout.label), long=False)
    interpolate = layout.interpolate or layout.ends or layout.max_gap
    return (_marked(table, layout) if interpolate else table), taken


def _long(
    data: DataFile, name: str, whole_file: bool, scalars: Sequence[str], layout: Layout
) -> tuple[Any, list[str]]:
    label, time = data.find(str(layout.label), "--id"), data.find(str(layout.time), "--time")
    others = {label, time, *scalars, *data.labels, *find_row_labels(Source(data.frame, ""))}
    free = [column for column in data.frame.columns if column not in others]
    if name and (not whole_file or len(free) != 1):
        value = data.find(name, "--curve")
    elif len(free) == 1:
        value = free[0]
    else:
        raise DataError(
            f"Say with --curve which column of {data.path} holds the curve's values. "
            f"It could be: {listing(free, 10) or 'none'}."
        )
    data.check([value])
    table = pd.DataFrame(
        {
            "id": _ids(data, str(layout.label)),
            "t": parse_points(data.frame[time], f"The points in column {time!r}", layout.dayfirst),
            "value": data.frame[value].array,
        }
    )
    return _marked(table, layout), [time, value]
