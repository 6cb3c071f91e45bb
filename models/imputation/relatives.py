"""What a row's group, series, neighbours or relatives say of its missing value.

Rows that share a site, lie close or follow in time have like predictors, and cells drawn without
regard to that would look like noise that the response does not follow.
"""

import numpy as np
import pandas as pd

from bayesift.data.rows import Grouping, Rows, Times
from bayesift.models.noise import Noise
from bayesift.models.noise.choice import between_rows

# A variable belongs to whole groups if chance would make it so less often than this.
_CHANCE = 1e-3


def groupings_of(rows: Rows) -> list[Grouping]:
    """The groups, strata, series and shared places or labels, those with fewest levels first."""
    found = [*rows.groups, rows.strata, rows.time.series if rows.time else None]
    if rows.proximity:
        sites, codes = np.unique(rows.proximity.codes, return_inverse=True)
        found += [Grouping("site", pd.Index(sites), codes)] * (len(sites) < len(codes))
    return sorted(filter(None, found), key=lambda grouping: len(grouping.levels))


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
    if rows.proximity and (noise := between_rows(rows.take(np.flatnonzero(known)))):
        found += _kriged(noise, features, known, rows)
    return found


def _kriged(noise: Noise, features: np.ndarray, known: np.ndarray, rows: Rows) -> list[np.ndarray]:
    """What the other known rows predict of each feature, under a middling correlation."""
    middling, unknown = noise.constrain(np.zeros(len(noise.names))), np.flatnonzero(~known)
    predict = noise.predictor(rows.take(unknown), pd.Index(unknown))
    found = np.empty(features.shape)
    for own, values in zip(found, features[:, known], strict=True):
        own[known], own[unknown] = (
            noise.left_out(middling, values)[0],
            predict(middling, values).mean,
        )
    return list(found)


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
