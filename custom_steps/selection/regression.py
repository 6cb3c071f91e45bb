"""A weighted regression reduced to what every model's evidence needs.

The *base* columns, the intercept and the terms that are always in, are projected out. The other
columns and y are scaled to unit length and, when there are many more rows than columns, rotated
into a triangle, after which nothing costs time in proportion to n.

Every form of the prior then has, for a model with k columns and t = 1/(1+g),

    evidence ∝ t^((k + k₀)/2) · (A + t·B)^(−N/2)

A is the residual sum of squares plus ``extra_rss``. B is the squared length of the *deviation*,
y less the prior's mean function, projected on the model, plus ``extra_fit``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

_EPS = np.finfo(float).eps
_BLOCK = 2**15


class Form(NamedTuple):
    """Where the columns are, and what the prior says of all but g."""

    #: The columns of X: first those that are always in, then the candidates.
    order: np.ndarray
    #: The number of base columns, the intercept included.
    base: int
    intercept_inside: bool
    #: The prior mean of the intercept and then of each column of X, in the data's units.
    mean: np.ndarray | None
    #: (a, b, m₀, v₀) of the proper version.
    proper: tuple[float, float, float, float] | None


@dataclass(frozen=True, eq=False)
class Regression:
    """See the module. A coefficient θ here is ``θ * unit`` in the data's units."""

    n: int
    #: (candidate columns, rows)
    columns: np.ndarray
    #: The deviation and y, in the coordinates of ``columns``.
    responses: np.ndarray
    #: The base columns' rows of the triangular factor of [base, candidates, deviation, y].
    base: np.ndarray
    #: The posterior variance along a base row, as multiples of (1 − t)σ² and of σ².
    base_variance: np.ndarray
    power: float
    extra_size: int
    extra_rss: float
    extra_fit: float
    informative: bool
    #: A column whose residual is shorter than this is linearly dependent on the others.
    tolerance: float
    floor: float
    unit: np.ndarray
    #: The means of the columns, in the order of ``Form.order``, and of y.
    centre: np.ndarray
    y_centre: float


def _standardise(
    values: np.ndarray, ones: np.ndarray, origin: np.ndarray | float
) -> tuple[np.ndarray, ...]:
    """Project ``ones`` out of each row and normalise it, in place.

    Returns centres, counted on from ``origin``, lengths and offsets. An offset is how many times
    longer the row was before centring: its rounding errors are that much larger than its spread
    suggests.
    """
    total = np.einsum("i,i", ones, ones)
    centre = np.einsum("ij,j->i", values, ones / total)
    step = max(_BLOCK // len(ones), 1)
    for first in range(0, len(values), step):
        values[first : first + step] -= centre[first : first + step, None] * ones
    centre += origin
    # In two stages, so that squares neither overflow nor vanish.
    largest = np.maximum(values.max(axis=1), -values.min(axis=1))
    largest[largest == 0] = 1.0
    values /= largest[:, None]
    length = np.sqrt(np.einsum("ij,ij->i", values, values))
    length[length == 0] = 1.0
    values /= length[:, None]
    length *= largest
    return centre, length, np.hypot(1.0, centre / length * np.sqrt(total))


class Reduction:
    """The work on X, done once for any number of responses.

    Rows that are already whitened come with the whitened ``ones``, and with the ``origin`` that was
    taken from each column before that.
    """

    def __init__(
        self,
        X: np.ndarray,
        weights: np.ndarray | None,
        form: Form,
        ones: np.ndarray | None = None,
        origin: np.ndarray | None = None,
    ) -> None:
        n, q, width = len(X), form.base, len(form.order) + 1
        work = np.empty((width, n))
        np.take(X.T, form.order, axis=0, out=work[1:], mode="clip")
        self.weights, self.ones = weights, np.ones(n) if ones is None else ones
        if weights is not None:
            self.ones = np.sqrt(weights)
        work[0] = self.ones
        centre, length, offset = self._standardised(
            work[1:], 0.0 if origin is None else origin[form.order]
        )
        if not np.isfinite(offset).all():
            raise ValueError("X or the weights hold missing, infinite or negative values.")
        self.form, self.centre = form, centre
        self.scale, self.offset = np.r_[1.0, length], offset[q - 1 :]
        self.tolerance = float(np.clip(16 * _EPS * offset.max(), 1e-11, 1e-6))

        self.compressed = n > width + 1 and (width <= 256 or n >= 2 * width)
        block = work.T if self.compressed else work[:q].T
        self.reflectors, self.tau = lapack.dgeqrf(block, 64 * width, overwrite_a=True)[:2]
        if self.compressed:
            rotated = np.triu(self.reflectors[: width + 1]).T
        else:
            self.reflectors = self.reflectors.copy(order="F")
            rotated = work
            rotated[:q] = np.triu(self.reflectors).T
            rotated[q:] = self._rotate(work[q:])
        self.columns = np.ascontiguousarray(rotated[q:, q:])
        self.base = rotated[:, :q].T.copy()
        # Undoing the centring makes the first coefficient the intercept of the data as given.
        self.base[0, 1:] += self.base[0, 0] * centre / length
        mean = np.zeros(width) if form.mean is None else form.mean[np.r_[0, form.order + 1]]
        scaled = mean * self.scale
        self.prior_base = self.base @ scaled
        self.prior_free = np.einsum("j,ji->i", scaled[q:], self.columns)

    def _standardised(self, rows: np.ndarray, origin: np.ndarray | float) -> tuple[np.ndarray, ...]:
        if self.weights is not None:
            # Centring comes first, since a product with √w rounds at the size of the mean.
            mean = np.einsum("ij,j->i", rows, self.weights / self.weights.sum())
            rows -= mean[:, None]
            rows *= self.ones
            origin = origin + mean
        return _standardise(rows, self.ones, origin)

    def _rotate(self, rows: np.ndarray) -> np.ndarray:
        size = 64 * len(rows) if len(rows) > 1 else 1
        return lapack.dormqr("L", "T", self.reflectors, self.tau, rows.T, size, True)[0].T

    def regression(self, y: np.ndarray, n: int | None = None, origin: float = 0.0) -> Regression:
        """Reduce one response. ``n`` is the number of observations, if the rows summarise them."""
        form, q, rows = self.form, self.form.base, len(self.ones)
        if np.shape(y) != (rows,) or not np.isfinite(y).all():
            raise ValueError(
                f"The response less its offset must be {rows} finite numbers, one a row of X."
            )
        n, work = n or rows, np.array(y, dtype=float, ndmin=2)
        (centre,), (length,), (offset,) = self._standardised(work, origin)
        rotated = self._rotate(work)[0]
        y_base, y_free = rotated[:q].copy(), rotated[q : q + self.columns.shape[1]].copy()
        if self.compressed:
            rest = rotated[len(self.tau) :]
            y_free[-1] = np.sqrt(np.einsum("i,i", rest, rest))

        ones = self.base[:, 0]
        deviation, variance = np.zeros(q), (0.0, 1.0)
        power, extra_rss = float(n - q), 0.0
        if form.intercept_inside:
            deviation = y_base + (centre * ones - self.prior_base) / length
            power, variance = float(n), (1.0, 0.0)
        elif form.proper is not None:
            a, b, m0, v0 = form.proper
            gap = y_base + (centre - m0) * ones / length
            t = 1 / (1 + v0 * ones[0] ** 2)
            y_base -= t * gap
            power, variance = n + 2 * a, (0.0, 1 - t)
            extra_rss = 2 * b / length**2 + t * gap @ gap
        return Regression(
            n=n,
            columns=self.columns,
            responses=np.array([y_free - self.prior_free / length, y_free]),
            base=np.ascontiguousarray(np.column_stack([self.base, deviation, y_base])),
            base_variance=np.array(variance),
            power=power,
            extra_size=q if form.intercept_inside else 0,
            extra_rss=float(extra_rss),
            extra_fit=float(deviation @ deviation),
            informative=form.mean is not None,
            tolerance=self.tolerance,
            floor=self._floor(y_free, offset),
            unit=length / self.scale,
            centre=self.centre,
            y_centre=float(centre),
        )

    def _floor(self, y: np.ndarray, offset: float) -> float:
        """The residual sum of squares that rounding in the data leaves of an exact fit."""
        if self.compressed and y[-1] < 1e-5:
            slopes = np.linalg.lstsq(self.columns.T, y, rcond=self.tolerance)[0]
            offset += np.abs(slopes) @ self.offset
        else:
            offset += 4 * self.offset.max()
        return float(np.clip(2 * _EPS * offset, 1e-13, 1e-6) ** 2)
