"""What a row's group or series says of its missing value.

Rows that share a site or follow in time have predictors that are alike, and cells drawn without
regard to that would look like noise that the response does not follow.
"""

import numpy as np

from bayesift.data.rows import Grouping, Rows, Times

# A variable belongs to whole groups if chance would make it so less often than this.
_CHANCE = 1e-3


def groupings_of(rows: Rows) -> list[Grouping]:
    """The groups, the strata and the series, those with the fewest levels first."""
    found = filter(None, [*rows.groups, rows.strata, rows.time.series if rows.time else None])
    return sorted(found, key=lambda grouping: len(grouping.levels))


def shared_by(values: np.ndarray, groupings: list[Grouping]) -> np.ndarray | None:
    """Codes from 0 of the groups throughout each of which a variable has one value, if it has."""
    known = ~np.isnan(values)
    for grouping in groupings:
        _, first, place = np.unique(grouping.codes[known], True, True)
        if (values[known] == values[known][first][place]).all():
            shares = np.unique(values[known], return_counts=True)[1] / known.sum()
            if (shares @ shares) ** (known.sum() - len(first)) < _CHANCE:
                return np.unique(grouping.codes, return_inverse=True)[1]
    return None


def from_relatives(features: np.ndarray, known: np.ndarray, rows: Rows) -> list[np.ndarray]:
    """Further predictors of a variable: its ``features`` in each row's ``known`` relatives."""
    found = []
    for values in features * known:
        for codes in (grouping.codes for grouping in groupings_of(rows)):
            total, count = np.bincount(codes, values)[codes], np.bincount(codes, known)[codes]
            found.append((total - values) / np.maximum(count - known, 1))
        if rows.time is not None:
            found.append(_interpolated(values, known, rows.time))
    return found


def _interpolated(values: np.ndarray, known: np.ndarray, time: Times) -> np.ndarray:
    """For each row, the line between the nearest other known rows of its series, or 0 if none."""
    series = np.zeros(len(known), int) if time.series is None else time.series.codes
    order = np.lexsort([time.values, series])
    places, own = np.flatnonzero(known[order]), np.argsort(order)
    sides = np.array([np.searchsorted(places, own) - 1, np.searchsorted(places, own, "right")])
    nearest = order[places[sides.clip(0, len(places) - 1)]]
    usable = (sides >= 0) & (sides < len(places)) & (series[nearest] == series)
    weights = usable / np.maximum(np.abs(time.values[nearest] - time.values), 1e-9)
    return (weights * values[nearest]).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-300)
