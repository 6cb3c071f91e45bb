"""From checked data and settings to the layout that the steps and the densities read."""

from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.functional.layout import (
    SHARED,
    Conjugate,
    Layout,
    Published,
    running_integrals,
    trapezoid_weights,
)
from bayesift.data.curves.predictors import Predictors
from bayesift.data.errors import DataError
from bayesift.models.functional.placement import (
    Placement,
    adaptive_placement,
    published_ends,
    published_placement,
)
from bayesift.models.functional.priors import NIG, Adaptive
from bayesift.models.functional.settings import Settings

# g ~ IG(½, ½) makes a height Cauchy, as in the Zellner-Siow prior.
_G_SHAPE = _G_RATE = 0.5
# g times the largest entry of the Gram matrix stays below this, so that the ridge 1/g is always
# well above the matrix's rounding error.
_CONDITION = 1e14
# The share of a column's spread below which it counts as explained by others.
_DEPENDENT = 1e-7


class _Kind(NamedTuple):
    curve: int
    level: int
    placement: Placement
    count_prior: np.ndarray


def make_layout(data: Predictors, y: np.ndarray, settings: Settings) -> Layout:
    """Tabulate the prior. It reads `y` only for what a published prior leaves unset."""
    scalars, prior = data.scalars(), settings.prior
    term_of = np.full(scalars.shape[1], -1)
    if data.design is not None:
        for position, term in enumerate(settings.selected):
            term_of[np.flatnonzero(data.design.term_of_column == term)] = position
    always = np.flatnonzero(term_of < 0)
    basis = _basis(scalars[:, always], [data.columns[j] for j in always], bool(data.levels))
    weights = tuple(trapezoid_weights(curves.grid) for curves in data.curves.values())
    measures = [
        _measure(data, name, w, basis) for name, w in zip(data.curves, weights, strict=True)
    ]
    units = np.array([unit for unit, _ in measures])
    ceilings = [ceiling for _, ceiling in measures] + [_CONDITION / len(y)] * bool(
        settings.selected
    )

    published = conjugate = None
    if isinstance(prior, NIG):
        published, conjugate = _published(data, y, settings, prior, units[0])
        placement = published_placement(published.lo, published.hi)
        kinds = [_Kind(0, SHARED, placement, np.array([0.0, 1.0]))] * len(published.mean)
        units, ceilings = np.ones(1), []
    else:
        kinds = [kind for c in range(len(weights)) for kind in _kinds(data, settings, prior, c)]
        if (proper := prior.proper) is not None:
            variance = proper.intercept_variance / np.append(1.0, scalars[:, always].var(axis=0))
            mean = np.append(proper.intercept_mean, np.zeros(len(always)))
            rows = np.vstack([np.ones(len(y)), data.codes == np.c_[: len(data.levels)]]) / len(y)
            centre = tuple(rows @ curves.values for curves in data.curves.values())
            conjugate = Conjugate(proper.a, proper.b, mean, variance, centre, scalars.mean(axis=0))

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
        kinds=_table(kinds, placements, [len(w) + 1 for w in weights], len(data.levels)),
        level=np.array([kind.level for kind in kinds]),
        count_prior=_stacked([kind.count_prior for kind in kinds]),
        log_place=_joined([placement.log_place for placement in placements]),
        start_cdf=_stacked([kind.placement.start_cdf for kind in kinds]),
        positive=_joined(signed),
        coverage=tuple(kind.placement.coverage for kind in kinds),
        scales=np.array([[_G_SHAPE, _G_RATE, ceiling] for ceiling in ceilings]).reshape(-1, 3),
        always=always,
        whitening=_whitening(data, scalars, term_of, basis),
        term_of_column=term_of[term_of >= 0],
        conjugate=conjugate,
        published=published,
    )


def _stacked(rows: list[np.ndarray]) -> np.ndarray:
    return np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])


def _joined(tables: list[np.ndarray]) -> np.ndarray:
    flat = [table.ravel() for table in tables]
    return flat[0] if len(flat) == 1 else np.concatenate([np.empty(0), *flat])


def _table(
    kinds: list[_Kind], placements: list[Placement], blocks: list[int], n_levels: int
) -> np.ndarray:
    offsets = np.cumsum([0] + [placement.log_place.size for placement in placements])
    offset_of = dict(zip(map(id, placements), offsets, strict=False))
    rows, slot = [], 0
    for curve, level, placement, count_prior in kinds:
        origin = sum(blocks[:curve]) * (1 + n_levels) + (1 + level) * blocks[curve]
        where = [origin, origin + placement.first, *placement.log_place.shape]
        rows.append([*where, offset_of[id(placement)], curve, slot, len(count_prior) - 1])
        slot += len(count_prior) - 1
    return np.array(rows, dtype=np.int64)


def _kinds(data: Predictors, settings: Settings, prior: Adaptive, curve: int) -> list[_Kind]:
    """A curve's free intervals, then each region's own, then each level's."""
    grid = list(data.curves.values())[curve].grid
    beliefs, fixed = settings.beliefs[curve], settings.n_intervals[curve]
    shape = grid, prior.width, settings.max_half_width[curve]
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


def _basis(always: np.ndarray, names: list[str], levels: bool) -> np.ndarray:
    """An orthonormal basis of the intercept and the always-in columns, if independent."""
    n, q = len(always), 1 + always.shape[1]
    if n < q + 3:
        raise DataError(
            f"Too few rows: {n}, for an intercept and {q - 1} columns that are always in. "
            "Use fewer covariates, or pass select=True."
        )
    centred = always - always.mean(axis=0)
    basis, R = np.linalg.qr(
        np.column_stack([np.ones(n), centred / np.linalg.norm(centred, axis=0)])
    )
    if (dependent := np.abs(np.diag(R)[1:]) < _DEPENDENT).any():
        hint = " by gives each level its own intercept, so it need not be a covariate too."
        raise DataError(
            f"The column {names[dependent.argmax()]!r} is a combination of the intercept and the "
            f"covariates before it. Leave one of them out.{hint * levels}"
        )
    return basis


def _residuals(columns: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns centred, and what the always-in columns leave of them."""
    centred = columns - columns.mean(axis=0)
    return centred, centred - basis @ (basis.T @ centred)


def _measure(
    data: Predictors, name: str, weights: np.ndarray, basis: np.ndarray
) -> tuple[float, float]:
    """Return a curve's unit of height, and its ceiling on g.

    A height of one unit, on a typical tenth of the domain, adds a variance of 1 to the response.
    """
    centred, rest = _residuals(data.curves[name].values, basis)
    size = np.abs(centred).max()
    if np.abs(rest).max() < _DEPENDENT * size:
        raise DataError(
            f"The curves {name!r} vary only with the covariates or the levels, so their effects "
            "cannot be told apart. Leave out one or the other."
        )
    C = running_integrals(rest / size, weights / weights.sum())
    edges = np.append(0.0, np.cumsum(weights / weights.sum())).round(9)
    stops = np.searchsorted(edges, (edges[:-1] + 0.1).round(9)).clip(max=len(weights))
    variance = np.average(np.mean((C[:, stops] - C[:, :-1]) ** 2, axis=0), weights=weights)
    ceiling = _CONDITION * variance / np.einsum("ij,ij->j", C, C).max()
    return 1 / (np.sqrt(variance) * size * weights.sum()), ceiling


def _whitening(
    data: Predictors, scalars: np.ndarray, term_of: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """Give each selectable term its own g-prior, so that its coding changes nothing."""
    selectable = np.flatnonzero(term_of >= 0)
    whitening = np.zeros((scalars.shape[1], len(selectable)))
    for term in range(term_of.max(initial=-1) + 1):
        columns = np.flatnonzero(term_of == term)
        centred, rest = _residuals(scalars[:, columns], basis)
        R = np.linalg.qr(rest, mode="r")
        if (dependent := np.abs(np.diag(R)) < _DEPENDENT * np.linalg.norm(centred, axis=0)).any():
            raise DataError(
                f"The covariate {data.columns[columns[dependent.argmax()]]!r} is a combination of "
                "the levels and the covariates that are always in. Leave it out."
            )
        block = np.ix_(columns, np.searchsorted(selectable, columns))
        whitening[block] = np.sqrt(len(scalars)) * np.linalg.inv(R * np.sign(np.diag(R))[:, None])
    return whitening


def _published(
    data: Predictors, y: np.ndarray, settings: Settings, prior: NIG, unit: float
) -> tuple[Published, Conjugate]:
    (curves,), K = data.curves.values(), settings.n_intervals[0]
    assert K is not None
    V = np.array((10 * unit) ** 2 if prior.height_variance is None else prior.height_variance)
    V = V if V.ndim == 2 else np.diag(np.broadcast_to(V, K))
    mean = np.broadcast_to(prior.height_mean, K).astype(float)
    lo, hi = published_ends(curves.grid, settings.max_half_width[0])
    area = np.abs(curves.values.mean(axis=0)) @ trapezoid_weights(curves.grid)
    conjugate = Conjugate(
        prior.a,
        prior.b or 0.01 * float(y.var()),
        np.array([y.mean() if prior.intercept_mean is None else prior.intercept_mean], float),
        np.array([prior.intercept_variance or 100 * (1 + np.abs(V).sum() * area**2)], float),
        (np.zeros((1, len(curves.grid))),),
        np.empty(0),
    )
    return Published(mean, V, lo, hi), conjugate
