"""Curves, and the data that go with them, gathered from the command line's files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from bayesift.cli.options import CurveLayout
from bayesift.cli.output import tell
from bayesift.cli.reader import DataFile, Dialect, read_file
from bayesift.data.calendars import named_number
from bayesift.data.curves.grid import CurveData
from bayesift.data.curves.records import long_columns, recorded
from bayesift.data.curves.resampling import Recorded
from bayesift.data.errors import DataError
from bayesift.data.points import is_point, read_axis
from bayesift.data.source import Source, listing, where
from bayesift.data.tables.roles import find_row_labels

_JOINERS = " _-.:@"


def curve_files(specs: Sequence[str] | None) -> dict[str, Path | None]:
    """From each ``--curve NAME[=FILE]``, the name and the file."""
    parts = [spec.partition("=") for spec in specs or ()]
    files = {name: Path(path) if path else None for name, _, path in parts}
    if len(files) < len(parts) or "" in files:
        raise DataError("--curve: give each curve a name of its own, as NAME or NAME=FILE.")
    return files


def read_curve_files(
    files: Mapping[str, Path | None], layout: CurveLayout, dialect: Dialect
) -> dict[str, DataFile | None]:
    """Each curve's own file, or None if it lies in the main one."""
    sources: dict[str, DataFile | None] = dict.fromkeys(files)
    for name, path in files.items():
        if path is not None:
            if not layout.label:
                raise DataError(f"--curve {name}={path} needs --id, to match the files' rows.")
            # --sheet and --skip describe the main file.
            own = read_file(path, replace(dialect, sheet=None, skip=()), text=[layout.label, "id"])
            tell(own.notes)
            sources[name] = own
    return sources


def split_times(
    names: Sequence[str] | None, files: Iterable[DataFile | None], label: str | None
) -> tuple[str | None, list[str]]:
    """Of the ``--time`` columns, the one that runs along the curves, and those of the rows."""

    def changes(data: DataFile | None, name: str) -> bool:
        if data is None or label is None:
            return False
        pair = [data.spelled(label), data.spelled(name)]
        if not set(pair) <= set(data.frame.columns):
            return False
        return bool(data.frame[pair].dropna().drop_duplicates().iloc[:, 0].duplicated().any())

    files = list(files)
    along = next((n for n in names or () if any(changes(data, n) for data in files)), None)
    return along, [name for name in names or () if name != along]


def gather(
    data: DataFile,
    sources: Mapping[str, DataFile | None],
    scalars: Sequence[str],
    layout: CurveLayout,
    time: str | None,
    dayfirst: bool | None,
) -> tuple[Mapping[str, CurveData], pd.DataFrame, list[str]]:
    """The curves by name, the ``scalars`` with a row per curve, and the columns left unused.

    With no ``sources``, the one curve is whatever ``data`` holds, and its name is "". ``time`` is
    the column of t in long tables.
    """
    curves = {}
    used = set(scalars)
    for name, own in (sources or {"": None}).items():
        finder = _Finder(own or data, own is not None, scalars, layout, dayfirst)
        curves[name], taken = finder.curve(name, time)
        used.update(taken if own is None else ())
    rows = data.frame[list(dict.fromkeys(scalars))]
    if layout.label:
        used.add(data.find(layout.label, "--id"))
        long = data.spelled(time or "") in data.frame.columns
        rows = _one_row_each(rows, _ids(data, layout.label), long)
        for name, curve in curves.items():
            if isinstance(curve, pd.DataFrame):
                if len(lacking := rows.index.difference(curve.index)):
                    raise DataError(
                        f"The ids do not match: {listing(lacking)} in {data.path} but not in the "
                        f"file of the curves {name!r}. Give each id its curve."
                    )
                curves[name] = curve.loc[rows.index.append(curve.index.difference(rows.index))]
    return curves, rows, [name for name in data.frame.columns if name not in used]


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


@dataclass(frozen=True)
class _Finder:
    """Finds a curve in a file, which may be the curve's own."""

    data: DataFile
    whole_file: bool
    scalars: Sequence[str]
    layout: CurveLayout
    dayfirst: bool | None

    def curve(self, name: str, time: str | None) -> tuple[pd.DataFrame | Recorded, list[str]]:
        """One curve, and the columns that it took."""
        data, layout = self.data, self.layout
        if self.whole_file and (roles := long_columns(data.frame)):
            time = roles["t"]
        if time and (not name or data.spelled(time) in data.frame.columns):
            return self._long(name, time)
        points = self._points(name)
        data.check(points)
        what = f"The curve's headers in {data.path}"
        try:
            grid, names = read_axis(list(points.values()), what, self.dayfirst)
        except DataError as error:
            raise DataError(f"{error} For several curves, name each with --curve.") from None
        table = data.frame[list(points)].set_axis(list(points.values()) if names else grid, axis=1)
        if layout.label:
            table = _one_row_each(table, _ids(data, layout.label), long=False)
        interpolate = layout.interpolate or layout.ends or layout.max_gap
        return (self._marked(table) if interpolate else table), list(points)

    def _marked(self, table: pd.DataFrame, **columns: str) -> Recorded:
        ends = self.layout.ends and self.layout.ends.value
        return recorded(table, ends=ends, max_gap=self.layout.max_gap, **columns)

    def _points(self, name: str) -> dict[str, str]:
        """The curve's columns in a wide table, each with its point."""

        def is_a_point(text: str) -> bool:
            return is_point(text) or named_number(text) is not None

        data, prefixed = self.data, name and not self.whole_file
        label = data.find(self.layout.label, "--id") if self.layout.label else None
        free = [c for c in data.frame.columns if c not in self.scalars and c != label]
        if prefixed:
            rest = {c: c[len(name) :] for c in free if c.casefold().startswith(name.casefold())}
            # One joiner only: in "temp_-5" the point is negative.
            points = {c: t[1:] if t[:1] in _JOINERS else t for c, t in rest.items()}
            points = {c: t for c, t in points.items() if is_a_point(t)}
            if all(t[1:].isdecimal() and t[0] == "-" for t in rest.values()):
                # Whether that hyphen is a sign depends on the name before it.
                points = {c: c for c in points}
        else:
            points = {c: c for c in free if is_point(c)}
            points = points or {c: c for c in free if is_a_point(c)}
            points = points or {c: c for c in free if any(map(str.isdigit, c))}
        if len(points) < 2:
            wanted = f"named like {name}_1, {name}_2" if prefixed else "headed by t"
            raise DataError(
                f"{data.path} has no curve: it needs columns {wanted}, where t is a number, a date "
                "or a month. For a table with a row per measurement, pass --id and --time."
            )
        taken = list(points)
        between = free[free.index(taken[0]) : free.index(taken[-1])]
        if not prefixed and (odd := [c for c in between if c not in points]):
            raise DataError(
                f"Column {listing(odd)} of {data.path} lies among the curve's columns, but its "
                "header is not a number or a date. Correct the header, or move the column."
            )
        return points

    def _long(self, name: str, time: str) -> tuple[Recorded, list[str]]:
        data, label = self.data, str(self.layout.label)
        time = data.find(time, "--time")
        others = {data.find(label, "--id"), time, *self.scalars, *data.labels}
        others.update(find_row_labels(Source(data.frame, "")))
        free = [column for column in data.frame.columns if column not in others]
        if name and (not self.whole_file or len(free) != 1):
            value = data.find(name, "--curve")
        elif len(free) == 1:
            value = free[0]
        else:
            raise DataError(
                f"Say with --curve which column of {data.path} holds the curve's values. "
                f"It could be: {listing(free, 10) or 'none'}."
            )
        data.check([value])
        data.make_dates(time, self.dayfirst)
        table = data.frame[[time, value]].assign(**{label: _ids(data, label)})
        return self._marked(table, id=label, t=time, value=value), [time, value]
