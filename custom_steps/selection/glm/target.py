"""A generalised linear selection in the kernels' units.

With T the diagonal matrix of trials, the *base* columns (the ones, then those that are always in)
are made orthonormal under T. The candidates are made orthogonal to them, with unit length.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from bayesift.custom_steps.base.family import Parameter, ResponseFamily
from bayesift.custom_steps.kernels.cut_points import with_classes
from bayesift.custom_steps.kernels.likelihood import FREE_GAPS, ORDINAL, Likelihood
from bayesift.custom_steps.kernels.selection.glm import newton
from bayesift.custom_steps.kernels.selection.glm.newton import Response
from bayesift.custom_steps.kernels.selection.glm.prior import GPrior
from bayesift.custom_steps.kernels.selection.list import Space
from bayesift.custom_steps.selection.glm.indicators import Indicators
from bayesift.data.rows import Grouping

_BLOCK = 256
# Less than this is left of a column that is a combination of the base.
_NOTHING = 1e-10


class Columns(NamedTuple):
    """Row j of ``values`` is ``scale[j]`` times column j plus ``loadings[j]`` times the base's."""

    values: np.ndarray
    scale: np.ndarray
    loadings: np.ndarray


def standardise(X: np.ndarray, order: np.ndarray, q: int, trials: np.ndarray) -> Columns:
    """The ones and then ``X[:, order]``, of which the first ``q`` are the base."""
    values = np.ones((len(order) + 1, len(X)))
    np.take(X.T, order, axis=0, out=values[1:], mode="clip")
    centre = np.r_[0.0, values[1:] @ (trials / trials.sum())]
    values -= centre[:, None]
    largest = np.maximum(values.max(axis=1), -values.min(axis=1))
    scale = 1 / np.where(largest > 0, largest, 1.0)
    values *= scale[:, None]
    before = np.sqrt(np.einsum("ji,ji,i->j", values, values, trials))
    loadings = np.zeros((len(values), q))
    loadings[:, 0] = -centre * scale
    loadings[:q] += np.diag(scale[:q])
    scale[:q] = 0.0
    for first in [*range(q), *range(q, len(values), _BLOCK)]:
        block, done = slice(first, first + (1 if first < q else _BLOCK)), min(first, q)
        for _ in range(2):  # The second pass removes the first one's rounding.
            along = values[block] @ (values[:done] * trials).T
            values[block] -= along @ values[:done]
            loadings[block] -= along @ loadings[:done]
        length = np.sqrt(np.einsum("ji,ji,i->j", values[block], values[block], trials))
        length[length <= _NOTHING * before[block]] = np.inf
        values[block] /= length[:, None]
        loadings[block] /= length[:, None]
        scale[block] /= length
    return Columns(values, scale, loadings)


class Mode(NamedTuple):
    theta: np.ndarray
    #: The log-likelihood, but for terms free of η.
    value: float
    #: The rows ``newton.ETA``, ``GRADIENT`` and ``WEIGHT``.
    point: np.ndarray


@dataclass(frozen=True, eq=False)
class GlmTarget:
    """A response with a scale is held as (y − ``origin``)/``unit``, and its offset in that unit."""

    family: ResponseFamily
    likelihood: Likelihood
    columns: Columns
    indicators: Indicators
    offset: np.ndarray
    origin: float
    unit: float
    prior: GPrior
    #: σ² ~ InverseGamma of these. Zeros give the density 1/σ².
    sigma_prior: tuple[float, float]
    space: Space
    listed: np.ndarray | None
    groups: tuple[Grouping, ...]
    #: So many of the base columns, and of the rows, stand for gaps. See :meth:`with_free_gaps`.
    n_gaps: int = 0

    @property
    def q(self) -> int:
        """The number of base columns."""
        return len(self.prior.base_mean)

    @property
    def p(self) -> int:
        """The number of candidate terms."""
        return len(self.space.log_odds)

    @cached_property
    def owners(self) -> np.ndarray:
        """The term of each candidate column."""
        return np.repeat(np.arange(self.p), np.diff(self.space.starts))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The family's own, unless they are among the coefficients."""
        return () if self.n_gaps else self.family.parameters

    def with_free_gaps(self) -> "GlmTarget":
        """The same, with the logarithm of each gap between cut points as a last base coefficient.

        Each has a further row, of no trials, in which its column alone is not 0.
        """
        if self.likelihood.code != ORDINAL:
            return self
        count, (_, y, trials, *_), prior = len(self.parameters), self.likelihood, self.prior
        (values, scale, loadings), place, more = self.columns, [self.q] * count, (0, count)
        values = np.insert(np.pad(values, [(0, 0), more]), place, 0.0, axis=0)
        values[self.q : self.q + count, -count:] = np.eye(count)
        loadings = np.insert(np.pad(loadings, [(0, 0), more]), place, 0.0, axis=0)
        padded = Likelihood(FREE_GAPS, np.pad(y, more), np.pad(trials, more))
        return replace(
            self,
            likelihood=with_classes(padded, self.likelihood.classes),
            columns=Columns(values, np.insert(scale, place, 0.0), loadings),
            indicators=Indicators.none(len(values)),
            offset=np.pad(self.offset, more),
            prior=prior._replace(
                base_mean=np.pad(prior.base_mean, more),
                base_precision=np.pad(prior.base_precision, more),
            ),
            n_gaps=count,
        )

    def without_gaps(self, members: np.ndarray, theta: np.ndarray) -> tuple[np.ndarray, ...]:
        """Rows of columns, their coefficients in the data's units, and then the gaps."""
        gaps, values = np.arange(self.q - self.n_gaps, self.q), self.in_data_units(members, theta)
        members = np.delete(members - self.n_gaps * (members >= self.q), gaps, axis=1)
        return members, np.delete(values, gaps, axis=1), np.exp(theta[:, gaps].clip(-100, 100))

    def response(
        self, parameters: ArrayLike, sigma: float = 1.0, effect_precision: float = 0.0
    ) -> Response:
        """The response as the kernels read it, at these values of the family's parameters."""
        return Response(self.likelihood, np.array(parameters, float), sigma, effect_precision)

    def members(self, models: np.ndarray) -> np.ndarray:
        """The columns of each of a padded list of models, the base first, padded with −1."""
        starts, q = self.space.starts, self.q
        widths = np.r_[np.diff(starts), 0][models]
        sizes, flat = widths.sum(axis=1), widths.ravel()
        members = np.full((len(models), q + sizes.max(initial=0)), -1)
        members[:, :q] = np.arange(q)
        first = np.repeat(q + starts[models].ravel() - np.cumsum(flat) + flat, flat)
        held = np.arange(members.shape[1] - q) < sizes[:, None]
        members[:, q:][held] = first + np.arange(len(first))
        return members

    def in_data_units(self, members: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Rows of coefficients, padded with 0, as those of the columns as they were given."""
        if self.family.has_risk_sets:  # The kernels' intercept means nothing.
            theta = theta * (members != 0)
        values = theta * self.columns.scale[members]
        for base, loading in enumerate(self.columns.loadings.T):
            values[:, base] = np.einsum("ij,ij->i", theta, loading[members])
        values *= self.unit
        values[:, 0] += self.origin
        return values

    def in_kernel_units(self, coefficients: np.ndarray) -> np.ndarray:
        """The inverse of :meth:`in_data_units`, for a coefficient of every column."""
        (_, scale, loadings), q = self.columns, self.q
        values = np.r_[coefficients[0] - self.origin, coefficients[1:]] / self.unit
        theta = np.divide(values, scale, out=np.zeros(len(scale)), where=scale > 0)
        theta[:q] = solve_triangular(loadings[:q].T, values[:q] - theta @ loadings)
        return theta

    def rough_base(self, offset: np.ndarray) -> np.ndarray:
        """Base coefficients that about match the mean of the response."""
        (_, y, trials, *_), theta = self.likelihood, np.zeros(self.q)
        theta[0] = self.family.rough_intercept(y, trials, offset) * np.sqrt(trials.sum())
        for j, parameter in enumerate(self.family.parameters[: self.n_gaps]):
            theta[self.q - self.n_gaps + j] = np.log(parameter.start)
        return theta

    def mode(
        self,
        members: np.ndarray,
        response: Response,
        offset: np.ndarray,
        g: float,
        start: np.ndarray | None = None,
    ) -> Mode:
        """The posterior mode of some columns' coefficients, which may be dependent, given g."""
        m, q, values = len(members), self.q, self.columns.values
        c, held = self.family.c or response.sigma**2, values[members[q:]]
        e, point = newton.new_expansion(m), np.empty((4, len(offset)))
        gram = (held * self.likelihood.trials) @ held.T + 1e-8 * np.eye(m - q)
        e.precision[q:, q:] = gram / (g * c)
        e.precision[:q, :q] = np.diag(self.prior.base_precision / c)
        e.linear_term[:q] = self.prior.base_precision / c * self.prior.base_mean
        e.at[:] = np.r_[self.rough_base(offset), np.zeros(m - q)] if start is None else start
        value = newton.place(response, values, members, m, e.at, offset, point)
        value = newton.maximise(response, values, members, m, e, point, value, 1e-9)
        return Mode(e.at, value, point)
