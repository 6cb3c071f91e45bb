"""From checked data and settings to the layout that the steps and the densities read."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.functional.layout import (
    SHARED,
    Conjugate,
    Layout,
    PriorRows,
    Published,
)
from bayesift.custom_steps.functional.quadrature import cell_widths, trapezoid_weights
from bayesift.data.curves.predictors import Predictors
from bayesift.models.families.base import ALWAYS_G
from bayesift.models.functional.placement import (
    Placement,
    adaptive_placement,
    published_ends,
    published_placement,
    reach,
)
from bayesift.models.functional.priors import NIG, Adaptive
from bayesift.models.functional.settings import Settings
from bayesift.models.functional.units import (
    basis_of,
    curve_unit,
    response_unit,
    term_ceiling,
    whitening_of,
)

# g ~ IG(½, ½) makes a height Cauchy, as in the Zellner-Siow prior.
_G_SHAPE = _G_RATE = 0.5


class _Kind(NamedTuple):
    curve: int
    level: int
    placement: Placement
    count_prior: np.ndarray


def make_layout(data: Predictors, y: np.ndarray, settings: Settings) -> Layout:
    """Tabulate the prior. It reads `y` only for what a published prior leaves unset."""
    scalars, prior = data.rows.within_strata(data.scalars()), settings.prior
    term_of = np.full(scalars.shape[1], -1)
    if data.design is not None:
        for position, term in enumerate(settings.selected):
            term_of[np.flatnonzero(data.design.term_of_column == term)] = position
    always = np.flatnonzero(term_of < 0)
    basis = basis_of(scalars[:, always], [data.columns[j] for j in always], bool(data.levels))
    weights = tuple(
        cell_widths(c.grid, period) if settings.quadrature == "cells" else trapezoid_weights(c.grid)
        for c, period in zip(data.curves.values(), settings.period, strict=True)
    )
    periodic = tuple(period is not None for period in settings.period)
    dispersion = settings.family.c
    bounded = dispersion is not None
    measures = [
        curve_unit(name, data.rows.within_strata(curves.values), w, wraps, basis, bounded)
        for (name, curves), w, wraps in zip(data.curves.items(), weights, periodic, strict=True)
    ]
    units = np.array([measure.unit for measure in measures])
    ceilings = [measure.ceiling for measure in measures]
    ceilings += [term_ceiling(len(y), bounded)] * bool(settings.selected)
    y = y if data.rows.offset is None else y - data.rows.offset
    y_unit = 1.0 if bounded else response_unit(y)

    published = conjugate = None
    if isinstance(prior, NIG):
        published, conjugate = _published(data, y, y_unit, settings, prior, units[0], weights[0])
        placement = published_placement(published.lo, published.hi)
        kinds = [_Kind(0, SHARED, placement, np.array([0.0, 1.0]))] * len(published.mean)
        units, ceilings = np.ones(1), []
    else:
        kinds = [k for c, w in enumerate(weights) for k in _kinds(data, settings, prior, c, w)]
        if (proper := prior.proper) is not None and not settings.family.has_risk_sets:
            variance = proper.intercept_variance / np.append(1.0, scalars[:, always].var(axis=0))
            mean = np.append(proper.intercept_mean, np.zeros(len(always)))
            centre = _combined(data, np.full((1, len(y)), 1 / len(y)))
            curves, b = tuple(rows[:, 0] for rows in centre.curves), proper.b / y_unit / y_unit
            conjugate = Conjugate(proper.a, b, mean, variance, curves, centre.scalars[0])
    always_prior = None
    if bounded and len(always) and conjugate is None:
        # On the part of η that those columns span, so that it ignores the curves' origin.
        always_prior = _combined(data, basis[:, 1:].T / np.sqrt(ALWAYS_G * len(y)))

    placements = list({id(kind.placement): kind.placement for kind in kinds}.values())
    signed = []
    if any(placement.positive is not None for placement in placements):
        signed = [
            np.full(p.log_place.shape, 0.5) if p.positive is None else p.positive
            for p in placements
        ]
    return Layout(
        weights=weights,
        units=units,
        n_levels=len(data.levels),
        kinds=_table(kinds, placements, [len(w) for w in weights], periodic, len(data.levels)),
        level=np.array([kind.level for kind in kinds]),
        count_prior=_stacked([kind.count_prior for kind in kinds]),
        log_place=_joined([placement.log_place for placement in placements]),
        start_cdf=_stacked([kind.placement.start_cdf for kind in kinds]),
        positive=_joined(signed),
        coverage=tuple(kind.placement.coverage for kind in kinds),
        scales=np.array([[_G_SHAPE, _G_RATE, ceiling] for ceiling in ceilings]).reshape(-1, 3),
        always=always,
        whitening=whitening_of(scalars, data.columns, term_of, basis),
        term_of_column=term_of[term_of >= 0],
        conjugate=conjugate,
        published=published,
        periodic=periodic,
        dispersion=dispersion,
        always_prior=always_prior,
        response_unit=y_unit,
    )


def _combined(data: Predictors, shares: np.ndarray) -> PriorRows:
    """Linear combinations of the rows, with `shares` of shape (combinations, n)."""
    blocks = [shares, *(shares * (data.codes == code) for code in range(len(data.levels)))]
    curves = tuple(np.array(blocks) @ curves.values for curves in data.curves.values())
    return PriorRows(shares @ data.scalars(), curves)


def _stacked(rows: list[np.ndarray]) -> np.ndarray:
    return np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])


def _joined(tables: list[np.ndarray]) -> np.ndarray:
    flat = [table.ravel() for table in tables]
    return flat[0] if len(flat) == 1 else np.concatenate([np.empty(0), *flat])


def _table(
    kinds: list[_Kind],
    placements: list[Placement],
    sizes: list[int],
    periodic: tuple[bool, ...],
    n_levels: int,
) -> np.ndarray:
    blocks = [(1 + wraps) * size + 1 for size, wraps in zip(sizes, periodic, strict=True)]
    offsets = np.cumsum([0] + [placement.log_place.size for placement in placements])
    offset_of = dict(zip(map(id, placements), offsets, strict=False))
    rows, slot = [], 0
    for curve, level, placement, count_prior in kinds:
        origin = sum(blocks[:curve]) * (1 + n_levels) + (1 + level) * blocks[curve]
        where = [origin, origin + placement.first, *placement.log_place.shape]
        slots, period = [slot, len(count_prior) - 1], sizes[curve] * periodic[curve]
        rows.append([*where, offset_of[id(placement)], curve, *slots, period])
        slot += len(count_prior) - 1
    return np.array(rows, dtype=np.int64)


def _kinds(
    data: Predictors, settings: Settings, prior: Adaptive, curve: int, widths: np.ndarray
) -> list[_Kind]:
    """A curve's free intervals, then each region's own, then each level's."""
    grid = list(data.curves.values())[curve].grid
    beliefs, fixed = settings.beliefs[curve], settings.n_intervals[curve]
    period = settings.period[curve]
    stops = reach(grid, settings.max_half_width[curve], period)
    shape = widths, stops, period is not None, prior.width
    free = adaptive_placement(*shape, beliefs)
    if fixed is None:
        counts = _geometric(prior.no_effect, prior.decay, prior.max_intervals)
    else:
        counts = np.eye(max(fixed, 1) + 1)[fixed]
    kinds = [_Kind(curve, SHARED, free, counts)]
    for belief in beliefs:
        if belief.matters and fixed != 0:
            own = adaptive_placement(*shape, beliefs, belief)
            kinds.append(
                _Kind(curve, SHARED, own, np.array([1 - belief.strength, belief.strength]))
            )
    if data.levels:
        # A departure may well go against the sign of the shared effect.
        if free.positive is not None:
            free = adaptive_placement(*shape, [belief for belief in beliefs if not belief.matters])
        # The levels are all alike, in every curve, with probability ½.
        alike = 0.5 ** (1 / (len(data.levels) * len(data.curves)))
        counts = _geometric(alike, prior.decay, (prior.max_intervals + 1) // 2)
        counts = np.array([1.0, 0.0]) if fixed == 0 else counts
        kinds += [_Kind(curve, level, free, counts) for level in range(len(data.levels))]
    return kinds


def _geometric(none: float, decay: float, most: int) -> np.ndarray:
    some = decay ** np.arange(most, dtype=float)
    return np.append(none, (1 - none) * some / some.sum())


def _published(
    data: Predictors,
    y: np.ndarray,
    y_unit: float,
    settings: Settings,
    prior: NIG,
    unit: float,
    weights: np.ndarray,
) -> tuple[Published, Conjugate]:
    (curves,), K = data.curves.values(), settings.n_intervals[0]
    assert K is not None
    V = np.array((10 * unit) ** 2 if prior.height_variance is None else prior.height_variance)
    V = V if V.ndim == 2 else np.diag(np.broadcast_to(V, K))
    mean = np.broadcast_to(prior.height_mean, K).astype(float)
    lo, hi = published_ends(curves.grid, settings.max_half_width[0])
    area = np.abs(curves.values.mean(axis=0)) @ weights
    conjugate = Conjugate(
        prior.a,
        prior.b / y_unit / y_unit if prior.b else 0.01 * float(np.var(y / y_unit)),
        np.array([y.mean() if prior.intercept_mean is None else prior.intercept_mean], float),
        np.array([prior.intercept_variance or 100 * (1 + np.abs(V).sum() * area**2)], float),
        (np.zeros((1, len(curves.grid))),),
        np.empty(0),
    )
    return Published(mean, V, lo, hi), conjugate
