"""Where the rows lie, on a plane or on the globe."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesift.data.errors import DataError
from bayesift.data.groupings import warn_of_unrelated
from bayesift.data.missing_codes import check_no_codes
from bayesift.data.source import Source, as_numbers, listing, where

#: Each of 17 values of the range keeps a matrix of this order, and together they take 2.2 GB.
MAX_PLACES = 4_000
MAX_COORDINATES = 3
_FEWEST_PLACES = 3
# The Earth's mean radius, in km.
_RADIUS = 6371.0088

_LONGITUDE, _LATITUDE = "longitude|long?|lng", "latitude|lat"
# The words for east and north that name a pair of coordinates, the surest first.
_AXES = (
    (_LONGITUDE, _LATITUDE),
    ("easting|east|utme", "northing|north|utmn"),
    ("x|xcoord|xloc|xpos|utmx|coordx", "y|ycoord|yloc|ypos|utmy|coordy"),
)
# With any other word, as in x1 or price_x, an x is no coordinate.
_BESIDE_X = {"*", "coord", "coordinate", "utm", "loc", "pos", "point", "centroid", "m", "km"}


@dataclass(frozen=True, eq=False)
class Places:
    """The coordinates of each row, (n, names). A new row's are NaN if they are not known.

    ``latitude`` is the position of that column, if the two are degrees of longitude and latitude.
    """

    names: tuple[str, ...]
    coordinates: np.ndarray
    latitude: int | None = None

    def take(self, rows: np.ndarray) -> "Places":
        return replace(self, coordinates=self.coordinates[rows])

    @property
    def points(self) -> np.ndarray:
        """The coordinates or, on the globe, vectors of length 1, in which 180° is −180°."""
        if self.latitude is None:
            return self.coordinates
        north, east = np.radians(self.coordinates.T[[self.latitude, 1 - self.latitude]])
        vectors = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
        return np.column_stack(vectors).round(12) + 0.0

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The ``points`` without repeats, and each row's position among them."""
        points, codes = np.unique(self.points, axis=0, return_inverse=True)
        return points, codes.ravel()

    @property
    def codes(self) -> np.ndarray:
        """A number for each row, the same for rows that share a place."""
        return self.distinct[1]


def distances(first: np.ndarray, second: np.ndarray, on_globe: bool) -> np.ndarray:
    """Between two sets of ``Places.points``. On the globe they are km along its surface."""
    from scipy.spatial.distance import cdist

    straight = cdist(first, second)
    return 2 * _RADIUS * np.arcsin(np.minimum(straight / 2, 1)) if on_globe else straight


def read_places(columns: Mapping[str, pd.Series]) -> Places:
    """The checked places of a fit's rows, from their coordinates by name."""
    if len(columns) > MAX_COORDINATES:
        raise DataError(
            f"space takes up to {MAX_COORDINATES} coordinates, and got {len(columns):,}. For a "
            "matrix of how alike the rows are, use covariance=."
        )
    places = _located(columns)
    if (count := len(places.distinct[0])) < _FEWEST_PLACES:
        raise DataError(
            f"space needs at least {_FEWEST_PLACES} different places, and {listing(columns)} give "
            f"{count}. Leave it out, and make the place a predictor."
        )
    if count > MAX_PLACES:
        raise DataError(
            f"The rows lie at {count:,} different places, past the limit of {MAX_PLACES:,}. Round "
            "the coordinates, so that close neighbours share a place."
        )
    return places


def new_places(fitted: Places, columns: Mapping[str, pd.Series]) -> Places:
    """The places of new rows, whose coordinates are read as those of a fit."""
    places = replace(fitted, coordinates=_coordinates(columns, fitted.coordinates))
    _check_degrees(places, index := next(iter(columns.values())).index)
    if (unknown := np.isnan(places.coordinates).any(axis=1)).any():
        warn_of_unrelated(
            f"The new data lack coordinates in {where(index, unknown)}, and a row without them is "
            f"predicted as if far from all others. Give {listing(fitted.names)}, or pass space=."
        )
    return places


def find_coordinates(source: Source, skip: Collection[str] = ()) -> Places | None:
    """The places that a table gives in two columns that are named as coordinates, if it does."""
    names = [name for name in source.names if name not in skip and source.is_numeric(name)]
    for east, north in _AXES:
        northern = {rest: name for name in names if (rest := _beside(name, north)) is not None}
        for name in names:
            if other := northern.get(_beside(name, east) or ("",)):
                try:
                    return _located({column: source.column(column) for column in (name, other)})
                except DataError:
                    continue  # The columns have no part in the fit, so their faults stop nothing.
    return None


def _located(columns: Mapping[str, pd.Series]) -> Places:
    """Columns that are named as longitude and latitude are degrees, unless they are far larger."""
    names, coordinates = tuple(columns), _coordinates(columns)
    east, north = ([_beside(name, words) is not None for name in names] for words in _AXES[0])
    named = len(names) == 2 and any(east) and north == east[::-1] != east
    degrees = named and not np.nanmedian(np.r_[np.abs(coordinates).max(axis=1), 0]) > 360
    places = Places(names, coordinates, north.index(True) if degrees else None)
    _check_degrees(places, next(iter(columns.values())).index)
    return places


def _beside(name: str, words: str) -> tuple[str, ...] | None:
    """A name's words with a star for the one among ``words``. None if there is no such one."""
    parts = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    starred = tuple("*" if re.fullmatch(words, part) else part for part in parts)
    ambiguous = {"x", "y"} & set(parts) and not _BESIDE_X.issuperset(starred)
    return starred if "*" in starred and not ambiguous else None


def _coordinates(columns: Mapping[str, pd.Series], fitted: np.ndarray | None = None) -> np.ndarray:
    found = []
    for j, (name, column) in enumerate(columns.items()):
        what = f"The coordinate {name!r}"
        found.append(values := as_numbers(column, what))
        if np.isinf(values).any():
            raise DataError(f"{what} is infinite in {where(column.index, np.isinf(values))}.")
        check_no_codes(values, what, column.index, () if fitted is None else fitted[:, j])
    return np.column_stack(found)


def _check_degrees(places: Places, index: pd.Index) -> None:
    if places.latitude is None:
        return
    for j, most in (places.latitude, 90), (1 - places.latitude, 360):
        if (beyond := np.abs(places.coordinates[:, j]) > most).any():
            raise DataError(
                f"{places.names[j]!r} is beyond ±{most}° in {where(index, beyond)}. Correct it, or "
                "see whether longitude and latitude are swapped. If the coordinates are not "
                "degrees, give them other names, such as x and y."
            )
