"""The Gaussian evidence of a model, and the posterior of its parameters.

Enumeration, the samplers and the summaries all reach the likelihood through :class:`Evidence`.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesift.custom_steps.kernels.selection.list import Space, fit_models
from bayesift.custom_steps.kernels.selection.score import Scores, score_models
from bayesift.custom_steps.selection.regression import Regression
from bayesift.custom_steps.selection.table import Scorer, ScoreTable, Shape

_DRAW_CELLS = 2**22


@dataclass(frozen=True)
class Fits:
    """Some models, fitted in the scaled units of a :class:`Regression`.

    The 2-D arrays have a row for each model, padded with −1 in ``members`` and 0 in the others.
    Given t = 1/(1+g) and σ², a coefficient has mean ``estimate − t·deviation`` and variance
    σ²·((1 − t)·shrunk + plain), and σ² is ``(a + t·b)`` over a χ² variable with ``dof`` degrees.
    """

    members: np.ndarray
    size: np.ndarray
    rss: np.ndarray
    #: −inf for a model with dependent columns or no residual degree of freedom.
    log_evidence: np.ndarray
    log_prior: np.ndarray
    t_mean: np.ndarray
    t_variance: np.ndarray
    a: np.ndarray
    b: np.ndarray
    dof: np.ndarray
    deviation: np.ndarray
    estimate: np.ndarray
    shrunk: np.ndarray
    plain: np.ndarray
    inverses: np.ndarray

    @property
    def log_weight(self) -> np.ndarray:
        return self.log_evidence + self.log_prior

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coefficient's posterior mean and variance, given its model."""
        factor = variance_factor(self.dof)
        plain = (self.a + self.b * self.t_mean) * factor
        shrunk = np.maximum((1 - self.t_mean) * plain - self.b * self.t_variance * factor, 0)
        variance = self.t_variance[:, None] * self.deviation**2
        variance += shrunk[:, None] * self.shrunk + plain[:, None] * self.plain
        return self.estimate - self.t_mean[:, None] * self.deviation, variance


@dataclass(frozen=True)
class Parameters:
    """One posterior draw for each of some models, in the data's units and padded as in Fits."""

    members: np.ndarray
    values: np.ndarray
    sigma: np.ndarray
    g: np.ndarray


def log_prior_of(space: Space, models: np.ndarray) -> np.ndarray:
    """The prior weight of each of a padded list of models."""
    by_size = space.size_log_prior[(models >= 0).sum(axis=1)]
    return by_size + np.append(space.log_odds, 0.0)[models].sum(axis=1)


def column_owners(space: Space, base: int) -> np.ndarray:
    """The term of each base and candidate column. The base columns belong to "term" p."""
    p = len(space.log_odds)
    return np.r_[np.full(base, p), np.repeat(np.arange(p), np.diff(space.starts))]


def variance_factor(dof: np.ndarray) -> np.ndarray:
    """The mean of 1/χ². It is infinite below 3 degrees of freedom, and is then taken at 3."""
    return 1 / np.maximum(dof - 2, 1)


class Evidence:
    """One regression, under one prior on g and one on the models.

    ``plain`` scores in NumPy, which spares a few short lists the compiler.
    """

    def __init__(
        self, prior: Scorer, regression: Regression, space: Space, *, plain: bool = False
    ) -> None:
        q = len(regression.base)
        columns = max(min(space.max_columns, regression.n - q - 1), 0)
        self.prior, self.regression, self.plain = prior, regression, plain
        self.space = space._replace(max_columns=columns, max_terms=min(space.max_terms, columns))
        self.p = len(space.log_odds)
        # The last entry serves the padding of a list of models.
        self.widths = np.r_[np.diff(space.starts), 0]
        k = np.arange(columns + 1)
        shapes = Shape(regression.n, self.p, k, q, k + regression.extra_size, regression.power)
        self.table = ScoreTable(prior, shapes)
        self.dof = np.broadcast_to(prior.dof(shapes), k.shape).astype(float)

    @property
    def column_owners(self) -> np.ndarray:
        return column_owners(self.space, len(self.regression.base))

    def responding(self, regression: Regression) -> "Evidence":
        """The same for another response or whitening, with the table shared."""
        other = copy.copy(self)
        other.regression = regression
        return other

    def narrowed(self, kept: np.ndarray) -> "Evidence":
        """The same for regressions that hold only the columns of the terms that ``kept`` marks."""
        other = copy.copy(self)
        other.widths = self.widths * np.r_[kept, False]
        other.space = self.space._replace(starts=np.r_[0, np.cumsum(other.widths[:-1])])
        return other

    def scores(self) -> Scores:
        """The table as it now stands, for a kernel."""
        r = self.regression
        half_power = r.power / 2 if r.informative else 0.0
        return self.table.scores(r.floor, r.extra_rss, r.extra_fit, half_power)

    def odds(self, rss: np.ndarray | float, fit: np.ndarray | float) -> np.ndarray:
        r = self.regression
        return (fit + r.extra_fit) / (np.maximum(rss, r.floor) + r.extra_rss)

    def score(self, size: np.ndarray, rss: np.ndarray, fit: np.ndarray) -> np.ndarray:
        """Log evidence, E t, Var t, A and B, in five rows. A negative size has no evidence."""
        alive = size >= 0
        # A model without evidence reads the first cell.
        self.table.cover(np.where(alive, size, 0), np.where(alive, self.odds(rss, fit), 0.0))
        out = np.empty((5, len(size)))
        (score_models.py_func if self.plain else score_models)(self.scores(), size, rss, fit, out)
        return out

    def _solve(
        self, r: Regression, models: np.ndarray, solve: bool, invert: bool
    ) -> tuple[np.ndarray, ...]:
        """The outputs of :func:`fit_models`."""
        count = len(models)
        width = len(r.base) + int(self.widths[models].sum(axis=1).max(initial=0))
        outputs = (
            np.full((count, width), -1, np.int32),
            np.empty((4, count)),
            np.zeros((4, count if solve else 0, width)),
            np.zeros((count if invert else 0, width, width)),
        )
        fit_models(r.columns, r.responses, r.base, self.space.starts, models, *outputs)
        return outputs

    def log_evidences(self, models: np.ndarray, regressions: Sequence[Regression]) -> np.ndarray:
        """(regressions, models), with one look at the table, whose overhead is most of a fit."""
        models = np.ascontiguousarray(models, dtype=np.int32)
        sums = [self._solve(r, models, False, False)[1] for r in regressions]
        size, rss, fit, pivot = np.stack(sums, axis=1)
        traits = [(r.tolerance, r.floor, r.extra_rss, r.extra_fit) for r in regressions]
        tolerance, floor, extra_rss, extra_fit = np.array(traits).T[:, :, None]
        size = np.where((size <= self.space.max_columns) & (pivot > tolerance), size, -1)
        a, b = np.maximum(rss, floor) + extra_rss, fit + extra_fit
        logs = self._bare.score(size.astype(np.int64).ravel(), a.ravel(), b.ravel())[0]
        return logs.reshape(size.shape)

    @property
    def _bare(self) -> "Evidence":
        """The same, for sums of squares to which the regression's constants are already added."""
        return self.responding(replace(self.regression, floor=0.0, extra_rss=0.0, extra_fit=0.0))

    def fit(self, models: np.ndarray, *, solve: bool = True, invert: bool = False) -> Fits:
        """Fit a list of models. ``solve`` gives their coefficients, and ``invert`` their R⁻¹."""
        r, models = self.regression, np.ascontiguousarray(models, dtype=np.int32)
        members, sums, solved, inverses = self._solve(r, models, solve, invert)
        size = sums[0].astype(np.int64)
        # Whether a pivot at the very tolerance passes depends on the order of the columns, so a
        # model that a kernel has accepted gets parameters here whatever its pivot.
        possible = size <= self.space.max_columns
        log_evidence, t, spread, a, b = self.score(np.where(possible, size, -1), sums[1], sums[2])
        deviation, estimate, free, base = solved
        return Fits(
            members=members,
            size=size,
            rss=sums[1],
            log_evidence=np.where(sums[3] > r.tolerance, log_evidence, -np.inf),
            log_prior=log_prior_of(self.space, models),
            t_mean=t,
            t_variance=spread,
            a=a,
            b=b,
            dof=self.dof[np.where(possible, size, 0)],
            deviation=deviation,
            estimate=estimate,
            shrunk=free + r.base_variance[0] * base,
            plain=r.base_variance[1] * base,
            inverses=inverses,
        )

    def g_quantiles(self, fits: Fits, model: np.ndarray, level: np.ndarray) -> np.ndarray:
        """For each i, the quantile ``level[i]`` of g's posterior in ``fits``' row ``model[i]``."""
        g, odds, size = np.empty(len(model)), fits.b / fits.a, fits.size[model]
        for k in set(size.tolist()):
            chosen = size == k
            rows, row = np.unique(model[chosen], return_inverse=True)
            g[chosen] = self.prior.posterior_g(self.table.shape(k), odds[rows], row, level[chosen])
        return g

    def draw(self, models: np.ndarray, rng: np.random.Generator) -> Parameters:
        """Draw g, σ and the coefficients from their posterior given each model."""
        r, count = self.regression, len(models)
        fits = self.fit(models, invert=True)
        g = self.g_quantiles(fits, np.arange(count), rng.random(count))
        t = 1 / (1 + g[:, None])
        sigma = np.sqrt((fits.a + fits.b * t[:, 0]) / rng.chisquare(fits.dof))
        variance = np.repeat(1 - t, fits.members.shape[1], axis=1)
        variance[:, : len(r.base)] = r.base_variance[0] * (1 - t) + r.base_variance[1]
        noise = rng.standard_normal(variance.shape) * np.sqrt(variance) * sigma[:, None]
        values = fits.estimate - t * fits.deviation + np.einsum("mij,mj->mi", fits.inverses, noise)
        values *= r.unit[fits.members]
        values[:, 0] += r.y_centre
        return Parameters(fits.members, values, sigma * r.unit[0], g)

    def draw_many(self, models: np.ndarray, rng: np.random.Generator) -> Parameters:
        """The same as :meth:`draw`, in bounded memory."""
        width = len(self.regression.base) + self.widths[models].sum(axis=1).max()
        members, values = (
            np.full((len(models), width), -1, np.int32),
            np.zeros((len(models), width)),
        )
        sigma, g = np.empty((2, len(models)))
        step = max(_DRAW_CELLS // width**2, 1)
        for rows in (slice(first, first + step) for first in range(0, len(models), step)):
            drawn = self.draw(models[rows], rng)
            used = drawn.members.shape[1]
            members[rows, :used], values[rows, :used] = drawn.members, drawn.values
            sigma[rows], g[rows] = drawn.sigma, drawn.g
        return Parameters(members, values, sigma, g)
