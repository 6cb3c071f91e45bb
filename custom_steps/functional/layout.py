"""The prior of a functional regression in the form that its steps and its densities share."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesift.custom_steps.kernels.functional.state import CURVE, N_SLOTS

SHARED = -1


class Conjugate(NamedTuple):
    """σ² ~ IG(a, b·response_unit²), and normal priors N(mean, σ²·variance).

    The first is on the mean response at a centre, and the others on the always-in slopes. The
    centre is `scalars` and, for each curve, a row of `curves` for the shared function and one for
    each level's departure.
    """

    a: float
    b: float
    mean: np.ndarray
    variance: np.ndarray
    curves: tuple[np.ndarray, ...]
    scalars: np.ndarray


class PriorRows(NamedTuple):
    """Made-up rows of predictors, without an intercept. Their linear predictors are N(0, σ²).

    `scalars` is (rows, columns). Each curve has (blocks, rows, T), where the first block meets the
    shared function and the others meet the levels' departures.
    """

    scalars: np.ndarray
    curves: tuple[np.ndarray, ...]


class Published(NamedTuple):
    """β* ~ N(mean, σ²·covariance). Interval [m, ℓ − 1] holds the grid points lo to hi − 1."""

    mean: np.ndarray
    covariance: np.ndarray
    lo: np.ndarray
    hi: np.ndarray


@dataclass(frozen=True, eq=False)
class Layout:
    """What stays the same when the data of a declared model are exchanged.

    The matrix C of ``kernels.functional.state`` has, for each curve, a block of T + 1 running
    integrals for the shared function and one for each level; then the selectable columns; then a
    column of zeros. A periodic curve's blocks go round twice, so that an interval that wraps is a
    plain range: it holds point j if (j − first) mod T ≤ last − first.

    Attributes
    ----------
    weights
        For each curve, the width of each cell of its ascending grid.
    units
        For each curve, the height in the user's units that the kernel calls 1.
    kinds, log_place, start_cdf, positive, scales
        As in the kernel's ``Target``.
    level
        By kind: the level that it is a departure for, or ``SHARED``.
    count_prior
        By kind: the probability of each number of intervals.
    coverage
        By kind: the probability that one interval holds each grid point.
    always
        The scalar columns that are in every model.
    whitening
        (scalar columns, selectable columns): makes each selectable term orthonormal, up to √n.
    term_of_column
        By selectable column.
    periodic
        By curve.
    dispersion
        What stands for σ² in the prior, under a family that has no scale.
    always_prior
        Under such a family, the prior of the always-in slopes, with a row for each.
    response_unit
        A power of two by which the chains divide the response, so that its square is finite.
    """

    weights: tuple[np.ndarray, ...]
    units: np.ndarray
    n_levels: int
    kinds: np.ndarray
    level: np.ndarray
    count_prior: np.ndarray
    log_place: np.ndarray
    start_cdf: np.ndarray
    positive: np.ndarray
    coverage: tuple[np.ndarray, ...]
    scales: np.ndarray
    always: np.ndarray
    whitening: np.ndarray
    term_of_column: np.ndarray
    conjugate: Conjugate | None
    published: Published | None
    periodic: tuple[bool, ...]
    dispersion: float | None
    always_prior: PriorRows | None
    response_unit: float

    @cached_property
    def kind_of_slot(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.kinds)), self.kinds[:, N_SLOTS])

    @cached_property
    def curve_of_slot(self) -> np.ndarray:
        return self.kinds[self.kind_of_slot, CURVE]

    @cached_property
    def unit_of_slot(self) -> np.ndarray:
        return self.units[self.curve_of_slot]

    @property
    def n_terms(self) -> int:
        return int(self.term_of_column.max(initial=-1)) + 1

    def slots(self, curve: int, level: int) -> np.ndarray:
        """The slots of a curve's shared function, or of one level's departure."""
        return np.flatnonzero(
            (self.curve_of_slot == curve) & (self.level[self.kind_of_slot] == level)
        )
