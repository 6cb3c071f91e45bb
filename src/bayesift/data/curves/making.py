"""From what the caller passes to checked curves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesift.data.arguments import Points
from bayesift.data.calendars import check_not_coded, day_names
from bayesift.data.curves.grid import CurveData, Curves, as_wide, marked
from bayesift.data.curves.preprocessing import read_corrections
from bayesift.data.curves.records import wide_values
from bayesift.data.curves.resampling import Recorded
from bayesift.data.errors import DataError
from bayesift.data.missing_codes import check_no_codes
from bayesift.data.points import kind_of, locate, parse_points, read_axis, show, to_numbers
from bayesift.data.source import is_labelled, listing

_DROP = "Correct them, or pass dropna=True to leave out those rows."


def make_curves(
    X: CurveData, grid: Points | None = None, argument: str = "X", complete: bool = True
) -> Curves:
    """Check curves and copy them onto an ascending grid.

    Parameters
    ----------
    X : array or DataFrame of shape (n, T), or the result of ``recorded``
        A long table whose columns are just id, t and value, and a list of Series on different
        grids, count as recorded.
    grid : sequence of T numbers or dates, optional
        By default the headers, or 0, 1, ... for an array. For recorded curves, the points to
        interpolate to.
    argument : str
        What messages call X.
    complete : bool
        If false, missing values stay as NaN, for the caller to drop their rows.
    """
    X = marked(X)
    if isinstance(X, Curves):
        if grid is not None:
            raise DataError(f"The grid of {argument} is set already. Leave grid out.")
        curves = X
    elif isinstance(X, Recorded):
        check_no_codes(X.value, f"A curve of {argument}", X.ids.repeat(np.diff(X.start)))
        curves = _from_records(X, grid)
    else:
        curves = _from_table(X, grid, argument)
        check_no_codes(curves.values, f"A curve of {argument}", curves.index)
    curves.check_complete(argument, _DROP, lacking=not complete)
    return curves


def _from_records(X: Recorded, grid: Points | None) -> Curves:
    yearly = X.is_yearly
    X = X.by_day_of_year() if yearly else X
    X.check_overlap()
    if grid is None:
        points, notes = X.default_grid()
    elif X.names is None:
        points, notes = parse_points(grid, "grid", kind=kind_of(X.axis)), ()
    else:
        points, notes = pd.Index(locate(grid, "The points of grid", X.axis, X.names)), ()
    empty = _on_grid(points.rename(X.axis.name), "grid")
    names = None
    if yearly:
        names = day_names(empty.grid)
    elif X.names and (places := X.axis.get_indexer(empty.labels)).min() >= 0:
        names = tuple(X.names[j] for j in places)
    curves = replace(empty, names=names, yearly=yearly).resample(X, X.ends or "error")
    return replace(curves, notes=X.notes + notes + curves.notes)


def _from_table(X: CurveData, grid: Points | None, argument: str) -> Curves:
    frame, headers = as_wide(X, argument)
    size = frame.shape[1]
    if size < 2:
        raise DataError(
            f"{argument} must have a row per curve and at least 2 columns, one per point, but its "
            f"shape is {frame.shape}."
        )
    what = "grid" if grid is not None else f"the grid in the headers of {argument}"
    if grid is None and headers is not None:
        points, names = _read(headers, argument)
    else:
        points, names = read_axis(range(size) if grid is None else grid, what)
    if len(points) != size:
        raise DataError(
            f"The lengths differ: grid has {len(points):,} points and {argument} has {size:,} "
            "columns. Give a row per curve and a column per point."
        )
    empty = _on_grid(points, what)
    order = np.arange(size)[:: -1 if empty.descending else 1]
    return replace(
        empty,
        values=wide_values(frame, order),
        index=frame.index.copy(deep=True),
        headers=None if headers is None else [str(header) for header in headers[order]],
        rows="index" if is_labelled(X) else "position",
        names=tuple(names.values()) if names else None,
    )


def _read(headers: pd.Index, argument: str) -> tuple[pd.Index, dict[float, str] | None]:
    names = {str(header) for header in headers}
    stems = [name[:-2] for name in names if name.endswith(".1") and "." in name[:-2]]
    if repeated := names.intersection(stems):
        # pandas renames the second of two equal headers by adding ".1".
        raise DataError(f"The headers of {argument} repeat {listing(repeated)}. Keep one of each.")
    try:
        points, named = read_axis(headers, f"The headers of {argument}")
    except DataError as error:
        raise DataError(
            f"{error} Keep only the curve's columns, or give their points as grid=. For a table "
            "with a row per measurement, use bayesift.recorded."
        ) from None
    remedy = " If they are plain numbers, give them as grid=."
    check_not_coded(points, f"The headers of {argument}", remedy)
    return points, named


def _on_grid(points: pd.Index, what: str) -> Curves:
    """No curves yet, on these points."""
    if len(points) < 2:
        raise DataError(f"A curve needs at least 2 points, and {what} has {len(points)}.")
    if not points.is_unique:
        twice = show(points[points.duplicated()][0])
        raise DataError(f"The point {twice} is repeated in {what}. Average them or keep one.")
    descending = bool(points[0] > points[-1])
    labels = points[::-1] if descending else points
    if not labels.is_monotonic_increasing:
        j = int(np.argmax(labels[1:] < labels[:-1]))
        raise DataError(
            f"The points of {what} are not sorted: see {show(labels[j])} beside "
            f"{show(labels[j + 1])}. Sort them, and the columns with them."
        )
    grid = to_numbers(labels, labels, what)
    return Curves(np.empty((0, len(grid))), grid, labels, pd.RangeIndex(0), descending)


def preprocessed(curves: Curves, preprocess: object) -> Curves:
    """The curves after the corrections that ``preprocess=`` names, with a note of them."""
    if not (corrections := read_corrections(preprocess, curves.grid)):
        return curves
    done = f"The curves were corrected by {', then '.join(map(str, corrections))}."
    return replace(curves.corrected(corrections), notes=(*curves.notes, done))
