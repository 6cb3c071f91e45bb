"""The check that neighbours on a map have unrelated residuals."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from bayesift.analysis.checks.working import FALSE_ALARM, Finding, WorkingFit
from bayesift.analysis.residuals import quantile_residuals
from bayesift.analysis.responses import offset_of
from bayesift.data import least_squares
from bayesift.data.proximity.places import Places
from bayesift.data.source import quoted

if TYPE_CHECKING:
    from scipy import sparse

_NEIGHBOURS, _FEWEST_PLACES = 8, 12
# With very many rows a correlation can be sure and yet too small to change any answer.
_LEAST_CORRELATION = 0.03


def spatial_correlation(fit: WorkingFit) -> Finding | None:
    """Moran's I of the residuals' normal scores, between each place and its nearest neighbours.

    Rows that share a place are averaged, since their likeness is that of a group.
    """
    seen, places = fit.seen, fit.seen.cases.rows.coordinates
    if places is None or not seen.noise.extensible:
        return None
    known = np.flatnonzero(~np.isnan(places.coordinates).any(axis=1))
    points, codes = places.take(known).distinct
    if len(points) < _FEWEST_PLACES:
        return None
    sizes, links = np.bincount(codes), _links(points)

    def by_place(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, values[known]) / sizes

    residuals = _with_group_effects(fit, quantile_residuals(fit.responses, fit.shift))
    scores = least_squares.normal_scores(by_place(residuals) * np.sqrt(sizes))
    fitted = np.column_stack([by_place(column) * np.sqrt(sizes) for column in fit.basis.T])
    correlation, chance = _moran(scores, links, fitted)
    if correlation < _LEAST_CORRELATION or chance > FALSE_ALARM:
        return None
    nearby = np.zeros(len(seen.y))
    nearby[known] = (links @ by_place(fit.residuals))[codes]
    explained = nearby * np.clip(nearby @ fit.residuals / max(nearby @ nearby, 1e-300), 0, 1)
    # It comes first, since a smooth field also passes for a bend, for groups and for a series.
    return Finding(_in_words(fit, places, correlation), np.inf, fit.less(explained))


def _with_group_effects(fit: WorkingFit, residuals: np.ndarray) -> np.ndarray:
    """Groups' effects take up the likeness of neighbouring groups, so they are put back."""
    if not fit.seen.noise.groups or not fit.seen.family.is_gaussian:
        return residuals
    return fit.seen.y - fit.responses.linear - offset_of(fit.seen.cases)


def _links(points: np.ndarray) -> "sparse.csr_array":
    """The matrix that averages over each point's nearest others."""
    from scipy import sparse
    from scipy.spatial import KDTree

    count = min(_NEIGHBOURS, len(points) // 4)
    nearest = KDTree(points).query(points, count + 1)[1][:, 1:].ravel()
    entries = np.full(len(nearest), 1 / count), (np.arange(len(nearest)) // count, nearest)
    return sparse.csr_array(entries, (len(points), len(points)))


def _moran(scores: np.ndarray, links: "sparse.csr_array", basis: np.ndarray) -> tuple[float, float]:
    """Moran's I, and its p-value from the χ² that has its mean, variance and skewness.

    The first two allow for the ``basis`` that was fitted: smooth columns take up much of a field.
    """
    both, free = (links + links.T) / 2, max(len(scores) - np.square(basis).sum(), 1.0)
    found = float(scores @ (both @ scores) / max(scores @ scores, 1e-300))
    second, third = both.multiply(both).sum(), (both @ both).multiply(both).sum()
    dof = (second - 1) ** 3 / max(third - 1, 1e-3) ** 2
    inner = basis.T @ (linked := both @ basis)
    mean = -np.trace(inner) / free
    second += np.square(inner).sum() - 2 * np.square(linked).sum() - free * mean**2
    z = (found - mean) / np.sqrt(2 * max(second, 1e-300) / (free * (free + 2)))
    return found, float(chdtrc(dof, max(dof + z * np.sqrt(2 * dof), 0)))


def _in_words(fit: WorkingFit, places: Places, correlation: float) -> str:
    remedy = fit.advice(f"space({', '.join(map(quoted, places.names))})", f"space={places.names!r}")
    remedy = f"Refit with {remedy}"
    if not fit.seen.family.is_gaussian:
        remedy = (
            "Give bs.models.add_zellner or add_histogram a spatial field as its offset or, for "
            "less than that, group the rows by blocks of the map"
        )
    return (
        f"Neighbours by {' and '.join(map(repr, places.names))} have similar residuals (Moran's I "
        f"is {correlation:.2f}), so the rows are not independent, and a useless term that varies "
        f"smoothly over the map can look important. {remedy}."
    )
